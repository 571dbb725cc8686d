"""Centreline Dice (clDice; Shit et al., CVPR 2021), which rewards keeping thin branches."""

import numpy as np
from skimage.morphology import skeletonize

from nestseg.metrics.overlap import ratio
from nestseg.metrics.surface import edge

THINNING_BUDGET = 1e7  # voxels visited, times layers peeled


def centreline_dice(predicted: np.ndarray, reference: np.ndarray, labelled: np.ndarray | None) -> float:
    """Score two masks that are not empty, in their `labelled` voxels."""
    precision, sensitivity = (
        _covered(predicted, reference, labelled),
        _covered(reference, predicted, labelled),
    )
    return ratio(2 * precision * sensitivity, precision + sensitivity)


def _covered(mask: np.ndarray, cover: np.ndarray, labelled: np.ndarray | None) -> float:
    """The share of the mask's centreline that lies in `cover`."""
    sample = (slice(None, None, _stride(mask)),) * mask.ndim
    centreline = skeletonize(np.ascontiguousarray(mask[sample]))
    if labelled is not None:
        centreline, mask = centreline & labelled[sample], mask & labelled
    # Thinning in three dimensions can erase a block of even width altogether.
    return float((cover[sample][centreline] if centreline.any() else cover[mask]).mean())


def _stride(mask: np.ndarray) -> int:
    """Thinning a whole organ takes minutes, so shapes both large and bulky are traced on a coarser grid."""
    depth = np.count_nonzero(mask) / np.count_nonzero(edge(mask))
    affordable = np.ceil((mask.size * depth / THINNING_BUDGET) ** (1 / (mask.ndim + 1)))
    return max(1, int(min(affordable, depth / 2)))
