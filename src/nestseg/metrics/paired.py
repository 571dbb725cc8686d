"""Whether one method really scores above another on the same cases."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.special import stdtr
from scipy.stats import wilcoxon

from nestseg.metrics.intervals import Estimate, estimate_mean


@dataclass(frozen=True)
class PairedTest:
    first: str
    """The method with the higher mean."""
    second: str
    cases: int
    won: int
    """In how many of them the first scored higher."""
    difference: Estimate
    """The first method's score minus the second's."""
    p: float
    """Wilcoxon's signed-rank test, two-sided. It is 1 where the ranks favour the second."""
    p_holm: float
    """Corrected for the number of pairs tested."""


def paired_tests(scores: Mapping[str, Sequence[float | None]]) -> list[PairedTest]:
    """Test every pair of methods. Each has one score per patient, in one order; average over seeds first.

    None or NaN marks a case whose reference and prediction are both empty. Against a method that
    raised a false alarm there it counts as 1, a perfect Dice; where both methods have it, it is left out.
    """
    gains: dict[tuple[str, str], np.ndarray] = {}
    for first, second in combinations(scores, 2):
        gain = _differences(scores[first], scores[second])
        gains |= {(first, second): gain} if gain.sum() >= 0 else {(second, first): 0 - gain}
    p_values = [
        min(1.0, 2 * float(wilcoxon(d[d != 0], alternative="greater").pvalue)) if d.any() else 1.0
        for d in gains.values()
    ]
    tests = []
    for ((first, second), gain), p, corrected in zip(gains.items(), p_values, holm(p_values), strict=True):
        difference = estimate_mean(gain.tolist(), range(len(gain)), (-1, 1))
        tests.append(PairedTest(first, second, len(gain), int((gain > 0).sum()), difference, p, corrected))
    return tests


def t_test(first: Sequence[float], second: Sequence[float], *, paired: bool) -> float:
    """Student's two-sided p for samples of one size, of two or more. It is 1 unless the first is higher."""
    gain, count = np.mean(first) - np.mean(second), len(first)
    samples = [np.subtract(first, second)] if paired else [np.array(first), np.array(second)]
    error = np.sqrt(sum(sample.var(ddof=1) for sample in samples) / count)
    if gain <= 0 or not error:
        return float(gain <= 0)
    return float(2 * stdtr(len(samples) * (count - 1), -gain / error))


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
