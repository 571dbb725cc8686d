"""A DICOM SEG to a segmentation."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np
from pydicom import Dataset

from nestseg.errors import InputError
from nestseg.formats.dicom.describing import code_in, note_in
from nestseg.formats.dicom.frames import Frame
from nestseg.formats.dicom.geometry import SAME_PLACE, Grid, heights, lay_out
from nestseg.formats.dicom.pixels import decode
from nestseg.formats.dicom.series import frames_at
from nestseg.labels import MaskClass, Region, Segmentation
from nestseg.labels.assembling import boxes_in, from_label_maps
from nestseg.labels.legend import Label, name_of
from nestseg.outlines.drawing import join
from nestseg.outlines.rasterising import box_round
from nestseg.scans.scan import Scan, placed, stack_affine
from nestseg.scans.values import check_size

TYPE = "SegmentedPropertyTypeCodeSequence"
# A private block holds the origin of every slice, since empty ones have no frame.
PRIVATE_BLOCK, BACKGROUND, ORIGINS = (0x0063, "nestseg"), 1, 2
VALUE_NOTE = re.compile(r"nestseg mask value (\d{1,9})")
"""With `BACKGROUND`, all that version 0.1 noted."""


def read(frames: list[Frame]) -> Scan:
    """The segments' numbers, with a channel for each layer where they overlap."""
    first = frames[0]
    along = heights(first.path, frames)
    grid, indices = _source_frames(frames) if along is None else _slices(frames, along)
    highest = max(int(segment.SegmentNumber) for segment in first.header.SegmentSequence)
    numbers = np.zeros((grid.count, *first.size[::-1]), np.min_scalar_type(highest))
    if first.header.SegmentationType == "LABELMAP":
        for index, drawn in zip(indices, decode(frames, as_mask=True), strict=True):
            numbers[index] = drawn
    else:
        classes = [MaskClass(value=0)] * (highest + 1)
        regions = _regions(frames, indices)
        layers = Segmentation.from_regions(Scan(numbers, grid.affine), classes, regions).layers
        numbers = np.stack(layers, -1) if layers[1:] else layers[0]
    if not np.array_equal(grid.positions, np.rint(grid.positions)):
        acquired = np.abs(np.arange(grid.count)[:, None] - grid.positions).argmin(axis=1)
        numbers = numbers[np.rint(grid.positions).astype(int)[acquired]]
    known_sizes = 0 if not first.pixel_spacing else 2 if along is None else 3
    scan = replace(placed(numbers.swapaxes(0, 2), grid.affine, known_sizes), modality="SEG")
    if along is None and grid.count == 1:
        return replace(scan, array=numbers[0], affine=None, has_nominal_spacing=False)
    return replace(scan, is_stack=along is None, is_partial=True, slice_positions=grid.positions)


def segments(path: Path, mask: Scan) -> Segmentation | None:
    if mask.modality != "SEG":
        return None
    header = frames_at(path)[0].header
    background = int(_private(header, BACKGROUND) or 0)
    layers = list(np.moveaxis(mask.array.reshape(*mask.shape, -1), -1, 0))
    layer_of = {number: at for at, layer in enumerate(layers[1:], 1) for number in boxes_in(layer)}
    described = []
    for segment in header.SegmentSequence:
        number, description = int(segment.SegmentNumber), str(segment.get("SegmentDescription") or "")
        value = int(noted[1]) if (noted := VALUE_NOTE.fullmatch(description)) else number
        name, code = name_of(segment.get("SegmentLabel")), code_in(segment, TYPE)
        label = Label(name, _colour(segment), 0 if value == background else value, code, note_in(description))
        described += [(layer_of.get(number, 0), number, label)] if number else []
    return from_label_maps(replace(mask, array=layers[0]), layers, described, background)


def _private(header: Dataset, element: int) -> bytes:
    group, creator = PRIVATE_BLOCK
    try:
        return header.get_private_item(group, element, creator).value.rstrip(b"\0")
    except KeyError:
        return b""


def _colour(segment: Dataset) -> tuple[int, int, int] | None:
    from highdicom.color import CIELabColor

    stated = segment.get("RecommendedDisplayCIELabValue")
    return CIELabColor.from_dicom_value(stated).to_rgb(clip=True) if np.size(stated) == 3 else None


def _slices(frames: list[Frame], along: np.ndarray) -> tuple[Grid, np.ndarray]:
    """The grid that the frames span, and the slice of each."""
    first, order = frames[0], along.argsort()
    origins = np.array([frames[index].origin for index in order])
    spanned = np.array(_private(first.header, ORIGINS).split(), float).reshape(-1, 3)
    if len(spanned):
        distances = np.array([np.abs(spanned - frame.origin).max(axis=1) for frame in frames])
        if distances.min(axis=1).max() <= SAME_PLACE:  # or another program has changed the frames
            grid = lay_out(first.path, first, spanned)
            return grid, np.rint(grid.positions).astype(int)[distances.argmin(axis=1)]
    is_new = np.diff(along[order], prepend=-np.inf) > SAME_PLACE
    grid = lay_out(first.path, first, origins[is_new], first.slice_step)
    return grid, np.rint(grid.positions).astype(int)[is_new.cumsum() - 1][order.argsort()]


def _source_frames(frames: list[Frame]) -> tuple[Grid, np.ndarray]:
    """The same for the SEG of a radiograph or a cine, whose frames have numbers and no positions."""
    first = frames[0]
    sources = [(f.get("DerivationImageSequence", "SourceImageSequence") or [Dataset()])[0] for f in frames]
    if len({source.get("ReferencedSOPInstanceUID") for source in sources}) > 1:
        raise InputError(first.path, "labels several separate images", "Export one SEG for each")
    indices = np.array([int(source.get("ReferencedFrameNumber") or 1) - 1 for source in sources])
    check_size(first.path, (*first.size, indices.max() + 1))
    return Grid(stack_affine(first.pixel_spacing, first.slice_step), np.arange(indices.max() + 1.0)), indices


def _regions(frames: list[Frame], indices: np.ndarray) -> Iterator[Region]:
    """Each segment, as (slices, rows, columns)."""
    half = int(frames[0].header.get("MaximumFractionalValue") or 1) / 2
    numbers = np.array(
        [frame.get("SegmentIdentificationSequence", "ReferencedSegmentNumber") for frame in frames], int
    )
    order = numbers.argsort(kind="stable")
    decoded = zip(order, decode([frames[which] for which in order], as_mask=True), strict=True)
    for number, members in groupby(decoded, lambda member: numbers[member[0]]):
        patches = []
        for which, drawn in members:
            if (inside := drawn > half).any():
                rows, columns = box_round(inside)
                box = columns.start, rows.start, columns.stop, rows.stop
                patches.append(([indices[which]], box, inside[rows, columns].copy()))
        yield Region(int(number), *join(patches))
