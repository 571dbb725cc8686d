"""Where voxels lie. `steps` is a square matrix whose columns are one step along each axis of the grid."""

import numpy as np
from scipy import ndimage

from nestseg.scans.scan import Scan

Box = tuple[slice, ...]


def steps_of(scan: Scan) -> np.ndarray | None:
    """The scan's steps in millimetres, with any shear, or None where its spacing is unknown."""
    if scan.has_nominal_spacing or scan.spacing is None:
        return None
    return np.diag(scan.spacing) if scan.affine is None or scan.is_stack else scan.affine[:3, :3]


def memory_order(array: np.ndarray) -> list[int]:
    """The axes from slowest to fastest. SciPy walks a large volume several times faster in this order."""
    return sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))


def indices(mask: np.ndarray) -> np.ndarray:
    """As `np.argwhere`, which is many times slower on a sparse volume."""
    return np.stack(np.unravel_index(np.flatnonzero(mask), mask.shape), axis=1)


def class_boxes(class_count: int, *masks: np.ndarray) -> list[Box | None]:
    """For each foreground class, the smallest box that holds it in all the masks."""
    if class_count < 2:
        return []
    per_mask = [ndimage.find_objects(mask, max_label=class_count - 1) for mask in masks]
    return [_union([box for box in boxes if box]) for boxes in zip(*per_mask, strict=True)]


def _union(boxes: list[Box]) -> Box | None:
    sides = zip(*boxes, strict=True)
    return tuple(slice(min(s.start for s in side), max(s.stop for s in side)) for side in sides) or None


def objects_in(mask: np.ndarray, numbered: np.ndarray | None = None) -> np.ndarray:
    """Give the mask's voxels the numbers in `numbered`, or else one per piece. Corners connect."""
    if numbered is not None:
        return np.where(mask, numbered, 0)
    return ndimage.label(mask, np.ones((3,) * mask.ndim))[0]
