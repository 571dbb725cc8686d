"""Objects within objects: each nucleus's cell, and each cup's disc."""

from itertools import permutations

import numpy as np

from nestseg.labels import Segmentation
from nestseg.measuring.chords import Chords
from nestseg.metrics.matching import match_objects


def covering_parents(objects: Segmentation) -> dict[int, int]:
    """By number, the smallest larger object of another class that shares more than half of its pixels."""
    found: list[tuple[int, int, int]] = []
    for inner, outer in permutations(objects.layers, 2):
        pairs = match_objects([inner], [outer])
        children, sizes = (column[pairs.guesses] for column in pairs.predicted)
        parents, rooms = (column[pairs.truths] for column in pairs.reference)
        differ = objects.classes_in(children) != objects.classes_in(parents)
        inside = differ & (2 * pairs.shared > sizes) & (rooms > sizes)
        found += zip(*(column[inside].tolist() for column in (rooms, children, parents)), strict=True)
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
