"""Every score of one predicted mask against its reference."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np
from pydantic import TypeAdapter

from nestseg.labels.classes import UNLABELLED
from nestseg.metrics.centreline import centreline_dice
from nestseg.metrics.geometry import Box, class_boxes, memory_order, objects_in
from nestseg.metrics.lesions import SIZES, Detection, detect
from nestseg.metrics.overlap import Counts, count_classes
from nestseg.metrics.surface import hd95, surface_dice
from nestseg.metrics.unlabelled import are_strokes, bridged, widened
from nestseg.metrics.yardstick import Yardstick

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
    """Keyed as METRICS, without those that are undefined. Empty when neither mask holds the class."""
    lesions: dict[str, Detection] = field(default_factory=lambda: dict.fromkeys(SIZES, Detection()))
    objects: Detection = field(default_factory=Detection)

    @property
    def in_reference(self) -> bool:
        return self.counts.hits + self.counts.missed > 0

    @property
    def empty(self) -> str:
        """Which mask lacks the class: "both", "reference", "prediction", "neither" or "unlabelled"."""
        if not any(self.counts):
            return "unlabelled"
        if self.counts.hits + self.counts.extra:
            return "neither" if self.in_reference else "reference"
        return "prediction" if self.in_reference else "both"


@dataclass(frozen=True)
class CaseScores:
    name: str
    group: int | str
    """Equal for cases that are not independent."""
    patient: str | None
    """As the user states it, and never from a DICOM header."""
    classes: tuple[ClassScores, ...]
    """The foreground classes, in order."""
    yardstick: Yardstick
    diagonal: float
    """Of the grid: the worst distance that there can be."""
    unlabelled_share: float
    """Of the reference's voxels."""

    @property
    def dice(self) -> float | None:
        """The mean over the classes that either mask holds."""
        values = [scores.metrics["dice"] for scores in self.classes if scores.metrics]
        return float(np.mean(values)) if values else None


STORED_SCORES = TypeAdapter(list[CaseScores])
"""To and from JSON."""


def score_case(
    name: str,
    predicted: np.ndarray,
    reference: np.ndarray,
    class_count: int,
    spacing: Sequence[float] | np.ndarray | None = None,
    *,
    yardstick: Yardstick | None = None,
    group: int | str | None = None,
    patient: str | None = None,
    undrawn: Collection[int] = (),
    predicted_objects: np.ndarray | None = None,
    reference_objects: np.ndarray | None = None,
) -> CaseScores:
    """Score two masks of class indices. `class_count` includes the background.

    `spacing` is millimetres along each axis, or the matrix from `steps_of`, which also holds shear.
    `undrawn` are the classes that nobody outlined in this case.
    The `objects` arrays number each object; without them, objects are connected pieces.
    """
    if spacing is None or (yardstick and yardstick.unit == "px"):
        steps, yardstick = np.eye(reference.ndim), yardstick or Yardstick()
    else:
        steps = np.diag(spacing).astype(float) if np.ndim(spacing) == 1 else np.asarray(spacing, float)
        yardstick = yardstick or Yardstick.suiting([np.linalg.norm(steps, axis=0).tolist()])
    all_counts = count_classes(predicted, reference, class_count, undrawn)
    axes = memory_order(reference) if reference.ndim == 3 else [0, 1]
    predicted, reference, steps = predicted.transpose(axes), reference.transpose(axes), steps[:, axes]
    numberings = [None if n is None else n.transpose(axes) for n in (predicted_objects, reference_objects)]
    diagonal = float(np.linalg.norm(steps @ reference.shape))
    labelled = reference != UNLABELLED if reference.max() == UNLABELLED else None
    if labelled is not None:
        predicted = np.where(labelled, predicted, 0)

    def scored(index: int, counts: Counts, box: Box) -> ClassScores:
        box = box if labelled is None else widened(box)
        known = None if labelled is None else labelled[box]
        masks = [np.equal(mask[box], index, order="C") for mask in (predicted, reference)]
        shapes = masks if known is None else bridged(masks, known, steps)
        guessed, true = (
            objects_in(s) if n is None else n[box] for s, n in zip(shapes, numberings, strict=True)
        )
        voxel_size = abs(np.linalg.det(steps))
        lesions, objects = detect(masks[0], masks[1], voxel_size, guessed, true, yardstick.lesion_sizes)
        outlines = {"hd95": diagonal, "surface_dice": 0.0, "centreline_dice": 0.0}
        if all(mask.any() for mask in masks):
            outlines = _outline_scores(shapes, known, steps, reference.shape, yardstick.tolerance)
        metrics = counts.scores() | outlines | object_scores(lesions["all"], objects)
        return ClassScores(counts, metrics, lesions, objects)

    has_shapes = labelled is None or not are_strokes(labelled)
    boxes = class_boxes(class_count, predicted, reference)
    classes = tuple(
        scored(index, counts, box)
        if box and has_shapes and any(counts)
        else ClassScores(counts, counts.scores())
        for index, (counts, box) in enumerate(zip(all_counts, boxes, strict=True), start=1)
    )
    unlabelled = 0.0 if labelled is None else 1 - np.count_nonzero(labelled) / labelled.size
    return CaseScores(
        name, name if group is None else group, patient, classes, yardstick, diagonal, unlabelled
    )


def _outline_scores(
    shapes: Sequence[np.ndarray],
    labelled: np.ndarray | None,
    steps: np.ndarray,
    grid: tuple[int, ...],
    tolerance: float,
) -> dict[str, float]:
    # A volume of one slice has an outline, like a picture; its two faces are not surface.
    thin = (grid.index(1),) if len(grid) == 3 and 1 in grid else ()
    guess, truth = (shape.squeeze(thin) for shape in shapes)
    labelled, steps = None if labelled is None else labelled.squeeze(thin), np.delete(steps, thin, axis=1)
    return {
        "hd95": hd95(guess, truth, steps, labelled),
        "surface_dice": surface_dice(guess, truth, steps, labelled, tolerance),
        "centreline_dice": centreline_dice(guess, truth, labelled),
    }


def object_scores(lesions: Detection, objects: Detection) -> dict[str, float]:
    scores = {
        "lesion_precision": lesions.precision,
        "lesion_recall": lesions.recall,
        "lesion_f1": lesions.f1,
        "object_f1": objects.f1,
    }
    return {key: score for key, score in scores.items() if score is not None}
