"""Every score of one predicted mask against its reference."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from statistics import fmean
from typing import Annotated

import numpy as np
from pydantic import AliasChoices, Field, TypeAdapter

from nestseg.labels import Segmentation
from nestseg.labels.components import components, memory_order
from nestseg.labels.frames import frames_of
from nestseg.metrics.centreline import centreline_dice
from nestseg.metrics.geometry import Box, class_boxes, class_layers, steps_of
from nestseg.metrics.lesions import SIZES, Detection, detect_lesions
from nestseg.metrics.matching import Matches, Matching, match_objects
from nestseg.metrics.overlap import Counts, count_whole_classes
from nestseg.metrics.surface import hd95, surface_dice
from nestseg.metrics.tolerances import Tolerances
from nestseg.metrics.unlabelled import are_strokes, bridged, widened

OUTLINE_METRICS = {"hd95": "HD95", "surface_dice": "Surface Dice", "centreline_dice": "Centreline Dice"}
OBJECT_METRICS = {
    "object_f1": "Object F1",
    "average_precision": "Average precision",
    "panoptic_quality": "Panoptic quality",
    "count_error": "Count error",
}
METRICS = {
    "dice": "Dice",
    "iou": "IoU",
    "sensitivity": "Sensitivity",
    "precision": "Precision",
    "accuracy": "Accuracy",
    "kappa": "Kappa",
    **OUTLINE_METRICS,
    "lesion_precision": "Lesion precision",
    "lesion_recall": "Lesion recall",
    "lesion_f1": "Lesion F1",
    **OBJECT_METRICS,
}


@dataclass(frozen=True)
class ClassScores:
    """One class in one case."""

    counts: Counts
    metrics: dict[str, float]
    """Keyed as METRICS, without those that are undefined. Empty when neither mask holds the class."""
    lesions: dict[str, Detection] = field(default_factory=lambda: dict.fromkeys(SIZES, Detection()))
    objects: Matches = field(default_factory=Matches)

    @classmethod
    def of(
        cls, counts: Counts, outlines: dict[str, float], lesions: dict[str, Detection], objects: Matches
    ) -> "ClassScores":
        metrics = counts.scores() | outlines | lesions["all"].scores() | objects.scores()
        return cls(counts, metrics, lesions, objects)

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
    tolerances: Annotated[Tolerances, Field(validation_alias=AliasChoices("tolerances", "yardstick"))]
    """Runs up to format version 3 store it under the second name."""
    diagonal: float
    """Of the grid: the worst distance that there can be."""
    unlabelled_share: float
    """Of the reference's voxels."""
    objects: Matches | None = None
    """Over all objects, whatever their classes, where either mask tells objects apart."""
    has_true_objects: bool = False
    """The reference tells objects apart, so that touching ones are not taken for one."""

    @property
    def dice(self) -> float | None:
        """The mean over the classes that either mask holds."""
        values = [scores.metrics["dice"] for scores in self.classes if scores.metrics]
        return float(np.mean(values)) if values else None


STORED_SCORES = TypeAdapter(list[CaseScores])
"""To and from JSON."""


def score_case(
    name: str,
    predicted: Segmentation,
    reference: Segmentation,
    *,
    tolerances: Tolerances | None = None,
    group: int | str | None = None,
    patient: str | None = None,
) -> CaseScores:
    """Both have the same classes, and lie on the reference's grid. Each class and object is scored whole."""
    if predicted.shape != reference.shape:
        raise ValueError(f"masks of shapes {predicted.shape} and {reference.shape} cannot be compared")
    if reference.grid.has_time:
        score = partial(score_case, name, tolerances=tolerances, group=group, patient=patient)
        guesses, truths = frames_of(replace(predicted, grid=reference.grid)), frames_of(reference)
        return _over_frames(list(map(score, guesses, truths)))
    steps = steps_of(reference.grid)
    chosen = tolerances or Tolerances.suiting([None if steps is None else reference.grid.spacing])
    steps = np.eye(len(reference.shape)) if steps is None or chosen.unit == "px" else steps
    diagonal, unlabelled = float(np.linalg.norm(steps @ reference.shape)), reference.unlabelled
    has_shapes = unlabelled is None or not are_strokes(~unlabelled)
    predicted = _where_labelled(predicted, reference)
    axes = memory_order(reference.layers[0]) if len(reference.shape) == 3 else [0, 1]
    steps, grid = steps[:, axes], tuple(reference.shape[axis] for axis in axes)

    def scored(index: int, counts: Counts, box: Box) -> ClassScores:
        box = box if unlabelled is None else widened(box)
        known = None if unlabelled is None else ~unlabelled[box].transpose(axes)
        sides = [class_layers(each, index, box, axes) for each in (predicted, reference)]
        masks = [reduce(np.logical_or, layers).astype(bool, copy=False) for layers in sides]
        shapes = masks if known is None else bridged(masks, known, steps)
        guessed, true = (
            layers if each.has_objects else [components(shape)[0] * mask]
            for each, layers, shape, mask in zip((predicted, reference), sides, shapes, masks, strict=True)
        )
        matching = match_objects(guessed, true)
        lesions, objects = detect_lesions(matching, steps, chosen.lesion_sizes), matching.counts()
        outlines = {"hd95": diagonal, "surface_dice": 0.0, "centreline_dice": 0.0}
        if all(mask.any() for mask in masks):
            outlines = _outline_scores(shapes, known, steps, grid, chosen.tolerance)
        return ClassScores.of(counts, outlines, lesions, objects)

    boxes = class_boxes(predicted, reference)
    classes = tuple(
        scored(index, counts, box)
        if box and has_shapes and any(counts)
        else ClassScores(counts, counts.scores())
        for index, (counts, box) in enumerate(
            zip(count_whole_classes(predicted, reference), boxes, strict=True), 1
        )
    )
    has_objects = has_shapes and (predicted.has_objects or reference.has_objects)
    return CaseScores(
        name,
        name if group is None else group,
        patient,
        classes,
        chosen,
        diagonal,
        0.0 if unlabelled is None else float(unlabelled.mean()),
        match_segmentations(predicted, reference).counts() if has_objects else None,
        has_objects and reference.has_objects,
    )


def match_segmentations(predicted: Segmentation, reference: Segmentation) -> Matching:
    """All objects, whatever their classes, by their numbers in `numbered()`."""
    return match_objects(_where_labelled(predicted.numbered(), reference).layers, reference.numbered().layers)


def _where_labelled(predicted: Segmentation, reference: Segmentation) -> Segmentation:
    """Without what the reference says nothing of."""
    if reference.undrawn:
        kept = [index * (index not in reference.undrawn) for index in range(len(predicted.classes))]
        predicted = predicted.reclassed(predicted.classes, kept)
    if reference.unlabelled is None:
        return predicted
    return replace(predicted, layers=tuple(layer * ~reference.unlabelled for layer in predicted.layers))


def _over_frames(frames: Sequence[CaseScores]) -> CaseScores:
    """Counts add up, and the scores of outlines are means over the frames."""

    def pooled(parts: Sequence[ClassScores]) -> ClassScores:
        counts = Counts(*np.sum([part.counts for part in parts], axis=0).tolist())
        lesions = {size: Detection.total([part.lesions[size] for part in parts]) for size in SIZES}
        objects = Matches.total([part.objects for part in parts])
        shaped = [part.metrics for part in parts if "hd95" in part.metrics]
        outlines = {key: fmean(each[key] for each in shaped) for key in OUTLINE_METRICS if shaped}
        return ClassScores.of(counts, outlines, lesions, objects)

    matches = [frame.objects for frame in frames if frame.objects]
    return replace(
        frames[0],
        classes=tuple(map(pooled, zip(*(frame.classes for frame in frames), strict=True))),
        unlabelled_share=fmean(frame.unlabelled_share for frame in frames),
        objects=Matches.total(matches) if matches else None,
        has_true_objects=any(frame.has_true_objects for frame in frames),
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
