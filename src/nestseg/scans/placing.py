"""Putting the voxels of a label volume where they lie in the patient, on the grid of another volume."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from nestseg.errors import InputError
from nestseg.scans.orientation import TURNS, index_map, turned
from nestseg.scans.scan import Scan
from nestseg.scans.values import describe

# In voxels. Rounding in a header moves the whole grid a little, and its far corner a little more.
MAX_SHIFT = 0.2
MAX_DRIFT = 0.5


def place(mask: Scan, image: Scan) -> np.ndarray:
    to_image = _to_image(mask, image)
    steps = to_image[:3, :3] / np.linalg.norm(to_image[:3, :3], axis=0)
    turn = TURNS[(TURNS * steps.T).sum(axis=(1, 2)).argmax()]
    if mask.is_partial and mask.slice_positions is not None and not _spans_uneven_grid(mask, image):
        return _place_slices(mask, image, to_image, turn)
    array = turned(mask.array, turn)
    ends = corners(array.shape[:3])
    shifts = (to_image @ index_map(turn, mask.shape) @ ends - ends)[:3]
    if mask.is_partial:
        return _place_box(array, shifts, mask, image)
    same_size(array, mask, image)
    _check_shift(shifts, mask, image)
    return array


def coincide(mask: Scan, image: Scan) -> bool:
    """Whether two volumes have one grid, in one axis order."""
    ends = corners(image.shape)
    return mask.shape == image.shape and bool(np.abs(_to_image(mask, image) @ ends - ends).max() <= MAX_SHIFT)


def corners(shape: Sequence[int]) -> np.ndarray:
    """A column (i, j, k, 1) for each corner voxel."""
    return np.array([(*corner, 1) for corner in product(*((0, length - 1) for length in shape))]).T


def _to_image(mask: Scan, image: Scan) -> np.ndarray:
    """The 4×4 map from the mask's indices to the image's."""
    assert mask.affine is not None and image.affine is not None
    if mask.is_stack and image.is_stack:
        return np.eye(4)
    to_image = np.linalg.solve(image.affine, mask.affine)
    # A stack's masks seldom keep its calibration.
    if any(scan.is_stack or scan.has_nominal_spacing for scan in (mask, image)):
        to_image[:3] /= np.linalg.norm(to_image[:3, :3], axis=1, keepdims=True)
    return to_image


def _place_box(array: np.ndarray, shifts: np.ndarray, mask: Scan, image: Scan) -> np.ndarray:
    """Pad a crop with background. 3D Slicer saves an empty segmentation as one voxel, anywhere."""
    placed = np.zeros((*image.shape, *array.shape[3:]), array.dtype, order="F")
    if count := np.count_nonzero(array):
        start = np.rint(shifts[:, 0]).astype(int)
        _check_shift(shifts - start[:, None], mask, image)
        low, high = start.clip(0, image.shape), (start + array.shape[:3]).clip(0, image.shape)
        within = array[tuple(map(slice, low - start, high - start))]
        if (high <= low).any() or np.count_nonzero(within) < count:
            cause = f"has labels that lie outside {title(image)}"
            raise InputError(mask.source or "the mask", cause, "Check that the two belong together")
        placed[tuple(map(slice, low, high))] = within
    return placed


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
    ends = corners((*mask.shape[:2], 1))[:3]
    assert mask.slice_positions is not None
    for position in mask.slice_positions:
        drawn = mask.array[:, :, round(position)]
        i, j = np.nonzero(drawn)
        if not len(i):
            continue
        origin = to_view[:3] @ (0, 0, position, 1)
        index = np.abs(acquired - origin[2]).argmin()
        expected = np.array([round(origin[0]), round(origin[1]), acquired[index]])
        _check_shift(to_view[:3, :3] @ ends - ends + (origin - expected)[:, None], mask, image)
        to_i, to_j = i + int(expected[0]), j + int(expected[1])
        if min(to_i.min(), to_j.min()) < 0 or to_i.max() >= view.shape[0] or to_j.max() >= view.shape[1]:
            raise other_size(mask, image)
        for k in np.flatnonzero(nearest == index):
            view[to_i, to_j, k] = drawn[i, j]
    return placed


def same_size(array: np.ndarray, mask: Scan, image: Scan) -> np.ndarray:
    if array.shape[: len(image.shape)] != image.shape:
        raise other_size(mask, image)
    return array


def other_size(mask: Scan, image: Scan) -> InputError:
    remedy = "Save both on the same grid"
    if not image.is_volume and mask.shape == image.shape[::-1]:
        remedy = "Turn it to lie on the picture as viewers show it, after any EXIF rotation"
    cause = f"its size is {describe(mask.shape)}, but that of {title(image)} is {describe(image.shape)}"
    return InputError(mask.source or "the mask", cause, remedy)


def _check_shift(errors: np.ndarray, mask: Scan, image: Scan) -> None:
    """`errors` holds, in voxels, a column for each corner of the grid."""
    distances = np.abs(errors).max(axis=0)
    if distances.min() > MAX_SHIFT or distances.max() >= MAX_DRIFT:
        raise InputError(
            mask.source or "the mask",
            f"is shifted by up to {distances.max():.1f} voxels from {title(image)} in patient space",
            "Check that the two belong together, and save both with the same origin, spacing and direction",
        )


def title(image: Scan) -> str:
    return str(image.source or "its image")
