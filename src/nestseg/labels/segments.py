"""Named regions that may overlap, as outlines, DICOM SEG and 3D Slicer keep them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nestseg.scans.alignment import align
from nestseg.scans.scan import Scan

MOST_DENSE_VALUE = 1 << 20
"""SciPy keeps a slot for each value up to the largest, so larger ones are ranked first."""


@dataclass(frozen=True, eq=False)
class Segment:
    """One structure or object. Only its box is held, so thousands of small ones cost little."""

    name: str | None
    box: tuple[slice, ...]
    inside: np.ndarray
    """Booleans on `box`, of size 0 if the segment is empty."""
    colour: tuple[int, int, int] | None = None
    value: int | None = None
    """Its value in the mask that it came from."""


def paint_segments(segments: Sequence[Segment], values: Sequence[int], shape: Sequence[int]) -> np.ndarray:
    """Give each segment its value, skipping 0. The smaller wins, as a tumour does within its organ."""
    painted = np.zeros(shape, np.min_scalar_type(max(values, default=0)))
    pairs = zip(segments, values, strict=True)
    for segment, value in sorted(pairs, key=lambda pair: -np.count_nonzero(pair[0].inside)):
        if value and segment.inside.size:
            painted[segment.box][segment.inside] = value
    return painted


def cropped(inside: np.ndarray, value: int) -> Segment:
    """The segment that booleans on a whole grid describe."""
    box = [slice(None)] * inside.ndim
    for axis in range(inside.ndim):
        others = tuple(other for other in range(inside.ndim) if other != axis)
        found = np.flatnonzero(inside[tuple(box)].any(axis=others)).tolist()
        box[axis] = slice(found[0], found[-1] + 1) if found else slice(0, 0)
    return Segment(None, tuple(box), inside[tuple(box)].copy(order="K"), value=value)


def boxes_in(labels: np.ndarray) -> dict[int, tuple[slice, ...]]:
    """The box round each value above 0."""
    from scipy.ndimage import find_objects

    values: Sequence[int] = range(int(labels.max()) + 1)
    if len(values) > MOST_DENSE_VALUE:
        values = np.union1d(labels[labels > 0], [0]).tolist()
        labels = np.searchsorted(values, labels)
    boxes = enumerate(find_objects(labels), 1) if len(values) > 1 else ()
    return {values[at]: box for at, box in boxes if box}


def segments_of(mask: Scan, image: Scan | None = None) -> list[Segment]:
    """Each value that a mask holds or names, with its overlaps, on the image's grid or else on its own."""
    names, colours, found = mask.label_names, mask.label_colours, {}
    for layer in mask.layers or (mask.array,):
        labels = layer if image is None else align(replace(mask, array=layer), image)
        labels = np.rint(labels).astype(np.int64) if labels.dtype.kind == "f" else labels
        for value, box in boxes_in(labels).items():
            found[value] = Segment(names.get(value), box, labels[box] == value, colours.get(value), value)
    nowhere = (slice(0, 0),) * len((image or mask).shape)
    for value in names.keys() - found.keys():
        found[value] = Segment(
            names[value], nowhere, np.zeros([0] * len(nowhere), bool), colours.get(value), value
        )
    return [found[value] for value in sorted(found)]


def holding(grid: Scan, segments: Sequence[Segment]) -> Scan:
    """The mask of segments that have values, in as few layers as keep each whole."""
    values = [segment.value or 0 for segment in segments]
    array = paint_segments(segments, values, grid.shape)
    if np.count_nonzero(array) == sum(np.count_nonzero(segment.inside) for segment in segments):
        return replace(grid, array=array)
    layers: list[np.ndarray] = []
    for segment, value in zip(segments, values, strict=True):
        free = next((layer for layer in layers if not layer[segment.box][segment.inside].any()), None)
        if free is None:
            layers.append(free := np.zeros(array.shape, array.dtype))
        free[segment.box][segment.inside] = value
    return replace(grid, array=array, layers=tuple(layers))


def from_one_hot(mask: Scan, may_be_colour: bool = False) -> Scan:
    """Read channels that are each on or off as segments. Any other mask is left as it is."""
    if mask.channels == 1:
        return mask
    channels, on = np.moveaxis(mask.array, -1, 0), mask.array.max()
    is_grey = len(channels) == 3 and all(np.array_equal(channels[0], other) for other in channels[1:])
    is_colour = len(channels) == 3 and may_be_colour and on > 1
    if is_grey or is_colour or not all(((each == 0) | (each == on)).all() for each in channels):
        return mask
    # Where no voxel is left over, the first channel is the background.
    skipped = int(mask.array.any(axis=-1).all())
    segments = [cropped(channel != 0, value) for value, channel in enumerate(channels[skipped:], 1)]
    names = {value: name for value, name in enumerate(mask.channel_names[skipped:], 1) if name}
    return replace(holding(mask, segments), label_names=names, channel_names=())


def trade_background(mask: Scan, value: int) -> Scan:
    """Swap 0 and `value`. Formats of segments keep 0 for the background, which some users' masks do not."""
    if not value:
        return mask
    traded = {0: value, value: 0}

    def trade(array: np.ndarray) -> np.ndarray:
        swapped = array.astype(np.promote_types(array.dtype, np.min_scalar_type(value)))
        swapped[array == 0], swapped[array == value] = value, 0
        return swapped

    return replace(
        mask,
        array=trade(mask.array),
        layers=(),
        label_names={traded.get(key, key): name for key, name in mask.label_names.items()},
        label_colours={traded.get(key, key): colour for key, colour in mask.label_colours.items()},
    )
