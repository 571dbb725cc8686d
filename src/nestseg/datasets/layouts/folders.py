"""Which of a folder's subfolders hold the images, and which the masks."""

import re
import shlex
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from nestseg.datasets.layouts.files import holds_masks, masks_in
from nestseg.datasets.layouts.listing import SPLITS, Listing, split_in, words_of
from nestseg.datasets.layouts.pairing import match_names
from nestseg.datasets.masks.companions import CLASSES, FOLDERS
from nestseg.datasets.options import folded
from nestseg.errors import InputError
from nestseg.formats import scan_name
from nestseg.formats.affixes import IMAGE_WORDS, MASK_WORDS
from nestseg.formats.folder import Folder
from nestseg.formats.sources import looks_like_mask

ROLES = {
    "instances": re.compile("instances?"),
    "masks": re.compile(f"{MASK_WORDS}|truth|ground|segs"),
    "images": re.compile(f"{IMAGE_WORDS}|imgs|inputs?|data|patient"),
}
MODEL_OUTPUT = re.compile(r"(?<![a-z])(pred(s|icted|ictions?)?|out(put)?s?|results?)(?![a-z])", re.IGNORECASE)
USUAL_NAMES = ("images", "masks", "labels", "masks_dicom")


def role_of(name: str, chosen: str | None = None) -> str | None:
    """`imagesTr`, `train_masks`, `MASKS_DICOM` and `ISIC-2017_Training_Data` all end in their role.

    A `chosen` name is that of the masks' folder, and of no other.
    """
    if chosen and _without_split(name) == _without_split(Path(chosen).name):
        return "masks"
    words = [word for word in words_of(name) if word not in {*SPLITS, "dicom"}]
    if name == "SegmentationClass" and not chosen:  # as in Pascal VOC and CVAT
        return "masks"
    if not words:
        return "images" if "dicom" in words_of(name) else None
    if name[-1].isdigit() and not ROLES["masks"].fullmatch(name.casefold()):
        return None
    role = next((role for role, pattern in ROLES.items() if pattern.fullmatch(words[-1])), None)
    return "unused" if chosen and role in ("masks", "instances") else role


def _without_split(name: str) -> list[str]:
    """`labelsTr` and `labelsTs` are one choice."""
    parts = map(folded, re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W_]", name))
    return [part for part in parts if part not in SPLITS] or [folded(name)]


def find_sides(
    folders: list[Folder], listing: Listing, guess_images: bool, guess_masks: bool
) -> dict[str | None, tuple[Folder, Folder]]:
    """The folder of images and the folder of masks of each stated split.

    A folder that is guessed need not be named for its role.
    """
    found: dict[str | None, dict[str | None, list[Folder]]] = defaultdict(lambda: defaultdict(list))
    for folder in folders:
        found[split_in(folder.name)][role_of(folder.name, listing.options.mask_folder)].append(folder)
    sides, unused = {}, []
    for split, roles in found.items():
        numbered = roles["instances"] and not roles["masks"]
        masks, images = roles["instances" if numbered else "masks"], roles["images"]
        if is_guess := guess_masks and not masks and len(images + roles[None]) > 1:
            masks = [folder for folder in roles[None] if _looks_drawn(folder)]
        if guess_images and masks and not images:
            images = [folder for folder in roles[None] if folder not in masks and _share_names(folder, masks)]
            listing.notes += [f"The images are taken to be those in {folder.name}." for folder in images[:1]]
        if is_guess and images:
            masks = [folder for folder in masks if _share_names(images[0], [folder])]
            listing.notes += [f"The masks are taken to be those in {folder.name}." for folder in masks[:1]]
        if images and masks:
            sides[split] = (_unwrapped(_the_one(images, listing)), _unwrapped(_the_one(masks, listing)))
            others = [each for each in roles[None] if each not in masks + images]
            listing.notes += [
                f"{path.name} also holds masks of these images, and is not used. To use it, pass "
                f"--mask-folder {shlex.quote(path.name)} or, for the objects' classes, rename it {CLASSES}."
                for path in ([] if listing.options.mask_folder else _masks_among(others, images[0]))
            ]
            if numbered:
                listing.declared = replace(listing.declared, instances=True)
        else:
            unused += roles["images"]
    if sides:
        listing.notes += [f"{folder.name} has no masks and is not used." for folder in unused]
    return sides


def rival_folders(masks: Path, images: Path) -> list[Path]:
    """The folders beside `masks` that hold masks of the same images."""
    others = [folder for folder in Folder(masks.parent).subfolders if folder.path not in (masks, images)]
    return _masks_among(others, Folder(images))


def _masks_among(folders: list[Folder], images: Folder) -> list[Path]:
    """Companions, such as `instances/`, add to the masks and are no choice beside them."""
    others = [each for each in folders if set(words_of(each.name)).isdisjoint(FOLDERS)]
    return [each.path for each in others if _share_names(images, [each]) and _looks_drawn(each)]


def _unwrapped(folder: Folder) -> Folder:
    """Unpacking `images.zip` often gives `images/images/`."""
    is_wrapper = [each.name for each in folder.subfolders] == [folder.name] and not folder.files
    return folder.subfolders[0] if is_wrapper else folder


def _share_names(images: Folder, masks: list[Folder]) -> bool:
    """Whether most of the masks are named for files among the images."""
    drawn = [file for folder in masks for file in masks_in(folder)]
    return 2 * len(match_names(map(scan_name, images.files), drawn)[1]) < len(drawn)


def _looks_drawn(folder: Folder) -> bool:
    """Judged by its first file. What a model wrote into a data set is no part of it."""
    return not (folder.is_ours or MODEL_OUTPUT.search(folder.name)) and any(
        map(looks_like_mask, masks_in(folder)[:1])
    )


def _the_one(folders: list[Folder], listing: Listing) -> Folder:
    """Of several folders with one role, `masks` wins over `old_masks`, but not over `labels`."""
    if len(folders) > 1:
        filled = [folder for folder in folders if folder.files]
        folders = filled or list(filter(holds_masks, folders)) or folders[:1]
    first, *rivals = [folder for folder in folders if folder.name.casefold() in USUAL_NAMES] or folders
    if rivals and role_of(first.name) != "images" and (role_of(first.name) or _looks_drawn(first)):
        listing.problems.append(which_folder([each.path for each in (first, *rivals)]))
    elif rivals:
        remedy = "Move one away, or list the cases in a CSV file"
        listing.refuse(first.path, f"could be meant as well as {rivals[0].name}", remedy)
    elif len(folders) > 1:
        listing.notes.append(f"Of {', '.join(folder.name for folder in folders)}, only {first.name} is used.")
    return first


def which_folder(folders: list[Path], hint: str = "") -> InputError:
    return InputError(
        folders[0].parent,
        f"the labels could be those in {' or in '.join(folder.name for folder in folders)}{hint}",
        f"Pass {' or '.join(f'--mask-folder {shlex.quote(folder.name)}' for folder in folders)}",
    )
