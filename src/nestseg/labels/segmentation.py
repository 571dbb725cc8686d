"""The one form in which masks are read, learned, painted, predicted, scored, measured and written."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from nestseg.labels.classes import UNLABELLED, MaskClass
from nestseg.labels.components import components
from nestseg.scans import Scan


class Region(NamedTuple):
    """One class or one object, whole. Only its box is held, so thousands of small ones cost little."""

    class_index: int
    box: tuple[slice, ...]
    inside: np.ndarray
    """Booleans on `box`."""
    number: int = 0
    """The object's, or 0 for a class."""


@dataclass(frozen=True, eq=False)
class Segmentation:
    """Classes, or objects of one class each, on a scan's grid. Its arrays are shared: never write to them."""

    grid: Scan = field(repr=False)
    """The scan that it lies on. Only its geometry counts."""
    classes: tuple[MaskClass, ...]
    """The background first. A class's place here is its index."""
    layers: tuple[np.ndarray, ...] = field(repr=False)
    """Label maps of class indices or, with `object_classes`, of object numbers. Each class or object lies
    whole in one of them, so only overlaps need a second. A later layer lies on top of an earlier one."""
    object_classes: np.ndarray | None = field(default=None, repr=False)
    """The class index of each object number, with 0 for 0 and for any number that is not used."""
    unlabelled: np.ndarray | None = field(default=None, repr=False)
    """Booleans: where nobody has said what lies there. The layers hold 0 there."""
    undrawn: tuple[int, ...] = ()
    """The classes that nobody outlined here, and that any pixel may therefore belong to."""

    def __post_init__(self) -> None:
        arrays = (*self.layers, *(() if self.unlabelled is None else (self.unlabelled,)))
        if not self.layers or any(array.shape != self.grid.shape for array in arrays):
            shapes = [array.shape for array in arrays]
            raise ValueError(f"Labels of shapes {shapes} do not lie on a grid of {self.grid.shape}")

    @classmethod
    def from_labels(
        cls, grid: Scan, classes: Sequence[MaskClass], labels: np.ndarray, objects: np.ndarray | None = None
    ) -> Self:
        """From class indices or `UNLABELLED`. Each of the `objects` gets the class of most of its pixels."""
        unlabelled = None
        if len(classes) <= UNLABELLED and labels.max(initial=0) == UNLABELLED:
            unlabelled = labels == UNLABELLED
            labels = labels * ~unlabelled
        if objects is None:
            return cls(grid, tuple(classes), (labels,), unlabelled=unlabelled)
        objects = objects * (inside := (objects > 0) & (labels > 0))
        votes = objects[inside].astype(np.int64) * len(classes) + labels[inside]
        pairs, counts = np.unique(votes, return_counts=True)
        numbers, indices = np.divmod(pairs[np.argsort(counts, kind="stable")], len(classes))
        table = np.zeros(int(numbers.max(initial=0)) + 1, _index_type(classes))
        table[numbers] = indices  # the last, with the most votes, stays
        return cls(grid, tuple(classes), (objects,), table, unlabelled)

    @classmethod
    def from_regions(cls, grid: Scan, classes: Sequence[MaskClass], regions: Iterable[Region]) -> Self:
        """Each region, whole, on top of those before it. Either all have numbers, or none has."""
        regions = list(regions)
        highest = max((region.number for region in regions), default=0)
        table = np.zeros(highest + 1, _index_type(classes))
        layers = [np.zeros(grid.shape, np.min_scalar_type(highest) if highest else table.dtype)]
        for index, box, inside, number in regions:
            shared = [np.count_nonzero(layer[box][inside]) for layer in layers]
            # An object may lie under one that it only grazes, or a crowd of them would need a dozen layers.
            grazed = np.count_nonzero(inside) // 4 if number else 0
            lowest = max((at + 1 for at, count in enumerate(shared) if count > grazed), default=0)
            free = next((at for at in range(lowest, len(layers)) if not shared[at]), len(layers))
            if free == len(layers):
                layers.append(np.zeros(grid.shape, layers[0].dtype))
            layers[free][box][inside], table[number] = number or index, index
        return cls(grid, tuple(classes), tuple(layers), table if highest else None)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.grid.shape

    @property
    def has_objects(self) -> bool:
        return self.object_classes is not None

    @property
    def has_overlaps(self) -> bool:
        return bool(np.count_nonzero(self._top) < sum(map(np.count_nonzero, self.layers)))

    @cached_property
    def labels(self) -> np.ndarray:
        """The class index that lies on top at each pixel."""
        return self.classes_in(self._top)

    @property
    def objects(self) -> np.ndarray | None:
        """The object number that lies on top at each pixel, where objects are told apart."""
        return self._top if self.has_objects else None

    @property
    def values(self) -> np.ndarray:
        """`labels` in the classes' own values. Colours get a last axis."""
        table = np.array(np.broadcast_arrays(*(each.value for each in self.classes)))
        smallest = np.result_type(np.min_scalar_type(table.min()), np.min_scalar_type(table.max()))
        return table.astype(smallest)[self.labels]

    def partial_labels(self) -> np.ndarray:
        """`labels` with `UNLABELLED` where nobody has labelled."""
        if self.unlabelled is None:
            return self.labels
        if len(self.classes) > UNLABELLED:
            raise ValueError(f"{len(self.classes)} classes leave no index for unlabelled pixels")
        return np.where(self.unlabelled, np.uint8(UNLABELLED), self.labels)

    def classes_in(self, layer: np.ndarray) -> np.ndarray:
        """The class indices of a layer, or of a part of one."""
        return layer if self.object_classes is None else self.object_classes[layer]

    def mask(self, index: int) -> np.ndarray:
        """Booleans: a class that is not the background, whole, also where another lies on top of it."""
        first, *others = (self.classes_in(layer) == index for layer in self.layers)
        for other in others:
            first |= other
        return first

    def regions(self) -> Iterator[Region]:
        """Each object, or else each class, that has any pixel: whole, and the lowest layer first."""
        from scipy.ndimage import find_objects

        for layer in self.layers:
            for code, box in enumerate(find_objects(layer), 1):
                if box and self.object_classes is None:
                    yield Region(code, box, layer[box] == code)
                elif box and self.object_classes is not None:
                    yield Region(int(self.object_classes[code]), box, layer[box] == code, code)

    def numbered(self) -> Self:
        """With objects: its own, or else the connected components of each class. Corners connect."""
        if self.has_objects:
            return self
        layers, table = [], [np.zeros(1, _index_type(self.classes))]
        for layer in self.layers:
            pieces, indices = components(layer, sum(map(len, table)) - 1)
            layers.append(pieces)
            table.append(indices.astype(table[0].dtype))
        return replace(self, layers=tuple(layers), object_classes=np.concatenate(table))

    def unnumbered(self) -> Self:
        """Only the classes, each whole."""
        if not self.has_objects or len(self.layers) == 1:
            return replace(self, layers=tuple(map(self.classes_in, self.layers)), object_classes=None)
        return self._as_classes([self.classes_in(layer) for layer in self.layers], self.classes)

    def flattened(self) -> Self:
        """Only what lies on top."""
        return replace(self, layers=(self._top,))

    def reclassed(self, classes: Sequence[MaskClass], table: Sequence[int] | np.ndarray) -> Self:
        """In other `classes`, where `table` gives the new index of each old one. 0 drops a class."""
        moved = np.asarray(table, _index_type(classes))
        undrawn = tuple(sorted({int(moved[index]) for index in self.undrawn} - {0}))
        if self.object_classes is None:
            layers = [moved[layer] for layer in self.layers]
            return replace(self._as_classes(layers, tuple(classes)), undrawn=undrawn)
        indices = moved[self.object_classes]
        kept = tuple(layer * (indices > 0)[layer] for layer in self.layers)
        return replace(self, classes=tuple(classes), layers=kept, object_classes=indices, undrawn=undrawn)

    def mapped(self, change: Callable[[np.ndarray], np.ndarray], grid: Scan) -> Self:
        """On another grid, to which `change` takes each array: by cropping, turning or nearest neighbours."""
        unlabelled = None if self.unlabelled is None else change(self.unlabelled)
        return replace(self, grid=grid, layers=tuple(map(change, self.layers)), unlabelled=unlabelled)

    @cached_property
    def _top(self) -> np.ndarray:
        top = self.layers[0]
        for layer in self.layers[1:]:
            top = np.where(layer > 0, layer, top)
        return top

    def _as_classes(self, layers: Sequence[np.ndarray], classes: tuple[MaskClass, ...]) -> Self:
        """From label maps among which a class may be spread."""
        spread = replace(self, classes=classes, layers=tuple(layers), object_classes=None)
        if len(layers) == 1:
            return spread
        parts: dict[int, list[Region]] = {}
        for region in spread.regions():
            parts[region.class_index] = [*parts.pop(region.class_index, []), region]
        whole = self.from_regions(self.grid, classes, map(_united, parts.values()))
        return replace(spread, layers=whole.layers)


def _united(parts: Sequence[Region]) -> Region:
    sides = zip(*(part.box for part in parts), strict=True)
    box = tuple(slice(min(s.start for s in side), max(s.stop for s in side)) for side in sides)
    inside = np.zeros([side.stop - side.start for side in box], bool)
    for part in parts:
        within = (slice(s.start - b.start, s.stop - b.start) for s, b in zip(part.box, box, strict=True))
        inside[tuple(within)] |= part.inside
    return Region(parts[0].class_index, box, inside)


def _index_type(classes: Sequence[MaskClass]) -> np.dtype:
    return np.min_scalar_type(len(classes) - 1)
