"""Predicting a time series frame by frame, and a stack slice by slice with a model of pictures."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from nestseg.inference.prediction import Prediction
from nestseg.labels import Segmentation
from nestseg.labels.frames import joined_frames
from nestseg.labels.numbering import renumbered, specks
from nestseg.labels.sections import are_sections, joined_sections, stacking
from nestseg.model.description import ModelDescription
from nestseg.model.object_targets import with_objects
from nestseg.scans import Scan

logger = logging.getLogger(__name__)

DOUBTFUL, SLABS = 0.15, 0.25
"""Of `stacking`. True objects stay under 0.05."""
MERGED_SLICES, LEAST_SLICES = 3, 24
HARD_TO_JOIN = "its objects are hard to follow from slice to slice, so some may be cut or merged in depth"

Predict = Callable[[Scan], Prediction]


def goes_frame_by_frame(scan: Scan, model: ModelDescription) -> bool:
    return scan.is_stack and not model.preprocessing.volume


def frames(scan: Scan) -> Iterator[Scan]:
    return map(scan.frame, range(scan.shape[-1]))


def predict_frames(scan: Scan, predict: Predict) -> Prediction:
    """Each frame by itself, with objects of its own."""
    parts = [predict(frame) for frame in frames(scan)]
    chances = [part.probabilities for part in parts if part.probabilities is not None]
    return Prediction(
        joined_frames(scan, [part.segmentation for part in parts]),
        scan.joined(chances) if chances else None,
        float(np.mean([part.doubt for part in parts])),
        max((part.differences for part in parts), key=len),
        is_by_frame=scan.has_time or scan.has_nominal_spacing,
    )


def predict_stack(
    scan: Scan, model: ModelDescription, predict: Predict, like: Callable[[Scan], Predict]
) -> Prediction:
    """Objects' sections are joined in depth. `like(picture)` predicts at that one's scale and brightness."""
    if not model.target.finds_objects:
        return predict_frames(scan, predict)
    clearest = max(frames(scan), key=lambda frame: np.nanstd(frame.array[::4, ::4]))
    if scan.has_nominal_spacing:
        found = predict_frames(scan, predict)
        if not are_sections(_sections(found.segmentation.layers[0])):
            return found
        message = "%s states no step between slices, but shows objects in depth, so each is counted once."
        logger.info(message, scan.source or "The stack")
    else:
        # On its own, a slice above the cells would be stretched until its haze looked like objects.
        judged, found = predict(clearest), predict_frames(scan, like(clearest))
        found = replace(found, doubt=judged.doubt, differences=judged.differences)
    objects = _joined(found.segmentation, model)
    if (cut := stacking(objects.layers[0])) > SLABS and scan.shape[2] >= LEAST_SLICES:
        # Noise splits a thin slice's objects differently from the next one's, and averaging calms it.
        thick, slice_of = (
            predict_frames(_thickened(scan), like(clearest)),
            np.arange(scan.shape[2]) // MERGED_SLICES,
        )
        objects = _joined(thick.segmentation, model)
        cut, objects = stacking(objects.layers[0]), objects.mapped(lambda array: array[:, :, slice_of], scan)
        found = replace(
            found, probabilities=None if thick.probabilities is None else thick.probabilities[:, :, slice_of]
        )
    unlike = found.differences + (HARD_TO_JOIN,) * (cut > DOUBTFUL)
    return replace(found, segmentation=objects, differences=unlike, is_by_frame=False)


def _joined(slices: Segmentation, model: ModelDescription) -> Segmentation:
    scan, objects = slices.grid, []
    brightness = (scan.array.mean(3, np.float32) if scan.array.ndim == 4 else scan.array).T
    for layer in slices.layers:
        joined = joined_sections(_sections(layer), brightness)
        objects.append(renumbered(joined * ~specks(joined, model.finish.speck_share)).T)
    classes = replace(slices, layers=tuple(map(slices.classes_in, slices.layers)), object_classes=None)
    return with_objects(classes, objects)


def _sections(layer: np.ndarray) -> Sequence[np.ndarray]:
    return [renumbered(plane) for plane in layer.T]


def _thickened(scan: Scan) -> Scan:
    groups = (scan.array[:, :, k : k + MERGED_SLICES] for k in range(0, scan.shape[2], MERGED_SLICES))
    return replace(scan, array=np.stack([each.mean(2).astype(each.dtype) for each in groups], 2))
