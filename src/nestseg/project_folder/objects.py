"""Telling a mask's objects apart, and cutting them."""

import numpy as np
from scipy import ndimage

from nestseg.labels import UNLABELLED
from nestseg.labels.components import components
from nestseg.labels.numbering import grown, sizes_of

CRUMB = 0.05
"""A piece under this share of the largest is a slip of the cut, and no object."""


def numbered(
    labels: np.ndarray, predicted: np.ndarray | None, known: np.ndarray | None, reserved: int | None
) -> np.ndarray:
    """Each object's number, from 1. The `known` objects win over the model's, and each has one class.

    With `reserved`, they keep their numbers, and no other object takes one of those or any up to that.
    """
    whole, highest = np.zeros(labels.shape, np.int32), 0 if known is None else int(known.max())
    for box in ndimage.find_objects((labels > 0).view(np.uint8)):  # a large volume leaves no room for copies
        classes, objects = labels[box], whole[box]
        inside, kept = classes > 0, max(highest, reserved or 0)
        if predicted is not None:
            objects[:] = _split(predicted[box], inside)
            _grow(objects, inside)
        objects += components(classes * (objects == 0), int(objects.max()))[0]
        if known is not None:
            # Where the model draws a known object a little larger, the rim is no object of its own.
            own, sizes = _split(known[box], inside, kept), np.bincount(objects[inside])
            is_known = 2 * np.bincount(objects[own > 0], minlength=len(sizes)) > sizes
            _grow(own, is_known[objects] | (own > 0))
            objects[inside] += max(int(own.max()), kept)
            np.copyto(objects, own, where=own > 0)
        objects[inside] = _renumbered(objects[inside], classes[inside], 0 if reserved is None else kept)
    return whole


def without_overpainted(objects: np.ndarray, strokes: np.ndarray) -> np.ndarray:
    """Without the fragments that lie within an outline over twice their size, which is one object."""
    pieces, inside = components(strokes % UNLABELLED)[0], objects > 0
    sizes = sizes_of(pieces)
    is_over = (2 * np.bincount(pieces[inside], minlength=len(sizes)) < sizes)[pieces]
    is_fragment = 2 * np.bincount(objects[is_over], minlength=int(objects.max()) + 1) > sizes_of(objects)
    return objects * ~is_fragment[objects]


def cut_apart(inside: np.ndarray, line: np.ndarray, plane: np.ndarray) -> np.ndarray | None:
    """One object's pieces, numbered from 1, or None if the line does not split it within its `plane`."""
    pieces, before = ndimage.label(inside & plane & ~line)[0], ndimage.label(inside & plane)[0]
    sizes = np.bincount(pieces.ravel(), minlength=2)
    is_crossed = np.isin(before, before[line & inside])
    pieces[(sizes < CRUMB * sizes[1:].max())[pieces] | ~is_crossed] = 0
    if len(np.unique(pieces[pieces > 0])) <= len(np.unique(before[line & inside])):
        return None
    nearest = ndimage.distance_transform_edt(pieces == 0, return_distances=False, return_indices=True)
    return np.where(inside, pieces[tuple(nearest)], 0)


def _split(objects: np.ndarray, inside: np.ndarray, highest: int = 0) -> np.ndarray:
    """The objects within `inside`. Where that takes one apart, its lesser pieces are numbered on."""
    left = (objects * inside).astype(np.int32)
    if not len(reduced := np.unique(objects[~inside & (objects > 0)])):
        return left
    boxes, highest = ndimage.find_objects(objects), max(highest, int(objects.max()))
    for number in reduced.tolist():
        box = boxes[number - 1]
        before, (after, count) = ndimage.label(objects[box] == number)[0], ndimage.label(left[box] == number)
        sizes, parents = np.bincount(after.ravel()), np.zeros(count + 1, int)
        parents[after] = before
        for piece in range(1, count + 1):
            largest = 1 + np.argmax(sizes[1:] * (parents[1:] == parents[piece]))
            if piece != largest and sizes[piece] >= CRUMB * sizes[largest]:
                left[box][after == piece] = highest = highest + 1
    return left


def _renumbered(objects: np.ndarray, classes: np.ndarray, kept: int) -> np.ndarray:
    """A number for each object's pixels of each class: its own, for most of one up to `kept`, or the next."""
    base = int(classes.max()) + 1
    sizes = np.bincount(codes := objects.astype(np.int64) * base + classes)
    pairs = np.flatnonzero(sizes)
    numbers, by_size = pairs // base, np.argsort(-sizes[pairs], kind="stable")
    is_new = np.ones(len(pairs), bool)
    is_new[by_size[np.unique(numbers[by_size], return_index=True)[1]]] = False
    is_new |= numbers > kept
    table = np.zeros(len(sizes), np.int32)
    table[pairs] = np.where(is_new, kept + np.cumsum(is_new), numbers)
    return table[codes]


def _grow(objects: np.ndarray, inside: np.ndarray) -> None:
    """In place, each voxel of `inside` goes to the object that reaches it first, if any does."""
    if (inside & (objects == 0)).any():
        reached = grown(objects, inside)
        np.copyto(objects, reached, where=reached <= objects.max())
