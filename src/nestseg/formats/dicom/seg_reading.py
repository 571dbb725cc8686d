"""A DICOM SEG to a label volume."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

import numpy as np
from pydicom import Dataset

from nestseg.errors import InputError
from nestseg.formats.dicom.frames import Frame
from nestseg.formats.dicom.geometry import SAME_PLACE, Grid, heights, lay_out
from nestseg.formats.dicom.pixels import decode
from nestseg.labels.segments import Segment, cropped, holding, trade_background
from nestseg.scans.scan import Scan, placed, stack_affine
from nestseg.scans.values import check_size, smallest_type

# Segments must be numbered from 1, so the user's own value travels in the description.
VALUE_NOTE = "nestseg mask value "
# A private block holds the background's value, and the origin of every slice, since empty ones have no frame.
PRIVATE_BLOCK, BACKGROUND, ORIGINS = (0x0063, "nestseg"), 1, 2


def read(frames: list[Frame]) -> Scan:
    first = frames[0]
    along = heights(first.path, frames)
    grid, indices = _source_frames(frames) if along is None else _slices(frames, along)
    segments = {int(segment.SegmentNumber): segment for segment in first.header.SegmentSequence}
    values = {number: _value(segment) for number, segment in segments.items()}
    labels = np.zeros((grid.count, *first.size[::-1]), smallest_type(np.array([0, *values.values()])))
    known_sizes = 0 if not first.pixel_spacing else 2 if along is None else 3
    scan = placed(labels.T, grid.affine, known_sizes)
    if first.header.SegmentationType == "LABELMAP":
        for index, drawn in zip(indices, decode(frames, as_mask=True), strict=True):
            for number in np.unique(drawn).tolist():
                labels[index][drawn == number] = values.get(number, 0)
    else:
        scan = holding(scan, list(_segments(frames, indices, values)))
    if not np.array_equal(grid.positions, np.rint(grid.positions)):
        acquired = np.abs(np.arange(grid.count)[:, None] - grid.positions).argmin(axis=1)
        scan = scan.mapped(lambda array: array[:, :, np.rint(grid.positions).astype(int)[acquired]])
    if along is None and grid.count == 1:
        scan = replace(scan.mapped(lambda array: array[:, :, 0].T), affine=None, has_nominal_spacing=False)
    else:
        scan = replace(scan, is_stack=along is None, is_partial=True, slice_positions=grid.positions)
    described = {values[number]: segment for number, segment in segments.items() if values[number]}
    scan = replace(
        scan,
        label_names={v: str(each.SegmentLabel) for v, each in described.items() if each.get("SegmentLabel")},
        label_colours={v: colour for v, each in described.items() if (colour := _colour(each))},
    )
    return trade_background(scan, int(_private(first.header, BACKGROUND) or 0))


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


def _value(segment: Dataset) -> int:
    noted = re.fullmatch(VALUE_NOTE + r"(\d{1,9})", str(segment.get("SegmentDescription", "")))
    return int(noted[1] if noted else segment.SegmentNumber)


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


def _segments(frames: list[Frame], indices: np.ndarray, values: dict[int, int]) -> Iterator[Segment]:
    half = int(frames[0].header.get("MaximumFractionalValue") or 1) / 2
    numbers = np.array(
        [frame.get("SegmentIdentificationSequence", "ReferencedSegmentNumber") for frame in frames], int
    )
    order = numbers.argsort(kind="stable")
    decoded = zip(order, decode([frames[which] for which in order], as_mask=True), strict=True)
    for number, members in groupby(decoded, lambda member: numbers[member[0]]):
        inside = np.zeros((*frames[0].size, indices.max() + 1), bool, order="F")
        for which, drawn in members:
            inside[:, :, indices[which]] |= (drawn > half).T
        yield cropped(inside, values[int(number)])
