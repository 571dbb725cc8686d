"""Which class each code of each mask stands for."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from nestseg.datasets.masks.values import MaskValues, look_up
from nestseg.labels import UNLABELLED, MaskClass

NO_CLASS = -1
"""The index of an unlabelled code. As uint8 it is `UNLABELLED`."""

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

    def counts(self, at: int) -> tuple[int, tuple[int, ...]]:
        """The unlabelled pixels, and those of each class."""
        mask = self.masks[at]
        counts = np.bincount(np.add(self.indices[at], 1), mask.counts, len(self.classes) + 1).astype(int)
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

    def overlapping_classes(self) -> list[tuple[int, int]]:
        """Each winner with a class that it covers, the largest overlap first."""
        sizes = Counter[tuple[int, int]]()
        for mask, class_of, indices in zip(self.masks, self.class_of, self.indices, strict=True):
            for code, count, winner in zip(mask.values, mask.counts, indices, strict=True):
                for index in {class_of[segment] for segment in mask.overlaps.get(code, ())} - {winner}:
                    sizes[winner, index] += count
        return [pair for pair, _ in sizes.most_common() if min(pair) > 0]

    def _winners(self, at: int) -> list[int]:
        """The segment that each value goes to: of the class that is smaller on the whole, then the smaller.

        Classes are compared over all masks, so that the same one wins in every case.
        """
        mask, class_of = self.masks[at], self.class_of[at]
        if not (mask.overlaps and (segments := mask.segments)):
            return mask.values

        def precedence(code: int) -> tuple[float, ...]:
            return self._mean_sizes.get(class_of[code], np.inf), class_of[code], segments[code].size

        return [min(mask.overlaps.get(code, (code,)), key=precedence) if code else 0 for code in mask.values]

    @cached_property
    def _mean_sizes(self) -> dict[int, float]:
        """Of each class's objects, or else of the class in the masks that have it."""
        sizes: dict[int, Counter[tuple[int, int]]] = defaultdict(Counter)
        for at, (mask, class_of) in enumerate(zip(self.masks, self.class_of, strict=True)):
            for code, segment in (mask.segments or {}).items():
                if segment.size and class_of[code] > 0:
                    sizes[class_of[code]][at, code * self.numbered] += segment.size
        return {index: each.total() / len(each) for index, each in sizes.items()}
