"""TIFF by its tiles or strips: Aperio's, Hamamatsu's, and any pyramidal or OME-TIFF."""

import re
from functools import partial
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from tifffile import COMPRESSION, PHOTOMETRIC

from nestseg.errors import InputError
from nestseg.formats.hyperstack import CHANNELS, PAGES
from nestseg.formats.tiff.metadata import describe
from nestseg.scans.damage import DamageError
from nestseg.scans.slide import Level, Slide, shape_of, shared, within
from nestseg.scans.values import MAX_PIXELS

APERIO_PIXEL = re.compile(r"\|\s*MPP\s*=\s*(\d*[.,]?\d+)")
DECODED_AS_RGB = (COMPRESSION.JPEG, COMPRESSION.APERIO_JP2000_YCBC)


def slide_of(path: Path, tiff: Any, series: Any) -> Slide | None:
    """None for what only the reader of whole files understands, such as palettes and time series."""
    page, sizes = series.keyframe, dict(zip(series.axes, series.shape, strict=True))
    is_plain = page.photometric in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB) or (
        page.photometric == PHOTOMETRIC.YCBCR and page.compression in DECODED_AS_RGB
    )
    axes = [axis for axis in series.axes if sizes[axis] > 1 and axis not in "YX"]
    if not is_plain or page.imagedepth > 1 or page.tags.valueof("Orientation", 1) != 1:
        return None
    if set(axes) - {*CHANNELS, *PAGES} or sum(axis in PAGES for axis in axes) > 1:
        return None
    if len(series.pages) * page.size != series.size or (
        prod(page.chunks[:2]) > MAX_PIXELS and not page.is_memmappable
    ):
        return None
    samples = 3 if page.photometric != PHOTOMETRIC.MINISBLACK else page.samplesperpixel  # without alpha
    planes = [_planes(level) for level in series.levels]
    levels = [
        Level((len(own), *own[0][0].keyframe.shaped[2:4]), partial(_read, own, samples))
        for own in planes
        if len(own) == len(planes[0])
    ]
    for each in (each for own in planes for pages in own for each in pages):
        _ = each.keyframe.decode, each.jpegtables  # while the file is open
    size, names = describe(tiff, page, tiff.series.index(series))
    spacing = (size.down, size.across) if size.down and size.across else None
    if stated := APERIO_PIXEL.search(page.description):
        spacing = (float(stated[1].replace(",", ".")) / 1e3,) * 2 if stated[1].strip("0.,") else None
    channels = samples * len(planes[0][0])
    named = tuple(names) if len(names) == channels and any(names) else ()
    return Slide(path, levels, channels, spacing, size.step or None, named)


def check_whole(series: Any) -> None:
    for page in (page for level in series.levels for page in level.pages):
        if not page or np.add(page.dataoffsets, page.databytecounts).max() > page.parent.filehandle.size:
            raise DamageError("the file ends before its last tile")


def _planes(level: Any) -> list[list[Any]]:
    """For each slice, the pages of its channels."""
    pages, outer = list(level.pages), len(level.shape) - len(level.keyframe.shape)
    order = np.arange(len(pages)).reshape(level.shape[:outer])
    depth = [at for at in range(outer) if level.axes[at] in PAGES]
    order = np.moveaxis(order, depth, range(len(depth))).reshape(prod(level.shape[at] for at in depth), -1)
    return [[pages[at] for at in row] for row in order.tolist()]


def _read(planes: list[list[Any]], samples: int, slices: slice, rows: slice, columns: slice) -> np.ndarray:
    parts = [[_region(page, rows, columns)[..., :samples] for page in pages] for pages in planes[slices]]
    frames = [own[0] if len(own) == 1 else np.concatenate(own, -1) for own in parts]
    return frames[0][None] if len(frames) == 1 else np.stack(frames)


def _region(page: Any, rows: slice, columns: slice) -> np.ndarray:
    key, path, box = page.keyframe, Path(page.parent.filehandle.path), (rows, columns)
    separate, _, height, width, samples = key.shaped
    if key.is_final and not key.is_tiled:
        kind = key.dtype.newbyteorder(page.parent.byteorder)
        mapped = np.memmap(path, kind, "r", page.dataoffsets[0], key.shaped)
        region = np.array(mapped[:, 0, rows, columns], key.dtype)
        return np.moveaxis(region, 0, 2).reshape(*shape_of(box), -1)
    tall, wide = (key.tilelength, key.tilewidth) if key.is_tiled else (key.rowsperstrip, width)
    down, across = -(-height // tall), -(-width // wide)
    # Scanners leave out the tiles that show only glass.
    blank = 255 if key.dtype == np.uint8 and key.photometric != PHOTOMETRIC.MINISBLACK else 0
    region = np.full((*shape_of(box), separate, samples), blank, key.dtype)
    ys, xs = (range(s.start // side, (s.stop - 1) // side + 1) for s, side in ((rows, tall), (columns, wide)))
    with path.open("rb") as stream:
        for sample, y, x in product(range(separate), ys, xs):
            if not page.databytecounts[index := (sample * down + y) * across + x]:
                continue
            stream.seek(page.dataoffsets[index])
            stored = stream.read(page.databytecounts[index])
            part = shared(box, place := np.s_[y * tall : (y + 1) * tall, x * wide : (x + 1) * wide])
            try:
                tile = key.decode(stored, index, jpegtables=page.jpegtables, jpegheader=key.jpegheader)[0][0]
                region[:, :, sample][within(part, box)] = tile[within(part, place)]
            except (ValueError, RuntimeError) as error:  # the codecs' own errors are RuntimeErrors
                cause = f"has a damaged tile at x={x * wide:,}, y={y * tall:,} of its {width}×{height} level"
                raise InputError(path, cause, "Copy the file again, or keep --region clear of it") from error
    return region.reshape(*shape_of(box), -1)
