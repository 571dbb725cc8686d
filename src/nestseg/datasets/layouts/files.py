"""The images and the masks that a folder holds."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from nestseg.datasets.layouts.listing import CaseFiles
from nestseg.datasets.options import folded
from nestseg.errors import InputError
from nestseg.formats import is_dicom_folder, is_outline_file, is_scan_file, outline_name, read_mask, scan_name
from nestseg.formats.affixes import MASK_AFFIX, MASK_WORDS, SUPERPIXELS
from nestseg.formats.names import ending, entries

MODEL_OUTPUT = re.compile(r"(?<![a-z])(pred(s|icted|ictions?)?|out(put)?s?|results?)(?![a-z])", re.IGNORECASE)
FURTHER_MASK = re.compile(rf"(.*[-_. \d](?:{MASK_WORDS}))[-_ ]?\d{{1,2}}", re.IGNORECASE)
"""`a_mask_1` holds a second lesion of the image that `a_mask` is for."""


def contents(folder: Path) -> tuple[list[Path], list[Path]]:
    """A folder's scan files and its subfolders, without clutter."""
    files, folders = [], []
    for path in entries(folder):
        if not is_scan_file(path):
            folders += [path] if path.is_dir() else []
        elif f"{SUPERPIXELS}." not in path.name:
            files.append(path)
    return files, folders


def outline_files(folder: Path, scans: list[Path]) -> list[Path]:
    """Those that are not among `scans`, as a DICOM structure set is."""
    known = set(scans)
    return [path for path in entries(folder) if path not in known and is_outline_file(path)]


def mask_contents(folder: Path) -> tuple[list[Path], list[Path]]:
    """As `contents`, with outlines too, except for those that a mask has been made from."""
    files, folders = contents(folder)
    if outlines := outline_files(folder, files):
        outlined = set(map(mask_name, outlines))  # LabelMe keeps the photographs beside them
        files = [
            file for file in files if ending(file) not in (".jpg", ".jpeg") or scan_name(file) not in outlined
        ]
        drawn = {folded(MASK_AFFIX.sub("", scan_name(file))) for file in files}
        files += [file for file in outlines if folded(MASK_AFFIX.sub("", mask_name(file))) not in drawn]
    return files, folders


def mask_name(path: Path) -> str:
    """A mask's name without the ending of its format, be that one of scans or of outlines."""
    return scan_name(path) if ending(path) or path.is_dir() else outline_name(path)


def is_named_as_mask(path: Path) -> bool:
    name = scan_name(path)
    return bool(MASK_AFFIX.search(name) or FURTHER_MASK.fullmatch(name))


def looks_like_mask(path: Path) -> bool:
    """Whether the file holds outlines, or flat regions of a few values."""
    if is_outline_file(path):
        return True
    try:
        array = read_mask(path).array
    except InputError:
        return False
    return bool(np.mean(array[1:] == array[:-1]) > 0.8 and len(np.unique(array[::2, ::2])) <= 32)


def is_model_output(folder: Path) -> bool:
    return bool(MODEL_OUTPUT.search(folder.name)) or (folder / ".nestseg").exists()


def folders_below(folder: Path, depth: int) -> Iterator[tuple[Path, list[Path]]]:
    """Each with its scan files. What a model wrote into a data set is no part of it."""
    files, folders = contents(folder)
    yield folder, files
    for sub in folders if depth else ():
        if not is_model_output(sub):
            yield from folders_below(sub, depth - 1)


def holds_scans(folder: Path) -> bool:
    """Or outlines, in the folder or just below it."""
    files, folders = mask_contents(folder)
    return bool(files) or any(mask_contents(sub)[0] for sub in folders)


def unwrapped(folder: Path) -> Path:
    """Unpacking `images.zip` often gives `images/images/`."""
    inner = folder / folder.name
    return inner if inner.is_dir() and contents(folder) == ([], [inner]) else folder


def with_mask_folder(case: CaseFiles) -> CaseFiles:
    """A folder in a mask's place is a DICOM series, or holds one mask for each structure or object."""
    folder = case.masks[0]
    if not folder.is_dir() or is_dicom_folder(folder):
        return case
    files, folders = mask_contents(folder)
    return with_file_each(case, list(filter(is_outline_file, files)) or [*files, *folders] or [folder])


def with_file_each(case: CaseFiles, masks: list[Path]) -> CaseFiles:
    """In case `p1`, the file `p1_liver` is called `liver`."""
    own = re.compile(rf"^{re.escape(case.name)}[-_. ]+|[-_. ]+{re.escape(case.name)}$", re.IGNORECASE)
    return replace(case, masks=tuple(masks), structures=tuple(own.sub("", mask_name(m)) for m in masks))
