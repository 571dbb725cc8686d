"""Laying a mask on its image in patient space, without ever resampling it."""

from itertools import product

import numpy as np

from nestseg.errors import InputError
from nestseg.scans.orientation import TURNS, index_map, turned
from nestseg.scans.scan import Scan
from nestseg.scans.values import describe

# In voxels. Rounding in a header moves the whole grid a little, and its far corner a little more.
MAX_SHIFT = 0.2
MAX_DRIFT = 0.5


def align(mask: Scan, image: Scan) -> np.ndarray:
    """The mask's array on the image's grid. A mask of another size, or in another place, is refused."""
    if mask.affine is None or image.affine is None:
        return _without_geometry(mask, image)
    to_image = np.eye(4) if mask.is_stack and image.is_stack else np.linalg.inv(image.affine) @ mask.affine
    steps = to_image[:3, :3] / np.linalg.norm(to_image[:3, :3], axis=0)
    if mask.is_stack or image.is_stack:  # a stack's masks seldom keep its calibration
        to_image[:3, :3] = steps
    turn = TURNS[(TURNS * steps.T).sum(axis=(1, 2)).argmax()]
    if mask.is_partial and not _spans_uneven_grid(mask, image):
        return _place_slices(mask, image, to_image, turn)
    array = _same_size(turned(mask.array, turn), mask, image)
    corners = np.array([(*corner, 1) for corner in product(*((0, length - 1) for length in image.shape))]).T
    _check_shift((to_image @ index_map(turn, mask.shape) @ corners - corners)[:3], mask, image)
    return array


def _without_geometry(mask: Scan, image: Scan) -> np.ndarray:
    if mask.is_partial and mask.shape[2] == 1:  # the SEG of a single slice, which is read as a picture
        return _same_size(mask.array[:, :, 0].T, mask, image)
    if image.is_partial and image.shape[2] == 1:
        return _same_size(mask.array.swapaxes(0, 1)[:, :, None], mask, image)
    if mask.is_volume != image.is_volume:
        raise _other_size(mask, image)
    return _same_size(mask.array, mask, image)


def _spans_uneven_grid(mask: Scan, image: Scan) -> bool:
    """The SEG of an uneven series lies between the slices of a volume that has lost the series' positions."""
    is_uneven = mask.slice_positions is not None and bool((mask.slice_positions % 1).any())
    return is_uneven and image.slice_positions is None and sorted(mask.shape) == sorted(image.shape)


def _place_slices(mask: Scan, image: Scan, to_image: np.ndarray, turn: np.ndarray) -> np.ndarray:
    """Put each slice of a DICOM SEG on the slice of the image that it was drawn on."""
    placed = np.zeros(image.shape, mask.array.dtype, order="F")
    view = turned(placed, turn.T)
    from_image = np.linalg.inv(index_map(turn.T, image.shape))
    to_view = from_image @ to_image
    acquired = np.arange(view.shape[2], dtype=float)
    if image.slice_positions is not None and turn[2, 2]:
        acquired = from_image[2, 2] * image.slice_positions + from_image[2, 3]
    nearest = np.abs(np.arange(view.shape[2])[:, None] - acquired).argmin(axis=1)
    columns, rows, count = mask.shape
    corners = np.array([(0, 0, 0), (columns - 1, 0, 0), (0, rows - 1, 0), (columns - 1, rows - 1, 0)]).T
    positions = np.arange(count) if mask.slice_positions is None else mask.slice_positions
    for position in positions:
        drawn = mask.array[:, :, round(position)]
        i, j = np.nonzero(drawn)
        if not len(i):
            continue
        origin = to_view[:3] @ (0, 0, position, 1)
        index = np.abs(acquired - origin[2]).argmin()
        expected = np.array([round(origin[0]), round(origin[1]), acquired[index]])
        _check_shift(to_view[:3, :3] @ corners - corners + (origin - expected)[:, None], mask, image)
        to_i, to_j = i + int(expected[0]), j + int(expected[1])
        if min(to_i.min(), to_j.min()) < 0 or to_i.max() >= view.shape[0] or to_j.max() >= view.shape[1]:
            raise _other_size(mask, image)
        for k in np.flatnonzero(nearest == index):
            view[to_i, to_j, k] = drawn[i, j]
    return placed


def _same_size(array: np.ndarray, mask: Scan, image: Scan) -> np.ndarray:
    if array.shape[: len(image.shape)] != image.shape:
        raise _other_size(mask, image)
    return array


def _other_size(mask: Scan, image: Scan) -> InputError:
    remedy = "Save both on the same grid"
    if not image.is_volume and mask.shape == image.shape[::-1]:
        remedy = "Turn it to lie on the picture as viewers show it, after any EXIF rotation"
    cause = f"its size is {describe(mask.shape)}, but that of {_name(image)} is {describe(image.shape)}"
    return InputError(mask.source or "the mask", cause, remedy)


def _check_shift(errors: np.ndarray, mask: Scan, image: Scan) -> None:
    """`errors` holds, in voxels, a column for each corner of the grid."""
    distances = np.abs(errors).max(axis=0)
    if distances.min() > MAX_SHIFT or distances.max() >= MAX_DRIFT:
        raise InputError(
            mask.source or "the mask",
            f"is shifted by up to {distances.max():.1f} voxels from {_name(image)} in patient space",
            "Check that the two belong together, and save both with the same origin, spacing and direction",
        )


def _name(image: Scan) -> str:
    return str(image.source or "its image")
