"""Which object a click is about, and what it may take."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from nestseg.painting.prompts.shapes import radius, spot, thickness, touching
from nestseg.painting.prompts.slices import Window

THIN = 18
"""An object that is longer than this many times its thickness is corrected only near the click."""


@dataclass(frozen=True)
class Subject:
    """The masks cover the slice."""

    label: int
    own: np.ndarray
    """What it holds now; empty for a new object."""
    free: np.ndarray
    """What it may hold."""
    is_part: bool = False
    """It goes on beyond `own`, as a vessel does."""

    @classmethod
    def new(cls, labels: np.ndarray, label: int, point: tuple[int, ...]) -> "Subject":
        """It may take from the background and from the class that was clicked on, but from no other."""
        return cls(label, np.zeros(labels.shape, bool), (labels == 0) | (labels == labels[point]))

    @classmethod
    def find(
        cls, labels: np.ndarray, objects: np.ndarray | None, point: tuple[int, int], label: int
    ) -> "Subject":
        """The object of class `label` that the click extends or, if that is more compact, the one that it lies in."""
        there, nothing = int(labels[point]), np.zeros(labels.shape, bool)
        gains = _object_near(labels == label, objects, point) if label else nothing
        loses = _object_near(labels == there, objects, point) if there not in (0, label) else nothing
        is_loss = not label or (gains.any() and loses.any() and _compactness(loses) > _compactness(gains))
        own, free = (loses, labels == 0) if is_loss else (gains, (labels == 0) | (labels == there))
        if objects is not None and there == label:
            free = labels == 0
        free, is_part = free | own, False
        if own.any() and max(Window.around(own).shape) > THIN * (width := thickness(own)):
            near = np.zeros(labels.shape, bool)
            near[Window.at(point).grown(max(6 * width, 16), Window(0, 0, *labels.shape)).box] = True
            own, is_part = own & near, True
            free = free & (own | (labels != label))
        return cls(there if is_loss else label, own, free, is_part)


def _compactness(mask: np.ndarray) -> float:
    return thickness(mask) / radius(mask)


def _object_near(mask: np.ndarray, objects: np.ndarray | None, point: tuple[int, int]) -> np.ndarray:
    """The nearest, if it is within its own radius. Unless objects are told apart, with the fragments beside it."""
    rows, columns = np.nonzero(mask)
    if not len(rows):
        return mask
    squares = (rows - point[0]) ** 2 + (columns - point[1]) ** 2
    nearest = rows[squares.argmin()], columns[squares.argmin()]
    own = touching(mask if objects is None else objects == objects[nearest], spot(mask.shape, nearest))
    if squares.min() > (size := radius(own)) ** 2:
        return np.zeros_like(mask)
    if objects is None and np.count_nonzero(own) < len(rows):
        own = touching(mask, ndimage.maximum_filter(own, 2 * int(0.15 * size) + 1))
    return own
