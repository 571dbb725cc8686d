"""The shapes behind partial labels. A stroke says where an object is, and the image how far it reaches."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from nestseg.labels import UNLABELLED

LEAST_MARGIN = 128
LOOKALIKE_SHARE = 0.2
RINGS_PER_OCTAVE = 3
EDGE_SHARE = 0.4
"""An object ends where the rings around its stroke have gone this far towards the most unlike ring."""


class Section(NamedTuple):
    """A part of one plane through a class."""

    label: int
    inside: np.ndarray
    axes: tuple[int, ...]
    lookalikes: int = 0
    """Around a stroke, the objects that seem to be there. It is 0 for an outline."""


def sections(image: np.ndarray, labels: np.ndarray, classes: int) -> Iterator[Section]:
    """Each class's guessed objects, in the plane that has most of it. `image` ends in a channel axis."""
    known = labels != UNLABELLED
    others = [tuple(other for other in range(3) if other != axis) for axis in range(3)]
    across = min((2, 1, 0), key=lambda axis: known.any(others[axis]).mean()) if labels.ndim == 3 else None
    for index, box in enumerate(ndimage.find_objects(labels, classes - 1), 1):
        if not box:
            continue
        margin = max(LEAST_MARGIN, *(side.stop - side.start for side in box))
        around: list[slice | int] = [slice(max(side.start - margin, 0), side.stop + margin) for side in box]
        if across is not None:
            around[across] = box[across].start + int((labels[box] == index).sum(others[across]).argmax())
        plane = np.nan_to_num(image[*around].astype(np.float32))
        inside, axes = _grown(plane, labels[*around], index), (0, 1) if across is None else others[across]
        yield Section(index, inside, axes, _lookalikes(plane, inside) if known[*around].mean() < 0.5 else 0)


def _lookalikes(image: np.ndarray, inside: np.ndarray) -> int:
    """How many pieces of about an object's size are more like it than like the rest, counting itself."""
    if inside.all():
        return 1
    own, rest = image[inside].mean(0), np.median(image[~inside], 0)
    pieces = ndimage.label((image - (own + rest) / 2) @ (own - rest) > 0)[0]
    size = inside.sum() / ndimage.label(inside)[1]
    return max(int((np.bincount(pieces.ravel())[1:] > LOOKALIKE_SHARE * size).sum()), 1)


def _grown(image: np.ndarray, labels: np.ndarray, index: int) -> np.ndarray:
    distance, nearest = ndimage.distance_transform_edt(labels == UNLABELLED, return_indices=True)
    cell = labels[*nearest] == index
    rings = np.ceil(RINGS_PER_OCTAVE * np.log2(distance[cell] / 2 + 1)).astype(int)
    sizes = np.bincount(rings)
    means = (
        np.array([np.bincount(rings, channel) for channel in image[cell].T])[:, sizes > 0] / sizes[sizes > 0]
    )
    unlike = np.linalg.norm(means - means[:, :1], axis=0)
    beyond = np.flatnonzero(sizes)[unlike > EDGE_SHARE * unlike.max()]
    if len(beyond):
        cell[cell] = rings < beyond[0]
    return cell
