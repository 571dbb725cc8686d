"""Which slices of a scan's grid other programs show, and in which order."""

import numpy as np

from nestseg.scans import Scan


def acquired(scan: Scan) -> np.ndarray:
    """Where the file's own slices lie along the grid. Uneven series have other slices between them."""
    if scan.slice_positions is not None:
        return scan.slice_positions
    return np.arange(scan.shape[2] if scan.is_volume else 1, dtype=float)


def nearest(positions: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """For each wanted place, the index of the nearest of the rising `positions`."""
    return ((positions[1:] + positions[:-1]) / 2).searchsorted(wanted)


def page_order(scan: Scan) -> np.ndarray:
    """For each page in ImageJ or QuPath, its index in `acquired`. They sort DICOM by number, not by place."""
    return np.arange(len(acquired(scan))) if scan.page_order is None else scan.page_order


def picture_at(array: np.ndarray, position: float) -> np.ndarray:
    """A slice of an array on a scan's grid, as rows."""
    return array[:, :, round(position)].T if array.ndim == 3 else array


def size_of(scan: Scan) -> tuple[int, ...]:
    """Columns, rows and pages."""
    return (scan.shape[0], scan.shape[1], len(acquired(scan))) if scan.is_volume else (*scan.shape[::-1], 1)
