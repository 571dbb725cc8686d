"""Numbered objects: growing them from markers, their sizes, and dropping the smallest."""

import numpy as np
from scipy import ndimage


def sizes_of(objects: np.ndarray) -> np.ndarray:
    """By number, with 0 for the background."""
    return np.bincount(objects[objects > 0], minlength=1)


def shared_pixels(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each pair of numbers that lie on the same pixels, and on how many."""
    both = (first > 0) & (second > 0)
    keys = first[both].astype(np.uint64) << 32 | second[both].astype(np.uint64)
    pairs, counts = np.unique(keys, return_counts=True)
    return (pairs >> 32).astype(np.int64), (pairs & 0xFFFFFFFF).astype(np.int64), counts


def usual_size(sizes: np.ndarray) -> float:
    """The median, with objects weighed by the logarithm of their size, so that specks do not sway it."""
    ranked = np.sort(sizes)
    weights = np.log1p(ranked).cumsum()
    return float(ranked[np.searchsorted(weights, weights[-1] / 2)])


def renumbered(objects: np.ndarray) -> np.ndarray:
    """From 1, without gaps."""
    return np.cumsum(sizes_of(objects) > 0, dtype=np.int32)[objects]


def without_small(objects: np.ndarray, share: float, usual: float | None = None) -> np.ndarray:
    """Clears, in place, those under `share` of the usual size."""
    sizes = sizes_of(objects)
    objects[(sizes < share * (usual or usual_size(sizes)))[objects]] = 0
    return objects


def specks(
    objects: np.ndarray, share: float, plane_axes: tuple[int, int] = (1, 2), usual: float | None = None
) -> np.ndarray:
    """Where objects lie that are under `share` of the usual size.

    The edge of a picture may cut a whole object down to a speck, so those on it are none.
    """
    sizes = sizes_of(objects)
    is_speck = (sizes > 0) & (sizes < share * (usual or usual_size(sizes)))
    for axis in plane_axes:
        is_speck[objects.take([0, -1], axis)] = False
    return is_speck[objects]


def grown(
    markers: np.ndarray, inside: np.ndarray, highest: int = 0, heights: np.ndarray | None = None
) -> np.ndarray:
    """Markers spread over `inside`, as a watershed down any uint8 `heights`.

    What none reaches is numbered on from theirs, and from `highest`.
    """
    numbered = np.multiply(markers, inside, dtype=np.int32)
    pieces, count = ndimage.label(inside)
    marked, (least, most) = numbered > 0, np.zeros((2, count + 1), np.int32)
    np.maximum.at(most, homes := pieces[marked], numbers := numbered[marked])
    least[:] = most
    np.minimum.at(least, homes, numbers)
    is_unreached = (most == 0) & (np.arange(count + 1) > 0)
    owners = np.where(is_unreached, is_unreached.cumsum(dtype=np.int32) + max(highest, most.max()), most)
    # Only pieces with several markers are flooded, and only around what is open: that is many times faster.
    result, shared = owners[pieces], np.flatnonzero(least < most).tolist()
    boxes = ndimage.find_objects(pieces) if shared else []
    for piece in shared:
        own = pieces[box := boxes[piece - 1]] == piece
        np.copyto(result[box], numbered[box], where=own)
        if (is_open := own & ~marked[box]).any():
            from skimage.segmentation import watershed

            near = own & ndimage.binary_dilation(is_open)
            depths = np.zeros(own.shape, np.uint8) if heights is None else ~heights[box]
            np.copyto(result[box], watershed(depths, numbered[box], mask=near), where=near)
    return result
