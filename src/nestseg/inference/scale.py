"""Finding the scale at which a network knows a picture's objects, from what it makes of them."""

import math
from collections.abc import Callable

import numpy as np
from scipy import ndimage

from nestseg.model.description import ModelDescription

MOST_RESCALINGS = 2
MOST_ENLARGEMENT, MOST_ENLARGED_PIXELS = 3.0, 2**24
SURE = 1.0
"""The lead of an object's logit over the background's, somewhere in it, for its size to count."""

Run = Callable[[float], tuple[np.ndarray, np.ndarray]]
"""From a scale to the working image and its logits, (outputs, height, width)."""


def at_found_scale(run: Run, model: ModelDescription) -> tuple[float, np.ndarray, np.ndarray]:
    """A picture whose objects suit the network as they are costs one run, like any other."""
    assert model.preprocessing.object_size
    least, most = model.preprocessing.object_size
    scale, (image, logits) = 1.0, run(1.0)
    largest = min(MOST_ENLARGEMENT, max(math.sqrt(MOST_ENLARGED_PIXELS / logits[0].size), 1))
    for _ in range(MOST_RESCALINGS):
        diameter = usual_diameter(logits, model)
        if diameter is None or least <= diameter <= most:
            break
        if (wanted := min(scale * math.sqrt(least * most) / diameter, largest)) == scale:
            break
        scale, (image, logits) = wanted, run(wanted)
    return scale, image, logits


def usual_diameter(logits: np.ndarray, model: ModelDescription) -> float | None:
    """That of the object which the median pixel of all objects lies in, so that specks count for little."""
    cores = model.target.cores(logits)
    numbered, count = ndimage.label(cores)
    numbers, lead = numbered[cores], logits[1][cores] - logits[0][cores]
    areas = np.sort(np.bincount(numbers, minlength=count + 1)[np.unique(numbers[lead > SURE])])
    if not len(areas):
        return None
    return 2 * math.sqrt(areas[np.searchsorted(areas.cumsum(), areas.sum() / 2)] / math.pi)
