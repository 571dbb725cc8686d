"""A DICOM SEG to a label volume."""

import logging
import re

import numpy as np
from pydicom import Dataset

from nestseg.errors import InputError
from nestseg.scans.formats.dicom.frames import Frame
from nestseg.scans.formats.dicom.geometry import SAME_PLACE, Grid, heights, lay_out
from nestseg.scans.formats.dicom.pixels import decode
from nestseg.scans.scan import Scan, stack_affine
from nestseg.scans.values import check_size, smallest_type

log = logging.getLogger(__name__)

# Segments must be numbered from 1, so the user's own value travels in the description.
VALUE_NOTE = "nestseg mask value "


def read(frames: list[Frame]) -> Scan:
    first = frames[0]
    along = heights(first.path, frames)
    grid, indices = _source_frames(frames) if along is None else _slices(frames, along)
    segments = {int(segment.SegmentNumber): segment for segment in first.header.SegmentSequence}
    values = {number: _value(segment) for number, segment in segments.items()}
    labels = np.zeros((grid.count, *first.size[::-1]), smallest_type(np.array([0, *values.values()])))
    if first.header.SegmentationType == "LABELMAP":
        for index, drawn in zip(indices, decode(frames, as_mask=True), strict=True):
            for number in np.unique(drawn).tolist():
                labels[index][drawn == number] = values.get(number, 0)
    else:
        _paint(labels, frames, indices, values)
    if not np.array_equal(grid.positions, np.rint(grid.positions)):
        acquired = np.abs(np.arange(grid.count)[:, None] - grid.positions).argmin(axis=1)
        labels = labels[np.rint(grid.positions).astype(int)[acquired]]
    names = {
        values[n]: str(s.SegmentLabel) for n, s in segments.items() if values[n] and s.get("SegmentLabel")
    }
    if along is None and grid.count == 1:
        return Scan(labels[0], pixel_spacing=first.pixel_spacing, label_names=names)
    return Scan(
        labels.T,
        grid.affine,
        label_names=names,
        is_stack=along is None,
        is_partial=True,
        slice_positions=grid.positions,
    )


def _value(segment: Dataset) -> int:
    noted = re.fullmatch(VALUE_NOTE + r"(-?\d{1,9})", str(segment.get("SegmentDescription", "")))
    return int(noted[1] if noted else segment.SegmentNumber)


def _slices(frames: list[Frame], along: np.ndarray) -> tuple[Grid, np.ndarray]:
    """The grid that the frames span, and the slice of each."""
    order = along.argsort()
    is_new = np.diff(along[order], prepend=-np.inf) > SAME_PLACE
    grid = lay_out(frames[0].path, [frames[index] for index in order[is_new]], frames[0].slice_step)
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


def _paint(labels: np.ndarray, frames: list[Frame], indices: np.ndarray, values: dict[int, int]) -> None:
    """Where segments overlap the smaller wins, as a tumour does within its organ."""
    half = int(frames[0].header.get("MaximumFractionalValue") or 1) / 2
    numbers = [int(frame.get("SegmentIdentificationSequence", "ReferencedSegmentNumber")) for frame in frames]
    sizes = np.bincount(numbers, [np.count_nonzero(drawn > half) for drawn in decode(frames, as_mask=True)])
    order = np.argsort(-sizes[numbers], kind="stable")
    overlaps = False
    for which, drawn in zip(order, decode([frames[which] for which in order], as_mask=True), strict=True):
        plane, inside = labels[indices[which]], drawn > half
        overlaps = overlaps or bool(plane[inside].any())
        plane[inside] = values[numbers[which]]
    if overlaps:
        log.warning("%s: segments overlap; each voxel goes to the smallest of its segments", frames[0].path)
