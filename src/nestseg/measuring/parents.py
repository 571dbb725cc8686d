"""Objects within objects: each nucleus's cell, and each cup's disc."""

from itertools import combinations

import numpy as np

from nestseg.labels import Segmentation
from nestseg.labels.components import find_chords, memory_order
from nestseg.labels.numbering import shared_pixels
from nestseg.measuring.chords import Chords


def covering_parents(objects: Segmentation) -> dict[int, int]:
    """By number, the smallest larger object of another class that shares more than half of its pixels."""
    if len(objects.layers) == 1:
        return {}
    axes, found = memory_order(objects.layers[0]), list[tuple[float, int, int]]()
    layers = [layer.transpose(axes) for layer in objects.layers]
    chords = [(layer, *find_chords(layer)) for layer in layers]
    numbers = np.concatenate([layer[tuple(firsts.T)] for layer, firsts, _ in chords])
    sizes = np.bincount(numbers, np.concatenate([lengths for *_, lengths in chords]))
    for pair in combinations(layers, 2):
        first, second, shared = shared_pixels(*pair)
        children, parents = np.where(sizes[first] < sizes[second], (first, second), (second, first))
        differ = objects.classes_in(children) != objects.classes_in(parents)
        inside = differ & (2 * shared > sizes[children]) & (sizes[parents] > sizes[children])
        found += zip(*(each[inside].tolist() for each in (sizes[parents], children, parents)), strict=True)
    return {child: parent for _, child, parent in sorted(found, reverse=True)}


def surrounding_objects(chords: Chords, numbers: np.ndarray, dims: int) -> np.ndarray:
    """For each object, the one that lies just past its furthest pixel on every side, or 0.

    A label map holds a nucleus as a hole in its cell, so they share no pixel.
    """
    count, beyond = len(chords.lengths), []
    for axis in range(3 - dims, 3):
        for ends, step in ((chords.firsts, -1), (chords.lasts, 1)):
            furthest = np.maximum.reduceat(step * ends[:, axis] * count + np.arange(count), chords.starts)
            places = ends[furthest % count] + step * np.eye(3, dtype=int)[axis]
            is_within = ((places >= 0) & (places < numbers.shape)).all(1)
            beyond.append(numbers[tuple((places * is_within[:, None]).T)] * is_within)
    return beyond[0] * (np.ptp(beyond, axis=0) == 0)
