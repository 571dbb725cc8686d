"""Scores over many cases: means with intervals, and pooled counts."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nestseg.metrics.case import METRICS, CaseScores, ClassScores
from nestseg.metrics.intervals import Estimate, estimate_means
from nestseg.metrics.lesions import Detection
from nestseg.metrics.overlap import Counts
from nestseg.scans.classes import MaskClass


@dataclass(frozen=True)
class ClassSummary:
    mask_class: MaskClass
    metrics: dict[str, Estimate]
    """Over the cases in which either mask holds the class."""
    where_present: dict[str, Estimate]
    """Dice and IoU over the cases whose reference holds the class, which overlooks false alarms."""
    pooled: dict[str, float | None]
    empty: dict[str, int]
    """How many cases lack the class in "both" masks, the "reference", the "prediction" or "neither"."""
    lesions: dict[str, Detection]
    objects: Detection

    @property
    def title(self) -> str:
        key, name = self.mask_class.key, self.mask_class.name
        return f"{key} ({name})" if name else key

    @property
    def scored(self) -> int:
        return sum(self.empty.values()) - self.empty["both"]

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.mask_class.name,
            "cases": self.scored,
            "empty": self.empty,
            **{key: estimate._asdict() for key, estimate in self.metrics.items()},
            **{f"{key}_where_present": estimate._asdict() for key, estimate in self.where_present.items()},
            **{f"pooled_{key}": value for key, value in self.pooled.items()},
            "lesions": {size: detection.to_json() for size, detection in self.lesions.items()},
            "objects": self.objects.to_json(),
        }


@dataclass(frozen=True)
class Evaluation:
    classes: dict[str, ClassSummary]
    """The foreground classes, keyed by mask value."""
    cases: tuple[CaseScores, ...] = field(repr=False)

    @property
    def unit(self) -> str:
        return " or ".join(sorted({case.unit for case in self.cases}))

    @property
    def tolerance(self) -> float:
        return self.cases[0].tolerance

    @property
    def mean_dice(self) -> float | None:
        """The mean of the classes' mean Dice."""
        means = [mean for c in self.classes.values() if (mean := c.metrics["dice"].mean) is not None]
        return float(np.mean(means)) if means else None

    def to_json(self) -> dict[str, Any]:
        return {
            "cases": len(self.cases),
            "unit": self.unit,
            "tolerance": self.tolerance,
            "mean_dice": self.mean_dice,
            "classes": {key: summary.to_json() for key, summary in self.classes.items()},
        }

    def case_table(self) -> tuple[list[str], list[list[object]]]:
        """A header, and a row for each case and class. Scores are None where both masks are empty."""
        rows: list[list[object]] = [
            [case.name, key, *map(scores.metrics.get, METRICS), case.unit, scores.empty]
            for case in self.cases
            for key, scores in zip(self.classes, case.classes, strict=True)
        ]
        return ["case", "class", *METRICS, "unit", "empty"], rows


def summarise(cases: Sequence[CaseScores], classes: Sequence[MaskClass]) -> Evaluation:
    """Summarise one case or more. `classes` starts with the background, which is never scored."""
    per_class = zip(*(case.classes for case in cases), strict=True)
    summaries = {c.key: _summarise_class(c, scores) for c, scores in zip(classes[1:], per_class, strict=True)}
    return Evaluation(summaries, tuple(cases))


def _summarise_class(mask_class: MaskClass, cases: Sequence[ClassScores]) -> ClassSummary:
    scored = [case for case in cases if case.metrics]
    pooled = Counts(*np.sum([case.counts for case in cases], axis=0).tolist()).scores()
    empty = [case.empty for case in cases]
    return ClassSummary(
        mask_class,
        metrics=_estimates(scored, list(METRICS)),
        where_present=_estimates([case for case in cases if case.in_reference], ["dice", "iou"]),
        pooled={key: value if scored else None for key, value in pooled.items()},
        empty={which: empty.count(which) for which in ("neither", "prediction", "reference", "both")},
        lesions={size: Detection.total([case.lesions[size] for case in cases]) for size in cases[0].lesions},
        objects=Detection.total([case.objects for case in cases]),
    )


def _estimates(cases: Sequence[ClassScores], keys: Sequence[str]) -> dict[str, Estimate]:
    if not cases:
        return dict.fromkeys(keys, Estimate())
    return dict(
        zip(keys, estimate_means([[case.metrics[key] for key in keys] for case in cases]), strict=True)
    )
