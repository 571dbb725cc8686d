"""Scores over many cases: means with intervals, and pooled counts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nestseg.labels.classes import MaskClass
from nestseg.metrics.case import METRICS, OBJECT_METRICS, CaseScores, ClassScores
from nestseg.metrics.intervals import Estimate, estimate_mean, patient_means
from nestseg.metrics.lesions import Detection
from nestseg.metrics.matching import Matches
from nestseg.metrics.overlap import Counts
from nestseg.metrics.tolerances import Tolerances

VOXEL_SCORES = ("dice", "iou", "sensitivity", "precision", "accuracy", "kappa")
EMPTY = ("neither", "prediction", "reference", "both")


@dataclass(frozen=True)
class ClassSummary:
    mask_class: MaskClass
    metrics: dict[str, Estimate]
    """Over the cases in which the score is defined."""
    where_present: dict[str, Estimate]
    """Dice and IoU over the cases whose reference holds the class, which overlooks false alarms."""
    patient_dice: list[float]
    """The mean Dice of each patient who has one."""
    pooled: dict[str, float | None]
    empty: dict[str, int]
    """How many cases lack the class in "both" masks, the "reference", the "prediction" or "neither"."""
    unlabelled: int
    """How many further cases have no labels for the class."""
    lesions: dict[str, Detection]
    objects: Matches

    @property
    def title(self) -> str:
        return class_title(self.mask_class.key, self.mask_class.name)

    @property
    def scored(self) -> int:
        return sum(self.empty.values()) - self.empty["both"]

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.mask_class.name,
            "cases": self.scored,
            "patients": len(self.patient_dice),
            "dice_by_patient": self.patient_dice,
            "empty": self.empty,
            "unlabelled": self.unlabelled,
            **{key: estimate._asdict() for key, estimate in self.metrics.items()},
            **{f"{key}_where_present": estimate._asdict() for key, estimate in self.where_present.items()},
            **{f"pooled_{key}": value for key, value in self.pooled.items()},
            "lesions": {size: detection.to_json() for size, detection in self.lesions.items()},
            "objects": self.objects.to_json(),
        }


@dataclass(frozen=True)
class ObjectSummary:
    """All objects, whatever their classes."""

    metrics: dict[str, Estimate]
    """Keyed as OBJECT_METRICS, over the cases in which either mask holds an object."""
    pooled: Matches
    scored: int
    patient_f1: list[float]
    is_headline: bool
    """The references tell several objects of a class apart, so these scores say more than Dice does."""

    def to_json(self) -> dict[str, Any]:
        basis = {"cases": self.scored, "patients": len(self.patient_f1), "f1_by_patient": self.patient_f1}
        return {key: estimate._asdict() for key, estimate in self.metrics.items()} | {
            "objects": self.pooled.to_json() | basis | {"is_headline": self.is_headline}
        }


@dataclass(frozen=True)
class Evaluation:
    classes: dict[str, ClassSummary]
    """The foreground classes, keyed by mask value."""
    cases: tuple[CaseScores, ...] = field(repr=False)
    knows_patients: bool
    """Otherwise each case is taken for a patient of its own."""
    notes: tuple[str, ...]
    """What a reader must know about the cases and their labels."""
    objects: ObjectSummary | None = None
    """Where the predictions or the references tell objects apart."""

    @property
    def tolerances(self) -> Tolerances:
        return self.cases[0].tolerances

    @property
    def unit(self) -> str:
        return self.tolerances.unit

    @property
    def patients(self) -> dict[str, str]:
        return patient_names(self.cases) if self.knows_patients else {}

    @property
    def patient_count(self) -> int:
        return len({case.group for case in self.cases})

    @property
    def unlabelled_share(self) -> float:
        return float(np.mean([case.unlabelled_share for case in self.cases]))

    @property
    def mean_dice(self) -> float | None:
        """The mean of the classes' mean Dice."""
        means = [mean for c in self.classes.values() if (mean := c.metrics["dice"].mean) is not None]
        return float(np.mean(means)) if means else None

    @property
    def mean_class_f1(self) -> float | None:
        """The mean of the classes' object F1, each pooled over the cases so that a rare class has one."""
        scores = [f1 for each in self.classes.values() if (f1 := each.objects.f1) is not None]
        return float(np.mean(scores)) if scores else None

    def to_json(self) -> dict[str, Any]:
        return {
            "cases": len(self.cases),
            "patients": self.patient_count,
            "knows_patients": self.knows_patients,
            "unlabelled_share": self.unlabelled_share,
            "notes": list(self.notes),
            "unit": self.unit,
            "tolerance": self.tolerances.tolerance,
            "lesion_sizes": list(self.tolerances.lesion_sizes),
            "mean_dice": self.mean_dice,
            **(self.objects.to_json() | {"mean_class_f1": self.mean_class_f1} if self.objects else {}),
            "classes": {key: summary.to_json() for key, summary in self.classes.items()},
        }

    def case_table(self) -> tuple[list[str], list[list[object]]]:
        """A header, and a row for each case and class. Scores are None where they are undefined."""
        patients = self.patients
        rows: list[list[object]] = [
            [
                case.name,
                key,
                *map(scores.metrics.get, METRICS),
                self.unit,
                scores.empty,
                patients.get(case.name),
            ]
            for case in self.cases
            for key, scores in zip(self.classes, case.classes, strict=True)
        ]
        return ["case", "class", *METRICS, "unit", "empty", "patient"], rows


def summarise(
    cases: Sequence[CaseScores],
    classes: Sequence[MaskClass],
    *,
    knows_patients: bool = False,
    notes: Sequence[str] = (),
) -> Evaluation:
    """Summarise one case or more. `classes` starts with the background, which is never scored."""
    summaries = {c.key: _summarise_class(c, at, cases) for at, c in enumerate(classes[1:])}
    notes = (*notes, *limits_of(cases, knows_patients))
    return Evaluation(summaries, tuple(cases), knows_patients, notes, _summarise_objects(cases))


def limits_of(cases: Sequence[CaseScores], knows_patients: bool) -> Iterator[str]:
    """Why the scores may be higher or surer than they should be."""
    if shares := [case.unlabelled_share for case in cases if case.unlabelled_share]:
        yield (
            f"{100 * np.mean(shares):.3g}% of the pixels are unlabelled in {len(shares):,} of {len(cases):,} "
            "references. They count in no score, so expect lower scores against full masks."
        )
    if any(case.objects and not case.has_true_objects for case in cases):
        yield (
            "The references do not number their objects, so those that touch count as one in the object "
            "scores. Where there are numbered masks, score against those."
        )
    if not knows_patients and len(cases) > 1:
        yield (
            "No patients are known, so each case, with any copies of it, counts as one. If a patient has "
            "several cases, the scores claim too much: name the patients with --group, or in a "
            "list of cases."
        )


def patient_names(cases: Sequence[CaseScores]) -> dict[str, str]:
    """By case. A patient whom the user did not name goes by the name of their first case."""
    first: dict[int | str, str] = {}
    return {case.name: case.patient or first.setdefault(case.group, case.name) for case in cases}


def class_title(key: str, name: str | None) -> str:
    return f"{key} ({name})" if name else key


def estimate_score(key: str, cases: Sequence[tuple[CaseScores, ClassScores]]) -> Estimate:
    """One score of one class, over the cases in which it is defined."""
    defined = [(case, scores.metrics[key]) for case, scores in cases if key in scores.metrics]
    most = float(np.mean([case.diagonal for case, _ in defined])) if defined and key == "hd95" else 1.0
    return estimate_mean([score for _, score in defined], [case.group for case, _ in defined], (0.0, most))


def _summarise_objects(cases: Sequence[CaseScores]) -> ObjectSummary | None:
    matches = [(case.group, case.objects) for case in cases if case.objects]
    if not (scored := [(group, scores) for group, each in matches if (scores := each.scores())]):
        return None
    groups = [group for group, _ in scored]
    columns = {key: [scores[key] for _, scores in scored] for key in OBJECT_METRICS}
    return ObjectSummary(
        metrics={key: estimate_mean(column, groups) for key, column in columns.items()},
        pooled=Matches.total([each for _, each in matches]),
        scored=len(scored),
        patient_f1=patient_means(columns["object_f1"], groups)[0].tolist(),
        is_headline=any(
            each.objects.reference > 1 for c in cases if c.has_true_objects for each in c.classes
        ),
    )


def _summarise_class(mask_class: MaskClass, at: int, cases: Sequence[CaseScores]) -> ClassSummary:
    own = [case.classes[at] for case in cases]
    scored = [(case, scores) for case, scores in zip(cases, own, strict=True) if scores.metrics]
    present = [(case, scores) for case, scores in scored if scores.in_reference]
    pooled = Counts(*np.sum([scores.counts for scores in own], axis=0).tolist()).scores()
    empty = [scores.empty for scores in own]
    patient_dice, _ = patient_means([s.metrics["dice"] for _, s in scored], [c.group for c, _ in scored])
    return ClassSummary(
        mask_class,
        metrics={key: estimate_score(key, scored) for key in METRICS},
        where_present={key: estimate_score(key, present) for key in ("dice", "iou")},
        patient_dice=patient_dice.tolist(),
        pooled={key: pooled.get(key) for key in VOXEL_SCORES},
        empty={which: empty.count(which) for which in EMPTY},
        unlabelled=empty.count("unlabelled"),
        lesions={size: Detection.total([scores.lesions[size] for scores in own]) for size in own[0].lesions},
        objects=Matches.total([scores.objects for scores in own]),
    )
