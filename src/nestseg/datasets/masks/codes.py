"""A mask's pixels as codes on its image's grid."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from nestseg.datasets.masks.terms import Terms
from nestseg.datasets.masks.values import WHITE_16_BIT, colour_codes
from nestseg.datasets.options import DataOptions
from nestseg.errors import InputError
from nestseg.formats import read_labels
from nestseg.labels import Segmentation
from nestseg.scans import Scan, align

ROUNDING = 0.1
"""nibabel stores floats in 8 bits by scaling them, which turns the label 1 into 1.004."""


def read_codes(path: Path, grid: Scan, options: DataOptions) -> tuple[np.ndarray, Scan]:
    """Also the file, as it was read."""
    scan = on_top(read_labels(path))
    return codes_of(scan, grid, options), scan


def on_top(mask: Scan | Segmentation) -> Scan:
    """A mask as bare values: its objects' numbers, or else its classes' values."""
    if isinstance(mask, Scan):
        return mask
    return replace(mask.grid, array=mask.values if mask.objects is None else mask.objects, channel_names=())


def codes_of(mask: Scan, grid: Scan, options: DataOptions) -> np.ndarray:
    array = mask.array if mask is grid else align(mask, grid, nifti_axes=options.nifti_axes)
    path = mask.source or "The mask"
    if array.dtype.kind == "f":
        whole = np.rint(array)
        if not np.isfinite(whole).all() or np.abs(array - whole).max() > ROUNDING:
            raise InputError(
                path,
                "holds values that are not whole numbers",
                "Save labels, not probabilities, and resample them by nearest neighbour",
            )
        array = whole
    if array.dtype.kind in "if" and array.min() < 0:
        stated = Terms.of(f"{options.background},{options.unlabelled}").codes
        for value in map(int, np.unique(array[array < 0])):
            if value & WHITE_16_BIT not in stated:
                remedy = f"Pass --unlabelled={value} or --background={value}, whichever it stands for"
                raise InputError(path, f"holds the negative label {value}", remedy)
        array = np.where(array < 0, array.astype(np.int64) & WHITE_16_BIT, array)
    if array.dtype != np.uint8:
        array = array.astype(np.min_scalar_type(int(array.max())))
    if array.ndim == len(grid.shape):
        return array
    if array.shape[-1] != 3 or (array.dtype != np.uint8 and (array != array[..., :1]).any()):
        remedy = (
            "Save one label per pixel or, for a class in each channel, files such as masks/CASE/CLASS.tif"
        )
        raise InputError(path, f"has {array.shape[-1]} channels", remedy)
    return colour_codes(array)
