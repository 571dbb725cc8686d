"""How many values a scan may hold, and the smallest type that holds them."""

from collections.abc import Iterable, Sequence
from math import prod
from pathlib import Path

import numpy as np

from nestseg.errors import InputError
from nestseg.scans.damage import DamageError

MAX_PIXELS = 80_000_000
MAX_VALUES = 1_000_000_000
MAX_CHANNELS = 16
"""A longer axis that the file does not explain is not taken for channels."""
MAX_STATED_CHANNELS = 255


def describe(shape: Sequence[int | str]) -> str:
    return "×".join(map(str, shape))


def check_size(path: Path, grid: Sequence[int], channels: int = 1, are_stated: bool = False) -> None:
    """Refuse what a header claims, before anything is allocated. `are_stated` channels cannot be time."""
    grid = [int(length) for length in grid]
    if min(*grid, channels) < 1:
        raise DamageError(f"its size is {describe(grid)}")
    if prod(grid[:2]) > MAX_PIXELS or prod(grid) * int(channels) > MAX_VALUES:
        raise InputError(
            path,
            f"its header claims {describe(grid if channels == 1 else [*grid, channels])}, past the limit of "
            f"{MAX_PIXELS:,} pixels in a picture or slice and {MAX_VALUES:,} values in all",
            "Crop or downsample it; if it is not that large, the file is damaged",
        )
    if channels > MAX_CHANNELS and not are_stated:
        cause = f"has {channels:,} values in each pixel, and does not say whether they are channels or time"
        raise InputError(path, cause, "Save it as an OME-TIFF, or as a NIfTI with a unit of time")
    if channels > MAX_STATED_CHANNELS:
        cause = f"has {channels:,} channels, past the limit of {MAX_STATED_CHANNELS}"
        raise InputError(path, cause, "Save only those that are needed")


def time_series(path: Path, count: int) -> InputError:
    return InputError(
        path, f"is a time series of {count} images, not one scan", "Save the time point to segment as a file"
    )


def smallest_type(values: np.ndarray, integers: Sequence[type] = (np.uint8, np.uint16, np.int16)) -> np.dtype:
    """The first of `integers` or int32 that holds every value, or else float32."""
    low, high = values.min(), values.max()
    for candidate in (*integers, np.int32):
        limits: np.iinfo = np.iinfo(candidate)
        if limits.min <= float(low) and float(high) <= limits.max:
            if values.dtype.kind != "f" or np.array_equal(values, np.rint(values)):
                return np.dtype(candidate)
            break
    return np.dtype(np.float32)


def true_values(stored: np.ndarray, slope: float = 1.0, intercept: float = 0.0) -> np.ndarray:
    """Rescaled values in native byte order. They are 8-bit only if the file's are."""
    if stored.dtype.kind not in "buif":
        raise DamageError(f"its values are of type {stored.dtype}, not real numbers")
    if (slope, intercept) != (1, 0):
        stored = stored * np.float64(slope) + np.float64(intercept)
    elif stored.dtype.kind == "b":
        return stored.astype(np.uint8)
    elif stored.dtype.kind != "f" and stored.itemsize <= 2:
        return stored.astype(stored.dtype.newbyteorder("="), copy=False)
    with np.errstate(over="ignore"):
        return stored.astype(smallest_type(stored, (np.int16, np.uint16)), copy=False)


def gather(slices: Iterable[np.ndarray], count: int) -> np.ndarray:
    """Stack slices on a new first axis as they arrive, widening the type only when one needs it."""
    stack = np.empty(0)
    for index, values in enumerate(slices):
        if index == 0:
            stack = np.empty((count, *values.shape), values.dtype)
        elif not np.can_cast(values.dtype, stack.dtype):
            wider = np.empty(stack.shape, common_type(stack[:index], values))
            wider[:index] = stack[:index]
            stack = wider
        stack[index] = values
    return stack


def common_type(*arrays: np.ndarray) -> np.dtype:
    """The smallest type that holds the values of all the arrays."""
    if len({array.dtype for array in arrays}) == 1:
        return arrays[0].dtype
    if any(array.dtype.kind == "f" for array in arrays):
        return np.dtype(np.float32)
    extremes = np.array([(array.min(), array.max()) for array in arrays], np.int64)
    return smallest_type(extremes, (np.int16, np.uint16))
