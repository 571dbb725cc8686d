"""Connected components from chords, the unbroken runs of voxels along a row.

The cost follows the objects' surface, so a whole-body scan needs no 64-bit copy of itself.
"""

from itertools import product

import numpy as np


def memory_order(array: np.ndarray) -> list[int]:
    """The axes from slowest to fastest. A large volume is walked several times faster in this order."""
    return sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))


def indices(mask: np.ndarray) -> np.ndarray:
    """As `np.argwhere`, which is many times slower on a sparse volume."""
    return np.stack(np.unravel_index(np.flatnonzero(mask), mask.shape), axis=1)


def find_chords(array: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first voxel and the length of each run of one value other than 0, in C order."""
    changes = np.empty((*array.shape[:-1], array.shape[-1] + 1), bool)
    changes[..., 0], changes[..., -1] = array[..., 0], array[..., -1]
    np.not_equal(array[..., 1:], array[..., :-1], out=changes[..., 1:-1])
    edges = indices(changes)
    within = np.flatnonzero(edges[:, -1] < array.shape[-1])
    starts = within[array[tuple(edges[within].T)] != 0]
    return edges[starts], edges[starts + 1, -1] - edges[starts, -1]


def components(labels: np.ndarray, earlier: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """A number for each piece of one value other than 0, and each piece's value. Corners connect.

    Numbers go on from `earlier`, in the C order of the pieces' first voxels, and have the smallest type.
    """
    array = labels.transpose(axes := memory_order(labels))
    (firsts, lengths), back = find_chords(array), np.argsort(axes)
    values = array[tuple(firsts.T)]
    roots, lowest = _roots(firsts, lengths, values, array.shape), np.full(len(values), labels.size)
    np.minimum.at(lowest, roots, np.ravel_multi_index(tuple(firsts.T[back]), labels.shape))
    _, samples, numbers = np.unique(lowest[roots], return_index=True, return_inverse=True)
    # Gaps and chords take turns.
    runs = np.zeros(2 * len(numbers) + 1, np.min_scalar_type(earlier + len(samples)))
    runs[1::2], starts = numbers + earlier + 1, np.ravel_multi_index(tuple(firsts.T), array.shape)
    pieces = np.repeat(runs, np.diff(np.c_[starts, starts + lengths].ravel(), prepend=0, append=array.size))
    return pieces.reshape(array.shape).transpose(back), values[samples]


def _roots(firsts: np.ndarray, lengths: np.ndarray, values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """For each chord, the first one of its piece."""
    strides = np.cumprod([1, *np.add(shape[:0:-1], 1)])[::-1]  # with gaps, so that no step wraps round
    starts, roots, pairs = firsts @ strides, np.arange(len(firsts)), [np.empty((2, 0), int)]
    steps = np.array([*product((-1, 0, 1), repeat=len(shape) - 1)]) @ strides[:-1]
    for step in steps[steps > 0]:
        low = np.searchsorted(starts + lengths, starts + step)
        counts = np.searchsorted(starts, starts + lengths + step, "right") - low
        touched = np.arange(counts.sum()) + np.repeat(low - (counts.cumsum() - counts), counts)
        pair = np.stack([np.repeat(roots, counts), touched])
        pairs.append(pair[:, values[pair[0]] == values[touched]])
    links = np.concatenate(pairs, 1)
    while links.size:  # union-find on all links at once: each root joins its lowest neighbour
        np.minimum.at(roots, links.max(0), links.min(0))
        while ((higher := roots[roots]) != roots).any():
            roots = higher
        links = roots[links]
        links = links[:, links[0] != links[1]]
    return roots
