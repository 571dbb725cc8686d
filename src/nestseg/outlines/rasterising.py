"""Polygons to pixels. Points are (x, y), and the pixel in column x covers x to x + 1."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from nestseg.scans.damage import DamageError

FARTHEST = 1e9
ON_EDGE = 0.01
"""In pixels: files round their coordinates."""


@dataclass(frozen=True, eq=False)
class Polygon:
    """Closed rings. A pixel is inside when an odd number of them surround its centre."""

    starts: np.ndarray
    ends: np.ndarray
    """Each edge's two points, n×2."""
    page: int | None = None
    """The slice of a volume, from 0. None is every slice."""

    @classmethod
    def of(cls, rings: Sequence[ArrayLike], page: int | None = None) -> "Polygon":
        arrays = [_points(ring) for ring in rings]
        ends = np.concatenate([part for ring in arrays for part in (ring[1:], ring[:1])])
        return cls(np.concatenate(arrays), ends, page)

    @property
    def has_area(self) -> bool:
        """False if all points lie on one line."""
        offsets = self.starts - self.starts[:1]
        if len(offsets) < 3:
            return False
        x, y = offsets[np.abs(offsets).argmax() // 2]
        return bool(np.abs(offsets @ (y, -x)).max() > 1e-9)


def _points(ring: ArrayLike) -> np.ndarray:
    points = np.asarray(ring, float)
    if not points.size:
        return points.reshape(0, 2)
    if points.ndim != 2 or points.shape[1] < 2 or not np.abs(points).max() < FARTHEST:
        raise DamageError("a shape's points are not pairs of ordinary numbers")
    return points[:, :2]


def ellipse(centre: ArrayLike, radii: Sequence[float]) -> np.ndarray:
    """A ring that keeps within 0.002 pixels of the curve. Each quarter has as many points."""
    quarter = int(min(13 * max(*radii, 1) ** 0.5, 2000))
    angles = (np.arange(4 * quarter) + 0.5) * (np.pi / 2 / quarter)
    return np.asarray(centre) + np.transpose([np.cos(angles), np.sin(angles)]) * radii


def rectangle(left: float, top: float, right: float, bottom: float) -> np.ndarray:
    return np.array([(left, top), (right, top), (right, bottom), (left, bottom)])


def fill(polygon: Polygon, box: Sequence[int]) -> np.ndarray:
    """The pixels of (left, top, right, bottom) that are inside, as rows.

    As in ImageJ, a centre exactly on a right or a lower edge is inside, and one on a left or an upper edge
    is not. So polygons that share an edge share no pixel, and leave none out.
    """
    left, top, right, bottom = box
    width, height = right - left, bottom - top
    starts, steps = polygon.starts - (left - 0.5, top - 0.5), polygon.ends - polygon.starts
    # Centres now lie at 1, 2, 3…, so rounding down gives the first pixel past a point.
    rows = np.array([starts[:, 1], polygon.ends[:, 1] - (top - 0.5)])
    rows = np.minimum(np.maximum(rows, 0), height).astype(np.intp)
    edge, row = _ranges(rows.min(axis=0), rows.max(axis=0))
    (x, y), (dx, dy) = starts[edge].T, steps[edge].T
    column = np.minimum(np.maximum(x + (row + 1 - y) * dx / dy + 1e-9, 0), width).astype(np.intp)
    # Each row is crossed an even number of times, so the crossings part the box into runs: out, in, out…
    crossings = np.concatenate([[0], np.sort(row * width + column), [width * height]])
    is_inside = np.zeros(len(crossings) - 1, bool)
    is_inside[1::2] = True
    return is_inside.repeat(crossings[1:] - crossings[:-1]).reshape(height, width)


def mark_edges(inside: np.ndarray, polygon: Polygon, box: Sequence[int]) -> None:
    """Add the pixels whose centres lie on an edge to what `fill` gave."""
    starts, steps = polygon.starts - box[:2] - 0.5, polygon.ends - polygon.starts
    is_between = (np.abs(steps) < ON_EDGE) & (np.abs(starts - np.rint(starts)) > 2 * ON_EDGE)
    is_kept = ~(is_between[:, 0] | is_between[:, 1])  # an edge along a border of pixels meets no centre
    if not is_kept.any():
        return
    starts, steps = starts[is_kept], steps[is_kept]
    every, size = np.arange(len(starts)), np.array(inside.shape[::-1])
    axis = np.abs(steps).argmax(axis=1)
    start, step = starts[every, axis], steps[every, axis]
    first = np.ceil(np.minimum(start, start + step) - ON_EDGE).clip(0, size[axis])
    last = np.floor(np.maximum(start, start + step) + ON_EDGE + 1).clip(0, size[axis])
    edge, along = _ranges(first.astype(np.intp), last.astype(np.intp))
    share = (along - start[edge]) / np.where(step, step, 1)[edge]
    points = starts[edge] + share[:, None] * steps[edge]
    centres = np.rint(points)
    is_near = (np.abs(points - centres) <= ON_EDGE) & (centres >= 0) & (centres < size)
    x, y = centres[is_near[:, 0] & is_near[:, 1]].astype(np.intp).T
    inside[y, x] = True


def box_round(inside: np.ndarray) -> tuple[slice, ...]:
    """Each axis is searched within the earlier ones' bounds, which is many times quicker than SciPy."""
    box = [slice(None)] * inside.ndim
    for axis in range(inside.ndim):
        found = np.flatnonzero(inside[tuple(box)].any(axis=tuple({*range(inside.ndim)} - {axis})))
        box[axis] = slice(found[0], found[-1] + 1)
    return tuple(box)


def _ranges(firsts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Many ranges end to end: which range each number belongs to, and the number."""
    counts = stops - firsts
    owner = np.arange(len(counts)).repeat(counts)
    return owner, np.arange(len(owner)) + (stops - counts.cumsum())[owner]
