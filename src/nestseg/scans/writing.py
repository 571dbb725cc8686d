"""Masks back to files, on their scans' own grids."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from nestseg.errors import InputError
from nestseg.files import replacing
from nestseg.scans.classes import MaskClass
from nestseg.scans.damage import refusing_damage
from nestseg.scans.names import FORMATS, ending, format_module, format_of
from nestseg.scans.scan import Scan
from nestseg.scans.sources import ScanSource
from nestseg.scans.values import smallest_type

# A detached header gets its format's one-file form, which can be renamed into place.
OWN_ENDINGS = {".nrrd": ".nrrd", ".nhdr": ".nrrd", ".mha": ".mha", ".mhd": ".mha"}
WRITTEN_ENDINGS = (".png", ".nii", ".nii.gz", ".nrrd", ".mha")


def mask_path(folder: Path, source: ScanSource, dicom_seg: bool = False) -> Path:
    """Where the mask of a scan belongs."""
    path = source.paths[0]
    name = format_of(path)
    if dicom_seg and name != "dicom":
        raise InputError(path, "is not DICOM, so a DICOM SEG cannot refer to it", "Leave out --format")
    if dicom_seg:
        return folder / f"{source.name}.dcm"
    if name == "itk":
        return folder / f"{source.name}{OWN_ENDINGS[ending(path)]}"
    try:
        with refusing_damage(path):
            is_volume = name is not None and name != "picture" and format_module(name).is_volume(path)
    except InputError:  # reading it will say why
        is_volume = name == "nifti" or path.is_dir()
    return folder / f"{source.name}{'.nii.gz' if is_volume else '.png'}"


def write_mask(target: Path, labels: np.ndarray, like: Scan, classes: Sequence[MaskClass]) -> None:
    """Write class indices in the values that `classes` gives them. The ending chooses the format."""
    if labels.shape != like.shape:
        raise ValueError(f"Labels of shape {labels.shape} do not lie on a grid of {like.shape}")
    if ending(target) == ".dcm":
        with replacing(target) as partial:
            format_module("dicom.seg_writing").write(partial, labels, like, classes)
        return
    if any(isinstance(entry.value, tuple) for entry in classes):
        # Volume viewers take no colours as labels.
        values = [np.broadcast_to(entry.value, 3) for entry in classes] if ending(target) == ".png" else None
        table = np.array(values or range(len(classes)), np.uint8)
    else:
        table = np.array([entry.value for entry in classes])
        table = table.astype(smallest_type(table))
    array = labels if np.array_equal(table, np.arange(len(classes))) else table[labels]
    if ending(target) == ".png" and table.ndim == 1 and any(entry.colour for entry in classes):
        palette = np.zeros((int(table.max()) + 1, 3), np.uint8)
        palette[table] = [entry.colour or (0, 0, 0) for entry in classes]
        _write(target, array, like, palette=palette.tobytes())
    else:
        _write(target, array, like)


def write_array(target: Path, array: np.ndarray, like: Scan) -> None:
    """Write whole numbers as they are, such as numbered objects or probabilities out of 255."""
    if array.shape[: len(like.shape)] != like.shape:
        raise ValueError(f"An array of shape {array.shape} does not lie on a grid of {like.shape}")
    _write(target, array, like)


def _write(target: Path, array: np.ndarray, like: Scan, **options: bytes) -> None:
    if array.dtype not in (np.uint8, np.uint16):
        array = array.astype(smallest_type(array), copy=False)
    if ending(target) not in WRITTEN_ENDINGS:
        raise InputError(target, "masks are not written in this format", f"Use {', '.join(WRITTEN_ENDINGS)}")
    if ending(target) == ".png" and (like.is_volume or array.dtype.kind != "u"):
        raise InputError(target, "PNG holds only a picture with values from 0 to 65,535", "Use .nii.gz")
    with replacing(target) as partial:
        format_module(FORMATS[ending(target)]).write(partial, array, like, **options)
