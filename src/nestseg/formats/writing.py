"""Masks back to files, on their scans' own grids."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from nestseg.errors import InputError
from nestseg.files import replacing
from nestseg.formats.names import FORMATS, SLICER_ENDING, ending, format_module, format_of
from nestseg.formats.sources import ScanSource
from nestseg.labels.classes import MaskClass, class_colours
from nestseg.labels.segments import trade_background
from nestseg.scans.damage import refusing_damage
from nestseg.scans.scan import Scan
from nestseg.scans.values import smallest_type

# A detached header gets its format's one-file form, which can be renamed into place.
OWN_ENDINGS = {".nrrd": ".nrrd", ".nhdr": ".nrrd", ".mha": ".mha", ".mhd": ".mha"}
WRITTEN_ENDINGS = (".png", ".tif", ".nii", ".nii.gz", ".nrrd", ".mha", ".npy")


def mask_ending(source: ScanSource) -> str:
    """The ending of a scan's mask in the format nearest to its own."""
    path = source.paths[0]
    name = format_of(path)
    if name == "itk":
        return OWN_ENDINGS[ending(path)]
    if name == "nifti":
        return ".nii.gz"
    if name not in (None, "picture"):
        # A damaged file is reported when it is read, not here.
        with suppress(InputError), refusing_damage(path):
            if format_module(str(name)).is_volume(path, *([] if source.image is None else [source.image])):
                return ".npy" if name == "arrays" else ".nii.gz"
    return ".png"


def check_referable(path: Path | None, option: str = "--format dicom-seg") -> None:
    """Refuse a scan that no DICOM object can refer to."""
    if path is None or format_of(path) != "dicom":
        cause = "is not DICOM, so a DICOM object cannot refer to it"
        raise InputError(path or "the scan", cause, f"Leave out {option}")
    is_cine = False
    with suppress(InputError), refusing_damage(path):
        is_cine = format_module("dicom").is_cine(path)
    if is_cine:
        raise InputError(path, "is a cine, whose frames have no positions to refer to", f"Leave out {option}")


def write_mask(
    target: Path,
    labels: np.ndarray,
    like: Scan,
    classes: Sequence[MaskClass],
    objects: np.ndarray | None = None,
) -> Path:
    """Write class indices in the values that `classes` gives them, or else the objects' numbers.

    The ending chooses the format. Values that a PNG cannot hold go to a TIFF, whose path is returned.
    """
    if labels.shape != like.shape:
        raise ValueError(f"Labels of shape {labels.shape} do not lie on a grid of {like.shape}")
    if ending(target) == ".dcm":
        check_referable(like.source)
        with replacing(target) as partial:
            format_module("dicom.seg_writing").write(partial, labels, like, classes)
        return target
    is_png, is_slicer = ending(target) == ".png", target.name.lower().endswith(SLICER_ENDING)
    table = _value_table(classes, holds_colours=is_png)
    if objects is None:
        mask = _on_grid(_in_file_order(table, labels) if like.is_volume else table[labels], like)
        class_of = dict(zip(table.tolist()[1:], range(1, len(table)), strict=True)) if table.ndim == 1 else {}
    else:
        mask, inside = _on_grid(objects, like), objects > 0
        indices = np.zeros(int(objects.max()) + 1, labels.dtype)
        indices[objects[inside]] = labels[inside]
        class_of = {number: index for number, index in enumerate(indices.tolist()) if index}
    names, colours = [entry.title if is_slicer else entry.name for entry in classes], class_colours(classes)
    mask = replace(
        mask,
        label_names={value: name for value, index in class_of.items() if (name := names[index])},
        label_colours={value: colours[index] for value, index in class_of.items()},
    )
    if is_slicer:
        background = 0 if objects is not None else int(table[0])
        with replacing(target) as partial:
            format_module("itk").write_segmentation(partial, trade_background(mask, background), background)
        return target
    if is_png and objects is None and table.ndim == 1 and any(entry.colour for entry in classes):
        palette = np.zeros((int(table.max()) + 1, 3), np.uint8)
        palette[table] = [entry.colour or (0, 0, 0) for entry in classes]
        mask = replace(mask, palette=tuple((red, green, blue) for red, green, blue in palette.tolist()))
    return _write(target, mask)


def _value_table(classes: Sequence[MaskClass], holds_colours: bool) -> np.ndarray:
    """What is written for each class. Volume viewers take no colours as labels, so these are numbered."""
    if any(isinstance(entry.value, tuple) for entry in classes):
        colours = [np.broadcast_to(entry.value, 3) for entry in classes]
        return np.array(colours if holds_colours else range(len(classes)), np.uint8)
    table = np.array([entry.value for entry in classes])
    return table.astype(smallest_type(table))


def _in_file_order(table: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """`table[labels]` with the first axis fastest. Reordering plane by plane stays within the cache."""
    array = np.empty((*labels.shape, *table.shape[1:]), table.dtype, order="F")
    for j in range(labels.shape[1]):
        array[:, j] = table.take(labels[:, j], axis=0)
    return array


def write_array(target: Path, array: np.ndarray, like: Scan) -> Path:
    """Write whole numbers as they are, such as probabilities out of 255. Returns what `write_mask` does."""
    return _write(target, _on_grid(array, like))


def _on_grid(array: np.ndarray, like: Scan) -> Scan:
    if array.shape[: len(like.shape)] != like.shape:
        raise ValueError(f"An array of shape {array.shape} does not lie on a grid of {like.shape}")
    if array.dtype not in (np.uint8, np.uint16):
        array = array.astype(smallest_type(array), copy=False)
    return replace(like, array=array, layers=(), palette=None, label_names={}, label_colours={})


def _write(target: Path, mask: Scan) -> Path:
    # A scan may itself be called NAME.ome.
    kind = ending(target).removeprefix(".ome")
    if kind not in WRITTEN_ENDINGS:
        raise InputError(target, "masks are not written in this format", f"Use {', '.join(WRITTEN_ENDINGS)}")
    if kind == ".png" and mask.is_volume:
        raise InputError(target, "PNG holds only a picture", "Use .nii.gz")
    if kind == ".png" and mask.array.dtype.kind != "u":
        target, kind = target.with_suffix(".tif"), ".tif"
    with replacing(target) as partial:
        format_module(FORMATS[kind]).write(partial, mask)
    return target
