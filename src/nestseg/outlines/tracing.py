"""Pixels to polygons, along the pixels' borders, so that rasterising them gives the same pixels."""

from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, connected_components
from skimage.measure import label

Rings = list[np.ndarray]
"""The outer ring of a connected piece and then its holes, as whole (x, y), without a closing point."""

TOP, RIGHT, BOTTOM, LEFT = range(4)
CORNERS = np.array([(0, 0), (1, 0), (1, 1), (0, 1)])
"""Where each side of a pixel starts, going round it clockwise."""


def trace(picture: np.ndarray, keyholes: bool = False) -> dict[int, list[Rings]]:
    """The pieces of each value other than 0. No ring touches itself, as GeoJSON's readers demand.

    With `keyholes` a piece is one ring, which reaches its holes through cuts of no width.
    """
    rows, columns = (np.flatnonzero(picture.any(axis=axis)) for axis in (1, 0))
    if not len(rows):
        return {}
    values = np.pad(picture[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1], 1)
    pieces = label(values, connectivity=1)
    sides = _open_sides(pieces)
    corners, bounds = _rings(pieces, sides, keyholes)
    if keyholes and len(bounds) - 1 > pieces.max():
        corners, bounds = _rings(pieces, _with_cuts(pieces, sides, corners, bounds), keyholes)
    points = _points(corners, pieces) + np.array([columns[0] - 1, rows[0] - 1])
    pixels = corners[bounds[:-1]] // 4
    found: dict[int, dict[int, Rings]] = {}
    owners = zip(values.flat[pixels].tolist(), pieces.flat[pixels].tolist(), strict=True)
    for (value, piece), (start, stop) in zip(owners, pairwise(bounds), strict=True):
        found.setdefault(int(value), {}).setdefault(piece, []).append(points[start:stop])
    return {value: list(found[value].values()) for value in sorted(found)}


def _steps(pieces: np.ndarray) -> np.ndarray:
    """From a pixel's flat index to that of its neighbour beyond each side."""
    return np.array([-pieces.shape[1], 1, pieces.shape[1], -1])


def _open_sides(pieces: np.ndarray) -> np.ndarray:
    """Each side of a pixel that borders on something else, as 4 × pixel + side, in rising order."""
    flat, found = pieces.ravel(), []
    for step, before, after in ((1, RIGHT, LEFT), (pieces.shape[1], BOTTOM, TOP)):
        pixels = np.flatnonzero(flat[:-step] != flat[step:])
        found += [4 * pixels + before, 4 * (pixels + step) + after]
    sides = np.concatenate(found)
    return np.sort(sides[flat[sides // 4] > 0])


def _rings(pieces: np.ndarray, sides: np.ndarray, keyholes: bool) -> tuple[np.ndarray, list[int]]:
    """The sides that start at a corner, ring after ring, and where each ring begins and the last ends."""
    flat, steps = pieces.ravel(), _steps(pieces)
    pixel, side = np.divmod(sides, 4)
    ahead = pixel + steps[(side + 1) % 4]
    across = ahead + steps[side]
    choices = np.array([4 * pixel + (side + 1) % 4, 4 * ahead + side, 4 * across + (side - 1) % 4])
    places = sides.searchsorted(choices).clip(max=len(sides) - 1)
    is_open = (sides[places] == choices) & (flat[choices // 4] == flat[pixel])
    if not keyholes:  # where a piece meets itself at a corner, crossing over keeps the rings apart
        is_open[0] &= flat[across] != flat[pixel]
    following = places[is_open.argmax(axis=0), np.arange(len(sides))]
    is_corner = np.empty(len(sides), bool)
    is_corner[following] = side[following] != side

    # Open each ring at its first side and lead it on to the next ring, so that one walk passes them all.
    _, ring = connected_components(_graph(following), connection="strong")
    firsts = np.sort(np.unique(ring, return_index=True)[1])
    preceding = np.empty_like(following)
    preceding[following] = np.arange(len(sides))
    following[preceding[firsts]] = np.roll(firsts, -1)
    order = breadth_first_order(_graph(following), 0, return_predecessors=False)
    order = order[is_corner[order]]
    return sides[order], [0, *(np.flatnonzero(np.diff(ring[order])) + 1).tolist(), len(order)]


def _graph(following: np.ndarray) -> csr_array:
    return csr_array(
        (np.ones(len(following)), following.astype("i4"), np.arange(len(following) + 1, dtype="i4"))
    )


def _points(sides: np.ndarray, pieces: np.ndarray) -> np.ndarray:
    y, x = np.divmod(sides // 4, pieces.shape[1])
    return np.transpose([x, y]) + CORNERS[sides % 4]


def _with_cuts(pieces: np.ndarray, sides: np.ndarray, corners: np.ndarray, bounds: list[int]) -> np.ndarray:
    """Also open the sides from each hole's highest corner straight up to the next ring."""
    points, width, seen, cuts = _points(corners, pieces), pieces.shape[1], set(), []
    for start, stop in pairwise(bounds):
        piece = pieces.flat[corners[start] // 4]
        if piece in seen:
            y, x = divmod((points[start:stop] @ (1, width)).min(), width)
            is_within = (pieces[y - 1 :: -1, x - 1 : x + 1] == piece).all(axis=1)
            pixels = np.arange(y - is_within.argmin(), y) * width + x
            cuts += [4 * pixels + LEFT, 4 * (pixels - 1) + RIGHT]
        seen.add(piece)
    return np.sort(np.concatenate([sides, *cuts]))
