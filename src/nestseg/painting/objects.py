"""Telling a mask's objects apart, and cutting them."""

import numpy as np
from scipy import ndimage
from skimage.segmentation import watershed

CRUMB = 0.05
"""A piece under this share of the largest is a slip of the cut, and no object."""


def numbered(labels: np.ndarray, guessed: np.ndarray | None, known: np.ndarray | None) -> np.ndarray:
    """Each object's number, from 1. The `known` objects, which are grown in place, win over those that
    the model has `guessed`. A large volume leaves no room for copies."""
    objects = np.zeros(labels.shape, np.int32)
    if guessed is not None:
        np.copyto(objects, guessed, where=labels > 0)
        _grow(objects, labels > 0)
    for index, box in enumerate(ndimage.find_objects(labels), start=1):
        if box is not None:
            pieces = ndimage.label((labels[box] == index) & (objects[box] == 0), np.ones((3,) * labels.ndim))[
                0
            ]
            np.add(pieces, objects.max(), out=objects[box], where=pieces > 0)
    if known is not None:
        # Where the model draws a known object a little larger, the rim is no object of its own.
        sizes = np.bincount(objects[objects > 0], minlength=1)
        is_known = 2 * np.bincount(objects[known > 0], minlength=len(sizes)) > sizes
        _grow(known, is_known[objects] | (known > 0))
        np.add(known, objects.max(), out=objects, where=known > 0)
    inside = objects > 0
    objects[inside] = np.cumsum(np.bincount(objects[inside]) > 0, dtype=np.int32)[objects[inside]]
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


def _grow(objects: np.ndarray, inside: np.ndarray) -> None:
    """In place, each voxel of `inside` goes to the object that reaches it first, if any does."""
    missing = inside & (objects == 0)
    if not missing.any():
        return
    near = ndimage.binary_dilation(missing) & inside
    (box,) = ndimage.find_objects(near.view(np.uint8))
    grown = watershed(np.zeros(near[box].shape, np.uint8), objects[box] * near[box], mask=near[box])
    np.copyto(objects[box], grown, where=missing[box])
