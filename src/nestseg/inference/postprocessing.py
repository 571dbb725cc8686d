"""From logits to labels, probabilities and a measure of doubt."""

import numpy as np
from scipy import ndimage

from nestseg.model.description import Finish


def choose_labels(logits: np.ndarray, offsets: tuple[float, ...] = ()) -> np.ndarray:
    """The arg-max over the first axis. A running maximum is several times faster than numpy's."""
    offsets = offsets or (0.0,) * len(logits)
    best = np.add(logits[0], offsets[0], dtype=np.float32)
    labels = np.zeros(best.shape, np.uint8)
    for index in range(1, len(logits)):
        score = np.add(logits[index], offsets[index], dtype=np.float32)
        np.putmask(labels, score > best, index)
        np.maximum(best, score, out=best)
    return labels


def probabilities(logits: np.ndarray, finish: Finish) -> np.ndarray:
    scaled = logits - logits.max(0)
    scaled /= finish.temperature
    np.exp(scaled, out=scaled)
    scaled /= scaled.sum(0)
    return scaled


def remove_strays(labels: np.ndarray, finish: Finish) -> None:
    """Clear, in place, the connected pieces that the finish does not keep."""
    if finish.single_object:
        _clear_pieces(labels, labels > 0, 1.0)
    if finish.smallest_share:
        for index in range(1, int(labels.max()) + 1):
            _clear_pieces(labels, labels == index, finish.smallest_share)


def _clear_pieces(labels: np.ndarray, inside: np.ndarray, smallest_share: float) -> None:
    for box in ndimage.find_objects(inside.view(np.uint8)):
        pieces, count = ndimage.label(inside[box], np.ones((3,) * labels.ndim))
        if count > 1:
            # Plane by plane, since bincount and indexing widen their input to 64 bits.
            sizes = np.sum([np.bincount(plane.ravel(), minlength=count + 1) for plane in pieces], 0)
            sizes[0] = 0
            stray = sizes < smallest_share * sizes.max()
            stray[0] = False
            for plane, piece_plane in zip(labels[box], pieces, strict=True):
                plane[stray[piece_plane]] = 0
