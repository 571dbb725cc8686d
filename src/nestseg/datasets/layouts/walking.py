"""Finding the cases in a folder by the names of its files and subfolders."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from nestseg.datasets.layouts.files import (
    contents,
    holds_scans,
    is_named_as_mask,
    mask_contents,
    mask_name,
    outline_files,
    unwrapped,
    with_file_each,
    with_mask_folder,
)
from nestseg.datasets.layouts.folders import find_sides, role_of
from nestseg.datasets.layouts.listing import CaseFiles, Listing, split_in
from nestseg.datasets.layouts.pairing import match_names, pair_files
from nestseg.datasets.layouts.scattered import pair_by_structure
from nestseg.datasets.masks.declared import with_dataset_json
from nestseg.datasets.masks.terms import MISSING, Terms
from nestseg.datasets.options import folded
from nestseg.datasets.patient_names import PATIENT_NAME
from nestseg.errors import InputError
from nestseg.formats import find_scans, is_dicom_folder, is_outline_file, scan_name
from nestseg.formats.affixes import ANY_AFFIX, MASK_AFFIX, MASK_SUFFIX
from nestseg.formats.names import SLICER_ENDING, format_of

DEEPEST = 3
FEW_FILES = 8
"""The most sequences that a case's own folder is taken to hold."""
NUMBERED_LESION = re.compile(r"(?<=tumor)s?\d*$|(?<=[ck]yst)e?\d*$")
"""3D-IRCADb numbers the tumours of one patient: livertumor1, livertumor02, livertumors."""


def walk(folder: Path, listing: Listing, guess_masks: bool = False, depth: int = DEEPEST) -> list[CaseFiles]:
    files, folders = contents(folder)
    listing.declared = with_dataset_json(listing.declared, folder)
    if sides := find_sides(folders, listing, guess_images=not files, guess_masks=guess_masks):
        return _merge(
            {
                split or "": [
                    replace(case, split=split or case.split) for case in _pair_folders(*side, listing)
                ]
                for split, side in sides.items()
            }
        )
    if (cases := _side_by_side(folder, files, folders, listing, depth < DEEPEST)) is not None:
        return cases
    if depth == 0:
        return []
    found = {sub: walk(sub, listing, guess_masks, depth - 1) for sub in folders}
    for sub, cases in found.items():
        if not cases and any(found.values()) and holds_scans(sub):
            if split_in(sub.name) or not any(map(str.isdigit, sub.name)):
                listing.notes.append(f"{sub.name} gives no images with masks and is not used.")
            else:
                listing.refuse(sub, "holds no image with a mask", "Add what is missing, or remove the folder")
    return _merge_placed(found)


def _side_by_side(
    folder: Path, files: list[Path], folders: list[Path], listing: Listing, is_below: bool
) -> list[CaseFiles] | None:
    """The cases of a folder whose images lie beside their masks, or beside a folder of them."""
    few = len(files) <= FEW_FILES
    masks = [file for file in files if is_named_as_mask(file) or (few and is_outline_file(file))]
    drawn = [s for s in folders if role_of(s, listing.options.mask_folder) == "masks" and holds_scans(s)]
    if listing.options.mask_folder and drawn:
        files, masks = sorted(set(files) - set(masks)), []
    images = sorted(set(files) - set(masks))
    masks = masks or ([] if drawn else outline_files(folder, files))
    if masks and not images:
        images = [sub for sub in folders if is_dicom_folder(sub)]
    if len(masks) == 1 and {format_of(file) for file in images} == {"dicom"} and is_dicom_folder(folder):
        return [CaseFiles(scan_name(folder), (folder,), tuple(masks))]  # a mask saved among its slices
    if masks and images:
        if len(masks) == 1 and _is_for_all(masks[0], images, is_below):  # such as ct.nii with label.nii
            return [CaseFiles(scan_name(folder), tuple(sorted(images, key=scan_name)), tuple(masks))]
        if is_below and len(images) == 1 and (names := _structures_beside(images[0], masks)):
            return [CaseFiles(folder.name, tuple(images), tuple(masks), names, may_be_versions=True)]
        return pair_files(images, masks, listing)
    if len(drawn) == 1 and images:
        if len(images) == 1 and (is_below or folders == drawn):  # as ct.nii.gz beside segmentations/
            return [with_mask_folder(CaseFiles(scan_name(folder), tuple(images), tuple(drawn)))]
        if len(images) > 1:
            return pair_files(images, mask_contents(drawn[0])[0], listing)
    return None


def _structures_beside(image: Path, masks: list[Path]) -> tuple[str, ...]:
    """What `mask_liver` and `mask_tumour` show, in a case's own folder."""
    names = tuple(MASK_AFFIX.sub("", mask_name(mask)) for mask in masks)
    are_words = all(name and not name.isdecimal() and scan_name(image) not in name for name in names)
    return names if are_words and len(masks) > 1 else ()


def _is_for_all(mask: Path, images: list[Path], is_below: bool) -> bool:
    """Whether a folder's only mask is that of its only image, or of all its sequences."""
    is_paired = not match_names(map(scan_name, images), [mask])[1]
    if len(images) > 1:
        are_volumes = all(format_of(image) in ("nifti", "itk") for image in images)
        is_bare = ANY_AFFIX.sub("", MASK_SUFFIX.sub("", mask_name(mask))) in ("", mask.parent.name)
        return is_bare and are_volumes and len(images) <= FEW_FILES and not is_paired
    if is_outline_file(mask) or mask.name.lower().endswith(SLICER_ENDING):
        return not is_paired or (is_below and not any(map(str.isdigit, mask.name)))
    return is_below and not any(map(str.isdigit, mask.name))


def _pair_folders(image_folder: Path, mask_folder: Path, listing: Listing) -> list[CaseFiles]:
    name = image_folder.absolute().parent.name
    image_folder, mask_folder = unwrapped(image_folder), unwrapped(mask_folder)
    images, image_folders = contents(image_folder)
    masks, mask_folders = mask_contents(mask_folder)
    is_one_mask = len(masks) <= 1 and bool(masks) != bool(mask_folders)
    if len(images) > 1 and is_one_mask and is_dicom_folder(image_folder):
        case = CaseFiles(name, (image_folder,), tuple(masks))
        return [case if masks else _as_in_ircadb(case, mask_folders, listing)]
    named_apart = len(masks) > 1 or any(folded(name) not in folded(mask.name) for mask in masks)
    if named_apart and [scan_name(image) for image in images] == [name]:  # as in the Kaggle nuclei
        case = with_file_each(CaseFiles(name, tuple(images), ()), masks)
        are_numbered = all(any(map(str.isdigit, each)) for each in case.structures or ())
        if are_numbered and format_of(images[0]) == "picture":
            listing.declared = replace(listing.declared, instances=True)
        return [case]

    if (
        mask_folders
        and not (masks or image_folders)
        and (cases := pair_by_structure(images, mask_folders, listing))
    ):
        return cases

    twins = {folded(sub.name): sub for sub in mask_folders}
    nested = {}
    buried: dict[tuple[Path, ...], tuple[Path, ...]] = {}
    for sub in image_folders:
        if is_dicom_folder(sub) and not _holds_pictures(twins.get(folded(sub.name))):
            images.append(sub)
        elif twin := twins.pop(folded(sub.name), None):
            nested[sub] = _pair_folders(sub, twin, listing)
        elif split_in(sub.name) == "test":
            continue
        elif below := _only_scan_in(sub):
            images.append(sub)
            buried[(sub,)] = below
        elif holds_scans(sub):
            remedy = "Add it, or move this one away"
            listing.refuse(sub, f"has no folder of the same name in {mask_folder}", remedy)
    paired = pair_files(images, [*masks, *twins.values()], listing)
    cases = [replace(case, images=buried.get(case.images, case.images)) for case in paired]
    return _merge_placed(nested, cases, len(image_folders) > 1)


def _as_in_ircadb(case: CaseFiles, folders: list[Path], listing: Listing) -> CaseFiles:
    """A series for each structure. 3D-IRCADb has every lesion outlined, and only some of the organs."""
    options = listing.options
    said = Terms.of(f"{options.background},{options.unlabelled}").words
    if folders[0].parent.name.casefold() == "masks_dicom" and MISSING not in said:
        lesions = (f"{MISSING}:*{lesion}" for lesion in ("tumor", "cyst", "kyst", "metastasectomie"))
        settled = {
            "background": ",".join(filter(None, (options.background, *lesions))),
            "unlabelled": ",".join(filter(None, (options.unlabelled, MISSING))),
        }
        listing.options = options.model_copy(update=settled)
    return replace(
        case, masks=tuple(folders), structures=tuple(NUMBERED_LESION.sub("", f.name) for f in folders)
    )


def _only_scan_in(folder: Path) -> tuple[Path, ...]:
    """The files of a folder's one scan, which an archive's export buries under a study and a series."""
    with suppress(InputError):
        if len(sources := find_scans([folder])) == 1:
            return sources[0].paths
    return ()


def _holds_pictures(folder: Path | None) -> bool:
    """Beside a DICOM series, a folder of pictures holds a mask for each slice."""
    return folder is not None and any(format_of(file) == "picture" for file in contents(folder)[0])


def _merge_placed(
    found: dict[Path, list[CaseFiles]], beside: list[CaseFiles] | None = None, several: bool = False
) -> list[CaseFiles]:
    """A subfolder's name gives its cases' split or, where it is numbered, their patient."""
    several = several or sum(map(bool, found.values())) > 1
    # Inner folders that recur under every patient, such as T1 and T2 or visit1, name no patients.
    inner = Counter(name for cases in found.values() for name in {case.patient for case in cases})
    recurring = {name for name, uses in inner.items() if name and uses > 1 and not PATIENT_NAME.search(name)}

    def placed(case: CaseFiles, folder: Path) -> CaseFiles:
        if split := split_in(folder.name):
            return replace(case, split=case.split or split)
        if len(found[folder]) == 1 and not ANY_AFFIX.sub("", case.name):
            return replace(case, name=folder.name)
        if several and any(map(str.isdigit, folder.name)) and (not case.patient or case.patient in recurring):
            return replace(case, patient=folder.name)
        return case

    return _merge(
        {"": beside or []} | {sub.name: [placed(c, sub) for c in cases] for sub, cases in found.items()}
    )


def _merge(by_folder: dict[str, list[CaseFiles]]) -> list[CaseFiles]:
    """Join the cases of several folders, with the folder's name before any name that they share."""
    uses = Counter(folded(case.name) for cases in by_folder.values() for case in cases)
    return [
        replace(case, name=f"{folder}_{case.name}") if folder and uses[folded(case.name)] > 1 else case
        for folder, cases in by_folder.items()
        for case in cases
    ]
