"""One axis order for all volumes, so that the order they were stored in cannot change a result."""

from dataclasses import replace
from itertools import permutations, product

import numpy as np

from nestseg.scans.scan import Scan

# A turn is a signed permutation: turn[old, new] is ±1 where the old axis becomes the new one.
TURNS = np.array(
    [np.eye(3)[:, order] * signs for order in permutations(range(3)) for signs in product((1, -1), repeat=3)]
)
TIE = 1e-4


def to_canonical(scan: Scan) -> Scan:
    """A view of a volume whose axes point as nearly as they can to the right, front and head."""
    if scan.affine is None:
        return scan
    turn = _canonical_turn(scan.affine)
    affine = scan.affine @ index_map(turn, scan.shape)
    return replace(scan, array=turned(scan.array, turn), affine=affine, slice_positions=None)


def from_canonical(array: np.ndarray, like: Scan) -> np.ndarray:
    """A view, in the axis order of `like`, of an array on the grid of `to_canonical(like)`."""
    return array if like.affine is None else turned(array, _canonical_turn(like.affine).T)


def _canonical_turn(affine: np.ndarray) -> np.ndarray:
    directions = (affine[:3, :3] / np.linalg.norm(affine[:3, :3], axis=0)) @ TURNS
    # Ties at 45° are settled by the resulting directions alone, which no stored order can change.
    best = np.arange(len(TURNS))
    for score in (np.trace(directions, axis1=1, axis2=2), *directions.reshape(-1, 9).T):
        best = best[score[best] > score[best].max() - TIE]
    return TURNS[best[0]]


def turned(array: np.ndarray, turn: np.ndarray) -> np.ndarray:
    steps = tuple(slice(None, None, int(sign)) for sign in turn.sum(axis=0))
    return array.transpose(*np.abs(turn).argmax(axis=0), *range(3, array.ndim))[steps]


def index_map(turn: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The 4×4 map from indices of the turned array to those of the array of `shape`."""
    mapping = np.eye(4)
    mapping[:3, :3] = turn
    mapping[:3, 3] = (turn.sum(axis=1) < 0) * (np.array(shape) - 1)
    return mapping
