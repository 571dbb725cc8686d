"""A click or a box, and the change that it makes."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import NamedTuple

import numpy as np

from nestseg.errors import InputError


@dataclass(frozen=True)
class Prompt:
    point: tuple[int, ...]
    """An index into the scan's array."""
    label: int
    """The class that belongs there; 0 is the background."""
    opposite: tuple[int, ...] | None = None
    """Makes it a box, which includes both corners."""
    axis: int | None = None
    """The axis across the slice that was shown."""

    def at_one_time(self) -> "Prompt":
        """Of a prompt on volumes in time."""
        return replace(self, point=self.point[:3], opposite=self.opposite and self.opposite[:3])

    def check(self, shape: tuple[int, ...]) -> None:
        for point in (self.point, self.point if self.opposite is None else self.opposite):
            if len(point) != len(shape) or not all(
                isinstance(index, Integral) and 0 <= index < length
                for index, length in zip(point, shape, strict=True)
            ):
                remedy = f"Give {len(shape)} whole numbers, counted from 0, in the order of the array's axes"
                raise InputError(f"The point {tuple(point)}", f"is not on the scan's grid {shape}", remedy)
        if self.axis not in (None, 0, 1, 2):
            raise InputError(f"axis={self.axis}", "is no axis of a volume", "Give 0, 1 or 2")


class Said(NamedTuple):
    """A click on a stack of slices."""

    index: int  # type: ignore[assignment]
    place: tuple[int, int]
    label: int


@dataclass(frozen=True)
class Answer:
    """The arrays cover `box` of the scan's grid."""

    box: tuple[slice, ...]
    labels: np.ndarray
    where: np.ndarray
    """The pixels that take `labels`."""
    piece: np.ndarray | None
    """The one object that was added or corrected."""

    def at_time(self, moment: int) -> "Answer":
        piece = None if self.piece is None else self.piece[..., None]
        return Answer(
            (*self.box, slice(moment, moment + 1)), self.labels[..., None], self.where[..., None], piece
        )
