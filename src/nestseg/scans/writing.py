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
    if dicom_seg:
        _check_referable(path)
        return folder / f"{source.name}.dcm"
    if name == "itk":
        return folder / f"{source.name}{OWN_ENDINGS[ending(path)]}"
    is_volume = name not in (None, "picture") and _ask("is_volume", path, if_damaged=name == "nifti")
    return folder / f"{source.name}{'.nii.gz' if is_volume else '.png'}"


def _ask(question: str, path: Path, if_damaged: bool) -> bool:
    """Put a question to a file's header. A damaged file is reported when it is read, not here."""
    try:
        with refusing_damage(path):
            return getattr(format_module(str(format_of(path))), question)(path)
    except InputError:
        return if_damaged


def _check_referable(path: Path | None) -> None:
    remedy = "Leave out --format dicom-seg"
    if path is None or format_of(path) != "dicom":
        raise InputError(path or "the scan", "is not DICOM, so a DICOM SEG cannot refer to it", remedy)
    if _ask("is_cine", path, if_damaged=False):
        raise InputError(path, "is a cine, whose frames have no positions for a DICOM SEG", remedy)


def write_mask(
    target: Path,
    labels: np.ndarray,
    like: Scan,
    classes: Sequence[MaskClass],
    objects: np.ndarray | None = None,
) -> Path:
    """Write class indices in the values that `classes` gives them. The ending chooses the format."""
    if labels.shape != like.shape:
        raise ValueError(f"Labels of shape {labels.shape} do not lie on a grid of {like.shape}")
    if ending(target) == ".dcm":
        _check_referable(like.source)
        with replacing(target) as partial:
            format_module("dicom.seg_writing").write(partial, labels, like, classes)
        return target
    if objects is not None:
        return write_array(target, objects, like)
    if any(isinstance(entry.value, tuple) for entry in classes):
        # Volume viewers take no colours as labels.
        values = [np.broadcast_to(entry.value, 3) for entry in classes] if ending(target) == ".png" else None
        table = np.array(values or range(len(classes)), np.uint8)
    else:
        table = np.array([entry.value for entry in classes])
        table = table.astype(smallest_type(table))
    array = _in_file_order(table, labels) if like.is_volume else table[labels]
    if ending(target) == ".png" and table.ndim == 1 and any(entry.colour for entry in classes):
        palette = np.zeros((int(table.max()) + 1, 3), np.uint8)
        palette[table] = [entry.colour or (0, 0, 0) for entry in classes]
        return _write(target, array, like, palette=palette.tobytes())
    return _write(target, array, like)


def _in_file_order(table: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """`table[labels]` with the first axis fastest. Reordering plane by plane stays within the cache."""
    array = np.empty(labels.shape, table.dtype, order="F")
    for j in range(labels.shape[1]):
        array[:, j] = table.take(labels[:, j])
    return array


def write_array(target: Path, array: np.ndarray, like: Scan) -> Path:
    """Write whole numbers as they are, such as numbered objects or probabilities out of 255."""
    if array.shape[: len(like.shape)] != like.shape:
        raise ValueError(f"An array of shape {array.shape} does not lie on a grid of {like.shape}")
    return _write(target, array, like)


def _write(target: Path, array: np.ndarray, like: Scan, **options: bytes) -> Path:
    if array.dtype not in (np.uint8, np.uint16):
        array = array.astype(smallest_type(array), copy=False)
    if ending(target) not in WRITTEN_ENDINGS:
        raise InputError(target, "masks are not written in this format", f"Use {', '.join(WRITTEN_ENDINGS)}")
    if ending(target) == ".png" and (like.is_volume or array.dtype.kind != "u"):
        raise InputError(target, "PNG holds only a picture with values from 0 to 65,535", "Use .nii.gz")
    with replacing(target) as partial:
        format_module(FORMATS[ending(target)]).write(partial, array, like, **options)
    return target
