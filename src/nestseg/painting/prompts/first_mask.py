"""The mask that the learned decoder gives with no click: a look at whole slices, then a closer one."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from nestseg.painting.prompts.shapes import specks
from nestseg.painting.prompts.slices import Slices, Window, resized, zoomed
from nestseg.painting.prompts.views import Viewer

ZOOMED_SHARE, MOST_WINDOWS, VOLUME_CONTEXT = 0.7, 4, 1.35
SMOOTHING = (0.5, 0, 0.6, 0.6)
MOST_SLICES = 40
"""Of a volume, which are encoded. The others are interpolated."""


def key_slices(indices: Sequence[int], most: int = MOST_SLICES) -> list[int]:
    return [indices[k] for k in np.linspace(0, len(indices) - 1, min(len(indices), most)).round().astype(int)]


def object_windows(slices: Slices, mask: np.ndarray, most: int) -> list[Window]:
    """Zoomed windows on a picture's largest small objects, or one on all of a volume's.

    The mask is (slices, rows, columns), at any resolution.
    """
    whole, flat = slices.whole, np.asarray(mask.any(0))
    pieces = flat.view(np.uint8) if slices.is_volume else ndimage.label(flat)[0]
    boxes, scale = ndimage.find_objects(pieces), np.tile(np.divide(whole.shape, flat.shape), 2)
    windows: list[Window] = []
    for number in np.argsort(-np.bincount(pieces[flat])[1:], kind="stable")[: 4 * most]:
        rows, columns = boxes[number]
        bounds = Window(
            *np.round(scale * (rows.start, columns.start, rows.stop, columns.stop)).astype(int).tolist()
        )
        window = zoomed(bounds, whole, VOLUME_CONTEXT) if slices.is_volume else zoomed(bounds, whole)
        if window != whole and not any(each.holds(bounds) for each in windows):
            windows.append(window)
    return windows[:most]


def first_mask(viewer: Viewer, speck: float) -> np.ndarray:
    """Class numbers on the scan's grid. Pieces under `speck` of their class's largest are left out."""
    slices, whole = viewer.slices, viewer.slices.whole
    keys = key_slices(range(slices.count))
    coarse = _logits(viewer, keys, whole)
    found = _tidied(coarse, speck)
    labels = np.zeros((slices.count, *whole.shape), np.uint8)
    _paste(labels, keys, coarse)
    if found.any():
        held = np.flatnonzero(found.any((1, 2)))
        span = slice(max(held[0] - 1, 0), held[-1] + 2)
        for window in reversed(object_windows(slices, found > 0, MOST_WINDOWS)):
            fine = _logits(viewer, keys[span], window)
            for own, rough in zip(fine, coarse[span], strict=True):
                own += (1 - ZOOMED_SHARE) * (
                    np.stack([resized(each, own.shape[1:], window.within(whole)) for each in rough]) - own
                )
            _tidied(fine, speck)
            _paste(labels[:, *window.box], keys[span], fine)
    return slices.unstacked(labels)


def _logits(viewer: Viewer, keys: list[int], window: Window) -> np.ndarray:
    """(slices, classes, rows, columns)."""
    logits = np.array([viewer.view(index, window).learned for index in keys])
    return ndimage.gaussian_filter(logits, SMOOTHING, mode="nearest")


def _tidied(logits: np.ndarray, speck: float) -> np.ndarray:
    """Takes specks and small holes out of the logits, and returns their labels."""
    labels = logits.argmax(1)
    for label in range(1, logits.shape[1]):
        if not (mask := labels == label).any():
            continue
        stray = ndimage.binary_dilation(specks(mask, speck), np.ones((1, 3, 3), bool))
        logits[:, label][stray] = np.minimum(logits[:, label][stray], -2)
        for own, plane, empty in zip(logits[:, label], mask & ~stray, labels == 0, strict=True):
            if plane.any():
                own[specks(ndimage.binary_fill_holes(plane) & empty, speck / 2, plane.sum())] = 2
    return logits.argmax(1)


def _paste(labels: np.ndarray, keys: list[int], logits: np.ndarray) -> None:
    """At full size, on the key slices and those between them."""
    indices = range(keys[0], keys[-1] + 1)
    for index, place in zip(indices, np.interp(indices, keys, range(len(keys))), strict=True):
        low, high = logits[int(place)], logits[int(np.ceil(place))]
        own, plane = low + place % 1 * (high - low), np.zeros(labels.shape[1:], np.uint8)
        best = np.zeros(plane.shape, np.float32)
        for label in np.flatnonzero(own.max((1, 2)) > 0):
            score = resized(own[label], plane.shape)
            plane[score > best] = label
            np.maximum(best, score, out=best)
        labels[index] = plane
