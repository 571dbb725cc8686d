"""Which slices of a volume were outlined."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

THICKEST_SHEET = 2
"""In slices. An object that ends this soon, and goes on after a gap, was not outlined in between."""
LEAST_SLICES, LEAST_WIDTH = 10, 12
"""A lone outline is suspect in a volume of so many slices, where it is so many steps between slices wide."""


class Slices(NamedTuple):
    axis: int
    empty: list[int]
    area: int
    """The voxels of one slice."""
    has_gaps: bool
    """An object is outlined on three slices or more, with empty ones between them."""
    is_flat: bool
    """A wide object is outlined on one slice or two."""


def find_slices(drawn: np.ndarray, spacing: Sequence[float]) -> Slices:
    """Along the axis on which outlines are sparse or, without one, that of the thickest slices."""
    plane = np.asarray(drawn.any(axis=2))
    profiles = list(map(np.asarray, (plane.any(axis=1), plane.any(axis=0), drawn.any(axis=(0, 1)))))
    extents = [np.count_nonzero(profile) * step for profile, step in zip(profiles, spacing, strict=True)]

    def along(axis: int) -> Slices:
        profile = profiles[axis]
        starts, ends = np.flatnonzero(np.diff(profile, prepend=False, append=False)).reshape(-1, 2).T
        sheets = np.moveaxis(drawn, axis, 0)
        are_thin = len(starts) > 0 and np.mean(ends - starts <= THICKEST_SHEET) >= 0.75
        width = min(extent for other, extent in enumerate(extents) if other != axis)
        is_wide = len(profile) >= LEAST_SLICES and width >= LEAST_WIDTH * spacing[axis]
        return Slices(
            axis,
            np.flatnonzero(~profile).tolist(),
            sheets[0].size,
            bool(are_thin and len(starts) > 2 and _continue_each_other([sheets[at] for at in starts])),
            bool(is_wide and 0 < len(starts) == np.count_nonzero(profile) <= 2),
        )

    steps = np.round(np.divide(spacing, max(spacing)), 2)
    return max(map(along, range(3)), key=lambda s: (s.has_gaps, s.is_flat, steps[s.axis], s.axis))


def _continue_each_other(sheets: Sequence[np.ndarray]) -> bool:
    """Small lesions are thin as well, but do not lie over one another."""
    sizes = np.array([np.count_nonzero(sheet) for sheet in sheets])
    shared = [np.count_nonzero(one & other) for one, other in pairwise(sheets)]
    return bool(sizes.max() > 25 and np.median(shared / np.minimum(sizes[:-1], sizes[1:])) > 0.5)
