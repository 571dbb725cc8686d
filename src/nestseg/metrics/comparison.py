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

from nestseg.metrics.case import METRICS, CaseScores, ClassScores
from nestseg.metrics.intervals import Estimate
from nestseg.metrics.overlap import Counts
from nestseg.metrics.paired import PairedTest, holm, paired_tests, t_test
from nestseg.metrics.summary import estimate_score
from nestseg.metrics.tolerances import Tolerances

SIGNIFICANCE = 0.05
RANKED_BY = ("dice", "object_f1", "panoptic_quality", "average_precision")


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
    keys: list[str]
    """The foreground classes' mask values."""
    cases: list[CaseScores]
    is_tuned_on_cases: bool = False
    score_name: str = "Dice"
    """What `validation_dice` holds."""

    def scores(self, key: str) -> list[tuple[CaseScores, ClassScores]]:
        at = self.keys.index(key)
        return [(case, case.classes[at]) for case in self.cases]

    def dice(self, key: str) -> float | None:
        return self.mean(key, "dice")

    def mean(self, key: str, metric: str) -> float | None:
        return _mean([scores.metrics[metric] for _, scores in self.scores(key) if metric in scores.metrics])


@dataclass(frozen=True)
class Difference:
    key: str
    """The class."""
    test: PairedTest
    """Over patients. The variant with the higher score comes first."""
    won: int
    repeats: int
    """Of the `repeats` seeds and folds that both variants finished, the first one `won` this many."""
    p_runs: float | None
    """A t-test of those runs' mean scores. One run each is no evidence about a method."""

    @property
    def is_significant(self) -> bool:
        """Whether the gain holds over both patients and runs. `test.p_holm` corrects the larger p."""
        return self.p_runs is not None and self.test.p_holm < SIGNIFICANCE

    @property
    def verdict(self) -> str:
        if self.test.p_holm >= SIGNIFICANCE:
            return "no"
        return "yes" if self.is_significant else "needs seeds"


@dataclass(frozen=True)
class Comparison:
    runs: Mapping[str, Sequence[RunResult]]
    """By variant. Between them, each variant's runs cover the same cases."""
    classes: Mapping[str, str]
    """Titles by mask value."""
    scored_on: str
    """The cases are "test" or "validation" cases."""
    knows_patients: bool = False
    failures: Sequence[str] = ()
    notes: Sequence[str] = ()
    rank_by: str | None = None
    has_objects: bool = False
    """Whether the models tell objects apart, as the references do."""

    @property
    def metric(self) -> str:
        """That by which the variants are ranked and tested."""
        return self.rank_by or ("object_f1" if self.has_objects else "dice")

    @property
    def metric_name(self) -> str:
        """As within a sentence."""
        name = METRICS[self.metric]
        return name if self.metric == "dice" else name[0].lower() + name[1:]

    @property
    def first_run(self) -> RunResult:
        return next(iter(self.runs.values()))[0]

    @property
    def tolerances(self) -> Tolerances:
        return self.first_run.cases[0].tolerances

    @cached_property
    def cases(self) -> list[CaseScores]:
        """Every case that is scored, as one run scored it."""
        return list(
            {case.name: case for run in next(iter(self.runs.values())) for case in run.cases}.values()
        )

    def scores(self, variant: str, key: str) -> list[tuple[CaseScores, ClassScores]]:
        return [each for run in self.runs[variant] for each in run.scores(key)]

    def patient_count(self, variant: str, key: str) -> int:
        return len({case.group for case, scores in self.scores(variant, key) if scores.metrics})

    def score(self, variant: str, key: str, metric: str = "dice") -> Estimate:
        """The mean over every run's cases. Its interval goes by patient, each with all of its scores."""
        return estimate_score(metric, self.scores(variant, key))

    def pooled(self, variant: str, key: str) -> dict[str, float]:
        """From the voxels of every run's cases added up. Empty where no mask holds the class."""
        counts = Counts(*np.sum([scores.counts for _, scores in self.scores(variant, key)], axis=0).tolist())
        return counts.scores()

    def run_scores(self, variant: str, key: str) -> dict[tuple[int, int | None], float]:
        """Each run's mean of the `metric`, by its seed and fold."""
        means = {(run.seed, run.fold): run.mean(key, self.metric) for run in self.runs[variant]}
        return {repeat: mean for repeat, mean in means.items() if mean is not None}

    def deviation(self, variant: str, key: str) -> float | None:
        """The standard deviation of the runs' mean scores."""
        scores = list(self.run_scores(variant, key).values())
        return float(np.std(scores, ddof=1)) if len(scores) > 1 else None

    def ranked_cases(self) -> list[str]:
        """The cases in which any run saw anything, from the easiest to the hardest."""
        scores = defaultdict(list)
        for case in (case for runs in self.runs.values() for run in runs for case in run.cases):
            if own := [each.metrics[self.metric] for each in case.classes if self.metric in each.metrics]:
                scores[case.name].append(np.mean(own))
        return sorted(scores, key=lambda name: -np.mean(scores[name]))

    @cached_property
    def differences(self) -> list[Difference]:
        """Every pair of variants in every class, corrected together."""
        alone = [
            self._over_runs(key, test)
            for key in self.classes
            for test in paired_tests({variant: self._patient_scores(variant, key) for variant in self.runs})
        ]
        corrected = holm([max(each.test.p, each.p_runs or 0) for each in alone])
        return [replace(d, test=replace(d.test, p_holm=p)) for d, p in zip(alone, corrected, strict=True)]

    @property
    def patients_needed(self) -> int:
        """For any of the differences to be significant: with n patients, Wilcoxon's p is at least 2/2ⁿ."""
        return math.floor(math.log2(2 * len(self.differences) / SIGNIFICANCE)) + 1

    def _patient_scores(self, variant: str, key: str) -> list[float | None]:
        """None for a patient in whom neither the reference nor any run shows the class."""
        by_patient = defaultdict(list)
        for case, scores in self.scores(variant, key):
            if scores.empty != "unlabelled":
                by_patient[case.group].append(scores.metrics)
        return [
            _mean([own.get(self.metric, 1.0) for own in scores])
            if any(self.metric in own for own in scores)
            else None
            for _, scores in sorted(by_patient.items())
        ]

    def _over_runs(self, key: str, test: PairedTest) -> Difference:
        ours, theirs = (self.run_scores(variant, key) for variant in (test.first, test.second))
        shared = [repeat for repeat in ours if repeat in theirs]
        first, second = ([scores[repeat] for repeat in shared] for scores in (ours, theirs))
        # Runs of one fold share their cases, but two networks of one seed share next to nothing.
        paired = len({fold for _, fold in shared}) > 1
        p = t_test(first, second, paired=paired) if len(shared) > 1 else None
        return Difference(key, test, int(np.greater(first, second).sum()), len(shared), p)


def _mean(values: Sequence[float]) -> float | None:
    return float(np.mean(values)) if values else None
