"""Scores of the outline of two masks that are not empty.

`steps` and `tolerance` share a unit. Only the outline beside `labelled` voxels is scored.
"""

from functools import cache
from itertools import product

import numpy as np
from scipy.spatial import KDTree
from skimage.measure import find_contours, marching_cubes

from nestseg.labels.components import indices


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


def hd95(
    predicted: np.ndarray, reference: np.ndarray, steps: np.ndarray, labelled: np.ndarray | None
) -> float:
    """Between the centres of edge voxels, in the worse direction."""
    edges, worst = (edge(predicted), edge(reference)), 0.0
    for source, target in (edges, edges[::-1]):
        source = source if labelled is None else source & labelled
        apart = _distances(source & ~target, target, steps)
        if len(apart):
            shared = int(np.count_nonzero(source)) - len(apart)
            worst = max(worst, float(np.percentile(np.pad(apart, (shared, 0)), 95)))
    return worst


def surface_dice(
    predicted: np.ndarray,
    reference: np.ndarray,
    steps: np.ndarray,
    labelled: np.ndarray | None,
    tolerance: float,
) -> float:
    """The share of both surfaces' area that lies within `tolerance` of the other (Nikolov et al., 2021)."""
    areas = _areas(steps)
    cells = [_cells(mask) for mask in (predicted, reference)]
    surfaces = [(codes != 0) & (codes != len(areas) - 1) for codes in cells]
    counted = None if labelled is None else _cells(labelled) != 0
    # Headers keep spacing in 32 bits, so a step of "1 mm" can be a hair longer than the tolerance.
    reach = tolerance * (1 + 1e-5)
    whole = astray = 0.0
    for codes, source, target in zip(cells, surfaces, surfaces[::-1], strict=True):
        source = source if counted is None else source & counted
        apart = source & ~target
        whole += areas[codes[source]].sum()
        astray += areas[codes[apart]][_distances(apart, target, steps, reach) > reach].sum()
    return float(max(0, 1 - astray / whole)) if whole else 1.0


def _distances(
    source: np.ndarray, target: np.ndarray, steps: np.ndarray, reach: float = np.inf
) -> np.ndarray:
    """From each source voxel to the nearest target. Unlike a distance map, a tree allows shear."""
    tree = KDTree(indices(target) @ steps.T, leafsize=32, balanced_tree=False)
    return tree.query(indices(source) @ steps.T, distance_upper_bound=reach)[0]


def _cells(mask: np.ndarray) -> np.ndarray:
    """At each corner between voxels, a bit for each of the four or eight voxels around it."""
    codes = np.pad(mask, 1).view(np.uint8)
    for axis in range(mask.ndim):
        before = (slice(None),) * axis
        codes = codes[*before, :-1] | codes[*before, 1:] << 2**axis
    return codes


def _areas(steps: np.ndarray) -> np.ndarray:
    """The area, or in a picture the length, of the surface in a cell of each code."""
    codes, sides = _facets(steps.shape[1])
    spans = sides @ steps.T
    sizes = np.sqrt(np.linalg.det(spans @ spans.swapaxes(1, 2))) / sides.shape[1]
    return np.bincount(codes, sizes, minlength=2**2 ** steps.shape[1])


@cache
def _facets(dims: int) -> tuple[np.ndarray, np.ndarray]:
    """Every line or triangle that marching squares or cubes puts in a cell: its code, and its sides."""
    codes, facets = [], []
    for code, bits in enumerate(product((0.0, 1.0), repeat=2**dims)):
        if len(set(bits)) == 1:
            continue
        cell = np.reshape(bits[::-1], (2,) * dims, order="F")
        cell = 1 - cell if cell.mean() > 0.5 else cell  # the surface goes round the fewer corners
        if dims == 2:
            found = find_contours(cell, 0.5)
        else:
            corners, triangles, *_ = marching_cubes(cell, 0.5, method="lorensen")
            found = list(corners[triangles])
        codes += [code] * len(found)
        facets += found
    points = np.array(facets, float)
    return np.array(codes), points[:, 1:] - points[:, :1]
