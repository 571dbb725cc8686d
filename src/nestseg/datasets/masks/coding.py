"""Which class each code of each mask stands for."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations
from typing import Self

import numpy as np

from nestseg.datasets.masks.values import MaskValues, look_up
from nestseg.labels import UNLABELLED, MaskClass, Segmentation
from nestseg.scans import Scan

NO_CLASS = -1
"""The index of an unlabelled code. As uint8 it is `UNLABELLED`."""
MOST_DENSE_NUMBER = 1 << 22
"""Objects keep their numbers up to here. A table with a row for each number would be too long above it."""

Region = tuple[int, tuple[slice, ...], np.ndarray]
"""A class index, a box, and on it either booleans or numbered objects."""


@dataclass(frozen=True, eq=False)
class Coding:
    """Its methods take a mask's position in `masks`."""

    classes: tuple[MaskClass, ...]
    masks: Sequence[MaskValues]
    class_of: Sequence[Mapping[int, int]]
    """For each mask, the class of each value or segment, empty segments too."""
    numbered: bool = False
    """Whether the codes tell objects apart."""
    has_own_values: bool = True
    """False where the files only name their classes, so that the classes' values are ours."""
    skips_empty_slices: bool = False
    """Whether empty slices are unlabelled."""
    maybe_undrawn: frozenset[int] = frozenset()
    """The classes that are unlabelled where a mask has no segment for them."""
    notes: tuple[str, ...] = ()

    @cached_property
    def indices(self) -> list[list[int]]:
        """The class of each of each mask's values."""
        return [[table[code] for code in self._winners(at)] for at, table in enumerate(self.class_of)]

    def labels(self, at: int, codes: np.ndarray) -> np.ndarray:
        labels = look_up(codes, self.masks[at].values, np.array(self.indices[at]).astype(np.uint8))
        if self.skips_empty_slices and (slices := self.masks[at].slices):
            labels = labels.copy(order="K")
            np.moveaxis(labels, slices.axis, 0)[slices.empty] = UNLABELLED
        return labels

    def segmentation(self, at: int, codes: np.ndarray, grid: Scan) -> Segmentation:
        """Each class or object whole. Where they overlap, the smaller lies on top."""
        mask, class_of = self.masks[at], self.class_of[at]
        members = [[s for s in mask.overlaps.get(code, (code,)) if class_of[s] > 0] for code in mask.values]
        drawn = sorted({segment for each in members for segment in each})
        unit_of, object_classes = class_of, None
        if self.numbered:
            keeps_numbers = mask.segments is None and all(0 < code < MOST_DENSE_NUMBER for code in drawn)
            unit_of = {code: code if keeps_numbers else rank for rank, code in enumerate(drawn, 1)}
            index_type = np.min_scalar_type(len(self.classes) - 1)
            object_classes = np.zeros(max(unit_of.values(), default=0) + 1, index_type)
            object_classes[list(unit_of.values())] = [class_of[code] for code in drawn]
        stacks = {tuple(each) for each in members if len(each) > 1}
        level = _levels(stacks, unit_of, lambda code: self._precedence(at, code))
        highest = max((unit_of[code] for code in drawn), default=0)
        tables = np.zeros((max(level.values(), default=0) + 1, len(members)), np.min_scalar_type(highest))
        for column, each in enumerate(members):
            for code in each:
                tables[level.get(unit_of[code], 0), column] = unit_of[code]
        layers = tuple(look_up(codes, mask.values, table) for table in tables)
        unlabelled = None
        if NO_CLASS in self.indices[at] or self.counts(at)[0]:
            unlabelled = look_up(codes, mask.values, np.equal(self.indices[at], NO_CLASS))
            if self.skips_empty_slices and mask.slices:
                np.moveaxis(unlabelled, mask.slices.axis, 0)[mask.slices.empty] = True
            elif self.skips_empty_slices and not drawn and not unlabelled.any():
                unlabelled[:] = True
        return Segmentation(grid, self.classes, layers, object_classes, unlabelled, self.undrawn(at))

    def counts(self, at: int) -> tuple[int, tuple[int, ...]]:
        """The unlabelled pixels, and those of each class, whole."""
        mask = self.masks[at]
        counts = np.bincount(np.add(self.indices[at], 1), mask.counts, len(self.classes) + 1).astype(int)
        for winner, index, count in self._covered(at):
            counts[index + 1] += count * (index != winner)
        if self.skips_empty_slices:
            is_blank = not counts[0] and not counts[2:].any()
            skipped = len(mask.slices.empty) * mask.slices.area if mask.slices else counts[1] * is_blank
            counts[:2] += skipped, -skipped
        return int(counts[0]), tuple(counts[1:].tolist())

    def missing(self, at: int) -> list[int]:
        """The classes of which the mask says nothing, not even that they are absent."""
        mask = self.masks[at]
        if mask.segments is None or mask.declares_absence or (self.numbered and mask.are_objects is None):
            return []
        return sorted(set(range(1, len(self.classes))) - set(self.class_of[at].values()))

    def undrawn(self, at: int) -> tuple[int, ...]:
        return tuple(index for index in self.missing(at) if index in self.maybe_undrawn)

    def objects(self, at: int, codes: np.ndarray) -> np.ndarray:
        """Objects numbered from 1: as the mask tells them apart, or else its connected regions."""
        if not self.numbered:
            from skimage.measure import label

            return label(self.labels(at, codes) % UNLABELLED, connectivity=1).astype(np.int32)
        inside = np.array(self.indices[at]) > 0
        numbers = np.zeros(len(inside), np.int32)
        numbers[inside] = np.unique(np.array(self._winners(at))[inside], return_inverse=True)[1] + 1
        return look_up(codes, self.masks[at].values, numbers)

    def regions(self, at: int, codes: np.ndarray) -> Iterator[Region]:
        """Each class or object whole, also where another one overlaps it."""
        from scipy.ndimage import find_objects

        mask, class_of = self.masks[at], self.class_of[at]
        if not mask.overlaps:
            labels, objects = self.labels(at, codes), self.objects(at, codes) if self.numbered else None
            for index, box in enumerate(find_objects(labels, len(self.classes) - 1), 1):
                if box:
                    inside = labels[box] == index
                    yield index, box, inside if objects is None else objects[box] * inside
            return
        boxes = find_objects(codes)
        codes_of: dict[tuple[int, int], list[int]] = {}
        for code in mask.values:
            for segment in mask.overlaps.get(code, (code,)):
                if (index := class_of[segment]) > 0:
                    codes_of.setdefault((index, segment * self.numbered), []).append(code)
        for (index, number), own in sorted(codes_of.items()):
            sides = zip(*(boxes[code - 1] for code in own), strict=True)
            box = tuple(slice(min(s.start for s in side), max(s.stop for s in side)) for side in sides)
            inside = np.isin(codes[box], own)
            yield index, box, inside * np.int32(number) if number else inside

    def regrouped(self, classes: Sequence[MaskClass], index_of: Mapping[MaskClass, int]) -> Self:
        """The same masks as other classes. Those that `index_of` leaves out become background."""
        moved = [*(index_of.get(item, 0) for item in self.classes), NO_CLASS]
        class_of = [{code: moved[index] for code, index in table.items()} for table in self.class_of]
        return replace(self, classes=tuple(classes), class_of=class_of)

    def noting(self, *notes: str) -> Self:
        return replace(self, notes=(*self.notes, *notes))

    @cached_property
    def overlaps(self) -> dict[tuple[int, int], int]:
        """The pixels that two classes share in all masks, by the lower index and the higher. Most first."""
        sizes = Counter[tuple[int, int]]()
        for mask, class_of in zip(self.masks, self.class_of, strict=True):
            for code, count in zip(mask.values, mask.counts, strict=True) if mask.overlaps else ():
                indices = {class_of[segment] for segment in mask.overlaps.get(code, ())} - {0, NO_CLASS}
                sizes.update(dict.fromkeys(combinations(sorted(indices), 2), count))
        return dict(sizes.most_common())

    def _covered(self, at: int) -> Iterator[tuple[int, int, int]]:
        mask, class_of = self.masks[at], self.class_of[at]
        for code, count, winner in zip(mask.values, mask.counts, self.indices[at], strict=True):
            for index in {class_of[segment] for segment in mask.overlaps.get(code, ())} - {0, NO_CLASS}:
                yield winner, index, count

    def _winners(self, at: int) -> list[int]:
        """The segment that lies on top at each value."""
        mask = self.masks[at]
        precedence = partial(self._precedence, at)
        return [
            min(mask.overlaps[code], key=precedence) if code in mask.overlaps else code
            for code in mask.values
        ]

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
                    sizes[class_of[code]][at, code * self.numbered] += segment.size
        return {index: each.total() / len(each) for index, each in sizes.items()}


def _levels(
    stacks: Collection[tuple[int, ...]], unit_of: Mapping[int, int], precedence: Callable[[int], tuple]
) -> dict[int, int]:
    """The lowest layer for each class or object that leaves it above all that it must cover."""
    others: dict[int, set[int]] = defaultdict(set)
    for stack in stacks:
        for code in stack:
            others[unit_of[code]].update(unit_of[other] for other in stack)
    level: dict[int, int] = {}
    for code in sorted({code for stack in stacks for code in stack}, key=precedence, reverse=True):
        below = [level[other] for other in others[unit_of[code]] if other in level]
        level.setdefault(unit_of[code], max(below, default=-1) + 1)
    return level
