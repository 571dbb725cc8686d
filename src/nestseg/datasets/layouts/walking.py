"""Pairing the scans and masks of a tree of folders by name. A scan without a mask moves up to the next."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from nestseg.datasets.layouts.files import holds_masks, mask_name, masks_in, with_file_each
from nestseg.datasets.layouts.folders import find_sides, role_of
from nestseg.datasets.layouts.listing import CaseFiles, Listing, is_numbered, split_in
from nestseg.datasets.layouts.pairing import Pairs, match_names, pair, spellings
from nestseg.datasets.layouts.references import dicom_labels
from nestseg.datasets.masks.companions import FOLDERS
from nestseg.datasets.masks.declared import with_class_names
from nestseg.datasets.masks.terms import MISSING, Terms
from nestseg.datasets.options import folded
from nestseg.datasets.patient_names import PATIENT_NAME
from nestseg.formats import ScanSource, is_outline_file, scan_name
from nestseg.formats.affixes import ANY_AFFIX, MASK_AFFIX, MASK_SUFFIX, is_named_as_mask
from nestseg.formats.folder import Folder
from nestseg.formats.names import SLICER_ENDING, format_of
from nestseg.formats.sources import images_in

FEW_FILES = 8
"""The most sequences that a case's own folder is taken to hold."""
NUMBERED_LESION = re.compile(r"(?<=tumor)s?\d*$|(?<=[ck]yst)e?\d*$")
"""3D-IRCADb numbers the tumours of one patient: livertumor1, livertumor02, livertumors."""


@dataclass(frozen=True)
class Walk:
    listing: Listing
    guesses_masks: bool = False
    """Whether a folder of any name may hold the masks, if its files look like them."""

    def folder(self, folder: Folder) -> Pairs:
        """Of a folder that may hold images, masks, a folder of each, or more folders like itself."""
        listing = self.listing
        listing.declared = with_class_names(listing.declared, folder.path)
        if sides := find_sides(folder.subfolders, listing, not folder.files, self.guesses_masks):
            found = {split: self.sides(*side, folder) for split, side in sides.items()}
            for split, each in found.items():
                each.cases[:] = (replace(case, split=split or case.split) for case in each.cases)
            return _merged({split or "": each for split, each in found.items()})
        scans = [p for p in folder.scans if p == folder.path or not is_named_as_mask(scan_name(p))]
        masks, others = _masks_beside(folder, scans), [sub for sub in folder.subfolders if not sub.is_ours]
        if drawn := self._mask_folder(folder, scans, masks):
            masks, others = masks_of(drawn), [s for s in others if s not in (drawn, *folder.mask_folders)]
        masks, below = masks or folder.outlines, {sub: self.folder(sub) for sub in others}
        own, rest = self._paired(folder, scans, masks, below)
        is_alone = not any(each.cases for each in below.values())
        if masks and is_alone and (case := self._own_case(folder, own, masks, bool(drawn))):
            own = Pairs([case], [scan for scan in own.scans if scan.paths[0] not in case.images], [])
        return _merged({"": self._without_unused(own, below) if own.cases or not is_alone else own} | rest)

    def sides(self, images: Folder, drawn: Folder | None, home: Folder) -> Pairs:
        """Of a folder of images and one of masks, in the folder `home`. Their subfolders may be twins."""
        twins = {folded(sub.name): sub for sub in drawn.subfolders} if drawn and not drawn.is_ours else {}
        below = {}
        for sub in images.subfolders:
            twin = twins.get(name := folded(sub.name))
            if sub.is_ours or sub in images.mask_folders or (drawn and sub.path.samefile(drawn.path)):
                continue
            if twin and sub.is_series and (twin.is_series or not _are_for_slices(masks_in(twin), sub)):
                below[sub] = self.sides(sub, None, sub)  # one scan, and the twin is its mask
            elif twin or images is home or split_in(name) != "test":
                below[sub] = self.sides(sub, twins.pop(name, None), sub)
        masks = masks_of(drawn, list(twins.values())) if drawn else []
        if drawn and drawn.is_series and images.is_series and images is not home:
            masks = drawn.files  # slices of any number of patients
        own, rest = self._paired(images, images.scans, masks, below, several=len(below) > 1)
        is_alone = len(own.scans) == 1 and not any(each.cases for each in (own, *below.values()))
        if masks and is_alone and (images.scans or home.trail):
            [scan] = own.scans
            if scan.paths[0].is_dir() or scan.name == home.name or _say_nothing(masks, home):
                return Pairs([self._with_structures(CaseFiles(home.name, scan.paths, ()), masks)], [], [])
        return _merged({"": own} | rest)

    def _mask_folder(self, folder: Folder, scans: list[Path], beside: list[Path]) -> Folder | None:
        """The subfolder with the masks of the folder's own scans, as `segmentations/` is for `ct.nii`."""
        chosen = self.listing.options.mask_folder
        named = [sub for sub in folder.subfolders if role_of(sub.name, chosen) == "masks"]
        if (beside and not chosen) or not named:
            return None
        # A SEG in a folder of its own says itself which series it is for.
        if not scans and (named[0].dicom_files or not any(sub.is_series for sub in folder.subfolders)):
            return None
        drawn = [sub for sub in named if sub.files or (holds_masks(sub) and not sub.mask_folders)]
        return drawn[0] if len(drawn) == 1 else None

    def _without_unused(self, own: Pairs, below: dict[Folder, Pairs]) -> Pairs:
        """Beside folders with cases, one without any mask holds other things, unless it is a patient's."""
        left, unused = {scan.paths[0] for scan in own.scans}, set()
        for sub, each in below.items():
            is_patient = is_numbered(sub.name) and not (split_in(sub.name) or own.cases)
            paths = {scan.paths[0] for scan in each.scans}
            if paths & left and not (each.cases or each.masks or is_patient):
                self.listing.notes.append(f"{sub.name} gives no images with masks and is not used.")
                unused |= paths
        return own._replace(scans=[scan for scan in own.scans if scan.paths[0] not in unused])

    def _paired(
        self,
        folder: Folder,
        scans: list[Path],
        masks: list[Path],
        below: dict[Folder, Pairs],
        several: bool = False,
    ) -> tuple[Pairs, dict[str, Pairs]]:
        """Its masks with its own scans and those that are left `below`; and what else lies there."""
        if folder.path in scans and _are_for_slices(masks, folder):
            scans = [*folder.dicom_files, *scans[1:]]
        sources = list(images_in(ScanSource(scan_name(path), (path,)) for path in scans))
        names = {spelling for mask in masks for spelling in spellings(mask_name(mask))} if below else set()
        risen = [scan for sub, found in below.items() for scan in _risen(sub, found, names)]
        own = pair([*sources, *risen], masks, self.listing) if masks else Pairs([], [*sources, *risen], [])
        if len(sources) > 1 and masks and not own.cases and all(map(Path.is_dir, masks)):
            own = self._by_structure(own)
        return own, _placed(below, several)

    def _by_structure(self, found: Pairs) -> Pairs:
        """A folder for each structure, as in `masks/liver/a.png`."""
        cases: dict[str, CaseFiles] = {}
        for folder in found.masks:
            for case in pair(found.scans, masks_in(Folder(folder)), self.listing).cases:
                before = cases.get(case.name) or replace(case, masks=(), structures=(), may_be_versions=True)
                structures = (*(before.structures or ()), *[folder.name] * len(case.masks))
                cases[case.name] = replace(before, masks=(*before.masks, *case.masks), structures=structures)
        used = {path for case in cases.values() for path in case.images}
        left = [scan for scan in found.scans if scan.paths[0] not in used]
        return Pairs([*cases.values()], left, []) if cases else found

    def _own_case(self, folder: Folder, found: Pairs, masks: list[Path], are_apart: bool) -> CaseFiles | None:
        """Where the folder is one case's, as with ct.nii and label.nii. Or the masks are in a subfolder."""
        paths = sorted((scan.paths[0] for scan in found.scans), key=scan_name)
        if not all(format_of(mask) == "dicom" for mask in masks):  # those may refer to a series below
            paths = [
                path for path in paths if folder.path in (path, path.parent) and path in folder.scans
            ] or paths
        if found.cases:
            is_plain = len(masks) == 1 and not is_numbered(masks[0].name)
            first, *others = found.cases
            is_alone = not (others or paths) and len(first.images) == 1 and first.image is None
            is_own = (folder.trail or len(folder.subfolders) == 1) if are_apart else folder.trail and is_plain
            return replace(first, name=folder.name) if is_alone and is_own else None
        case = CaseFiles(folder.name, tuple(paths), tuple(masks))
        if len(paths) != 1:
            are_volumes = all(format_of(path) in ("nifti", "itk") for path in paths)
            are_sequences = are_volumes and 1 < len(paths) <= FEW_FILES and len(masks) == 1
            return case if are_sequences and _is_bare(masks[0], folder) else None
        if are_apart:
            is_by_slice = paths[0].is_dir() and format_of(masks[0]) == "picture"
            return None if is_by_slice else self._with_structures(case, masks)
        if len(masks) == 1:
            is_edited = is_outline_file(masks[0]) or masks[0].name.lower().endswith(SLICER_ENDING)
            return case if is_edited or paths == [folder.path] or _say_nothing(masks, folder) else None
        names = tuple(MASK_AFFIX.sub("", mask_name(mask)) for mask in masks)  # mask_liver and mask_tumour
        are_words = all(name and not name.isdecimal() for name in names)
        if not (folder.trail and are_words) or any(map(is_outline_file, masks)):
            return None
        return replace(case, structures=names, may_be_versions=True)

    def _with_structures(self, case: CaseFiles, masks: list[Path]) -> CaseFiles:
        """A mask for each structure or object, with what is known of the sets that are published so."""
        listing, options = self.listing, self.listing.options
        case = with_file_each(case, list(filter(is_outline_file, masks)) or masks)
        names = case.structures or ()
        if masks[0].parent.name.casefold() == "masks_dicom":  # 3D-IRCADb has every lesion, and some organs
            if MISSING not in Terms.of(f"{options.background},{options.unlabelled}").words:
                lesions = (f"{MISSING}:*{lesion}" for lesion in ("tumor", "cyst", "kyst", "metastasectomie"))
                settled = {
                    "background": ",".join(filter(None, (options.background, *lesions))),
                    "unlabelled": ",".join(filter(None, (options.unlabelled, MISSING))),
                }
                listing.options = options.model_copy(update=settled)
            return replace(case, structures=tuple(NUMBERED_LESION.sub("", name) for name in names))
        is_kaggle = format_of(case.images[0]) == "picture" and scan_name(case.images[0]) == case.name
        if is_kaggle and all(map(is_numbered, names)):
            listing.declared = replace(listing.declared, instances=True)
        return case


def masks_of(folder: Folder, subfolders: list[Folder] | None = None) -> list[Path]:
    """What a folder of masks offers: its files, and folders that may each be a series or one case's."""
    if folder.is_series:
        return [folder.path]
    files = masks_in(folder)
    others = [] if folder.is_ours else folder.subfolders if subfolders is None else subfolders
    others = [sub for sub in others if not (files and sub.name.lower() in FOLDERS)]
    return files + [sub.path for sub in others if holds_masks(sub)]


def _masks_beside(folder: Folder, scans: list[Path]) -> list[Path]:
    unnamed = {path for path in folder.dicom_files if not is_named_as_mask(scan_name(path))} - set(scans)
    labels = dicom_labels(unnamed) if unnamed and not folder.is_series else []
    return sorted({*folder.files} - {*scans, *unnamed} | {*labels})


def _are_for_slices(masks: list[Path], series: Folder) -> bool:
    """Whether each is the mask of one slice, which is then a picture by itself."""
    if any(format_of(mask) == "picture" for mask in masks):
        return True
    return len(masks) > 1 and 2 * len(match_names(map(scan_name, series.files), masks)[1]) < len(masks)


def _risen(sub: Folder, found: Pairs, mask_names: set[str]) -> Iterator[ScanSource]:
    """Named for the way to them, as `predict` does. A folder's only scan may go by that folder's name."""
    for scan in found.scans:
        name = f"{sub.name}_{scan.name}"
        is_alone = len(found.scans) == 1 and not found.cases and folded(sub.name) in mask_names
        is_folder = scan.paths[0] == sub.path or (is_alone and folded(name) not in mask_names)
        yield replace(scan, name=sub.name if is_folder else name)


def _is_bare(mask: Path, folder: Folder) -> bool:
    return ANY_AFFIX.sub("", MASK_SUFFIX.sub("", mask_name(mask))) in ("", folder.name)


def _say_nothing(masks: list[Path], folder: Folder) -> bool:
    """Whether their names are not those of other images."""
    is_below = bool(folder.trail) and not split_in(folder.name)
    return all(_is_bare(mask, folder) or (is_below and not is_numbered(mask.name)) for mask in masks)


def _placed(below: dict[Folder, Pairs], several: bool) -> dict[str, Pairs]:
    """A subfolder's name gives its cases' split or, where it is numbered, their patient."""
    several = several or sum(bool(found.cases) for found in below.values()) > 1
    # Inner folders that recur under every patient, such as T1 and T2 or visit1, name no patients.
    inner = Counter(name for found in below.values() for name in {case.patient for case in found.cases})
    recurring = {name for name, uses in inner.items() if name and uses > 1 and not PATIENT_NAME.search(name)}

    def placed(case: CaseFiles, sub: Folder) -> CaseFiles:
        if split := split_in(sub.name):
            return replace(case, split=case.split or split)
        if len(below[sub].cases) == 1 and not ANY_AFFIX.sub("", case.name):
            return replace(case, name=sub.name)
        if several and is_numbered(sub.name) and (not case.patient or case.patient in recurring):
            return replace(case, patient=sub.name)
        return case

    return {
        sub.name: Pairs([placed(c, sub) for c in each.cases], [], each.masks) for sub, each in below.items()
    }


def _merged(by_folder: dict[str, Pairs]) -> Pairs:
    """Join what several folders hold, with the folder's name before any case's name that they share."""
    uses = Counter(folded(case.name) for found in by_folder.values() for case in found.cases)
    merged = Pairs([], [], [])
    for folder, (cases, scans, masks) in by_folder.items():
        merged.cases.extend(
            replace(c, name=f"{folder}_{c.name}") if folder and uses[folded(c.name)] > 1 else c for c in cases
        )
        merged.scans.extend(scans)
        merged.masks.extend(masks)
    return merged
