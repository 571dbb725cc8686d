"""Scores of the outline: HD95 and surface Dice, between the centres of edge voxels."""

import numpy as np
from scipy.spatial import KDTree

from nestseg.metrics.geometry import indices


def edge(mask: np.ndarray) -> np.ndarray:
    """The voxels with a face on the background or on the grid's border."""
    inside = mask.copy(order="K")
    for axis in range(mask.ndim):
        along, inner = np.moveaxis(mask, axis, 0), np.moveaxis(inside, axis, 0)
        inner[1:] &= along[:-1]
        inner[:-1] &= along[1:]
        inner[[0, -1]] = False
    inside ^= mask
    return inside


def surface_scores(
    predicted: np.ndarray, reference: np.ndarray, steps: np.ndarray, tolerance: float
) -> dict[str, float]:
    """Score two masks that are not empty. `steps` and `tolerance` share a unit."""
    edges = edge(predicted), edge(reference)
    directions = _distances(edges[0], edges[1], steps), _distances(edges[1], edges[0], steps)
    # Headers keep spacing in 32 bits, so a step of "1 mm" can be a hair longer than the tolerance.
    within = np.concatenate(directions) <= tolerance * (1 + 1e-5)
    return {
        "hd95": float(max(np.percentile(distances, 95) for distances in directions)),
        "surface_dice": float(within.mean()),
    }


def _distances(source: np.ndarray, target: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """From each source voxel to the nearest target. Unlike a distance map, a tree allows shear."""
    tree = KDTree(indices(target) @ steps.T, leafsize=32, balanced_tree=False)
    apart = tree.query(indices(source & ~target) @ steps.T)[0]
    return np.concatenate([apart, np.zeros(np.count_nonzero(source) - len(apart))])
