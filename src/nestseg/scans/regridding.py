"""Volumes of one patient on different grids, such as a CT's labels and its PET."""

import numpy as np

from nestseg.errors import InputError
from nestseg.scans.orientation import TURNS
from nestseg.scans.placing import title
from nestseg.scans.scan import Scan
from nestseg.scans.values import describe

SAME_STEP = 0.02
SHARED_VIEW = 0.8
"""Without a frame of reference, this much of the smaller field of view must lie within the other."""
TIE = 1e-4  # voxels; a centre on the border of two always goes the same way


def is_on_another_grid(scan: Scan, image: Scan) -> bool:
    """Whether two volumes lie in one patient, and their grids differ by more than a fault in a header."""
    if not all(each.axes == "XYZ" and each.known_sizes == 3 and not each.is_stack for each in (scan, image)):
        return False
    steps = _index_map(scan, image)[:3, :3]
    has_same_steps = np.abs(TURNS - steps).max(axis=(1, 2)).min() < SAME_STEP
    has_same_size = sorted(scan.shape) == sorted(image.shape)
    if scan.frame_of_reference and image.frame_of_reference:
        is_shifted = has_same_steps and (has_same_size or scan.is_partial)
        return scan.frame_of_reference == image.frame_of_reference and not is_shifted
    # The same voxels in another place were shifted or cut, and as many of another size lost their header.
    if has_same_steps or has_same_size:
        return False
    shares = _share_within(scan, image), _share_within(image, scan)
    has_no_place = any(
        not np.asarray(each.affine)[:3, 3].any() and each.spacing == (1, 1, 1) for each in (scan, image)
    )
    return (min(shares) if has_no_place else max(shares)) >= SHARED_VIEW


def resampled(scan: Scan, image: Scan, is_image: bool) -> np.ndarray:
    """The scan's array on the image's grid. Beyond its own grid, labels are 0 and an image is darkest."""
    from scipy.ndimage import affine_transform

    to_scan = _index_map(image, scan)
    to_scan[:3, 3] += TIE

    def on_grid(array: np.ndarray, order: int, mode: str) -> np.ndarray:
        return affine_transform(
            array, to_scan, output_shape=image.shape, order=order, mode=mode, prefilter=False
        )

    channels = np.moveaxis(scan.array.reshape(*scan.shape, -1), -1, 0)
    if is_image:
        is_seen = on_grid(np.ones(scan.shape, np.uint8), 0, "grid-constant")
        arrays = [np.where(is_seen, on_grid(each, 1, "nearest"), np.nanmin(each)) for each in channels]
    else:
        arrays = [on_grid(each, 0, "grid-constant") for each in channels]
    if not (is_seen.any() if is_image else any(map(np.any, arrays)) or not scan.array.any()):
        cause = f"lies outside {title(image)}, or between its voxels"
        raise InputError(scan.source or "the mask", cause, "Check that the two belong together")
    return np.stack(arrays, -1) if scan.array.ndim > 3 else arrays[0]


def resampling_note(scan: Scan, image: Scan) -> str:
    own, other = (describe([f"{size:.3g}" for size in each.spacing or ()]) for each in (scan, image))
    note = f"{scan.source or 'The mask'} has voxels of {own} mm, and was resampled in patient space to the "
    note += f"{other} mm of {title(image)}."
    return note + (" What lies beyond that grid is left out." if _share_within(scan, image) < 1 else "")


def _index_map(scan: Scan, other: Scan) -> np.ndarray:
    assert scan.affine is not None and other.affine is not None
    return np.linalg.solve(other.affine, scan.affine)


def _share_within(scan: Scan, other: Scan) -> float:
    """How much of a field of view lies within another, from a lattice of points in it."""
    points = (np.indices((16, 16, 16)).reshape(3, -1).T + 0.5) / 16 * scan.shape - 0.5
    mapping = _index_map(scan, other)
    there = points @ mapping[:3, :3].T + mapping[:3, 3] + 0.5
    return float(((there >= 0) & (there <= other.shape)).all(axis=1).mean())
