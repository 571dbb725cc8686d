"""A mask to the shapes that each writer saves."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from skimage.measure import label

from nestseg.errors import InputError
from nestseg.outlines.limits import LIMITS
from nestseg.outlines.slices import picture_at
from nestseg.outlines.tracing import Rings, trace
from nestseg.scans import Scan


class Shape(NamedTuple):
    """What one object, or else one class, covers of one page."""

    page: int
    class_index: int
    number: int
    """The object's, or 0."""
    pieces: list[Rings]


def shapes_of(
    labels: np.ndarray,
    objects: np.ndarray | None,
    like: Scan,
    positions: np.ndarray,
    keyholes: bool = False,
) -> Iterator[Shape]:
    """The shapes on the slices at `positions`, which become the pages."""
    points = count = 0
    for page, position in enumerate(positions):
        picture = picture_at(labels, position)
        span = int(picture.max()) + 1
        if objects is not None:
            picture = (picture_at(objects, position).astype(np.int64) * span + picture) * (picture > 0)
        for value, pieces in trace(picture, keyholes).items():
            count += 1
            points += sum(len(ring) + 1 for rings in pieces for ring in rings)
            # The readers' quick count takes a shape's name and colour for points too.
            if points + 10 * count > LIMITS["points"] or count > LIMITS["ROIs"]:
                raise InputError(
                    like.source or "the scan",
                    "its mask has more outlines than can be read back",
                    "Choose a --format that holds pixels, such as tiff",
                )
            yield Shape(page, value % span, value // span, pieces)


def separate(labels: np.ndarray, objects: np.ndarray | None) -> np.ndarray:
    """The objects, or else each connected part of each class, for tools that list shapes one by one."""
    return label(labels) if objects is None else objects
