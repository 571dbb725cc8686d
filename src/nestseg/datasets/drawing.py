"""Reading a case's mask, from one file or many, as codes on one grid."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from nestseg.datasets.census import Census, colour_codes, take_census
from nestseg.datasets.listing import Entry
from nestseg.errors import InputError
from nestseg.scans import Scan, align, read_mask

ROUNDING = 0.1
"""nibabel stores floats in 8 bits by scaling them, which turns the label 1 into 1.004."""


def read_drawing(entry: Entry, label_names: Mapping[int, str], grid: Scan | None) -> tuple[Scan, Census]:
    """The mask as a scan of codes, on `grid` or, without one, on its own."""
    if entry.structures or entry.file_per_object:
        return _compose(entry, label_names, grid or read_mask(entry.masks[0]))
    mask = entry.scans[1] if entry.scans else read_mask(entry.masks[0])
    codes = _codes(mask, grid, mask.source or entry.subject)
    census = take_census(codes, lossy=mask.lossy, has_palette=mask.palette is not None)
    census.names = dict(mask.label_names or {})
    if mask.palette is not None:
        colours = colour_codes(np.asarray(mask.palette)).tolist()
        census.palette = {value: colours[value] for value in census.values if value < len(colours)}
    return replace(grid or mask, array=codes), census


def _codes(mask: Scan, grid: Scan | None, path: Path | str) -> np.ndarray:
    array = mask.array if grid is None else align(mask, grid)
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
        raise InputError(path, f"holds the negative label {array.min():g}", "Use 0 for the background")
    if array.dtype != np.uint8:
        array = array.astype(np.min_scalar_type(int(array.max())))
    if array.ndim == (3 if (grid or mask).is_volume else 2):
        return array
    if array.shape[-1] != 3 or (array.dtype != np.uint8 and (array != array[..., :1]).any()):
        raise InputError(path, f"has {array.shape[-1]} channels", "Save the mask with one label per pixel")
    return colour_codes(array)


def _compose(entry: Entry, label_names: Mapping[int, str], grid: Scan) -> tuple[Scan, Census]:
    """Paint each file's region in its own number. Where regions overlap, the smaller wins."""
    value_of = {name: value for value, name in label_names.items()}
    values = [value_of.get(name) for name in entry.structures] or list(range(1, len(entry.masks) + 1))
    regions, ink = [], 1
    for path, value in zip(entry.masks, values, strict=True):
        if value:
            mask = read_mask(path)
            codes = _codes(mask, grid, path)
            may_be_soft = mask.lossy or (not mask.is_volume and codes.max() == 255)
            inside = codes > 127 if may_be_soft else codes != 0
            ink = max(ink, int(codes.max()))
            regions.append((np.count_nonzero(inside), value, np.packbits(inside)))
    painted = np.zeros(grid.shape, np.min_scalar_type(max(value or 0 for value in values)))
    for _, value, bits in sorted(regions, key=lambda region: -region[0]):
        painted[np.unpackbits(bits, count=painted.size).view(bool).reshape(grid.shape)] = value
    return replace(grid, array=painted), replace(take_census(painted), ink=ink)
