"""A segmentation as the arrays that files hold."""

from dataclasses import replace

import numpy as np

from nestseg.labels.legend import class_labels
from nestseg.labels.segmentation import Segmentation
from nestseg.scans import Scan
from nestseg.scans.values import smallest_type


def on_grid(array: np.ndarray, like: Scan) -> Scan:
    """Whole numbers in a type that every viewer opens."""
    if array.shape[: len(like.shape)] != like.shape:
        raise ValueError(f"An array of shape {array.shape} does not lie on a grid of {like.shape}")
    if array.dtype not in (np.uint8, np.uint16):
        array = array.astype(smallest_type(array), copy=False)
    return replace(like, array=array, palette=None)


def in_values(segmentation: Segmentation, labels: np.ndarray, values: list[int] | None = None) -> Scan:
    """Class indices as the `values`, or else as the classes' own."""
    table = np.array(values or [label.value or 0 for label in class_labels(segmentation)])
    table = table.astype(smallest_type(table))
    if labels.ndim == 2:
        return on_grid(table[labels], segmentation.grid)
    # Files have the first axis fastest. Reordering plane by plane stays within the cache.
    array = np.empty(labels.shape, table.dtype, order="F")
    for j in range(labels.shape[1]):
        array[:, j] = table.take(labels[:, j])
    return on_grid(array, segmentation.grid)


def as_one_hot(mask: Scan) -> Scan:
    """For channels that a file says are no colours. Three that are 0 or 255 would be taken for them."""
    if mask.channels == 3 and np.isin(mask.array, (0, mask.array.max())).all():
        return replace(mask, array=(mask.array > 0).view(np.uint8))
    return mask
