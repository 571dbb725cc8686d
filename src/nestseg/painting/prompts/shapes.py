"""Sizes, distances and connected pieces of boolean masks."""

import numpy as np
from scipy import ndimage


def dice(a: np.ndarray, b: np.ndarray) -> float:
    return 2 * int(np.count_nonzero(a & b)) / max(int(np.count_nonzero(a) + np.count_nonzero(b)), 1)


def radius(mask: np.ndarray) -> float:
    """That of a disc of the same area, and at least 2."""
    return max(float(np.sqrt(np.count_nonzero(mask) / np.pi)), 2.0)


def thickness(mask: np.ndarray) -> float:
    """About the radius of a disc, and the width of a line."""
    edges = np.count_nonzero(mask[1:] != mask[:-1]) + np.count_nonzero(mask[:, 1:] != mask[:, :-1])
    return 2.5 * int(np.count_nonzero(mask)) / max(int(edges), 1)


def signed_distance(mask: np.ndarray) -> np.ndarray:
    """Positive inside."""
    if not mask.any() or mask.all():
        return np.full(mask.shape, (1 if mask.any() else -1) * max(mask.shape), np.float32)
    inside, outside = ndimage.distance_transform_edt(mask), ndimage.distance_transform_edt(~mask)
    return np.where(mask, inside - 0.5, 0.5 - outside).astype(np.float32)


def deepest(mask: np.ndarray) -> tuple[int, int]:
    return divmod(int(ndimage.distance_transform_edt(np.pad(mask, 1))[1:-1, 1:-1].argmax()), mask.shape[1])


def touching(mask: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """The connected pieces of a mask that hold a seed."""
    pieces, count = ndimage.label(mask)
    is_kept = np.zeros(count + 1, bool)
    is_kept[pieces[seeds & mask]] = True
    return is_kept[pieces]


def specks(mask: np.ndarray, share: float, size: float | None = None) -> np.ndarray:
    """The pieces that are smaller than a share of `size`, or of the largest."""
    pieces, count = ndimage.label(mask)
    sizes = np.bincount(pieces[mask], minlength=count + 1)
    return (sizes < share * (sizes.max() if size is None else size))[pieces] & mask


def spot(shape: tuple[int, ...], point: tuple[int, ...]) -> np.ndarray:
    mask = np.zeros(shape, bool)
    mask[point] = True
    return mask
