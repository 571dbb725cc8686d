"""A file's segments, as label maps or one by one, to a `Segmentation`."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nestseg.labels.legend import BACKGROUND, IGNORED, LABELLED, Label, Legend, distinct
from nestseg.labels.segmentation import Region, Segmentation
from nestseg.scans import Scan, align
from nestseg.scans.damage import DamageError

HIGHEST_VALUE = 1 << 24
"""Tables have a slot for each value up to the highest."""


class Part(NamedTuple):
    """The pixels of one of a legend's labels."""

    at: int
    box: tuple[slice, ...]
    inside: np.ndarray
    number: int | None = None
    """The object's, where the file has one for it."""


def from_parts(grid: Scan, legend: Legend, parts: Iterable[Part], has_objects: bool) -> Segmentation:
    """The smaller lies on top, as a tumour does within its organ. That holds for what is unlabelled too."""
    kept: list[Part] = []
    for part in parts:
        if legend.roles.get(part.at) == BACKGROUND:
            _cut_out(kept, part)
        else:
            kept.append(part)
    shapes = [part for part in kept if part.at not in legend.roles]
    is_numbered = has_objects or len({legend.indices[part.at] for part in shapes}) < len(shapes)
    numbers = distinct([part.number or None for part in shapes]) if is_numbered else [0] * len(shapes)
    if max(numbers, default=0) > HIGHEST_VALUE:
        raise DamageError(f"it numbers an object {max(numbers):,}")
    regions = [
        Region(legend.indices[part.at], part.box, part.inside, number)
        for part, number in zip(shapes, numbers, strict=True)
    ]
    made = Segmentation.from_regions(grid, legend.classes, sorted(regions, key=_largest_first))
    if has_objects and not regions:
        made = replace(made, object_classes=np.zeros(1, np.uint8))
    unlabelled = _unlabelled(grid, legend, kept) if {IGNORED, LABELLED} & {*legend.roles.values()} else None
    for layer in made.layers if unlabelled is not None else ():
        layer[unlabelled] = 0
    return replace(made if has_objects else made.unnumbered(), unlabelled=unlabelled, undrawn=legend.undrawn)


def _largest_first(each: Part | Region) -> int:
    return -int(np.count_nonzero(each.inside))


def _unlabelled(grid: Scan, legend: Legend, parts: Sequence[Part]) -> np.ndarray:
    unlabelled = np.full(grid.shape, LABELLED in legend.roles.values())
    for part in sorted(parts, key=lambda part: (legend.roles.get(part.at) != LABELLED, _largest_first(part))):
        unlabelled[part.box][part.inside] = legend.roles.get(part.at) == IGNORED
    return unlabelled


def _cut_out(parts: Sequence[Part], hole: Part) -> None:
    for part in parts:
        shared = [
            (max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(hole.box, part.box, strict=True)
        ]
        if all(start < stop for start, stop in shared):
            theirs, ours = (
                tuple(
                    slice(low - s.start, high - s.start) for (low, high), s in zip(shared, box, strict=True)
                )
                for box in (part.box, hole.box)
            )
            part.inside[theirs] &= ~hole.inside[ours]


def from_label_maps(
    grid: Scan, layers: Sequence[np.ndarray], segments: Sequence[tuple[int, int, Label]], background: int = 0
) -> Segmentation:
    """Each segment is a layer, a value in it and a label. Names that repeat show that they are objects."""
    layers = [_whole_numbers(layer) for layer in layers]
    described = {(at, value) for at, value, _ in segments}
    places = ((at, value) for at, layer in enumerate(layers) for value in _values_in(layer))
    others = [place for place in places if place not in described]
    legend = Legend.of([label for *_, label in segments], background)
    names = [label.name for *_, label in segments if label.name]
    has_objects = legend.has_objects or len(set(names)) < len(names)
    # What was painted since in another program. Where 0 is a class, the background has a value too.
    blank = legend.classes[0].value if (0, 0) in described else 0
    if others := [place for place in others if place[1] != blank]:
        segments = [
            *segments,
            *((*place, Label(None, value=None if has_objects else place[1])) for place in others),
        ]
        legend = Legend.of([label for *_, label in segments], background)
    if len(layers) > 1 or any(legend.numbers):
        boxes = list(map(boxes_in, layers))
        parts = (
            Part(at, box, layers[layer][box] == value, legend.numbers[at] or value)
            for at, (layer, value, _) in enumerate(segments)
            if layer < len(layers) and (box := boxes[layer].get(value))
        )
        return from_parts(grid, legend, parts, has_objects)
    (layer,), values = layers, np.array([value for _, value, _ in segments], np.int64)
    table = np.zeros(max(int(layer.max()), 0) + 1, np.min_scalar_type(len(legend.classes) - 1))
    is_within = (values >= 0) & (values < len(table))
    table[values[is_within]] = np.array(legend.indices, int)[is_within]
    ignored = [values[at] for at, role in legend.roles.items() if role == IGNORED]
    made = Segmentation(grid, legend.classes, (layer,), None, np.isin(layer, ignored) if ignored else None)
    if not has_objects:
        is_same = table.dtype == layer.dtype and np.array_equal(table, np.arange(len(table)))
        return replace(made, layers=(layer if is_same else table[layer],), undrawn=legend.undrawn)
    layer = layer * (table > 0)[layer] if legend.roles else layer
    return replace(made, layers=(layer,), object_classes=table, undrawn=legend.undrawn)


def _whole_numbers(layer: np.ndarray) -> np.ndarray:
    low, high = layer.min(), layer.max()
    if not 0 <= low <= high <= HIGHEST_VALUE:
        raise DamageError(f"its segments have values from {low:,} to {high:,}")
    return (np.rint(layer) if layer.dtype.kind == "f" else layer).astype(
        np.min_scalar_type(int(high)), copy=False
    )


def _values_in(layer: np.ndarray) -> list[int]:
    is_present = np.zeros(int(layer.max()) + 1, bool)
    is_present[layer.ravel("K")] = True
    return (np.flatnonzero(is_present[1:]) + 1).tolist()


def boxes_in(labels: np.ndarray) -> dict[int, tuple[slice, ...]]:
    """The box round each value above 0."""
    from scipy.ndimage import find_objects

    if labels.flags.f_contiguous and not labels.flags.c_contiguous:  # SciPy is quick only in memory order
        return {value: box[::-1] for value, box in boxes_in(labels.T).items()}
    return {value: box for value, box in enumerate(find_objects(labels), 1) if box}


def aligned(segmentation: Segmentation, image: Scan) -> Segmentation:
    """A file's segmentation on its image's grid. One that does not belong there is refused."""

    def place(array: np.ndarray) -> np.ndarray:
        numbers = array.view(np.uint8) if array.dtype == bool else array
        return align(replace(segmentation.grid, array=numbers), image).view(array.dtype)

    return segmentation.mapped(place, image)
