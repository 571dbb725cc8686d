"""Finding the cases in a folder, as its publisher laid it out."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from nestseg.datasets.case_list import read_case_list
from nestseg.datasets.folders import contents, find_sides, holds_scans, role_of, split_of, unwrapped
from nestseg.datasets.label_names import read_label_names
from nestseg.datasets.listing import Entry, Listing
from nestseg.datasets.options import DataOptions
from nestseg.datasets.pairing import folded, pair
from nestseg.datasets.references import pair_by_reference
from nestseg.datasets.structures import name_structures
from nestseg.errors import InputError
from nestseg.scans import find_scans, is_dicom_folder, scan_name
from nestseg.scans.affixes import ANY_AFFIX, MASK_AFFIX
from nestseg.scans.names import format_of
from nestseg.scans.reading import KNOWN_FORMATS

DEEPEST = 3
LAYOUT_REMEDY = "Put them in images/ and masks/ under matching names, or list them in a CSV file"


def list_cases(path: Path, options: DataOptions) -> Listing:
    """Pair the files of a folder or a CSV list. Faults of single cases are collected, not raised."""
    if not path.exists():
        raise InputError(path, "does not exist", "Give a folder of images and masks, or a CSV list")
    if path.name == "dataset.json":
        path = path.parent
    if path.is_file():
        listing = read_case_list(path)
    elif not (listing := _own_case_list(path)).entries:
        listing.instances = options.instances
        listing.entries = _walk(path, listing, DEEPEST)
        if not listing.entries:
            listing = pair_by_reference(path) or listing
    if options.instances is not None:
        listing.instances = options.instances
    listing.entries.sort(key=lambda entry: entry.name)
    name_structures(listing, options.labels)
    if any(entry.file_per_object for entry in listing.entries):
        listing.instances = True
    if listing.instances is None and options.labels:
        listing.instances = False
    if not listing.entries and not listing.problems:
        listing.refuse(path, f"holds no images with masks in {KNOWN_FORMATS}", LAYOUT_REMEDY)
    first: dict[str, Entry] = {}
    for entry in listing.entries:
        if (other := first.setdefault(folded(entry.name), entry)) is not entry:
            listing.refuse(entry.images[0], f"has the same name as {other.images[0]}", "Rename one of them")
        if any("\udc80" <= letter <= "\udcff" for letter in entry.name):  # as some archives leave accents
            listing.refuse(ascii(str(entry.images[0])), "has a name that is not UTF-8", "Rename it")
    return listing


def _own_case_list(folder: Path) -> Listing:
    """A list that lies in the folder is obeyed, since it may name patients who must not be split."""
    lists, unused = {}, Listing()
    for path in folder.glob("[!.]*.[cC][sS][vV]"):
        with suppress(InputError):  # most tables beside images are metadata
            if (listing := read_case_list(path)).entries:
                lists[path] = listing
            elif listing.problems:
                unused.notes.append(f"{path.name} is not used as a list of cases. {listing.problems[0]}")
    if len(lists) > 1:
        names = " and ".join(sorted(path.name for path in lists))
        raise InputError(folder, f"holds several lists of cases: {names}", "Give one of them as the data")
    for path, listing in lists.items():
        listing.notes.append(f"The cases are those listed in {path.name}.")
    return next(iter(lists.values()), unused)


def _walk(folder: Path, listing: Listing, depth: int) -> list[Entry]:
    files, folders = contents(folder)
    listing.label_names |= read_label_names(folder)
    if sides := find_sides(folders, listing, guess=not files):
        return _merge(
            {
                split or "": [
                    replace(entry, split=split or entry.split) for entry in _pair_folders(*side, listing)
                ]
                for split, side in sides.items()
            }
        )
    masks = [file for file in files if MASK_AFFIX.search(scan_name(file))]
    images = sorted(set(files) - set(masks))
    if masks and not images:
        images = [sub for sub in folders if is_dicom_folder(sub)]
    if len(masks) == 1 and {format_of(file) for file in images} == {"dicom"} and is_dicom_folder(folder):
        return [Entry(scan_name(folder), (folder,), tuple(masks))]  # a mask saved among its slices
    if masks and images:
        if len(masks) == len(images) == 1 and not any(map(str.isdigit, masks[0].name)) and depth < DEEPEST:
            return [Entry(folder.name, tuple(images), tuple(masks))]  # such as ct.nii with label.nii
        return pair(images, masks, listing)
    drawn = [sub for sub in folders if images and role_of(sub) == "masks" and holds_scans(sub)]
    if len(drawn) == 1:
        if len(images) == len(folders) == 1:  # as TotalSegmentator has ct.nii.gz beside segmentations/
            return [_with_mask_folder(Entry(scan_name(folder), tuple(images), tuple(folders)))]
        if len(images) > 1:
            return pair(images, contents(drawn[0])[0], listing)
    if depth == 0:
        return []
    found = {sub: _walk(sub, listing, depth - 1) for sub in folders}
    several = sum(map(bool, found.values())) > 1
    for sub, entries in found.items():
        if not entries and any(found.values()) and holds_scans(sub):
            if split_of(sub) or not any(map(str.isdigit, sub.name)):
                listing.notes.append(f"{sub} gives no images with masks and is not used.")
            else:
                listing.refuse(sub, "holds no image with a mask", "Add what is missing, or remove the folder")
    return _merge({sub.name: _placed(entries, sub, several) for sub, entries in found.items()})


def _pair_folders(image_folder: Path, mask_folder: Path, listing: Listing) -> list[Entry]:
    case = image_folder.absolute().parent.name
    image_folder, mask_folder = unwrapped(image_folder), unwrapped(mask_folder)
    images, image_folders = contents(image_folder)
    masks, mask_folders = contents(mask_folder)
    if (
        len(images) > 1
        and len(masks) <= 1
        and bool(masks) != bool(mask_folders)
        and is_dicom_folder(image_folder)
    ):
        if masks:
            return [Entry(case, (image_folder,), tuple(masks))]
        # 3D-IRCADb numbers the tumours of one patient: livertumor1, livertumor02, livertumors.
        kinds = tuple(re.sub(r"(?<=tumor)s?\d*$|(?<=[ck]yst)e?\d*$", "", sub.name) for sub in mask_folders)
        return [Entry(case, (image_folder,), tuple(mask_folders), structures=kinds)]
    named_apart = len(masks) > 1 or any(folded(case) not in folded(mask.name) for mask in masks)
    if named_apart and [scan_name(image) for image in images] == [case]:  # as in the Kaggle nuclei
        return [Entry(case, tuple(images), tuple(masks), file_per_object=True)]

    twins = {folded(sub.name): sub for sub in mask_folders}
    nested = {}
    buried: dict[tuple[Path, ...], tuple[Path, ...]] = {}
    for sub in image_folders:
        if is_dicom_folder(sub) and not _holds_pictures(twins.get(folded(sub.name))):
            images.append(sub)
        elif twin := twins.pop(folded(sub.name), None):
            nested[sub.name] = _placed(_pair_folders(sub, twin, listing), sub, len(image_folders) > 1)
        elif split_of(sub) == "test":
            continue
        elif below := _only_scan_in(sub):
            images.append(sub)
            buried[(sub,)] = below
        elif holds_scans(sub):
            listing.refuse(
                sub, f"has no folder of the same name in {mask_folder}", "Add it, or move this one away"
            )
    entries = [
        _with_mask_folder(replace(entry, images=buried.get(entry.images, entry.images)))
        for entry in pair(images, [*masks, *twins.values()], listing)
    ]
    return _merge({"": entries, **nested})


def _only_scan_in(folder: Path) -> tuple[Path, ...]:
    """The files of a folder's one scan, which an archive's export buries under a study and a series."""
    with suppress(InputError):
        if len(sources := find_scans([folder])) == 1:
            return sources[0].paths
    return ()


def _holds_pictures(folder: Path | None) -> bool:
    """Beside a DICOM series, a folder of pictures holds a mask for each slice."""
    return folder is not None and any(format_of(file) == "picture" for file in contents(folder)[0])


def _with_mask_folder(entry: Entry) -> Entry:
    """A folder in a mask's place is a DICOM series, or holds one mask for each structure or object."""
    [folder] = entry.masks
    if not folder.is_dir() or is_dicom_folder(folder):
        return entry
    files, folders = contents(folder)
    return replace(entry, masks=(*files, *folders) or entry.masks, file_per_object=True)


def _placed(entries: list[Entry], folder: Path, has_siblings: bool) -> list[Entry]:
    """What a subfolder's name says of its cases: their split or, where it is numbered, their patient."""
    if split := split_of(folder):
        return [replace(entry, split=entry.split or split) for entry in entries]
    if len(entries) == 1 and not ANY_AFFIX.sub("", entries[0].name):
        return [replace(entries[0], name=folder.name)]
    if has_siblings and any(map(str.isdigit, folder.name)):
        return [replace(entry, patient=entry.patient or folder.name) for entry in entries]
    return entries


def _merge(by_folder: dict[str, list[Entry]]) -> list[Entry]:
    """Join the cases of several folders, with the folder's name before any name that they share."""
    uses = Counter(folded(entry.name) for entries in by_folder.values() for entry in entries)
    return [
        replace(entry, name=f"{folder}_{entry.name}") if folder and uses[folded(entry.name)] > 1 else entry
        for folder, entries in by_folder.items()
        for entry in entries
    ]
