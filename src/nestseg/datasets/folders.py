"""What a folder holds, and what its name says of that."""

import re
from collections import defaultdict
from pathlib import Path

from nestseg.datasets.listing import SPLITS, Listing
from nestseg.datasets.pairing import match_names
from nestseg.scans import is_scan_file, scan_name
from nestseg.scans.affixes import IMAGE_WORDS, MASK_WORDS, SUPERPIXELS
from nestseg.scans.names import entries

ROLES = {
    "instances": re.compile("instances?"),
    "masks": re.compile(f"{MASK_WORDS}|truth|segs"),
    "images": re.compile(f"{IMAGE_WORDS}|imgs|inputs?|data|patient"),
}
USUAL_NAMES = ("images", "masks", "labels", "masks_dicom")


def contents(folder: Path) -> tuple[list[Path], list[Path]]:
    """A folder's scan files and its subfolders, without clutter."""
    files, folders = [], []
    for path in entries(folder):
        if not is_scan_file(path):
            folders += [path] if path.is_dir() else []
        elif f"{SUPERPIXELS}." not in path.name:
            files.append(path)
    return files, folders


def holds_scans(folder: Path) -> bool:
    files, folders = contents(folder)
    return bool(files) or any(contents(sub)[0] for sub in folders)


def unwrapped(folder: Path) -> Path:
    """Unpacking `images.zip` often gives `images/images/`."""
    inner = folder / folder.name
    return inner if inner.is_dir() and contents(folder) == ([], [inner]) else folder


def split_of(folder: Path) -> str | None:
    return next((SPLITS[word] for word in _words(folder) if word in SPLITS), None)


def find_sides(folders: list[Path], listing: Listing, guess: bool) -> dict[str | None, tuple[Path, Path]]:
    """The folder of images and the folder of masks of each stated split.

    With `guess`, a folder of images need not be named as one.
    """
    found: dict[str | None, dict[str, list[Path]]] = defaultdict(lambda: defaultdict(list))
    for folder in folders:
        if role := role_of(folder):
            found[split_of(folder)][role].append(folder)
    sides, unused = {}, []
    for split, roles in found.items():
        numbered = roles["instances"] and (listing.instances or not roles["masks"])
        masks = roles["instances" if numbered else "masks"]
        images = roles["images"]
        if guess and masks and not images and (images := _named_like(masks, folders, split)):
            listing.notes.append(f"The images are taken to be those in {images[0]}.")
        if images and masks:
            sides[split] = (_the_one(images, listing), _the_one(masks, listing))
            if numbered and listing.instances is None:
                listing.instances = True
        else:
            unused += roles["images"]
    if sides:
        listing.notes += [f"{folder} has no masks and is not used." for folder in unused]
    return sides


def _named_like(masks: list[Path], folders: list[Path], split: str | None) -> list[Path]:
    """Images in a folder such as `CT` or `Original` are known by having the masks' names."""
    drawn = [file for folder in masks for file in contents(folder)[0]]
    return [
        folder
        for folder in folders
        if not role_of(folder)
        and split_of(folder) == split
        and 2 * len(match_names(map(scan_name, contents(folder)[0]), drawn)[1]) < len(drawn)
    ]


def _words(folder: Path) -> list[str]:
    return [word.casefold() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", folder.name)]


def role_of(folder: Path) -> str | None:
    """`imagesTr`, `train_masks`, `MASKS_DICOM` and `ISIC-2017_Training_Data` all end in their role."""
    words = [word for word in _words(folder) if word not in {*SPLITS, "dicom"}]
    if not words:
        return "images" if "dicom" in _words(folder) else None
    roles = (role for role, pattern in ROLES.items() if pattern.fullmatch(words[-1]))
    return None if folder.name[-1].isdigit() else next(roles, None)


def _the_one(folders: list[Path], listing: Listing) -> Path:
    """Of several folders with one role, `masks` wins over `old_masks`, but not over `labels`."""
    if len(folders) > 1:
        folders = [folder for folder in folders if holds_scans(folder)] or folders[:1]
    first, *rivals = [folder for folder in folders if folder.name.casefold() in USUAL_NAMES] or folders
    if rivals:
        listing.refuse(
            first,
            f"could be meant as well as {rivals[0].name}",
            "Move one away, or list the cases in a CSV file",
        )
    elif len(folders) > 1:
        listing.notes.append(f"Of {', '.join(folder.name for folder in folders)}, only {first.name} is used.")
    return first
