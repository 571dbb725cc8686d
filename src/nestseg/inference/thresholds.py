"""A prediction's mask at another threshold, from its probabilities and without running the network again."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit, logit

from nestseg.inference.postprocessing import certainty_of, remove_small_components
from nestseg.inference.prediction import Prediction
from nestseg.inference.uncertainty import doubt_of, expected_dice, expected_sizes
from nestseg.labels.numbering import grown, specks
from nestseg.model.description import ModelDescription
from nestseg.model.object_targets import with_objects


def own_threshold(model: ModelDescription) -> float:
    """The threshold that the model's finish amounts to, to the nearest hundredth."""
    background, first = _log_weights(model)[:2]
    return round(float(np.clip(expit(background - first), 0.01, 0.99)), 2)


def at_threshold(prediction: Prediction, model: ModelDescription, threshold: float) -> Prediction:
    """With one class, the voxels whose probability is over `threshold`, after postprocessing.

    With more, the threshold holds between the first class and the background, and the classes keep their
    weights against one another.
    """
    if threshold == own_threshold(model):
        return prediction
    if prediction.probabilities is None:
        raise ValueError("The prediction was made without probabilities")
    log_weights = _log_weights(model)
    offsets = log_weights - log_weights[1]
    offsets[0] = logit(threshold)
    earlier, target = prediction.segmentation, model.target
    is_frame_by_frame = len(earlier.shape) == 3 and not model.preprocessing.volume
    frames = [(..., k) for k in range(earlier.shape[2])] if is_frame_by_frame else [(...,)]
    labels, dice = [], []
    for layer in (np.array(each, np.uint8) for each in target.layers):
        places, certainty = np.empty((2, *earlier.shape), np.uint8)
        expected = np.zeros(len(layer) - 1)
        for index, all_chances in enumerate(prediction.probabilities):
            own = np.moveaxis(all_chances[..., layer[1:] - 1], -1, 0) / np.float32(255)
            chances = np.concatenate([1 - own.sum(0, keepdims=True), own])
            places[index] = target.winners(np.log(chances.clip(min=1e-9)), offsets[layer].tolist())
            certainty[index] = certainty_of(places[index], chances)
            expected += expected_sizes(own)
        for frame in frames:
            remove_small_components(places[frame], certainty[frame], model.finish)
        labels.append(layer[places])
        dice.append(expected_dice(places, certainty, expected))
    segmentation = replace(earlier, layers=tuple(labels), object_classes=None)
    if earlier.has_objects:
        parts = frames if prediction.is_by_frame else [(...,)]
        pairs = zip(earlier.layers, labels, strict=True)
        objects = [_regrown(each, own > 0, parts, model.finish.speck_share) for each, own in pairs]
        segmentation = with_objects(segmentation, objects)
    return replace(prediction, segmentation=segmentation, doubt=doubt_of(*dice))


def _regrown(objects: np.ndarray, inside: np.ndarray, parts: Sequence[Any], speck_share: float) -> np.ndarray:
    """Objects keep their numbers as they grow or shrink, and a speck that was dropped does not come back."""
    objects = objects.astype(np.int32)
    highest = known = int(objects.max())
    for part in parts:
        objects[part] = grown(objects[part], inside[part], highest)
        highest = max(highest, objects[part].max())
    return objects * ~((objects > known) & specks(objects, speck_share, (0, 1)))


def _log_weights(model: ModelDescription) -> np.ndarray:
    return np.array(model.finish.offsets or [0.0] * len(model.classes)) / model.finish.temperature
