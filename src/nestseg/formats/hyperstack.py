"""Arrays whose axes have letters, as microscopes give them: X, Y, channels C and S, and Z or time."""

from collections.abc import Sequence
from dataclasses import replace
from math import isfinite, prod
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from nestseg.errors import InputError
from nestseg.scans.scan import Scan, from_frames
from nestseg.scans.values import MAX_CHANNELS, check_size, time_series

T = TypeVar("T")
NARROWEST_PICTURE = 5


class Calibration(NamedTuple):
    """Millimetres, where the file says."""

    across: float | None = None
    down: float | None = None
    step: float | None = None


def ends_in_channels(shape: Sequence[int]) -> bool:
    """Whether the last of three or more axes without letters is too short to be a picture's width."""
    if len(shape) < 3:
        return False
    side, last = min(shape[-3:-1]), shape[-1]
    return side > last and (last < NARROWEST_PICTURE or (last <= MAX_CHANNELS and side >= 4 * last))


def frame_count(path: Path, axes: Sequence[str], shape: Sequence[int], as_mask: bool = False) -> int:
    """The number of pictures, once the sizes have been checked against the limits."""
    sizes = list(zip(axes, shape, strict=True))
    stacked = [(axis, length) for axis, length in sizes if axis not in ("X", "Y", "C", "S") and length > 1]
    channels = prod(length for axis, length in sizes if axis in ("C", "S"))
    grid = [dict(sizes).get(axis, 1) for axis in "YX"] + [length for _, length in stacked]
    check_size(path, grid, channels, are_stated=as_mask or "C" in axes or "S" in axes)
    if len(stacked) > 1:
        raise time_series(path, dict(stacked).get("T", stacked[0][1]))
    return prod(grid[2:])


def as_frames(array: np.ndarray, axes: Sequence[str]) -> np.ndarray:
    """(frames, rows, columns, channels)."""
    rank = {"Y": 1, "X": 2, "C": 3, "S": 4}
    sizes = dict(zip(axes, array.shape, strict=True))
    ordered = array.transpose(sorted(range(len(axes)), key=lambda at: rank.get(axes[at], 0)))
    return ordered.reshape(-1, sizes.get("Y", 1), sizes.get("X", 1), sizes.get("C", 1) * sizes.get("S", 1))


def calibrated(frames: np.ndarray, calibration: Calibration, names: Sequence[str]) -> Scan:
    """The scan of (frames, rows, columns[, channels])."""
    across, down, step = (abs(size) if size and isfinite(size) else None for size in calibration)
    scan = from_frames(frames, (down, across) if down and across else None, step)
    return replace(scan, channel_names=tuple(names) if len(names) == scan.channels and any(names) else ())


def chosen(path: Path, images: Sequence[T], image: int | None) -> T:
    """One of a file's positions or series."""
    if image is None and len(images) > 1:
        cause = f"holds {len(images)} separate images, where one is needed"
        raise InputError(path, cause, "Save each as a file of its own, such as an OME-TIFF")
    return images[image or 0]
