"""How far a prediction is to be distrusted."""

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


def doubt_of(labels: np.ndarray, certainty: np.ndarray, expected: np.ndarray) -> float:
    """One minus the mean Dice that the mask would get. `expected` has the foreground classes' sizes."""
    predicted, shared = np.zeros((2, len(expected) + 1))
    for plane, certain in zip(labels, certainty, strict=True):
        inside = plane > 0
        predicted += np.bincount(plane[inside], minlength=len(shared))
        shared += np.bincount(plane[inside], certain[inside], len(shared)) / 255
    total = predicted[1:] + expected
    dice = (2 * shared[1:] + 1) / (total + 1)
    return float(np.clip(1 - dice[total > 0].mean(), 0, 1)) if total.any() else 0.0
