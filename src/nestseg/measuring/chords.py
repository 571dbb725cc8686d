"""The geometry of many objects at once, from their chords: unbroken runs of voxels along a row.

The cost follows the objects' surface, not their number. Grids are (plane, row, column), and `steps` has a
column for one step along each of those axes, or along the last two for flat objects.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

CALIPER_ANGLES = np.radians(np.arange(180))  # half a degree off shortens a diameter by 0.004%
CACHED_CHORDS = 2**14
"""The caliper goes over this many at a time, since they fit the CPU's cache."""
SAMPLED_DIRECTIONS = 4000


@dataclass(frozen=True)
class Chords:
    """Sorted by object, and then in C order."""

    firsts: np.ndarray
    lengths: np.ndarray
    owners: np.ndarray
    """Each one's object, counted from 0."""

    def total(self, values: np.ndarray) -> np.ndarray:
        """The sum of a value for each chord, over each object."""
        return np.bincount(self.owners, values)

    @cached_property
    def starts(self) -> np.ndarray:
        """Each object's first chord."""
        return np.flatnonzero(np.diff(self.owners, prepend=-1))

    @cached_property
    def voxels(self) -> np.ndarray:
        return self.total(self.lengths)

    @cached_property
    def lasts(self) -> np.ndarray:
        return self.firsts + np.outer(self.lengths - 1, (0, 0, 1))

    @cached_property
    def centres(self) -> np.ndarray:
        middles = (self.firsts + self.lasts) / 2
        return np.stack([self.total(self.lengths * axis) / self.voxels for axis in middles.T], 1)

    def touch_border(self, shape: tuple[int, ...]) -> np.ndarray:
        """Of a grid of this shape, which has two axes for flat objects."""
        firsts, lasts = self.firsts[:, -len(shape) :], self.lasts[:, -len(shape) :]
        return self.total(((firsts == 0) | (lasts + 1 == shape)).any(1)) > 0

    def axes(self, steps: np.ndarray) -> np.ndarray:
        """The axes of the ellipse or ellipsoid with the same second moments, the shortest first."""
        offsets = ((self.firsts + self.lasts) / 2 - self.centres[self.owners]).T[-len(steps) :]
        moments = np.array([[self.total(self.lengths * a * b) for a in offsets] for b in offsets])
        moments[-1, -1] += self.total((self.lengths.astype(float) ** 3 - self.lengths) / 12)
        variances = np.linalg.eigvalsh(steps @ (moments / self.voxels).T @ steps.T)
        variances[variances < 1e-12 * variances[:, -1:]] = 0  # rounding, in a straight line
        return 2 * np.sqrt((len(steps) + 2) * variances)

    def diameters(self, steps: np.ndarray) -> np.ndarray:
        """Turn a caliper around every plane of every object, and keep each object's widest reading."""
        sections = np.flatnonzero(np.diff(self.owners, prepend=-1) | np.diff(self.firsts[:, 0], prepend=-1))
        ends = np.stack([self.firsts[:, 1:], self.lasts[:, 1:]], axis=1).reshape(-1, 2).astype(float)
        flat_steps = np.linalg.qr(steps[:, -2:], mode="r")  # the same lengths and angle, within the plane
        reaches = np.stack([np.cos(CALIPER_ANGLES), np.sin(CALIPER_ANGLES)], axis=1) @ flat_steps
        cuts = np.flatnonzero(np.diff(sections // CACHED_CHORDS)) + 1
        parts = zip(np.split(ends, 2 * sections[cuts]), np.split(2 * sections, cuts), strict=True)
        widest = np.concatenate([_widest(points, starts - starts[0], reaches) for points, starts in parts])
        return np.maximum.reduceat(widest, np.searchsorted(sections, self.starts))

    def boundaries(self, steps: np.ndarray) -> np.ndarray:
        """Perimeters or surface areas, by Crofton's formula: from how often lines of voxels enter an object.

        Counting the voxels' own edges would make a disc's perimeter 27% too long at any resolution.
        """
        dims = len(steps)
        shifts = np.array([shift for shift in product((-1, 0, 1), repeat=dims) if shift > (0,) * dims])
        lines = shifts @ steps.T
        gaps = abs(np.linalg.det(steps)) / np.linalg.norm(lines, axis=1)
        entries = self.voxels - self._overlaps(np.pad(shifts, [(0, 0), (3 - dims, 0)]))
        return (np.pi if dims == 2 else 4) * (_shares_of_directions(lines) * gaps) @ entries

    def _overlaps(self, shifts: np.ndarray) -> np.ndarray:
        """For each shift, how many of each object's voxels land in that object."""
        sides = self.lasts.max(0) + 2  # with a gap, so that no shift leads into another row or object
        strides = np.array([sides[1] * sides[2], sides[2], 1])
        places = self.owners * sides.prod() + self.firsts @ strides
        earlier = self.lengths.cumsum() - self.lengths

        def voxels_before(place: np.ndarray) -> np.ndarray:
            chord = (np.searchsorted(places, place, "right") - 1).clip(0)
            return earlier[chord] + (place - places[chord]).clip(0, self.lengths[chord])

        moved = (places + shift for shift in shifts @ strides)
        return np.array([self.total(voxels_before(at + self.lengths) - voxels_before(at)) for at in moved])


def _widest(points: np.ndarray, starts: np.ndarray, reaches: np.ndarray) -> np.ndarray:
    """The greatest width of each group of pixels, from edge to edge, along any of the directions."""
    widest = np.zeros(len(starts))
    for reach in reaches:
        along = points @ reach
        width = np.maximum.reduceat(along, starts) - np.minimum.reduceat(along, starts)
        widest = np.maximum(widest, width + abs(reach).max())
    return widest


def _shares_of_directions(lines: np.ndarray) -> np.ndarray:
    """The share of all directions that lies nearest to each line."""
    spread = (np.arange(SAMPLED_DIRECTIONS) + 0.5) / SAMPLED_DIRECTIONS
    if lines.shape[1] == 2:
        directions = np.stack([np.cos(np.pi * spread), np.sin(np.pi * spread)])
    else:
        turns, radii = np.pi * (3 - 5**0.5) * np.arange(SAMPLED_DIRECTIONS), np.sqrt(1 - spread**2)
        directions = np.stack([radii * np.cos(turns), radii * np.sin(turns), spread])
    nearest = abs(lines / np.linalg.norm(lines, axis=1, keepdims=True) @ directions).argmax(0)
    return np.bincount(nearest, minlength=len(lines)) / SAMPLED_DIRECTIONS
