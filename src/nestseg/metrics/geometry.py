"""Where voxels lie. `steps` is a square matrix whose columns are one step along each axis of the grid."""

import numpy as np
from scipy import ndimage

from nestseg.scans.scan import Scan

Box = tuple[slice, ...]


def steps_of(scan: Scan) -> np.ndarray | None:
    """The scan's steps in millimetres, with any shear, or None where its spacing is unknown."""
    if scan.affine is not None:
        return scan.affine[:3, :3]
    return None if scan.pixel_spacing is None else np.diag(scan.pixel_spacing)


def class_boxes(class_count: int, *masks: np.ndarray) -> list[Box | None]:
    """For each foreground class, the smallest box that holds it in all the masks."""
    if class_count < 2:
        return []
    per_mask = [ndimage.find_objects(mask, max_label=class_count - 1) for mask in masks]
    return [_union([box for box in boxes if box]) for boxes in zip(*per_mask, strict=True)]


def _union(boxes: list[Box]) -> Box | None:
    sides = zip(*boxes, strict=True)
    return tuple(slice(min(s.start for s in side), max(s.stop for s in side)) for side in sides) or None


def number_objects(mask: np.ndarray, numbered: np.ndarray | None = None) -> np.ndarray:
    """Give the mask's voxels the numbers in `numbered`, or else one per piece. Corners connect."""
    if numbered is not None:
        return np.where(mask, numbered, 0)
    return ndimage.label(mask, np.ones((3,) * mask.ndim))[0]
