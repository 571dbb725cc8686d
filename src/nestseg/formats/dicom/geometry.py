"""From the positions of slices to a regular grid that keeps each in its true place."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil
from pathlib import Path

import numpy as np

from nestseg.errors import InputError
from nestseg.formats.dicom.frames import Frame
from nestseg.scans.scan import LPS_TO_RAS
from nestseg.scans.values import check_size

log = logging.getLogger(__name__)

SAME_PLACE = 0.005  # millimetres
ROUNDING = 0.1  # of a slice step
MAX_GAP = 4.5  # in usual steps: three missing slices in a row
MAX_GROWTH = 8  # grid slices for each acquired one


@dataclass(frozen=True)
class Grid:
    affine: np.ndarray
    positions: np.ndarray
    """The fractional index of each acquired slice, rising from 0 to `count - 1`."""

    @property
    def count(self) -> int:
        return round(self.positions[-1]) + 1

    @property
    def is_even(self) -> bool:
        return np.array_equal(self.positions, np.arange(self.count))

    def resample(self, slices: Iterator[np.ndarray], nearest: bool) -> Iterator[np.ndarray]:
        """The grid's slices, each from the two acquired ones around it."""
        below, above, passed = next(slices), next(slices), 0
        for index in range(self.count):
            while index > self.positions[passed + 1]:
                below, above, passed = above, next(slices), passed + 1
            start, end = self.positions[passed : passed + 2]
            share = (index - start) / (end - start)
            if nearest or share in (0, 1):
                yield above if share > 0.5 else below
            else:
                blend = below * (1 - share) + above * share
                is_whole = below.dtype.kind != "f" and above.dtype.kind != "f"
                yield np.rint(blend).astype(np.result_type(below, above)) if is_whole else blend.astype("f4")


def same_plane(one: Frame, other: Frame) -> bool:
    """Whether two frames are parallel, and alike in size and spacing."""
    if one.directions is None or other.directions is None or one.size != other.size:
        return False
    spacings = np.array([frame.pixel_spacing or (1, 1) for frame in (one, other)])
    return np.abs(one.directions - other.directions).max() < 1e-3 and np.allclose(spacings, spacings[0], 1e-3)


def heights(path: Path, frames: list[Frame]) -> np.ndarray | None:
    """Millimetres along the frames' common normal, or None if they have no place in the patient."""
    if any(frame.origin is None for frame in frames):
        return None
    if not all(same_plane(frames[0], frame) for frame in frames):
        raise InputError(
            path, "its frames differ in direction or size", "Export one stack of parallel slices"
        )
    return np.array([frame.origin for frame in frames]) @ _normal(frames[0])


def arrange(path: Path, frames: list[Frame]) -> tuple[list[Frame], Grid | None]:
    """An image's frames in order, with their grid unless they are a single picture or a cine."""
    along = heights(path, frames)
    if along is None or np.ptp(along) <= SAME_PLACE:
        if len({frame.path for frame in frames}) > 1:
            raise InputError(path, "its images lie side by side, not in a stack", "Name each file instead")
        return frames, None
    frames, gaps = [frames[index] for index in along.argsort()], np.diff(np.sort(along))
    if gaps.min() <= SAME_PLACE:
        raise InputError(
            path,
            "has several images at each position, where one volume is needed",
            "Export one time point alone",
        )
    grid = lay_out(path, frames[0], np.array([frame.origin for frame in frames]))
    if not grid.is_even:
        spread = f"its slices lie {gaps.min():.2f} to {gaps.max():.2f} mm apart"
        usual = max(float(np.median(gaps)), *(frame.thickness for frame in frames))
        if gaps.max() > MAX_GAP * usual or grid.count > MAX_GROWTH * len(frames):
            raise InputError(
                path, f"{spread}, too uneven to fill in", "Copy the missing slices, or export it again"
            )
        log.warning("%s: %s; they keep their true positions, and the gaps are filled in", path, spread)
    return frames, grid


def lay_out(path: Path, first: Frame, origins: np.ndarray, claimed_step: float | None = None) -> Grid:
    """The grid of frames like `first` at rising `origins`. Under gantry tilt its affine is sheared."""
    assert first.directions is not None
    positions, step = np.zeros(1), _normal(first) * first.slice_step
    if len(origins) > 1:
        positions = _positions((origins - origins[0]) @ _normal(first), claimed_step)
        step = (origins[-1] - origins[0]) / positions[-1]
    down, across = first.pixel_spacing or (1, 1)
    affine = np.eye(4)
    affine[:3] = np.transpose([first.directions[0] * across, first.directions[1] * down, step, origins[0]])
    if np.abs(np.linalg.solve(affine[:3, :3], (origins - origins[0]).T)[:2]).max() > 0.5:
        raise InputError(
            path, "its slices are shifted sideways from one another", "Export one straight stack"
        )
    grid = Grid(LPS_TO_RAS @ affine, positions)
    check_size(path, (*first.size, grid.count), first.header.get("SamplesPerPixel") or 1)
    return grid


def _positions(along: np.ndarray, claimed_step: float | None) -> np.ndarray:
    """Whole indices if one step explains all gaps; otherwise a grid as fine as the smallest gap."""
    gaps = np.diff(along)
    for step in filter(None, (claimed_step, np.median(gaps[gaps < 1.5 * gaps.min()]))):
        whole = np.concatenate([[0], np.rint(gaps / step).clip(1).cumsum()])
        fits_step = abs(along[-1] / whole[-1] / step - 1) < ROUNDING
        if fits_step and np.abs(along / along[-1] * whole[-1] - whole).max() < ROUNDING:
            return whole
    return along / along[-1] * ceil(along[-1] / gaps.min() + 0.01)


def _normal(frame: Frame) -> np.ndarray:
    assert frame.directions is not None
    return np.cross(*frame.directions)
