"""Pixels to polygons, along the pixels' borders, so that rasterising them gives the same pixels."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, connected_components
from skimage.measure import label

from nestseg.outlines.rasterising import box_round

Rings = list[np.ndarray]
"""The outer ring of a connected piece and then its holes, as whole (x, y), without a closing point."""

TOP, RIGHT, BOTTOM, LEFT = range(4)
CORNERS = np.array([(0, 0), (1, 0), (1, 1), (0, 1)])
"""Where each side of a pixel starts, going round it clockwise."""


def trace(picture: np.ndarray, keyholes: bool = False) -> dict[int, list[Rings]]:
    """The pieces of each value other than 0. No ring touches itself, as GeoJSON's readers demand.

    With `keyholes` a piece is one ring, which reaches its holes through cuts of no width.
    """
    if not picture.any():
        return {}
    rows, columns = box_round(picture)
    values = np.pad(picture[rows, columns], 1)
    pieces = label(values, connectivity=1)
    sides = _open_sides(pieces)
    following, firsts = _link(pieces, sides, keyholes)
    if keyholes and len(firsts) > pieces.max():
        sides = np.sort(np.concatenate([sides, *_cuts(pieces, sides[firsts])]))
        following, firsts = _link(pieces, sides, keyholes)
    corners, bounds = _walk(sides, following, firsts)
    y, x = np.divmod(corners // 4, pieces.shape[1])
    points = np.transpose([x + columns.start - 1, y + rows.start - 1]) + CORNERS[corners % 4]
    pixels = corners[bounds[:-1]] // 4
    found: dict[int, dict[int, Rings]] = {}
    owners = zip(values.flat[pixels].tolist(), pieces.flat[pixels].tolist(), strict=True)
    for (value, piece), (start, stop) in zip(owners, pairwise(bounds), strict=True):
        found.setdefault(int(value), {}).setdefault(piece, []).append(points[start:stop])
    return {value: list(found[value].values()) for value in sorted(found)}


def _open_sides(pieces: np.ndarray) -> np.ndarray:
    """Each side of a pixel that borders on something else, as 4 × pixel + side, in rising order."""
    flat, found = pieces.ravel(), []
    for step, before, after in ((1, RIGHT, LEFT), (pieces.shape[1], BOTTOM, TOP)):
        pixels = np.flatnonzero(flat[:-step] != flat[step:])
        found += [4 * pixels + before, 4 * (pixels + step) + after]
    sides = np.concatenate(found)
    return np.sort(sides[flat[sides // 4] > 0])


def _link(pieces: np.ndarray, sides: np.ndarray, keyholes: bool) -> tuple[np.ndarray, np.ndarray]:
    """The index of the side that follows each, and of each ring's first side."""
    flat, width = pieces.ravel(), pieces.shape[1]
    beyond = np.array([-width, 1, width, -1])
    pixel, side = sides >> 2, sides & 3
    right, left = (side + 1) & 3, (side - 1) & 3
    ahead = pixel + beyond[right]
    across = ahead + beyond[side]
    is_open = np.zeros(4 * len(flat), bool)
    is_open[sides] = True
    is_blocked = is_open[4 * pixel + right]
    turns_right = is_blocked
    if not keyholes:  # where a piece meets itself at a corner, crossing over keeps the rings apart
        turns_right = is_blocked & (flat[across] != flat[pixel])
    onward = np.where(~is_blocked & is_open[4 * ahead + side], 4 * ahead + side, 4 * across + left)
    following = sides.searchsorted(np.where(turns_right, 4 * pixel + right, onward))
    _, ring = connected_components(_graph(following), connection="strong")
    return following, np.sort(np.unique(ring, return_index=True)[1])


def _walk(sides: np.ndarray, following: np.ndarray, firsts: np.ndarray) -> tuple[np.ndarray, list[int]]:
    """The sides that start at a corner, ring after ring, and where each ring begins and the last ends."""
    preceding = np.empty_like(following)
    preceding[following] = np.arange(len(sides))
    # Lead the end of each ring on to the next ring, so that one walk passes them all.
    following[preceding[firsts]] = np.roll(firsts, -1)
    order = breadth_first_order(_graph(following), 0, return_predecessors=False)
    is_corner = ((sides ^ sides[preceding]) & 3 > 0)[order]
    begins = (is_corner.cumsum() - is_corner)[np.isin(order, firsts)]
    return sides[order[is_corner]], [*begins.tolist(), int(is_corner.sum())]


def _graph(following: np.ndarray) -> csr_array:
    return csr_array(
        (np.ones(len(following)), following.astype("i4"), np.arange(len(following) + 1, dtype="i4"))
    )


def _cuts(pieces: np.ndarray, first_sides: np.ndarray) -> Iterator[np.ndarray]:
    """The sides from each hole's highest corner straight up to the next ring."""
    width = pieces.shape[1]
    for pixel in (first_sides[first_sides % 4 == BOTTOM] // 4).tolist():  # an outer ring starts with a top
        y, x = divmod(pixel, width)
        is_within = (pieces[y::-1, x - 1 : x + 1] == pieces[y, x]).all(axis=1)
        pixels = pixel - width * np.arange(is_within.argmin())
        yield from (4 * pixels + LEFT, 4 * (pixels - 1) + RIGHT)
