"""Every score of one predicted mask against its reference."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nestseg.metrics.centreline import centreline_dice
from nestseg.metrics.geometry import class_boxes, memory_order
from nestseg.metrics.lesions import Detection, detect
from nestseg.metrics.overlap import Counts, count_classes
from nestseg.metrics.surface import surface_scores

DEFAULT_TOLERANCE = 2.0
METRICS = {
    "dice": "Dice",
    "iou": "IoU",
    "sensitivity": "Sensitivity",
    "precision": "Precision",
    "accuracy": "Accuracy",
    "kappa": "Kappa",
    "hd95": "HD95",
    "surface_dice": "Surface Dice",
    "centreline_dice": "Centreline Dice",
    "lesion_precision": "Lesion precision",
    "lesion_recall": "Lesion recall",
    "lesion_f1": "Lesion F1",
    "object_f1": "Object F1",
}


@dataclass(frozen=True)
class ClassScores:
    """One class in one case."""

    counts: Counts
    metrics: dict[str, float]
    """Keyed as METRICS. Empty when neither mask holds the class."""
    lesions: dict[str, Detection]
    objects: Detection

    @property
    def in_reference(self) -> bool:
        return self.counts.hits + self.counts.missed > 0

    @property
    def empty(self) -> str:
        """Which mask lacks the class: "both", "reference", "prediction" or "neither"."""
        if self.counts.hits + self.counts.extra:
            return "neither" if self.in_reference else "reference"
        return "prediction" if self.in_reference else "both"


@dataclass(frozen=True)
class CaseScores:
    name: str
    classes: tuple[ClassScores, ...]
    """The foreground classes, in order."""
    unit: str
    tolerance: float

    @property
    def dice(self) -> float | None:
        """The mean over the classes that either mask holds."""
        values = [scores.metrics["dice"] for scores in self.classes if scores.metrics]
        return float(np.mean(values)) if values else None


def score_case(
    name: str,
    predicted: np.ndarray,
    reference: np.ndarray,
    class_count: int,
    spacing: Sequence[float] | np.ndarray | None = None,
    *,
    tolerance: float = DEFAULT_TOLERANCE,
    predicted_objects: np.ndarray | None = None,
    reference_objects: np.ndarray | None = None,
) -> CaseScores:
    """Score two masks of class indices. `class_count` includes the background.

    `spacing` is millimetres along each axis, or the matrix from `steps_of`, which also holds shear.
    The `objects` arrays number each object; without them, objects are connected pieces.
    """
    all_counts = count_classes(predicted, reference, class_count)
    steps = np.asarray(np.ones(reference.ndim) if spacing is None else spacing, float)
    steps = np.diag(steps) if steps.ndim == 1 else steps
    axes = memory_order(reference) if reference.ndim == 3 else [0, 1]
    predicted, reference, steps = predicted.transpose(axes), reference.transpose(axes), steps[:, axes]
    numberings = [None if n is None else n.transpose(axes) for n in (predicted_objects, reference_objects)]
    voxel_size = abs(np.linalg.det(steps))
    one_empty = {
        "hd95": float(np.linalg.norm(steps @ reference.shape)),
        "surface_dice": 0.0,
        "centreline_dice": 0.0,
    }
    # A volume of one slice has an outline, like a picture; its two faces are not surface.
    thin = (reference.shape.index(1),) if reference.ndim == 3 and 1 in reference.shape else ()

    classes = []
    boxes = class_boxes(class_count, predicted, reference)
    for index, (counts, box) in enumerate(zip(all_counts, boxes, strict=True), start=1):
        box = box or (slice(0),) * reference.ndim
        guess, truth = (np.equal(mask[box], index, order="C") for mask in (predicted, reference))
        numbered = (None if n is None else n[box] for n in numberings)
        lesions, objects = detect(guess, truth, voxel_size, *numbered)
        metrics = {}
        if guess.any() and truth.any():
            guess, truth = guess.squeeze(thin), truth.squeeze(thin)
            metrics = surface_scores(guess, truth, np.delete(steps, thin, axis=1), tolerance)
            metrics["centreline_dice"] = centreline_dice(guess, truth)
        elif truth.size:
            metrics = one_empty
        if metrics:
            metrics = counts.scores() | metrics | _object_scores(lesions["all"], objects)
        classes.append(ClassScores(counts, metrics, lesions, objects))
    return CaseScores(name, tuple(classes), "px" if spacing is None else "mm", tolerance)


def _object_scores(lesions: Detection, objects: Detection) -> dict[str, float]:
    return {
        "lesion_precision": lesions.precision or 0.0,
        "lesion_recall": lesions.recall or 0.0,
        "lesion_f1": lesions.f1 or 0.0,
        "object_f1": objects.f1 or 0.0,
    }
