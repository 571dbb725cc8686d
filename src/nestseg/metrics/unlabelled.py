"""Shapes in a reference that is only partly labelled. `labelled` marks the voxels that count."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from nestseg.metrics.geometry import Box

REACH = 3  # how many voxels a shape is followed beyond its last labelled one


def are_strokes(labelled: np.ndarray) -> bool:
    """Whether labels are too sparse to hold outlines: they fill half of no slice of their bounding box."""
    boxes = ndimage.find_objects(labelled.view(np.uint8))
    if not boxes:
        return True
    part = labelled[boxes[0]]
    planes = [(0, 1)] if part.ndim == 2 else [(0, 1), (0, 2), (1, 2)]
    return not any((part.mean(axis=plane) >= 0.5).any() for plane in planes)


def widened(box: Box) -> Box:
    return tuple(slice(max(side.start - REACH, 0), side.stop + REACH) for side in box)


def bridged(masks: Sequence[np.ndarray], labelled: np.ndarray, steps: np.ndarray) -> list[np.ndarray]:
    """Unlabelled voxels follow the nearest labelled one, so a gap neither splits nor outlines a shape."""
    nearest = ndimage.distance_transform_edt(
        ~labelled, np.linalg.norm(steps, axis=0), return_distances=False, return_indices=True
    )
    return [mask[tuple(nearest)] for mask in masks]
