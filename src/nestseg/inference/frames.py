"""A cine or the pages of a TIFF, as the pictures that a picture model segments one by one."""

from collections.abc import Iterator, Sequence

import numpy as np

from nestseg.model.description import ModelDescription
from nestseg.scans import Scan


def goes_frame_by_frame(scan: Scan, model: ModelDescription) -> bool:
    return scan.is_stack and not model.preprocessing.volume


def frames(scan: Scan) -> Iterator[Scan]:
    return map(scan.frame, range(scan.shape[2]))


def stack(pictures: Sequence[np.ndarray]) -> np.ndarray:
    """An array for each frame, as one on the stack's grid."""
    return np.stack(pictures).swapaxes(0, 2)


def numbered_throughout(objects: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Each frame's objects are numbered on from the last frame's, since nothing is tracked."""
    firsts = np.cumsum([0, *(each.max() for each in objects[:-1])]).tolist()
    return [np.where(each > 0, each + first, 0) for each, first in zip(objects, firsts, strict=True)]
