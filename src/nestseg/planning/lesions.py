"""Recognising a class as lesions of an organ, as opposed to a part of its anatomy."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

ENCLOSED_SHARE = 0.6
SIZE_RATIO = 8
"""Lesions differ at least this much in bulk between patients. Anatomy does not."""


class Surroundings(NamedTuple):
    """Of one class in one case."""

    neighbour: int
    """The class that holds most of its border, or 0."""
    contrast: float
    """Its mean intensity less that of its neighbour close by."""


class Lesions(NamedTuple):
    organ: int
    lesion: int
    contrast: float


def surroundings(labels: np.ndarray, values: np.ndarray, index: int, box: tuple[slice, ...]) -> Surroundings:
    box = tuple(slice(max(side.start - 2, 0), side.stop + 2) for side in box)
    labels, values = labels[box], values[box]
    inside = labels == index
    border = ndimage.maximum_filter(inside, 3) & ~inside
    counts = np.bincount(labels[border], minlength=1)
    neighbour = int(counts.argmax())
    if not neighbour or counts[neighbour] < ENCLOSED_SHARE * counts.sum():
        return Surroundings(0, 0.0)
    contrast = np.nanmean(values[inside]) - np.nanmean(values[labels == neighbour])
    return Surroundings(neighbour, float(contrast))


def find_lesions(cases: Sequence[dict[int, Surroundings]], bulks: np.ndarray) -> Lesions | None:
    """The first class that mostly lies in one other, darker or brighter, and varies widely in bulk.

    `bulks` is (cases, classes), for all cases and not only those that were measured.
    """
    for index in sorted(set().union(*cases)):
        seen = [case[index] for case in cases if index in case]
        neighbours, contrasts = map(np.array, zip(*seen, strict=True))
        organ = int(np.bincount(neighbours).argmax())
        # Not the extremes, since one outlier does not make lesions of a vessel.
        small, large = np.quantile(bulks[bulks[:, index] > 0, index], [0.1, 0.9], method="nearest")
        if organ and large >= SIZE_RATIO * small:
            contrast = float(np.median(contrasts[neighbours == organ]))
            if np.mean((neighbours == organ) & (contrasts * contrast > 0)) > 0.5:
                return Lesions(organ, index, contrast)
    return None
