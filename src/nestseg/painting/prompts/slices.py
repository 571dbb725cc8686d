"""A scan as the 8-bit RGB pictures that SAM takes. A picture is a volume of one slice."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from nestseg.scans import Scan

CT_CURVE = (-1000, -160, 240, 1500), (0, 40, 225, 255)
"""Most greys go to soft tissue, and lung and bone keep some."""
SAMPLED_VALUES = 200_000


class Window(NamedTuple):
    """A part of a slice."""

    top: int
    left: int
    bottom: int
    right: int

    @property
    def box(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    @property
    def shape(self) -> tuple[int, int]:
        return self.bottom - self.top, self.right - self.left

    def share(self, row: float, column: float) -> tuple[float, float]:
        """Where a pixel's centre lies, from 0 to 1."""
        return (row + 0.5 - self.top) / self.shape[0], (column + 0.5 - self.left) / self.shape[1]


def resized(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Bilinear, and averaged where it shrinks."""
    image = Image.fromarray(array if array.ndim == 3 else array.astype(np.float32))
    return np.array(image.resize((shape[1], shape[0]), Image.Resampling.BILINEAR))


def usual_axis(scan: Scan) -> int:
    """The axis across the thickest slices, or else the axial ones."""
    if scan.affine is None or scan.is_stack:
        return 2
    spacing = np.linalg.norm(scan.affine[:3, :3], axis=0)
    is_thick = spacing.max() > 1.5 * np.median(spacing)
    return int(np.argmax(spacing if is_thick else np.abs(scan.affine[2, :3]) / spacing))


class Slices:
    def __init__(self, scan: Scan, axis: int | None = None) -> None:
        self.axis = usual_axis(scan) if axis is None or not scan.is_volume else axis
        self.is_volume = scan.is_volume
        self._values = self.stacked(
            scan.array if scan.array.ndim > len(scan.shape) else scan.array[..., None]
        )
        self.count, *shape = self._values.shape[:3]
        self.whole = Window(0, 0, *shape)
        step = max(round((np.prod(scan.shape) / SAMPLED_VALUES) ** (1 / len(scan.shape))), 1)
        sample = self._values[::step, ::step, ::step].reshape(-1, scan.channels)
        is_photograph = scan.array.dtype == np.uint8 and scan.channels == 3
        self._curves = None if is_photograph else [_curve(each, scan.modality) for each in sample.T]

    def stacked(self, array: np.ndarray) -> np.ndarray:
        """A view of an array on the scan's grid, as (slices, rows, columns)."""
        return np.moveaxis(array, self.axis, 0) if self.is_volume else array[None]

    def place(self, point: tuple[int, ...]) -> tuple[int, ...]:
        """A point's slice, row and column."""
        if not self.is_volume:
            return 0, *point
        return point[self.axis], *(index for axis, index in enumerate(point) if axis != self.axis)

    def picture(self, index: int, window: Window, side: int) -> np.ndarray:
        values = self._values[index][window.box]
        if self._curves is not None:
            greys = [np.interp(np.nan_to_num(values[..., k]), *curve) for k, curve in enumerate(self._curves)]
            values = np.stack([np.mean(greys[k::3] or greys, 0) for k in range(3)], -1).astype(np.uint8)
        return resized(np.ascontiguousarray(values), (side, side))


def _curve(values: np.ndarray, modality: str | None) -> tuple[tuple[float, ...], tuple[float, ...]]:
    values = values[np.isfinite(values)]
    low, high = np.percentile(values, (0.2, 99.8)) if values.size else (0, 1)
    if modality == "CT" or (modality is None and low < -800 and high > 100):
        return CT_CURVE
    return (low, high if high > low else max(float(values.max()), low + 1)), (0, 255)
