"""Scores of masks that are given as arrays of class indices."""

from dataclasses import replace

import numpy as np

from nestseg.labels import MaskClass, Segmentation
from nestseg.metrics.case import METRICS, score_case
from nestseg.scans import Scan

PERFECT = dict.fromkeys(METRICS, 1) | {"hd95": 0, "count_error": 0}


def score_arrays(
    name,
    predicted,
    reference,
    class_count,
    spacing=None,
    *,
    undrawn=(),
    predicted_objects=None,
    reference_objects=None,
    **options,
):
    """`spacing` may be a matrix, whose columns are the steps along the axes."""
    if reference.ndim == 2:
        grid = Scan(reference, pixel_spacing=None if spacing is None else tuple(spacing))
    else:
        affine, steps = np.eye(4), np.ones(3) if spacing is None else np.array(spacing)
        affine[:3, :3] = np.diag(steps) if steps.ndim == 1 else steps
        grid = Scan(reference, affine, has_nominal_spacing=spacing is None)
    classes = [MaskClass(value=value) for value in range(class_count)]
    guess, truth = (
        Segmentation.from_labels(grid, classes, labels.astype(np.uint8), objects)
        for labels, objects in ((predicted, predicted_objects), (reference, reference_objects))
    )
    return score_case(name, guess, replace(truth, undrawn=tuple(undrawn)), **options)
