"""Predict cases and score them, by patient."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from nestseg.datasets import Case, Dataset, match_classes
from nestseg.inference.prediction import Prediction
from nestseg.metrics.case import CaseScores, score_case
from nestseg.metrics.intervals import LEAST_PATIENTS, patient_means
from nestseg.metrics.overlap import mean_dice, whole_dice
from nestseg.metrics.summary import Evaluation, summarise
from nestseg.metrics.tolerances import Tolerances
from nestseg.scans import Scan

Predict = Callable[[Case, Scan], Prediction]
"""Its segmentation has the data set's classes."""


def tolerances_of(dataset: Dataset) -> Tolerances:
    return Tolerances.suiting(None if case.has_nominal_spacing else case.spacing for case in dataset.cases)


def score_each(
    dataset: Dataset, cases: Iterable[Case], predict: Predict, trained_on: Dataset | None = None
) -> list[CaseScores]:
    """Every score of each case. Lists from one data set may be joined, as those of folds are.

    Where the model was `trained_on` another data set, predictions and scores are in that one's classes.
    """
    tolerances = tolerances_of(dataset)

    def scored(case: Case) -> CaseScores:
        scan, reference = dataset.read(case)
        if trained_on:
            indices = match_classes(dataset, trained_on)[: len(dataset.classes)]
            reference = reference.reclassed(trained_on.classes, indices)
        predicted = predict(case, scan).segmentation
        return score_case(
            case.name, predicted, reference, tolerances=tolerances, group=case.group, patient=case.patient
        )

    return [scored(case) for case in cases]


def summarise_cases(
    dataset: Dataset, scores: Sequence[CaseScores], trained_on: Dataset | None = None
) -> Evaluation:
    return summarise(
        scores, (trained_on or dataset).classes, knows_patients=dataset.knows_patients, notes=dataset.notes
    )


@dataclass(frozen=True)
class DiceScores:
    """Dice alone, which costs little beside the prediction."""

    dice: np.ndarray
    """A row for each case and a column for each foreground class. NaN where neither mask holds the class."""
    groups: Sequence[int]

    @property
    def mean(self) -> float:
        return mean_dice(self.dice)

    @property
    def patient_count(self) -> int:
        return len(set(self.groups))

    def most_lost(self, baseline: "DiceScores") -> float:
        """How much mean Dice new patients may lose against `baseline`, with 95% confidence.

        A loss is within a margin where this is. Too few patients are no evidence, and give infinity.
        """
        both = np.array([baseline.dice, self.dice])
        counted = ~np.isnan(both).all(axis=0)
        before, after = np.nan_to_num(both, nan=1.0)  # rightly empty, against a false alarm
        # Weighed so that the mean over cases is the mean of the classes' means.
        cases, per_class = counted.any(axis=1), counted.sum(axis=0)
        shares = cases.sum() / np.maximum(per_class * np.count_nonzero(per_class), 1)
        losses, sizes = patient_means(
            ((before - after) @ shares)[cases], np.array(self.groups)[cases].tolist()
        )
        if len(losses) < LEAST_PATIENTS:
            return np.inf
        # The spread is taken about zero, since a few patients can agree by luck.
        error = np.linalg.norm(losses * sizes) / sizes.sum()
        return float(np.average(losses, weights=sizes) + stdtrit(len(losses) - 1, 0.95) * error)


def score_dice(dataset: Dataset, cases: Sequence[Case], predict: Predict) -> DiceScores:
    def dice(case: Case) -> np.ndarray:
        scan, reference = dataset.read(case)
        return whole_dice(predict(case, scan).segmentation, reference)

    return DiceScores(np.array([dice(case) for case in cases]), [case.group for case in cases])
