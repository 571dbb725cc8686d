"""Segments as one array of codes, with a code for each overlap, so that any choice of classes is a table."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from nestseg.datasets.masks.values import MaskValues, SegmentLabel, count_values, look_up, measure_segments
from nestseg.labels import UNLABELLED, Segmentation
from nestseg.labels.assembling import boxes_in
from nestseg.outlines.rasterising import box_round
from nestseg.scans import Scan

IGNORED = SegmentLabel("ignore")


class CodedMask(NamedTuple):
    """A mask before its classes are known."""

    codes: np.ndarray
    values: MaskValues


def coded(found: Segmentation, by_value: bool = False) -> CodedMask:
    """Each segment's code is its number or its class's index or, `by_value`, its class's value."""
    labels, layers = labels_in(found, list(map(SegmentLabel.of, found.classes))), found.layers
    values = [0, *(label.value or 0 for label in labels.values())]
    if by_value and not found.has_objects and min(values) >= 0 and len(set(values)) == len(values):
        table = np.array(values, np.min_scalar_type(max(values)))
        layers = tuple(look_up(layer, list(range(len(values))), table) for layer in layers)
        labels = dict(sorted(zip(values[1:], labels.values(), strict=True)))
    if len(layers) == 1:
        codes, mask = labelled(layers[0], labels, found.unlabelled)
    else:
        (canvas := Canvas(found.grid)).add_each(layers, labels)
        codes, mask = canvas.finished(found.unlabelled)
    mask.are_objects, mask.background = found.has_objects, found.classes[0]
    return CodedMask(codes, mask)


def labels_in(found: Segmentation, of_class: Sequence[SegmentLabel]) -> dict[int, SegmentLabel]:
    """What each value of the layers stands for. A class without objects gets a number that none has."""
    classes = {at: label._replace(is_undrawn=at in found.undrawn) for at, label in enumerate(of_class) if at}
    if found.object_classes is None:
        return classes
    indices = found.object_classes.tolist()
    absent = [classes[index] for index in sorted(classes.keys() - set(indices))]
    objects = {
        number: classes[index]._replace(number=number) for number, index in enumerate(indices) if index
    }
    return objects | dict(enumerate(absent, len(indices)))


def labelled(
    codes: np.ndarray, labels: Mapping[int, SegmentLabel], unlabelled: np.ndarray | None = None
) -> CodedMask:
    """Where no segments overlap, or each overlap has its code already."""
    if unlabelled is not None:
        free = max(UNLABELLED, int(codes.max()) + 1, max(labels, default=0) + 1)
        codes = np.where(unlabelled & (codes == 0), np.min_scalar_type(free).type(free), codes)
        labels = {**labels, free: IGNORED}
    mask = measure_segments(codes)
    sizes = dict(zip(mask.values, mask.counts, strict=True))
    mask.segments = {
        code: each._replace(size=each.size or sizes.get(code, 0)) for code, each in labels.items()
    }
    return CodedMask(codes, mask)


class Canvas:
    """Takes one segment at a time, so that a hundred files need the memory of one."""

    def __init__(self, grid: Scan) -> None:
        self._codes = np.zeros(grid.shape, np.uint8, order="F" if grid.is_volume else "C")
        self._labels: list[SegmentLabel] = []
        self._members: list[tuple[int, ...]] = [()]
        """For each code so far, the numbers of its segments."""

    def add_each(
        self,
        layers: Sequence[np.ndarray],
        labels: Mapping[int, SegmentLabel],
        is_wanted: Callable[[SegmentLabel], bool] = bool,
    ) -> None:
        """Of a segment that is not wanted, only the label is kept."""
        places = {value: (layer, box) for layer in layers for value, box in boxes_in(layer).items()}
        for value, label in labels.items():
            layer, box = places[value] if value in places and is_wanted(label) else (np.zeros(0), ())
            self.add(label, layer[box] == value, box)

    def add(self, label: SegmentLabel, inside: np.ndarray, box: tuple[slice, ...] | None = None) -> None:
        """`inside` holds booleans on the `box`, or else on the whole grid."""
        self._labels.append(label._replace(size=(size := int(np.count_nonzero(inside)))))
        if not size:
            return
        if box is None:
            inside = inside[box := box_round(inside)]
        if self._codes.flags.f_contiguous:  # booleans index quickly only in memory order
            box, inside = box[::-1], inside.T
        below = self._view()[box][inside]
        covered = count_values(below)[0].tolist() if below.any() else [0]
        codes = np.arange(len(self._members), len(self._members) + len(covered))
        self._members += [(*self._members[code], len(self._labels)) for code in covered]
        if codes[-1] > np.iinfo(self._codes.dtype).max:
            self._codes = self._codes.astype(np.min_scalar_type(codes[-1]))
        codes = codes.astype(self._codes.dtype)
        self._view()[box][inside] = codes[0] if len(codes) == 1 else look_up(below, covered, codes)

    def finished(self, unlabelled: np.ndarray | None = None) -> CodedMask:
        """Segments have their places as codes, and the overlaps those that follow."""
        if unlabelled is not None:
            self.add(IGNORED, unlabelled)
        shared = [members for members in self._members if len(members) > 1]
        overlaps = dict(enumerate(shared, len(self._labels) + 1))
        code_of = {members: code for code, members in overlaps.items()}
        table = np.array([code_of.get(members) or sum(members) for members in self._members])
        table = table.astype(np.min_scalar_type(table.max()))
        codes, mask = labelled(
            look_up(self._codes, list(range(len(table))), table), dict(enumerate(self._labels, 1))
        )
        mask.overlaps = {code: overlaps[code] for code in mask.values if code in overlaps}
        return CodedMask(codes, mask)

    def _view(self) -> np.ndarray:
        return self._codes.T if self._codes.flags.f_contiguous else self._codes
