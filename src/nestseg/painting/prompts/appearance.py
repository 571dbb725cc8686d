"""What one object of a volume looks like, learned in a moment from the slices on which it is outlined."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nestseg.painting.prompts.slices import resized
from nestseg.painting.prompts.views import View

RIDGE, SAMPLES = 0.03, 150


class Group(NamedTuple):
    """Places that look like the object (1) or unlike it (−1). They share their weight."""

    cells: np.ndarray
    """(views, rows, columns)."""
    sign: int
    weight: float = 1


class Appearance:
    """A ridge regression on the encoders' features and the grey value."""

    def __init__(
        self, views: Sequence[View], groups: Sequence[Group], part: tuple[float, ...] = (0, 0, 1, 1)
    ) -> None:
        """The groups cover a `part` of each view: its top, left, bottom and right, from 0 to 1."""
        random, samples, signs, weights = np.random.default_rng(0), [], [], []
        self._part, self._grid = part, groups[0].cells.shape[1:]
        for group in groups:
            cells = random.permutation(np.argwhere(group.cells))[:SAMPLES]
            shares = part[:2] + (cells[:, 1:] + 0.5) / self._grid * np.subtract(part[2:], part[:2])
            for number in np.unique(cells[:, 0]):
                own = shares[cells[:, 0] == number].T
                samples.append(
                    np.hstack([each[*(own * len(each)).astype(int)] for each in views[number].maps])
                )
            signs += [group.sign] * len(cells)
            weights += [group.weight / max(len(cells), 1)] * len(cells)
        weighed = np.vstack(samples).T * weights
        gram = weighed @ np.vstack(samples) + RIDGE * np.eye(len(weighed))
        self._weights = np.linalg.solve(gram, weighed @ signs).astype(np.float32)

    def field(self, view: View) -> np.ndarray:
        """About 1 where it looks like the object, and −1 where like its surroundings."""
        parts = np.split(self._weights, np.cumsum([each.shape[2] for each in view.maps])[:-1])
        scores = (each @ weights for each, weights in zip(view.maps, parts, strict=True))
        return np.sum([resized(each, self._grid, self._part) for each in scores], 0)
