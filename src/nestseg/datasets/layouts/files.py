"""The masks that a folder holds."""

import re
from dataclasses import replace
from pathlib import Path

from nestseg.datasets.layouts.listing import CaseFiles
from nestseg.datasets.options import folded
from nestseg.formats import is_outline_file, outline_name, scan_name
from nestseg.formats.affixes import MASK_AFFIX
from nestseg.formats.folder import Folder
from nestseg.formats.names import ending


def masks_in(folder: Folder) -> list[Path]:
    """Every file of a folder of masks, except for outlines that a mask has been made from."""
    if not folder.outlines:
        return folder.files
    outlined = set(map(mask_name, folder.outlines))  # LabelMe keeps the photographs beside them
    files = [f for f in folder.files if ending(f) not in (".jpg", ".jpeg") or scan_name(f) not in outlined]
    drawn = {folded(MASK_AFFIX.sub("", scan_name(file))) for file in files}
    return files + [f for f in folder.outlines if folded(MASK_AFFIX.sub("", mask_name(f))) not in drawn]


def mask_name(path: Path) -> str:
    """A mask's name without the ending of its format, be that one of scans or of outlines."""
    return scan_name(path) if ending(path) or path.is_dir() else outline_name(path)


def holds_masks(folder: Folder) -> bool:
    """Or any scans, in the folder or just below it."""
    return any(map(masks_in, (folder, *folder.subfolders)))


def with_mask_folder(case: CaseFiles) -> CaseFiles:
    """A folder in a mask's place is a DICOM series, or holds one mask for each structure or object."""
    if not case.masks[0].is_dir() or (folder := Folder(case.masks[0])).is_series:
        return case
    files = masks_in(folder)
    parts = list(filter(is_outline_file, files)) or [*files, *(each.path for each in folder.subfolders)]
    return with_file_each(case, parts or [folder.path])


def with_file_each(case: CaseFiles, masks: list[Path]) -> CaseFiles:
    """In case `p1`, the file `p1_liver` is called `liver`."""
    own = re.compile(rf"^{re.escape(case.name)}[-_. ]+|[-_. ]+{re.escape(case.name)}$", re.IGNORECASE)
    return replace(case, masks=tuple(masks), structures=tuple(own.sub("", mask_name(m)) for m in masks))
