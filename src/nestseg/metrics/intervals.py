"""The one method for 95% intervals: a Bayesian bootstrap over patients, with one more who was not seen.

Segmentation scores are mostly high, with rare failures. A few patients seldom include one, so an interval
made from their spread alone is far too narrow. Each draw therefore adds a patient with the worst possible
score or, in every other draw, the best. For scores of 0 or 1 this is the mid-p Clopper-Pearson interval.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

DRAWS = 4000
LEAST_PATIENTS = 3
"""With fewer, an interval spans nearly every score, and the patients' own values say more."""
WEIGHTS_AT_ONCE = 1 << 20


class Estimate(NamedTuple):
    """`low` and `high` are None where the patients are too few, and `mean` too where there is none."""

    mean: float | None = None
    low: float | None = None
    high: float | None = None


def estimate_mean(
    scores: Sequence[float], patients: Sequence[Hashable], bounds: tuple[float, float] = (0.0, 1.0)
) -> Estimate:
    """The mean over cases. `patients` has each case's patient, and `bounds` are the scores possible."""
    if not len(scores):
        return Estimate()
    means, sizes = patient_means(scores, patients)
    mean = float(np.mean(scores))
    if len(means) < LEAST_PATIENTS:
        return Estimate(mean)
    order = np.lexsort([sizes, means])  # the order of the cases must not change the result
    totals = np.stack([means * sizes, sizes], axis=1)[order]
    random, at_once = np.random.default_rng(0), max(1, WEIGHTS_AT_ONCE // len(means))
    sums, weights = np.concatenate(
        [
            random.standard_exponential((min(at_once, DRAWS - done), len(means))) @ totals
            for done in range(0, DRAWS, at_once)
        ]
    ).T
    # The unseen patient has as many cases as the patient of a case picked at random.
    unseen = random.standard_exponential(DRAWS) * (sizes @ sizes / sizes.sum())
    extremes = np.resize([min(bounds[0], means.min()), max(bounds[1], means.max())], DRAWS)
    low, high = np.percentile((sums + unseen * extremes) / (weights + unseen), [2.5, 97.5]).tolist()
    return Estimate(mean, min(low, mean), max(high, mean))


def patient_means(
    scores: Sequence[float] | np.ndarray, patients: Sequence[Hashable]
) -> tuple[np.ndarray, np.ndarray]:
    """Each patient's mean score and number of cases, in the order in which they first appear."""
    places: dict[Hashable, int] = {}
    owners = np.array([places.setdefault(patient, len(places)) for patient in patients], int)
    sizes = np.bincount(owners)
    return np.bincount(owners, scores) / sizes, sizes
