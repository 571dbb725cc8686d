"""Telling touching objects apart: they are learned as cores (label 1) and rims (label 2)."""

import numpy as np
from scipy import ndimage

CORE, RIM = 1, 2


def with_rims(objects: np.ndarray) -> np.ndarray:
    """Labels from numbered objects: an object's voxels that lie close to another object are its rim."""
    reach = [1 if length == 1 else 5 for length in objects.shape]
    unused = np.iinfo(np.int32).max
    objects = objects.astype(np.int32)
    highest = ndimage.maximum_filter(objects, reach)
    lowest = ndimage.minimum_filter(np.where(objects > 0, objects, unused), reach)
    return np.where(objects > 0, np.where(highest != lowest, RIM, CORE), 0).astype(np.uint8)


def number_objects(cores: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Number the cores, and give each voxel of `inside` to the core that reaches it first."""
    from skimage.segmentation import watershed

    markers, count = ndimage.label(cores & inside)
    sizes = np.bincount(markers.ravel(), minlength=2)
    markers[(sizes < 0.05 * np.median(sizes[1:]))[markers]] = 0  # a crumb of core would split its object
    numbered = watershed(np.zeros(inside.shape, np.uint8), markers, mask=inside)
    coreless = ndimage.label(inside & (numbered == 0))[0]
    numbered = np.where(coreless > 0, coreless + count, numbered)
    used = np.bincount(numbered.ravel()) > 0
    used[0] = False
    return np.cumsum(used)[numbered].astype(np.int32)
