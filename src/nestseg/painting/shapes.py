"""From the points of a gesture to the pixels that it covers. Points are (row, column), counted from the
corner of the first pixel."""

from itertools import pairwise

import numpy as np
from PIL import Image, ImageDraw


def brushed(points: np.ndarray, radii: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The trace of a round brush. It has a radius for each axis, since pixels need not be square."""
    covered = line(points, shape)
    for start, end in pairwise([points[0], *points]):
        corners = np.minimum(start, end) - radii, np.maximum(start, end) + radii + 1
        box = tuple(map(slice, *(corner.clip(0, shape).astype(int) for corner in corners)))
        down, across = ((np.r_[box[axis]] + 0.5 - start[axis]) / radii[axis] for axis in (0, 1))
        down, way = down[:, None], (end - start) / radii
        along = ((down * way[0] + across * way[1]) / (way @ way or 1)).clip(0, 1)
        covered[box] |= (down - along * way[0]) ** 2 + (across - along * way[1]) ** 2 <= 1
    return covered


def line(points: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """One pixel wide. Pixels that share an edge cannot lead across it."""
    picture = Image.new("1", (shape[1], shape[0]))
    ImageDraw.Draw(picture).line(_pixels(np.vstack([points, points[-1:]])), 1)
    return np.array(picture)


def outlined(points: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """An outline, closed and filled."""
    picture = Image.new("1", (shape[1], shape[0]))
    ImageDraw.Draw(picture).polygon(_pixels(np.vstack([points, points[:1]])), 1)
    return np.array(picture)


def _pixels(points: np.ndarray) -> list[int]:
    return np.floor(points[:, ::-1]).astype(int).ravel().tolist()
