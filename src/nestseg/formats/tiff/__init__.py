"""TIFF: one page is a picture, and several are a stack."""

import struct
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from nestseg.errors import InputError
from nestseg.formats import picture
from nestseg.formats.hyperstack import (
    ORDER,
    as_frames,
    calibrated,
    chosen,
    ends_in_channels,
    frame_count,
    has_pictures,
)
from nestseg.formats.slides import is_side_picture, refuse_large, tiles
from nestseg.formats.tiff.labels import restored, write
from nestseg.formats.tiff.metadata import describe, imagej_values, is_ome
from nestseg.formats.tiff.ome import main_file, opened
from nestseg.labels.label_maps import as_one_hot
from nestseg.scans.damage import DamageError
from nestseg.scans.orientation import EXIF_TURNS, upright
from nestseg.scans.scan import Scan
from nestseg.scans.slide import LARGE_VOLUME, Slide
from nestseg.scans.values import MAX_PIXELS, check_size, true_values

__all__ = ["image_count", "is_volume", "main_file", "read", "scanned", "slide", "write"]

GREY_OR_RGB = (
    PHOTOMETRIC.MINISWHITE,
    PHOTOMETRIC.MINISBLACK,
    PHOTOMETRIC.RGB,
    PHOTOMETRIC.PALETTE,
    PHOTOMETRIC.MASK,
)
ROUGHEST_RAMP = 20 / 255
"""Where ImageJ parts colour tables from the palettes of colour pictures."""


def read(path: Path, as_mask: bool, image: int | None = None) -> Scan:
    if not picture.is_tiff(path):
        return picture.read(path, as_mask)
    with opened(path) as tiff:
        if tiff.pages.first.size > MAX_PIXELS and (found := slide(path, image)):
            refuse_large(found)
        parts, axes, shape = _layout(tiff, path, image, as_mask)
        frame_count(path, axes, shape, as_mask)
        _check_whole(tiff, parts)
        page = parts[0].keyframe
        lossy = page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG)
        if page.photometric not in GREY_OR_RGB and not (lossy and page.photometric == PHOTOMETRIC.YCBCR):
            kind = {"SEPARATED": "CMYK"}.get(name := PHOTOMETRIC(page.photometric).name, name)
            raise InputError(path, f"holds {kind} colours", "Save it as RGB or grey")
        array = parts[0].asarray()[None] if len(parts) == 1 else np.stack([part.asarray() for part in parts])
        frames, palette = _colours(as_frames(array, axes), page, as_mask)
        if tiff.imagej_metadata and page.samplesperpixel == 1:
            frames = imagej_values(path, frames, tiff.imagej_metadata, as_mask)
        calibration, names = describe(tiff, page, tiff.series.index(parts[0]))
        info = str((tiff.imagej_metadata or {}).get("Info", ""))
        tag = int(page.tags.valueof("Orientation", 1))
    turn = tag if tag in EXIF_TURNS else 1
    shown = np.moveaxis(upright(np.moveaxis(frames, 0, 2), turn), 2, 0)
    if turn > 4:
        calibration = calibration._replace(across=calibration.down, down=calibration.across)
    scan = restored(calibrated(shown, dict(zip(axes, shape, strict=True)), calibration, names), info)
    scan = replace(scan, palette=palette, lossy=lossy, exif_orientation=turn)
    return as_one_hot(scan) if as_mask and page.samplesperpixel == 1 else scan


def slide(path: Path, image: int | None = None, is_scanned: bool = False) -> Slide | None:
    if not picture.is_tiff(path):
        return None
    with opened(path) as tiff:
        series = chosen(path, _series(tiff), image) if is_ome(tiff) else tiff.series[0]
        is_large = series.keyframe.size > MAX_PIXELS or series.size > LARGE_VOLUME
        if not (is_scanned or is_large or series.is_pyramidal):
            return None
        tiles.check_whole(series)
        return tiles.slide_of(path, tiff, series)


def scanned(path: Path) -> Slide:
    """Aperio's and Hamamatsu's files are TIFFs."""
    if not (found := slide(path, is_scanned=True)):
        raise DamageError("it holds no slide")
    return found


def is_volume(path: Path, image: int | None = None) -> bool:
    with opened(path) as tiff:
        return has_pictures(path, *_layout(tiff, path, image, as_mask=False)[1:])


def image_count(path: Path) -> int:
    with opened(path) as tiff:
        return len(_series(tiff)) if is_ome(tiff) else 1


def _series(tiff: Any) -> list[Any]:
    """Those other than thumbnails, and than a slide's label."""
    first, is_slide = tiff.series[0], tiff.series[0].is_pyramidal or tiff.is_svs
    kept = (part for part in tiff.series if part is first or not (is_slide and is_side_picture(part.name)))
    return [part for part in kept if not part.keyframe.is_reduced] or [first]


def _layout(
    tiff: Any, path: Path, image: int | None, as_mask: bool
) -> tuple[list[Any], list[str], list[int]]:
    """The series that make up the scan, and their axes and shape once stacked."""
    check_size(path, (tiff.pages.first.imagelength, tiff.pages.first.imagewidth))
    parts = [chosen(path, _series(tiff), image)] if is_ome(tiff) else _series(tiff)
    if len({(part.shape, part.dtype) for part in parts}) > 1:
        raise InputError(path, "holds pages of different sizes", "Save each as a file of its own")
    axes = "I" + parts[0].axes
    # Told nothing, tifffile and scikit-image save (rows, columns, channels) as a page for each row.
    if axes[-3:] in ("QYX", "IYX") and ends_in_channels(parts[0].shape):
        axes = axes[:-3] + "YXC"
    if axes == "IQQYX" and as_mask and 1 not in parts[0].shape:  # its image will have to agree
        axes = "ITZYX"
    if axes == "IIYX" and (tiff.imagej_metadata or {}).keys() & {"finterval", "spacing"} == {"finterval"}:
        axes = "ITYX"
    names = tifffile.TIFF.AXES_NAMES | ({"P": "position"} if tiff.is_lsm else {})
    spelled = [axis if axis in ORDER else names.get(axis, axis) for axis in axes]
    return parts, spelled, [len(parts), *parts[0].shape]


def _check_whole(tiff: Any, parts: list[Any]) -> None:
    """tifffile passes over the pages that a truncated file has lost."""
    pages = [page for part in parts for page in part.pages]
    is_cut = any(
        not page or max(np.add(page.dataoffsets, page.databytecounts)) > page.parent.filehandle.size
        for page in pages
    )
    tiff.filehandle.seek(tiff.pages.next_page_offset)
    (next_page,) = struct.unpack(tiff.tiff.offsetformat, tiff.filehandle.read(tiff.tiff.offsetsize))
    if is_cut or next_page + 1 + tiff.tiff.tagnosize > tiff.filehandle.size:
        raise DamageError("pages are missing")
    # And over lost tags. OME's description, which explains the pages, is the last thing in its file.
    first = tiff.pages.first
    tiff.filehandle.seek(first.offset)
    (tags,) = struct.unpack(tiff.tiff.tagnoformat, tiff.filehandle.read(tiff.tiff.tagnosize))
    if tags > len(first.tags) and len(pages) > 1 and not first.description:
        raise DamageError("its description is missing")


def _colours(array: np.ndarray, page: Any, as_mask: bool) -> tuple[np.ndarray, Any]:
    if _has_alpha(array, page):
        array = picture.without_alpha(array, as_mask)
    elif array.shape[-1] == 1:
        array = array[..., 0]
    if page.photometric == PHOTOMETRIC.PALETTE and (as_mask or not _is_tinted(page)):
        colours = (page.colormap.T >> (8 if page.colormap.max() > 255 else 0)).astype(np.uint8)
        return (array, tuple(map(tuple, colours.tolist()))) if as_mask else (colours[array], None)
    # ImageJ saves an inverting colour table so, and measures the stored values.
    is_inverted = page.photometric == PHOTOMETRIC.MINISWHITE and not page.parent.is_imagej
    if is_inverted and array.dtype.kind in "ub" and not as_mask:
        array = 2**page.bitspersample - 1 - array
    if array.dtype.kind == "f":
        return array.astype(np.float32, copy=False), None
    return true_values(array), None


def _is_tinted(page: Any) -> bool:
    """Whether the palette is a smooth ramp through which a microscopist views measured values."""
    steps = np.diff(page.colormap / page.colormap.max(initial=1))
    is_ramp = (
        steps.std() < ROUGHEST_RAMP and page.colormap[:, -8:].any()
    )  # a short palette is padded with black
    return page.parent.is_lsm or page.parent.is_ome or (page.parent.is_imagej and is_ramp)


def _has_alpha(array: np.ndarray, page: Any) -> bool:
    if tuple(page.extrasamples) in ((EXTRASAMPLE.ASSOCALPHA,), (EXTRASAMPLE.UNASSALPHA,)):
        return True
    # OpenCV does not say what its fourth sample is.
    is_padded = page.photometric == PHOTOMETRIC.RGB and array.shape[-1] == 4
    return is_padded and array[..., 3].min() == 2**page.bitspersample - 1
