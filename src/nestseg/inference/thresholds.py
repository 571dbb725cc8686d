"""A prediction's mask at another threshold, from its probabilities and without running the network again."""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from nestseg.inference.doubt import doubt_of, expected_sizes
from nestseg.inference.objects import grown, specks
from nestseg.inference.postprocessing import argmax_labels, certainty_of, remove_small_components
from nestseg.inference.predictor import Prediction
from nestseg.model.description import ModelDescription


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
    weights = np.exp(log_weights - log_weights[1]).astype(np.float32)
    weights[0] = threshold / (1 - threshold)
    labels, certainty = np.empty_like(prediction.labels), np.empty_like(prediction.labels)
    expected = np.zeros(len(weights) - 1)
    for index, chances in enumerate(prediction.probabilities):
        background = 255 - chances.sum(-1, np.float32, keepdims=True)
        chances = np.concatenate([background, chances], -1).T / 255
        labels[index] = argmax_labels((chances.T * weights).T).T
        certainty[index] = certainty_of(labels[index].T, chances).T
        expected += expected_sizes(chances[1:])
    is_frame_by_frame = labels.ndim == 3 and not model.preprocessing.volume
    frames = [(..., k) for k in range(labels.shape[2])] if is_frame_by_frame else [(...,)]
    for frame in frames:
        remove_small_components(labels[frame], certainty[frame], model.finish)
    objects = None if prediction.objects is None else prediction.objects.astype(np.int32)
    if objects is not None:  # they keep their numbers as they grow or shrink
        highest = known = objects.max()
        for part in frames if prediction.is_by_frame else [(...,)]:
            objects[part] = grown(objects[part], labels[part] > 0, highest)
            highest = max(highest, objects[part].max())
        if model.finish.speck_share:  # a speck that was dropped must not come back
            is_new = objects > known
            dropped = is_new & specks(objects, model.finish.speck_share, (0, 1))
            labels[dropped] = objects[dropped] = 0
    return replace(prediction, labels=labels, objects=objects, doubt=doubt_of(labels, certainty, expected))


def _log_weights(model: ModelDescription) -> np.ndarray:
    return np.array(model.finish.offsets or [0.0] * len(model.classes)) / model.finish.temperature
