"""Means with 95% intervals, by a seeded percentile bootstrap over cases."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

RESAMPLES = 2000


class Estimate(NamedTuple):
    """All three are None when there was no case to score."""

    mean: float | None = None
    low: float | None = None
    high: float | None = None


def estimate_means(rows: Sequence[Sequence[float]] | np.ndarray) -> list[Estimate]:
    """Estimate the mean of each column. A row is a case, and there is at least one."""
    values = np.asarray(rows, float)
    count = len(values)
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES)
    mean = values.mean(axis=0)
    low, high = np.percentile(draws @ values / count, [2.5, 97.5], axis=0)
    # Rounding must not push the mean of equal values out of its own interval.
    return [
        Estimate(*row) for row in np.stack([mean, np.minimum(low, mean), np.maximum(high, mean)], 1).tolist()
    ]
