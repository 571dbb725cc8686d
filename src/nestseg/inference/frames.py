"""A cine, a z-stack or the pages of a TIFF, as the pictures that a picture model segments one by one."""

from collections.abc import Iterator, Sequence

import numpy as np

from nestseg.model.description import ModelDescription
from nestseg.scans import Scan


def goes_frame_by_frame(scan: Scan, model: ModelDescription) -> bool:
    return scan.is_stack and not model.preprocessing.volume


def frames(scan: Scan) -> Iterator[Scan]:
    return map(scan.frame, range(scan.shape[2]))


def clearest_frame(scan: Scan) -> Scan:
    """The one with the most contrast, which in a z-stack holds the most that is in focus."""
    return max(frames(scan), key=lambda frame: np.nanstd(frame.array[::4, ::4]))


def brightness(scan: Scan) -> np.ndarray:
    """(frames, rows, columns), over all channels."""
    return (scan.array.mean(3, np.float32) if scan.array.ndim == 4 else scan.array).swapaxes(0, 2)


def stack(pictures: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
    """An array for each frame, as one on the stack's grid."""
    return np.asarray(pictures).swapaxes(0, 2)
