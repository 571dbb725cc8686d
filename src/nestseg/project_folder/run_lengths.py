"""Arrays as runs, so that a stroke on a large volume costs about as much as one on a picture."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

Box = tuple[slice, ...]
"""A part of a scan's grid, such as one slice. The empty box is all of it."""


@dataclass(frozen=True, eq=False)
class RunLengths:
    """An array in C order as runs of equal values."""

    values: np.ndarray
    lengths: np.ndarray
    shape: tuple[int, ...]

    @classmethod
    def of(cls, array: np.ndarray) -> Self:
        flat = array.ravel()
        starts = np.append(0, np.flatnonzero(flat[1:] != flat[:-1]) + 1)
        return cls(flat[starts], np.diff(starts, append=flat.size), array.shape)

    def array(self) -> np.ndarray:
        return np.repeat(self.values, self.lengths).reshape(self.shape)

    def items(self, without: int) -> list[tuple[tuple[int, ...], int]]:
        """The index and the value of each voxel that holds another value."""
        runs = np.stack([self._starts, self.lengths, self.values], 1)[self.values != without].tolist()
        return [
            (tuple(map(int, np.unravel_index(start + at, self.shape))), value)
            for start, length, value in runs
            for at in range(length)
        ]

    def within(self, box: Box) -> Self:
        is_whole = shape_of(box, self.shape) == self.shape
        return self if is_whole else self.of(self._at(_places(box, self.shape)))

    def overwritten(self, box: Box, where: np.ndarray, values: np.ndarray | int) -> Self:
        """With `values` in those voxels of the box where `where` holds."""
        if 8 * where.size > math.prod(self.shape):
            array = self.array()
            np.copyto(array[box], values, casting="unsafe", where=where)
            return self.of(array)
        places = _places(box, self.shape)[where]
        starts = _union(self._starts, places, places[places + 1 < math.prod(self.shape)] + 1)
        merged = self._at(starts)
        merged[np.searchsorted(starts, places)] = np.broadcast_to(values, where.shape)[where]
        return self._from_starts(starts, merged)

    def combined(self, other: Self, operation: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Self:
        starts = _union(self._starts, other._starts)
        return self._from_starts(starts, operation(self._at(starts), other._at(starts)))

    def translated(self, table: np.ndarray) -> Self:
        return self._from_starts(self._starts, table[self.values])

    def slices_with(self, is_counted: np.ndarray, axis: int) -> np.ndarray:
        """For each slice across an axis, whether any of the counted runs reaches into it."""
        length, stride = self.shape[axis], math.prod(self.shape[axis + 1 :])
        starts, steps = self._starts[is_counted], np.zeros(2 * length + 1, int)
        first, last = starts // stride, (starts + self.lengths[is_counted] - 1) // stride
        # A run may pass the last slice and go on in the first, so the axis is laid out twice.
        np.add.at(steps, first % length, 1)
        np.add.at(steps, first % length + np.minimum(last - first + 1, length), -1)
        return np.cumsum(steps[:-1]).reshape(2, length).sum(0) > 0

    @property
    def _starts(self) -> np.ndarray:
        return np.cumsum(self.lengths) - self.lengths

    def _at(self, places: np.ndarray) -> np.ndarray:
        return self.values[np.searchsorted(np.cumsum(self.lengths), places, "right")]

    def _from_starts(self, starts: np.ndarray, values: np.ndarray) -> Self:
        differs = np.append(True, values[1:] != values[:-1])
        return type(self)(values[differs], np.diff(starts[differs], append=math.prod(self.shape)), self.shape)


def shape_of(box: Box, shape: tuple[int, ...]) -> tuple[int, ...]:
    return np.broadcast_to(False, shape)[box].shape


def whole(box: Box, shape: tuple[int, ...]) -> Box:
    """The box with a start and a stop for every axis."""
    spans = (*box, *[slice(None)] * (len(shape) - len(box)))
    return tuple(slice(*span.indices(length)[:2]) for span, length in zip(spans, shape, strict=True))


def _places(box: Box, shape: tuple[int, ...]) -> np.ndarray:
    """Each voxel's index in the flattened grid."""
    return np.ravel_multi_index(np.ogrid[whole(box, shape)], shape)


def _union(*ascending: np.ndarray) -> np.ndarray:
    """A stable sort merges sorted parts in one pass, which `np.union1d` does not."""
    merged = np.sort(np.concatenate(ascending), kind="stable")
    return merged[np.append(True, merged[1:] != merged[:-1])]
