"""Whether one method really scores above another on the same cases."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.stats import wilcoxon

from nestseg.metrics.intervals import Estimate, estimate_mean


@dataclass(frozen=True)
class PairedTest:
    first: str
    second: str
    cases: int
    difference: Estimate
    """The first method's score minus the second's."""
    p: float
    """Wilcoxon's signed-rank test, two-sided."""
    p_holm: float
    """Corrected for the number of pairs tested."""


def paired_tests(scores: Mapping[str, Sequence[float | None]]) -> list[PairedTest]:
    """Test every pair of methods. Each has one score per case, in one order; average over seeds first.

    None or NaN marks a case whose reference and prediction are both empty. Against a method that
    raised a false alarm there it counts as 1, a perfect Dice; where both methods have it, it is left out.
    """
    pairs = list(combinations(scores, 2))
    differences = [_differences(scores[first], scores[second]) for first, second in pairs]
    p_values = [float(wilcoxon(d[d != 0]).pvalue) if d.any() else 1.0 for d in differences]
    return [
        PairedTest(*pair, len(d), estimate_mean(d.tolist(), range(len(d)), (-1, 1)), p, corrected)
        for pair, d, p, corrected in zip(pairs, differences, p_values, holm(p_values), strict=True)
    ]


def _differences(first: Sequence[float | None], second: Sequence[float | None]) -> np.ndarray:
    both = np.array([first, second], float)
    both = np.nan_to_num(both[:, ~np.isnan(both).all(axis=0)], nan=1.0)
    return both[0] - both[1]


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's step-down correction, in the order given."""
    order = np.argsort(p_values)
    corrected = np.empty(len(order))
    corrected[order] = np.maximum.accumulate(np.sort(p_values) * np.arange(len(order), 0, -1))
    return corrected.clip(max=1).tolist()
