"""A prediction's uncertainty, which users see as its doubt."""

import math

import numpy as np

HAZE = 0.05
"""The faint probability over a large background is no sign of a missed object."""


def may_exceed_haze(logits: np.ndarray, temperature: float) -> np.ndarray:
    """Where a foreground class would, if it had only the background to share with."""
    return logits[1:].max(0) - logits[0] > temperature * math.log(HAZE / (1 - HAZE))


def expected_sizes(chances: np.ndarray) -> np.ndarray:
    """How many voxels each class would have if the probabilities (classes, ...) were the truth."""
    return chances.reshape(len(chances), -1).sum(1, where=chances.reshape(len(chances), -1) > HAZE)


def expected_dice(labels: np.ndarray, certainty: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Of each class of a layer that is there at all. `expected` has the foreground classes' sizes."""
    predicted, shared = np.zeros((2, len(expected) + 1))
    for plane, certain in zip(labels, certainty, strict=True):
        inside = plane > 0
        predicted += np.bincount(plane[inside], minlength=len(shared))
        shared += np.bincount(plane[inside], certain[inside], len(shared)) / 255
    total = predicted[1:] + expected
    return ((2 * shared[1:] + 1) / (total + 1))[total > 0]


def doubt_of(*dice: np.ndarray) -> float:
    """One minus the mean of each layer's `expected_dice`."""
    return float(np.clip(1 - each.mean(), 0, 1)) if len(each := np.concatenate(dice)) else 0.0
