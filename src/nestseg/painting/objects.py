"""Telling a mask's objects apart, and cutting them."""

import numpy as np
from scipy import ndimage
from skimage.measure import label as number_components
from skimage.segmentation import watershed

CRUMB = 0.05
"""A piece under this share of the largest is a slip of the cut, and no object."""


def numbered(labels: np.ndarray, guessed: np.ndarray | None, known: np.ndarray | None) -> np.ndarray:
    """Each object's number, from 1. The `known` objects win over those that the model has `guessed`."""
    if guessed is None:
        objects = number_components(labels, connectivity=labels.ndim).astype(np.int32)
    else:
        objects = _grown(np.where(labels > 0, guessed, 0).astype(np.int32), labels > 0)
        objects += _after(number_components(labels * (objects == 0), connectivity=labels.ndim), objects.max())
    if known is not None:
        # Where the model draws a known object a little larger, the rim is no object of its own.
        sizes = np.bincount(objects[objects > 0], minlength=1)
        is_known = 2 * np.bincount(objects[known > 0], minlength=len(sizes)) > sizes
        grown = _grown(known, is_known[objects] | (known > 0))
        objects = np.where(grown > 0, grown, _after(objects, known.max()))
    inside = objects > 0
    objects[inside] = np.unique(objects[inside], return_inverse=True)[1] + 1
    return objects


def cut_apart(inside: np.ndarray, line: np.ndarray, plane: np.ndarray) -> np.ndarray | None:
    """One object's pieces, numbered from 1, or None if the line does not part it within its `plane`."""
    pieces, before = ndimage.label(inside & plane & ~line)[0], ndimage.label(inside & plane)[0]
    sizes = np.bincount(pieces.ravel(), minlength=2)
    is_crossed = np.isin(before, before[line & inside])
    pieces[(sizes < CRUMB * sizes[1:].max())[pieces] | ~is_crossed] = 0
    if len(np.unique(pieces[pieces > 0])) <= len(np.unique(before[line & inside])):
        return None
    nearest = ndimage.distance_transform_edt(pieces == 0, return_distances=False, return_indices=True)
    return np.where(inside, pieces[tuple(nearest)], 0)


def _grown(objects: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Each voxel of `inside` goes to the object that reaches it first, if any does."""
    missing = inside & (objects == 0)
    if not missing.any():
        return objects
    near = ndimage.binary_dilation(missing) & inside
    return np.where(missing, watershed(np.zeros(inside.shape, np.uint8), objects * near, mask=near), objects)


def _after(objects: np.ndarray, last: int) -> np.ndarray:
    return np.where(objects > 0, objects + last, 0).astype(np.int32)
