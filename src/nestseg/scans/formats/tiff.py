"""TIFF: one page is a picture, and several are a stack."""

import struct
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from nestseg.errors import InputError
from nestseg.scans.formats import picture
from nestseg.scans.scan import Scan, stack_affine
from nestseg.scans.values import check_size, time_series, true_values

CHANNEL_AXES = "CS"
MILLIMETRES = {"cm": 10.0, "mm": 1.0, "micron": 1e-3, "um": 1e-3, "\\u00B5m": 1e-3, "nm": 1e-6}


def read(path: Path, as_mask: bool) -> Scan:
    if not picture.is_tiff(path):
        return picture.read(path, as_mask)
    with tifffile.TiffFile(path) as tiff:
        parts, axes, count = _layout(tiff, path)
        _check_whole(tiff, parts)
        page = parts[0].keyframe
        if page.photometric in (PHOTOMETRIC.SEPARATED, PHOTOMETRIC.CIELAB):
            raise InputError(path, "holds CMYK or Lab colours", "Save it as RGB or grey")
        array = parts[0].asarray()[None] if len(parts) == 1 else np.stack([part.asarray() for part in parts])
        order = sorted(range(len(axes)), key=lambda axis: "YXCS".find(axes[axis]))
        array = array.transpose(order).reshape(count, page.imagelength, page.imagewidth, -1)
        array, palette = _colours(array, page, as_mask)
        spacing, step = _spacing(tiff.imagej_metadata or {}, page)
        orientation = int(page.tags.valueof("Orientation", 1))
    lossy = page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG)
    shown = picture.upright(np.moveaxis(array, 0, 2), orientation)
    if spacing and orientation > 4:
        spacing = (spacing[1], spacing[0])
    if count == 1:
        return Scan(np.ascontiguousarray(shown[:, :, 0]), pixel_spacing=spacing, palette=palette, lossy=lossy)
    return Scan(
        shown.swapaxes(0, 1), stack_affine(spacing, step), palette=palette, lossy=lossy, is_stack=True
    )


def is_volume(path: Path) -> bool:
    with tifffile.TiffFile(path) as tiff:
        return _layout(tiff, path)[2] > 1


def _layout(tiff: Any, path: Path) -> tuple[list[Any], str, int]:
    """The series other than thumbnails, their axes once stacked, and the number of pictures."""
    check_size(path, (tiff.pages.first.imagelength, tiff.pages.first.imagewidth))
    parts = [part for part in tiff.series if not part.keyframe.is_reduced] or tiff.series[:1]
    if len({(part.shape, part.dtype) for part in parts}) > 1:
        raise InputError(path, "holds pages of different sizes", "Save each as a file of its own")
    axes = list(zip("I" + parts[0].axes, (len(parts), *parts[0].shape), strict=True))
    stacked = [length for axis, length in axes if axis not in "YX" + CHANNEL_AXES and length > 1]
    channels = prod(length for axis, length in axes if axis in CHANNEL_AXES)
    check_size(path, (parts[0].keyframe.imagelength, parts[0].keyframe.imagewidth, *stacked), channels)
    if len(stacked) > 1:
        raise time_series(path, stacked[0])
    return parts, "I" + parts[0].axes, prod(stacked)


def _check_whole(tiff: Any, parts: list[Any]) -> None:
    """tifffile passes over the pages that a truncated file has lost."""
    pages = [page for part in parts for page in part.pages]
    ends = [max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))) for page in pages if page]
    tiff.filehandle.seek(tiff.pages.next_page_offset)
    (next_page,) = struct.unpack(tiff.tiff.offsetformat, tiff.filehandle.read(tiff.tiff.offsetsize))
    if len(ends) < len(pages) or max(*ends, next_page + 1 + tiff.tiff.tagnosize) > tiff.filehandle.size:
        raise EOFError("pages are missing")


def _colours(array: np.ndarray, page: Any, as_mask: bool) -> tuple[np.ndarray, Any]:
    if _has_alpha(array, page):
        array = picture.without_alpha(array, as_mask)
    elif array.shape[-1] == 1:
        array = array[..., 0]
    if page.photometric == PHOTOMETRIC.PALETTE:
        colours = (page.colormap.T >> (8 if page.colormap.max() > 255 else 0)).astype(np.uint8)
        return (array, tuple(map(tuple, colours.tolist()))) if as_mask else (colours[array], None)
    if page.photometric == PHOTOMETRIC.MINISWHITE and array.dtype.kind == "u" and not as_mask:
        array = 2**page.bitspersample - 1 - array
    if array.dtype.kind == "f":
        return array.astype(np.float32, copy=False), None
    return true_values(array), None


def _has_alpha(array: np.ndarray, page: Any) -> bool:
    if tuple(page.extrasamples) in ((EXTRASAMPLE.ASSOCALPHA,), (EXTRASAMPLE.UNASSALPHA,)):
        return True
    # OpenCV does not say what its fourth sample is.
    is_padded = page.photometric == PHOTOMETRIC.RGB and array.shape[-1] == 4
    return is_padded and array[..., 3].min() == 2**page.bitspersample - 1


def _spacing(imagej: dict[str, Any], page: Any) -> tuple[tuple[float, float] | None, float]:
    """Only ImageJ's calibration counts: in other files the resolution is that of a printer."""
    unit = MILLIMETRES.get(imagej.get("unit", ""))
    if unit is None:
        return None, 1.0
    across, down = page.resolution
    return (unit / down, unit / across), unit * imagej.get("spacing", 1.0)
