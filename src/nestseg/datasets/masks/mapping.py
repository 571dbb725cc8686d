"""Which class each code of each mask stands for."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations
from typing import Self

import numpy as np

from nestseg.datasets.masks.values import MaskValues, look_up
from nestseg.labels import MaskClass, Segmentation
from nestseg.scans import Scan

NO_CLASS = -1
"""The index of an unlabelled code."""
HIGHEST_NUMBER = 1 << 22
"""Objects keep their own numbers up to here. Above it, a table with a row for each would be too long."""


def with_objects(mask: Segmentation) -> Segmentation:
    """Its own objects, or else its connected components. Those of a time series are followed, not joined."""
    if mask.has_objects or not mask.grid.has_time:
        return mask.numbered()
    from nestseg.labels.tracking import tracked

    return tracked(mask)


@dataclass(frozen=True, eq=False)
class LabelMapping:
    """Its methods take a mask's position in `masks`."""

    classes: tuple[MaskClass, ...]
    masks: Sequence[MaskValues]
    class_of: Sequence[Mapping[int, int]]
    """For each mask, the class of each value or segment, empty segments too."""
    numbered: Sequence[bool]
    """For each mask, whether its codes tell objects apart."""
    has_own_values: bool = True
    """False where the files only name their classes, so that the classes' values are ours."""
    file_name: str | None = None
    """As in `Declared`."""
    skips_empty_slices: bool = False
    """Whether empty slices are unlabelled."""
    maybe_undrawn: frozenset[int] = frozenset()
    """The classes that are unlabelled where a mask says nothing of them."""
    unknown: frozenset[int] = frozenset()
    """The classes of other data, of which none of these masks says anything."""
    notes: tuple[str, ...] = ()

    @cached_property
    def has_objects(self) -> bool:
        return any(self.numbered)

    @cached_property
    def indices(self) -> list[list[int]]:
        """The class that lies on top at each of each mask's values."""
        return [
            [class_of[self._on_top(at, code) if code in mask.overlaps else code] for code in mask.values]
            for at, (mask, class_of) in enumerate(zip(self.masks, self.class_of, strict=True))
        ]

    @cached_property
    def overlaps(self) -> Counter[tuple[int, int]]:
        """The pixels that two classes share in all masks, by the lower index and the higher."""
        sizes = Counter[tuple[int, int]]()
        for at in range(len(self.masks)):
            for _, indices, count in self._shared(at):
                sizes.update(dict.fromkeys(combinations(sorted(indices), 2), count))
        return sizes

    def segmentation(self, at: int, codes: np.ndarray, grid: Scan) -> Segmentation:
        """Each class or object whole. Where they overlap, the smaller lies on top."""
        mask, class_of = self.masks[at], self.class_of[at]
        value_of, object_classes = class_of, None
        if self.numbered[at]:
            value_of = self._numbers(at)
            kind = np.min_scalar_type(len(self.classes) - 1)
            object_classes = np.zeros(max(value_of.values(), default=0) + 1, kind)
            object_classes[list(value_of.values())] = [class_of[code] for code in value_of]
        level = self._levels(at, value_of)
        tables = np.zeros((max(level.values(), default=0) + 1, len(mask.values)), int)
        for column, code in enumerate(mask.values):
            for segment in mask.overlaps.get(code, (code,)):
                if class_of[segment] > 0:
                    tables[level.get(value_of[segment], 0), column] = value_of[segment]
        layers = tuple(
            look_up(codes, mask.values, t) for t in tables.astype(np.min_scalar_type(tables.max()))
        )
        unlabelled = None
        if self.counts(at)[0]:
            unlabelled = look_up(codes, mask.values, np.equal(self.indices[at], NO_CLASS))
            if self.skips_empty_slices and mask.slices:
                np.moveaxis(unlabelled, mask.slices.axis, 0)[mask.slices.empty] = True
            elif not unlabelled.any():  # an empty picture
                unlabelled[:] = True
        found = Segmentation(grid, self.classes, layers, object_classes, unlabelled, self.undrawn(at))
        return with_objects(found) if self.has_objects else found

    def counts(self, at: int) -> tuple[int, tuple[int, ...]]:
        """The unlabelled pixels, and those of each class, whole."""
        mask = self.masks[at]
        counts = np.bincount(np.add(self.indices[at], 1), mask.counts, len(self.classes) + 1).astype(int)
        for top, indices, count in self._shared(at):
            counts[[index + 1 for index in indices - {top}]] += count
        if self.skips_empty_slices:
            is_blank = not counts[0] and not counts[2:].any()
            skipped = len(mask.slices.empty) * mask.slices.area if mask.slices else counts[1] * is_blank
            counts[:2] += skipped, -skipped
        return int(counts[0]), tuple(counts[1:].tolist())

    def missing(self, at: int) -> set[int]:
        """The classes of which the mask says nothing, not even that they are absent."""
        mask = self.masks[at]
        if mask.segments is None or mask.declares_absence or (mask.has_file_each and self.counts_files(at)):
            return set(self.unknown)
        return set(range(1, len(self.classes))) - set(self.class_of[at].values())

    def counts_files(self, at: int) -> bool:
        """Whether each of the mask's files is an object, so that their names say nothing."""
        return self.numbered[at] and not self.masks[at].are_objects

    def undrawn(self, at: int) -> tuple[int, ...]:
        segments = self.masks[at].segments or {}
        stated = {self.class_of[at][code] for code, each in segments.items() if each.is_undrawn}
        return tuple(sorted((stated - {0, NO_CLASS}) | (self.missing(at) & self.maybe_undrawn)))

    def regrouped(self, classes: Sequence[MaskClass], index_of: Mapping[MaskClass, int]) -> Self:
        """The same masks as other classes. Those that `index_of` leaves out become background."""
        moved = [*(index_of.get(item, 0) for item in self.classes), NO_CLASS]
        class_of = [{code: moved[index] for code, index in table.items()} for table in self.class_of]
        known = {new for old, new in enumerate(moved) if old not in self.unknown}
        unknown = frozenset(moved[index] for index in self.unknown) - known
        return replace(self, classes=tuple(classes), class_of=class_of, unknown=unknown)

    def noting(self, *notes: str) -> Self:
        return replace(self, notes=(*self.notes, *notes)) if notes else self

    def _numbers(self, at: int) -> dict[int, int]:
        """The number of each object: its own if it can be kept, and else its rank."""
        segments = self.masks[at].segments or {}
        codes = sorted(code for code, index in self.class_of[at].items() if index > 0)
        if segments:
            codes = [code for code in codes if segments[code].size]
        own = [segments[code].number for code in codes] if segments else codes
        are_kept = len(set(own)) == len(own) and all(0 < number < HIGHEST_NUMBER for number in own)
        return dict(zip(codes, own if are_kept else range(1, len(codes) + 1), strict=True))

    def _shared(self, at: int) -> Iterator[tuple[int, set[int], int]]:
        """For each overlap: the class on top, all its classes, and its pixels."""
        mask, class_of = self.masks[at], self.class_of[at]
        for code, top, count in zip(mask.values, self.indices[at], mask.counts, strict=True):
            if code in mask.overlaps:
                yield top, {class_of[segment] for segment in mask.overlaps[code]} - {0, NO_CLASS}, count

    def _levels(self, at: int, value_of: Mapping[int, int]) -> dict[int, int]:
        """The lowest layer for each class or object that leaves it above all that it must cover."""
        others: dict[int, set[int]] = defaultdict(set)
        segments = set()
        for members in self.masks[at].overlaps.values():
            segments.update(drawn := [code for code in members if self.class_of[at][code] > 0])
            for code in drawn:
                others[value_of[code]].update(value_of[other] for other in drawn)
        stacked: dict[int, int] = {}
        packed: dict[int, int] = {}
        for code in sorted(segments, key=partial(self._precedence, at), reverse=True):
            if (value := value_of[code]) not in stacked:
                below = [other for other in others[value] if other in stacked]
                stacked[value] = max((stacked[other] for other in below), default=-1) + 1
                packed[value] = min({*range(len(below) + 1)} - {packed[other] for other in below})
        # In a long row of slight overlaps, such as a spine's, that order would take a layer for each.
        return (
            stacked if max(stacked.values(), default=0) <= 2 * max(packed.values(), default=0) + 1 else packed
        )

    def _on_top(self, at: int, code: int) -> int:
        return min(self.masks[at].overlaps[code], key=partial(self._precedence, at))

    def _precedence(self, at: int, code: int) -> tuple[float, ...]:
        """The class that is smaller over all masks is on top in every case, and then the smaller object."""
        index, segments = self.class_of[at][code], self.masks[at].segments or {}
        return self._mean_sizes.get(index, np.inf), index, segments[code].size, code

    @cached_property
    def _mean_sizes(self) -> dict[int, float]:
        """Of each class's objects, or else of the class in the masks that have it."""
        sizes: dict[int, Counter[tuple[int, int]]] = defaultdict(Counter)
        for at, (mask, class_of) in enumerate(zip(self.masks, self.class_of, strict=True)):
            for code, segment in (mask.segments or {}).items():
                if segment.size and class_of[code] > 0:
                    sizes[class_of[code]][at, code * self.numbered[at]] += segment.size
        return {index: each.total() / len(each) for index, each in sizes.items()}
