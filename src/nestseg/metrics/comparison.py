"""Several variants, each trained several times, summed up and tested against each other on the same cases."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from nestseg.metrics.intervals import Estimate
from nestseg.metrics.overlap import Counts
from nestseg.metrics.paired import PairedTest, holm, paired_tests
from nestseg.metrics.summary import estimate_score

SIGNIFICANCE = 0.05


class ScoredCase(BaseModel):
    """One class in one case, as one run predicted it."""

    name: str
    patient: int
    """Equal for cases that are not independent."""
    counts: Counts
    metrics: dict[str, float]
    """Empty when neither mask holds the class."""


class RunResult(BaseModel):
    folder: Path
    seed: int
    fold: int | None
    plan: dict[str, Any]
    methods: str
    device: str
    width: int
    parameters: int
    flops: int
    """To predict one patch."""
    steps: int
    seconds: float
    prediction_seconds: float
    """For the median case."""
    losses: list[tuple[int, float]]
    validation_dice: list[tuple[int, float]]
    unit: str
    classes: dict[str, list[ScoredCase]]

    def dice(self, key: str) -> float | None:
        return _mean([case.metrics["dice"] for case in self.classes[key] if case.metrics])


@dataclass(frozen=True)
class Difference:
    key: str
    """The class."""
    test: PairedTest
    """Over patients. The variant with the higher Dice comes first."""
    won: int
    repeats: int
    """Of the `repeats` seeds and folds that both variants finished, the first one `won` this many."""

    @property
    def is_significant(self) -> bool:
        return self.test.p_holm < SIGNIFICANCE


@dataclass(frozen=True)
class Comparison:
    runs: Mapping[str, Sequence[RunResult]]
    """By variant. Between them, each variant's runs cover the same cases."""
    classes: Mapping[str, str]
    """Titles by mask value."""
    scored_on: str
    """The cases are "test" or "validation" cases."""
    failures: Sequence[str] = ()

    @property
    def first_run(self) -> RunResult:
        return next(iter(self.runs.values()))[0]

    def cases(self, variant: str, key: str) -> list[ScoredCase]:
        return [case for run in self.runs[variant] for case in run.classes[key]]

    def score(self, variant: str, key: str, metric: str = "dice") -> Estimate:
        """The mean over every run's cases. Its interval resamples patients, each with all of its scores."""
        return estimate_score(metric, [(case.patient, case.metrics) for case in self.cases(variant, key)], 0)

    def pooled(self, variant: str, key: str) -> dict[str, float]:
        """From the voxels of every run's cases added up. Empty where no mask holds the class."""
        counts = Counts(*np.sum([case.counts for case in self.cases(variant, key)], axis=0).tolist())
        return counts.scores()

    def run_dice(self, variant: str, key: str) -> list[float]:
        return [dice for run in self.runs[variant] if (dice := run.dice(key)) is not None]

    def deviation(self, variant: str, key: str) -> float | None:
        """The standard deviation of the runs' mean Dice."""
        scores = self.run_dice(variant, key)
        return float(np.std(scores, ddof=1)) if len(scores) > 1 else None

    def cases_by_dice(self) -> list[str]:
        """The cases in which any run saw anything, from the easiest to the hardest."""
        scores = defaultdict(list)
        for variant in self.runs:
            for case in (case for key in self.classes for case in self.cases(variant, key) if case.metrics):
                scores[case.name].append(case.metrics["dice"])
        return sorted(scores, key=lambda name: -np.mean(scores[name]))

    @cached_property
    def differences(self) -> list[Difference]:
        """Every pair of variants in every class, corrected together."""
        tests = [
            (key, _better_first(test))
            for key in self.classes
            for test in paired_tests({variant: self._patient_dice(variant, key) for variant in self.runs})
        ]
        corrected = holm([test.p for _, test in tests])
        return [
            Difference(key, replace(test, p_holm=p), *self._wins(test.first, test.second, key))
            for (key, test), p in zip(tests, corrected, strict=True)
        ]

    @property
    def patients_needed(self) -> int:
        """For any of the differences to be significant: with n patients, Wilcoxon's p is at least 2/2ⁿ."""
        return math.floor(math.log2(2 * len(self.differences) / SIGNIFICANCE)) + 1

    def _patient_dice(self, variant: str, key: str) -> list[float | None]:
        """None for a patient in whom neither the reference nor any run shows the class."""
        by_patient = defaultdict(list)
        for case in self.cases(variant, key):
            by_patient[case.patient].append(case.metrics)
        return [
            _mean([metrics.get("dice", 1.0) for metrics in scores]) if any(scores) else None
            for _, scores in sorted(by_patient.items())
        ]

    def _wins(self, first: str, second: str, key: str) -> tuple[int, int]:
        ours, theirs = (
            {(run.seed, run.fold): dice for run in self.runs[variant] if (dice := run.dice(key)) is not None}
            for variant in (first, second)
        )
        shared = ours.keys() & theirs.keys()
        return sum(ours[repeat] > theirs[repeat] for repeat in shared), len(shared)


def _better_first(test: PairedTest) -> PairedTest:
    mean, low, high = test.difference
    if mean is None or low is None or high is None or mean >= 0:
        return test
    return replace(test, first=test.second, second=test.first, difference=Estimate(-mean, 0 - high, 0 - low))


def _mean(values: Sequence[float]) -> float | None:
    return float(np.mean(values)) if values else None
