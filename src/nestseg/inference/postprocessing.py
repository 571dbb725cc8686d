"""From logits to labels and probabilities, and the removal of small components."""

import numpy as np
from scipy import ndimage

from nestseg.model.description import Finish
from nestseg.model.target import Target

CONFIDENT = round(0.8 * 255)
LARGE_SHARE, LARGE_CONFIDENT_SHARE = 0.25, 0.01
"""A component is kept, whatever the finish says, if it has this share of what the largest has of any class:
of all its voxels, or of those that the network is confident of."""


def classify(logits: np.ndarray, target: Target) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From a layer's logits (classes, ...): the winners, their certainty, and all probabilities."""
    places, chances = target.winners(logits), probabilities(logits)
    return places, certainty_of(places, chances), chances


def certainty_of(labels: np.ndarray, chances: np.ndarray) -> np.ndarray:
    """The probability of each voxel's own label, as 0…255."""
    return (np.take_along_axis(chances, labels[None], 0)[0] * 255).round().astype(np.uint8)


def probabilities(logits: np.ndarray, temperature: float = 1.0) -> np.ndarray:
    scaled = np.subtract(logits, logits.max(0), dtype=np.float32)
    scaled /= temperature
    np.exp(scaled, out=scaled)
    scaled /= scaled.sum(0)
    return scaled


def remove_small_components(labels: np.ndarray, certainty: np.ndarray, finish: Finish) -> None:
    """Clear, in place, the components that the finish drops, but none that is large or confident."""
    if finish.single_object:
        for box in ndimage.find_objects((labels > 0).view(np.uint8)):
            _clear_components(labels[box], certainty[box], labels[box] > 0, 1.0)
    if finish.smallest_share:
        for index, box in enumerate(ndimage.find_objects(labels), start=1):
            if box:
                _clear_components(labels[box], certainty[box], labels[box] == index, finish.smallest_share)


def _clear_components(labels: np.ndarray, certainty: np.ndarray, inside: np.ndarray, share: float) -> None:
    components, count = ndimage.label(inside, np.ones((3,) * labels.ndim))
    if count < 2:
        return
    # For each component and class, the voxels that are unsure and those that are confident.
    tally = np.zeros((count + 1, int(labels.max()) + 1, 2), np.int64)
    # Slab by slab, since indexing widens its input to 64 bits.
    step = max(2**20 // labels[0].size, 1)
    slabs = [slice(first, first + step) for first in range(0, len(labels), step)]
    for slab in slabs:
        at = inside[slab]
        confident = (certainty[slab][at] >= CONFIDENT).view(np.uint8)
        np.add.at(tally, (components[slab][at], labels[slab][at], confident), 1)
    voxels, confident = tally.sum(2), tally[..., 1]
    is_spared = (voxels > LARGE_SHARE * voxels.max(0)) | (
        confident > LARGE_CONFIDENT_SHARE * confident.max(0)
    )
    sizes = voxels.sum(1)
    is_dropped = (sizes < share * sizes.max()) & ~is_spared.any(1)
    is_dropped[0] = False
    for slab in slabs:
        labels[slab][is_dropped[components[slab]]] = 0
