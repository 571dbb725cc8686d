"""Finding the scale at which a network knows a picture's objects, from what it makes of them."""

import math
from collections.abc import Callable

import numpy as np
from scipy import ndimage

from nestseg.inference.postprocessing import classify
from nestseg.inference.uncertainty import doubt_of, expected_dice, expected_sizes
from nestseg.model.description import ModelDescription
from nestseg.model.resampling import resize_plane

MOST_RESCALINGS = 2
ENLARGED, MOST_ENLARGEMENT, MOST_ENLARGED_PIXELS = 1.3, 3.0, 2**24
SURE = 1.5
"""The lead of an object's logit over the background's at which it counts."""
CONVINCING = 0.7
"""The share of what was found that must be sure, for no other scale to be tried."""
DISTANT, LEAST_DISTANT_SIDE, CLEARER = 0.2, 40, 3
"""Objects far too large are seen as fragments or not at all, but from a distance are many times clearer."""
DOUBTFUL, LARGE_ENOUGH, WIDER, WIDER_WEIGHT = 0.08, 1.2, 0.55, 0.6
"""An unknown texture misleads less at a smaller scale, so a doubtful picture is seen at that too."""

Run = Callable[[float], tuple[np.ndarray, np.ndarray]]
"""From a scale to the working image and its logits, (outputs, height, width)."""


def at_found_scale(
    run: Run, model: ModelDescription, may_widen: bool = True
) -> tuple[float, np.ndarray, np.ndarray]:
    """A picture whose objects suit the network as they are costs one run, like any other."""
    assert model.preprocessing.object_size
    least, most = model.preprocessing.object_size
    scale, (image, logits) = 1.0, run(1.0)
    largest = min(MOST_ENLARGEMENT, max(math.sqrt(MOST_ENLARGED_PIXELS / logits[0].size), 1))
    seen = _sure_share(logits)
    if (
        seen <= CONVINCING * np.mean(logits[1] > logits[0])
        and min(logits.shape[1:]) * DISTANT > LEAST_DISTANT_SIDE
    ):
        distant = run(DISTANT)
        if _sure_share(distant[1]) > CLEARER * seen and (usual_diameter(distant[1], model) or 0) > least:
            scale, (image, logits) = DISTANT, distant
    for _ in range(MOST_RESCALINGS):
        diameter = usual_diameter(logits, model)
        if diameter is None or least <= diameter <= most:
            break
        # Enlarging costs time, so it stops soon after it is enough.
        aim = ENLARGED * least if diameter < least else math.sqrt(least * most)
        if (wanted := min(scale * aim / diameter, largest)) == scale:
            break
        scale, (image, logits) = wanted, run(wanted)
    if may_widen and needs_wider_view(logits, model):
        logits = with_wider_view(logits, run, scale)
    return scale, image, logits


def needs_wider_view(logits: np.ndarray, model: ModelDescription) -> bool:
    assert model.preprocessing.object_size
    least = model.preprocessing.object_size[0]
    return _doubt(logits, model) > DOUBTFUL and (usual_diameter(logits, model) or 0) > LARGE_ENOUGH * least


def with_wider_view(logits: np.ndarray, run: Run, scale: float) -> np.ndarray:
    wider = np.stack([resize_plane(each, logits.shape[1:]) for each in run(scale * WIDER)[1]])
    return logits + WIDER_WEIGHT * (wider - logits)


def usual_diameter(logits: np.ndarray, model: ModelDescription) -> float | None:
    """That of the object which the median pixel of all objects lies in, so that specks count for little."""
    cores = model.target.centres(logits)[0] > 255 * model.finish.core_threshold
    numbers, lead = ndimage.label(cores)[0][cores], logits[1][cores] - logits[0][cores]
    areas = np.sort(np.bincount(numbers)[np.bincount(numbers, lead > SURE) > 0])
    if not len(areas):
        return None
    return 2 * math.sqrt(areas[np.searchsorted(areas.cumsum(), areas.sum() / 2)] / math.pi)


def _doubt(logits: np.ndarray, model: ModelDescription) -> float:
    sample = model.target.class_logits(logits[:, None, ::3, ::3])[0]
    labels, certainty, chances = classify(sample, model.target)
    return doubt_of(expected_dice(labels, certainty, expected_sizes(chances[1:])))


def _sure_share(logits: np.ndarray) -> float:
    return float(np.mean(logits[1] - logits[0] > SURE))
