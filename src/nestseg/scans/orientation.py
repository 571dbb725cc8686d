"""One axis order for all scans, so that the order they were stored in cannot change a result."""

from dataclasses import replace
from itertools import permutations, product

import numpy as np

from nestseg.scans.scan import Scan

# A turn is a signed permutation: turn[old, new] is ±1 where the old axis becomes the new one.
TURNS = np.array(
    [np.eye(3)[:, order] * signs for order in permutations(range(3)) for signs in product((1, -1), repeat=3)]
)
TIE = 1e-4
# EXIF orientation: whether to transpose, then the steps along rows and columns.
EXIF_TURNS = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}


def upright(array: np.ndarray, orientation: int) -> np.ndarray:
    """The picture as viewers show it."""
    transpose, row_step, column_step = EXIF_TURNS.get(orientation, (False, 1, 1))
    return (array.swapaxes(0, 1) if transpose else array)[::row_step, ::column_step]


def to_canonical(scan: Scan) -> Scan:
    """A view of a volume whose axes point as nearly as they can to the right, front and head."""
    if scan.affine is None:
        return scan
    turn = _canonical_turn(scan.affine)
    mapping = index_map(turn, scan.shape)
    return replace(
        scan.mapped(lambda array: turned(array, turn)),
        affine=scan.affine @ mapping,
        other_affines=tuple(other @ mapping for other in scan.other_affines),
        slice_positions=None,
        page_order=None,
        as_stated=None,
    )


def from_canonical(array: np.ndarray, like: Scan) -> np.ndarray:
    """A view, in the axis order of `like`, of an array on the grid of `to_canonical(like)`."""
    return array if like.affine is None else turned(array, _canonical_turn(like.affine).T)


def axis_codes(affine: np.ndarray) -> str:
    """Where each stored axis points, such as "LPS"."""
    return "".join(("RAS" if row.sum() > 0 else "LPI")[abs(row).argmax()] for row in _canonical_turn(affine))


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


def is_sheared(affine: np.ndarray) -> bool:
    directions = affine[:3, :3] / np.linalg.norm(affine[:3, :3], axis=0)
    return bool(np.abs(directions.T @ directions - np.eye(3)).max() > 1e-4)


def without_shear(affine: np.ndarray) -> np.ndarray:
    """The grid as ITK reads a tilted series: the same first slice, and steps as long along its normal."""
    directions, parts = np.linalg.qr(affine[:3, :3])
    square = affine.copy()
    square[:3, :3] = directions * np.sign(parts.diagonal()) * np.linalg.norm(affine[:3, :3], axis=0)
    return square
