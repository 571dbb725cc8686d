"""Finding the cases in a folder, as its publisher laid it out."""

import os
import re
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from nestseg.datasets.case_list import read_case_list
from nestseg.datasets.label_names import read_label_names
from nestseg.datasets.listing import SPLITS, Entry, Listing
from nestseg.datasets.options import DataOptions, choose_labels
from nestseg.datasets.pairing import ANY_AFFIX, IMAGE_WORDS, MASK_AFFIX, MASK_WORDS, folded, pair
from nestseg.errors import InputError
from nestseg.scans import MaskClass, is_dicom_folder, is_scan_file, scan_name

ROLES = {
    "instances": re.compile("instances?"),
    "masks": re.compile(f"{MASK_WORDS}|truth|segs"),
    "images": re.compile(f"{IMAGE_WORDS}|imgs|inputs?|data|patient"),
}
DEEPEST = 3
LAYOUT_REMEDY = "Put them in images/ and masks/ under matching names, or list them in a CSV file"


def list_cases(path: Path, options: DataOptions) -> Listing:
    """Pair the files of a folder or a CSV list. Faults of single cases are collected, not raised."""
    if not path.exists():
        raise InputError(path, "does not exist", "Give a folder of images and masks, or a CSV list")
    if path.is_file():
        listing = read_case_list(path)
    elif (own_list := _own_case_list(path)) is not None:
        listing = own_list
    else:
        listing = Listing(instances=options.instances)
        listing.entries = _walk(path, listing, DEEPEST)
        listing.label_names = read_label_names(path)
    if options.instances is not None:
        listing.instances = options.instances
    listing.entries.sort(key=lambda entry: entry.name)
    _name_structures(listing, options.labels)
    if listing.instances is None and any(entry.file_per_object for entry in listing.entries):
        listing.instances = True
    if listing.instances is None and options.labels:
        listing.instances = False
    if not listing.entries and not listing.problems:
        listing.refuse(path, "holds no images with masks", LAYOUT_REMEDY)
    first: dict[str, Entry] = {}
    for entry in listing.entries:
        if (other := first.setdefault(folded(entry.name), entry)) is not entry:
            listing.refuse(entry.images[0], f"has the same name as {other.images[0]}", "Rename one of them")
    return listing


def contents(folder: Path) -> tuple[list[Path], list[Path]]:
    """A folder's scan files and its subfolders, without clutter."""
    try:
        _, folders, files = next(os.walk(folder, onerror=_reraise))
    except OSError as error:
        raise InputError(folder, f"cannot be listed ({error.strerror})", "Check its permissions") from error
    paths = (folder / name for name in sorted(files) if "_superpixels." not in name)
    return (
        [path for path in paths if is_scan_file(path)],
        [folder / name for name in sorted(folders) if not name.startswith((".", "__MACOSX"))],
    )


def _reraise(error: OSError) -> None:
    raise error


def _own_case_list(folder: Path) -> Listing | None:
    """A list that lies in the folder is obeyed, since it may name patients who must not be split."""
    lists = {}
    for path in folder.glob("[!.]*.[cC][sS][vV]"):
        with suppress(InputError):  # most tables beside images are metadata
            if (listing := read_case_list(path)).entries:
                lists[path] = listing
    if len(lists) > 1:
        names = " and ".join(sorted(path.name for path in lists))
        raise InputError(folder, f"holds several lists of cases: {names}", "Give one of them as the data")
    for path, listing in lists.items():
        listing.notes.append(f"The cases are those listed in {path.name}.")
    return next(iter(lists.values()), None)


def _walk(folder: Path, listing: Listing, depth: int) -> list[Entry]:
    files, folders = contents(folder)
    if sides := _sides(folders, listing):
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
    if masks and images:
        if len(masks) == len(images) == 1 and not any(map(str.isdigit, masks[0].name)) and depth < DEEPEST:
            return [Entry(folder.name, tuple(images), tuple(masks))]  # such as ct.nii with label.nii
        return pair(images, masks, listing)
    if depth == 0:
        return []
    found = {sub: _walk(sub, listing, depth - 1) for sub in folders}
    for sub, entries in found.items():
        if not entries and any(found.values()) and _holds_scans(sub):
            if _split_of(sub) or not any(map(str.isdigit, sub.name)):
                listing.notes.append(f"{sub} gives no images with masks and is not used.")
            else:
                listing.refuse(sub, "holds no image with a mask", "Add what is missing, or remove the folder")
    return _merge({sub.name: _placed(entries, sub) for sub, entries in found.items()})


def _holds_scans(folder: Path) -> bool:
    files, folders = contents(folder)
    return bool(files) or any(contents(sub)[0] for sub in folders)


def _words(folder: Path) -> list[str]:
    return [word.casefold() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", folder.name)]


def _split_of(folder: Path) -> str | None:
    return next((SPLITS[word] for word in _words(folder) if word in SPLITS), None)


def _role(folder: Path) -> str | None:
    """`imagesTr`, `train_masks`, `MASKS_DICOM` and `ISIC-2017_Training_Data` all end in their role."""
    words = [word for word in _words(folder) if word not in {*SPLITS, "dicom"}]
    if not words:
        return "images" if "dicom" in _words(folder) else None
    roles = (role for role, pattern in ROLES.items() if pattern.fullmatch(words[-1]))
    return None if folder.name[-1].isdigit() else next(roles, None)


def _sides(folders: list[Path], listing: Listing) -> dict[str | None, tuple[Path, Path]]:
    """The folder of images and the folder of masks of each stated split."""
    found: dict[str | None, dict[str, list[Path]]] = defaultdict(lambda: defaultdict(list))
    for folder in folders:
        if role := _role(folder):
            found[_split_of(folder)][role].append(folder)
    sides = {}
    for split, roles in found.items():
        numbered = roles["instances"] and (listing.instances or not roles["masks"])
        masks = roles["instances" if numbered else "masks"]
        if roles["images"] and masks:
            sides[split] = (_plainest(roles["images"], listing), _plainest(masks, listing))
            if numbered and listing.instances is None:
                listing.instances = True
    if sides:
        unused = (
            roles["images"][0] for split, roles in found.items() if split not in sides and roles["images"]
        )
        listing.notes += [f"{folder} has no masks and is not used." for folder in unused]
    return sides


def _plainest(folders: list[Path], listing: Listing) -> Path:
    """The one folder of its role. `masks` wins over `MESHES_masks`, but not over an equal such as `labels`."""
    if len(folders) > 1:
        folders = [folder for folder in folders if _holds_scans(folder)] or folders[:1]
        usual = [
            folder
            for folder in folders
            if folder.name.casefold() in ("images", "masks", "labels", "masks_dicom")
        ]
        chosen = usual or folders
        if len(chosen) > 1:
            listing.refuse(
                chosen[0],
                f"has a rival in {chosen[1].name}",
                "Move one away, or list the cases in a CSV file",
            )
        elif len(folders) > 1:
            listing.notes.append(f"Of {', '.join(f.name for f in folders)}, only {chosen[0].name} is used.")
        return chosen[0]
    return folders[0]


def _pair_folders(image_folder: Path, mask_folder: Path, listing: Listing) -> list[Entry]:
    case = image_folder.absolute().parent.name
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
    if len(images) == 1 and masks and scan_name(images[0]) == case:
        if len(masks) > 1 or folded(case) not in folded(masks[0].name):
            return [Entry(case, tuple(images), tuple(masks), file_per_object=True)]

    twins = {folded(sub.name): sub for sub in mask_folders}
    nested = {}
    for sub in image_folders:
        if is_dicom_folder(sub):
            images.append(sub)
        elif twin := twins.pop(folded(sub.name), None):
            nested[sub.name] = _placed(_pair_folders(sub, twin, listing), sub)
        elif _holds_scans(sub) and _split_of(sub) != "test":
            listing.refuse(
                sub, f"has no folder of the same name in {mask_folder}", "Add it, or move this one away"
            )
    entries = [_with_mask_folder(entry) for entry in pair(images, [*masks, *twins.values()], listing)]
    return _merge({"": entries, **nested})


def _with_mask_folder(entry: Entry) -> Entry:
    """A folder in a mask's place is a DICOM series, or holds one mask for each structure or object."""
    [folder] = entry.masks
    if not folder.is_dir() or is_dicom_folder(folder):
        return entry
    files, folders = contents(folder)
    return replace(entry, masks=(*files, *folders) or entry.masks, file_per_object=True)


def _placed(entries: list[Entry], folder: Path) -> list[Entry]:
    """What a subfolder's name says of its cases: their split or, where it is numbered, their patient."""
    if split := _split_of(folder):
        return [replace(entry, split=entry.split or split) for entry in entries]
    if len(entries) == 1 and not ANY_AFFIX.sub("", entries[0].name):
        return [replace(entries[0], name=folder.name)]
    if len(entries) > 1 and any(map(str.isdigit, folder.name)):
        return [replace(entry, patient=folder.name) for entry in entries]
    return entries


def _merge(by_folder: dict[str, list[Entry]]) -> list[Entry]:
    """Join the cases of several folders, with the folder's name before any name that they share."""
    uses = Counter(folded(entry.name) for entries in by_folder.values() for entry in entries)
    return [
        replace(entry, name=f"{folder}_{entry.name}") if folder and uses[folded(entry.name)] > 1 else entry
        for folder, entries in by_folder.items()
        for entry in entries
    ]


def _name_structures(listing: Listing, labels: str | None) -> None:
    """Number the structures that have a mask each, and keep only the masks of those that are wanted."""
    files = [scan_name(mask) for entry in listing.entries if entry.file_per_object for mask in entry.masks]
    if not listing.instances and all(re.fullmatch(r"[^\W\d]{3,}.{0,20}", name) for name in files):
        if not all(re.search(r"\d$", name) for name in files) and len(set(files)) < len(files):
            listing.entries = [
                replace(entry, structures=tuple(map(scan_name, entry.masks)), file_per_object=False)
                if entry.file_per_object
                else entry
                for entry in listing.entries
            ]
    names = sorted({name for entry in listing.entries for name in entry.structures})
    if not names:
        return
    listing.label_names = dict(enumerate(names, 1))
    if labels:
        # Dropped before overlaps are settled, so that an unwanted vessel leaves no hole in the liver.
        classes = [MaskClass(value=value, name=name) for value, name in listing.label_names.items()]
        wanted = {item.name for merged in choose_labels(labels, classes) for item in merged}
        for at, entry in enumerate(listing.entries):
            if entry.structures:
                kept = tuple(name if name in wanted else "" for name in entry.structures)
                listing.entries[at] = replace(entry, structures=kept)
