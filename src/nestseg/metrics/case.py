"""Every score of one predicted mask against its reference."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from nestseg.metrics.centreline import centreline_dice
from nestseg.metrics.geometry import class_boxes, memory_order, objects_in
from nestseg.metrics.lesions import Detection, detect
from nestseg.metrics.overlap import Counts, count_classes
from nestseg.metrics.surface import hd95, surface_dice
from nestseg.metrics.yardstick import Yardstick
from nestseg.scans.classes import UNLABELLED

BRIDGED = 3  # how many voxels a shape is followed beyond its last labelled one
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
    group: Hashable
    """Equal for cases that are not independent."""
    patient: str | None
    """As the user states it, and never from a DICOM header."""
    classes: tuple[ClassScores, ...]
    """The foreground classes, in order."""
    yardstick: Yardstick
    diagonal: float
    """Of the grid: the worst distance that there can be."""
    has_unlabelled: bool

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
    yardstick: Yardstick | None = None,
    group: Hashable = None,
    patient: str | None = None,
    predicted_objects: np.ndarray | None = None,
    reference_objects: np.ndarray | None = None,
) -> CaseScores:
    """Score two masks of class indices. `class_count` includes the background.

    `spacing` is millimetres along each axis, or the matrix from `steps_of`, which also holds shear.
    The `objects` arrays number each object; without them, objects are connected pieces.
    """
    all_counts = count_classes(predicted, reference, class_count)
    if spacing is None or (yardstick and yardstick.unit == "px"):
        steps, yardstick = np.eye(reference.ndim), yardstick or Yardstick()
    else:
        steps = np.diag(spacing).astype(float) if np.ndim(spacing) == 1 else np.asarray(spacing, float)
        yardstick = yardstick or Yardstick.suiting([np.linalg.norm(steps, axis=0).tolist()])
    axes = memory_order(reference) if reference.ndim == 3 else [0, 1]
    predicted, reference, steps = predicted.transpose(axes), reference.transpose(axes), steps[:, axes]
    numberings = [None if n is None else n.transpose(axes) for n in (predicted_objects, reference_objects)]
    voxel_size, diagonal = abs(np.linalg.det(steps)), float(np.linalg.norm(steps @ reference.shape))
    # A volume of one slice has an outline, like a picture; its two faces are not surface.
    thin = (reference.shape.index(1),) if reference.ndim == 3 and 1 in reference.shape else ()
    if has_unlabelled := bool(reference.max() == UNLABELLED):
        predicted = np.where(reference == UNLABELLED, 0, predicted)

    classes = []
    boxes = class_boxes(class_count, predicted, reference)
    for index, (counts, box) in enumerate(zip(all_counts, boxes, strict=True), start=1):
        labelled = None
        if box and has_unlabelled:
            box = tuple(slice(max(side.start - BRIDGED, 0), side.stop + BRIDGED) for side in box)
            labelled = reference[box] != UNLABELLED
        box = box or (slice(0),) * reference.ndim
        masks = [np.equal(mask[box], index, order="C") for mask in (predicted, reference)]
        shapes = masks if labelled is None else _bridged(masks, labelled, steps)
        numbered = (objects_in(s) if n is None else n[box] for s, n in zip(shapes, numberings, strict=True))
        lesions, objects = detect(
            masks[0], masks[1], voxel_size, next(numbered), next(numbered), yardstick.lesion_sizes
        )
        metrics = counts.scores()
        if all(mask.any() for mask in masks):
            guess, truth = (shape.squeeze(thin) for shape in shapes)
            labelled = None if labelled is None else labelled.squeeze(thin)
            metrics |= _shape_scores(guess, truth, np.delete(steps, thin, axis=1), labelled, yardstick)
        elif metrics:
            metrics |= {"hd95": diagonal, "surface_dice": 0.0, "centreline_dice": 0.0}
        classes.append(
            ClassScores(counts, metrics | object_scores(lesions["all"], objects), lesions, objects)
        )
    return CaseScores(
        name, name if group is None else group, patient, tuple(classes), yardstick, diagonal, has_unlabelled
    )


def _bridged(masks: Sequence[np.ndarray], labelled: np.ndarray, steps: np.ndarray) -> list[np.ndarray]:
    """Unlabelled voxels follow the nearest labelled one, so a gap neither splits nor outlines a shape."""
    nearest = ndimage.distance_transform_edt(
        ~labelled, np.linalg.norm(steps, axis=0), return_distances=False, return_indices=True
    )
    return [mask[tuple(nearest)] for mask in masks]


def _shape_scores(
    guess: np.ndarray, truth: np.ndarray, steps: np.ndarray, labelled: np.ndarray | None, yardstick: Yardstick
) -> dict[str, float]:
    return {
        "hd95": hd95(guess, truth, steps, labelled),
        "surface_dice": surface_dice(guess, truth, steps, labelled, yardstick.tolerance),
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
