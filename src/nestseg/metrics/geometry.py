"""Where voxels lie. `steps` is a square matrix whose columns are one step along each axis of the grid."""

import numpy as np
from scipy import ndimage

from nestseg.labels import Segmentation
from nestseg.labels.components import memory_order
from nestseg.scans.scan import Scan

Box = tuple[slice, ...]


def steps_of(scan: Scan) -> np.ndarray | None:
    """The scan's steps in millimetres, with any shear, or None where its spacing is unknown."""
    scan = scan.frame(0) if scan.has_time else scan
    if scan.has_nominal_spacing or scan.spacing is None:
        return None
    return np.diag(scan.spacing) if scan.affine is None or scan.is_stack else scan.affine[:3, :3]


def class_layers(segmentation: Segmentation, index: int, box: Box, axes: list[int]) -> list[np.ndarray]:
    """One class in each layer, with `axes` in C order: its objects' numbers, or else booleans."""
    parts = [np.ascontiguousarray(layer[box].transpose(axes)) for layer in segmentation.layers]
    if segmentation.has_objects:
        return [part * (segmentation.classes_in(part) == index) for part in parts]
    return [part == index for part in parts]


def class_boxes(*segmentations: Segmentation) -> list[Box | None]:
    """For each foreground class, the smallest box that holds it in all the segmentations."""
    per_layer = []
    for each in segmentations:
        for labels in map(each.classes_in, each.layers):
            axes = memory_order(labels)
            boxes = ndimage.find_objects(labels.transpose(axes), len(each.classes) - 1)
            per_layer.append([box and tuple(box[at] for at in np.argsort(axes)) for box in boxes])
    return [_union([box for box in boxes if box]) for boxes in zip(*per_layer, strict=True)]


def _union(boxes: list[Box]) -> Box | None:
    sides = zip(*boxes, strict=True)
    return tuple(slice(min(s.start for s in side), max(s.stop for s in side)) for side in sides) or None
