"""Arrays whose axes have letters, as microscopes give them.

X, Y and Z are space, T is time, C, S and E are channels, colours and wavelengths, and I and Q are pages that
the file does not explain. Any other axis is given by its name, and refused.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import isfinite, prod
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from nestseg.errors import InputError
from nestseg.scans.scan import Scan, from_pages
from nestseg.scans.values import MAX_CHANNELS, check_size, describe

T = TypeVar("T")
NARROWEST_PICTURE = 5
CHANNELS, PAGES = ("C", "E", "S"), ("Z", "I", "Q")
ORDER = ("T", *PAGES, "Y", "X", *CHANNELS)


class Calibration(NamedTuple):
    """Millimetres, and seconds between frames, where the file says."""

    across: float | None = None
    down: float | None = None
    step: float | None = None
    interval: float | None = None


def ends_in_channels(shape: Sequence[int]) -> bool:
    """Whether the last of three or more axes without letters is too short to be a picture's width."""
    if len(shape) < 3:
        return False
    side, last = min(shape[-3:-1]), shape[-1]
    return side > last and (last < NARROWEST_PICTURE or (last <= MAX_CHANNELS and side >= 4 * last))


def frame_count(path: Path, axes: Sequence[str], shape: Sequence[int], as_mask: bool = False) -> int:
    """The number of pictures, once the axes have been checked, and the sizes against the limits."""
    sizes = [(axis, length) for axis, length in zip(axes, shape, strict=True) if length != 1]
    if others := [f"{length} along its {axis} axis" for axis, length in sizes if axis not in ORDER]:
        cause = f"has {' and '.join(others)}, which is not space, time or channels"
        raise InputError(path, cause, "Export each as an image of its own, or combine them first")
    pages = [length for axis, length in sizes if axis in PAGES]
    times, rows, columns = (dict(sizes).get(axis, 1) for axis in "TYX")
    channels = prod(length for axis, length in sizes if axis in CHANNELS)
    grid = [rows, columns, *pages] + [times] * (times != 1)
    check_size(path, grid, channels, are_stated=as_mask or any(axis in CHANNELS for axis in axes))
    if len(pages) > 1:
        cause = f"has axes of {describe(pages)} pictures, and does not say which is depth, time or channels"
        raise InputError(path, cause, "Save it as an ImageJ hyperstack or an OME-TIFF")
    if times > 1 and 1 in (rows, columns) and not pages:
        raise InputError(path, "is one line scanned over time, not a picture", "Leave it out")
    return prod(grid[2:])


def as_frames(array: np.ndarray, axes: Sequence[str]) -> np.ndarray:
    """(pictures, rows, columns, channels), with the pictures of each time point together."""
    sizes = list(zip(axes, array.shape, strict=True))
    ranks = [ORDER.index(axis) if axis in ORDER else 0 for axis in axes]
    channels = prod(length for axis, length in sizes if axis in CHANNELS)
    ordered = array.transpose(np.argsort(ranks, kind="stable"))
    return ordered.reshape(-1, dict(sizes).get("Y", 1), dict(sizes).get("X", 1), channels)


def calibrated(
    frames: np.ndarray, sizes: Mapping[str, int], calibration: Calibration, names: Sequence[str]
) -> Scan:
    """The scan of (pictures, rows, columns[, channels]), which came from axes of `sizes`."""
    across, down, step, interval = (abs(size) if size and isfinite(size) else None for size in calibration)
    pages = frames.reshape(sizes.get("T", 1), -1, *frames.shape[1:])
    if is_section(sizes):
        pages, down = pages.swapaxes(1, 2), step
    scan = from_pages(pages, (down, across) if down and across else None, step, interval)
    return replace(scan, channel_names=tuple(names) if len(names) == scan.channels and any(names) else ())


def is_section(sizes: Mapping[str, int]) -> bool:
    """One line scanned at each depth, an XZ scan, is a picture whose rows are the depths."""
    return sizes.get("Y", 1) == 1 < sizes.get("Z", 1)


def has_pictures(path: Path, axes: Sequence[str], shape: Sequence[int]) -> bool:
    """Whether the scan will be several pictures."""
    sizes = dict(zip(axes, shape, strict=True))
    return frame_count(path, axes, shape) > (sizes["Z"] if is_section(sizes) else 1)


def chosen(path: Path, images: Sequence[T], image: int | None) -> T:
    """One of a file's positions or series."""
    if image is None and len(images) > 1:
        cause = f"holds {len(images)} separate images, where one is needed"
        raise InputError(path, cause, "Save each as a file of its own, such as an OME-TIFF")
    return images[image or 0]
