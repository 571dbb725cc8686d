"""A scan as the 8-bit RGB pictures that SAM takes. A picture is a volume of one slice."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from nestseg.scans import Scan

CT_CURVE = (-1000, -160, 240, 1500), (0, 40, 225, 255)
"""Most greys go to soft tissue, and lung and bone keep some."""
SAMPLED_VALUES = 200_000
WHOLE_SIDE, ZOOM_SIDE = 384, 224
"""The encoder's input for a whole picture, and for a part of one or a slice."""
CONTEXT, SMALLEST_WINDOW, LARGEST_WINDOW = 1.9, 32, 0.6
"""A zoomed window's side: as a multiple of the object's, in pixels, and as a share of the slice's."""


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

    def holds(self, other: "Window") -> bool:
        return all(a <= b for a, b in zip((*self[:2], *other[2:]), (*other[:2], *self[2:]), strict=True))

    def grown(self, margin: float, limit: "Window") -> "Window":
        by = int(np.ceil(margin))
        return Window(
            *(max(start - by, least) for start, least in zip(self[:2], limit[:2], strict=True)),
            *(min(stop + by, most) for stop, most in zip(self[2:], limit[2:], strict=True)),
        )

    def joined(self, other: "Window") -> "Window":
        return Window(*map(min, self[:2], other[:2]), *map(max, self[2:], other[2:]))

    def share_of(self, whole: "Window") -> float:
        return float(np.prod(self.shape) / np.prod(whole.shape))

    def within(self, whole: "Window") -> tuple[float, ...]:
        """Its four sides, from 0 to 1."""
        return tuple(side / length for side, length in zip(self, 2 * whole.shape, strict=True))

    @classmethod
    def at(cls, point: tuple[int, ...]) -> "Window":
        return cls(point[0], point[1], point[0] + 1, point[1] + 1)

    @classmethod
    def around(cls, mask: np.ndarray) -> "Window":
        """The bounds of a mask that is not empty."""
        rows, columns = np.flatnonzero(mask.any(1)), np.flatnonzero(mask.any(0))
        return cls(int(rows[0]), int(columns[0]), int(rows[-1]) + 1, int(columns[-1]) + 1)


def zoomed(bounds: Window, whole: Window, context: float = CONTEXT) -> Window:
    """A square round an object, or the whole slice for a large one. Similar objects get the same square."""
    side = round(2 ** (round(3 * np.log2(max(context * max(bounds.shape), SMALLEST_WINDOW))) / 3))
    if side > LARGEST_WINDOW * max(whole.shape):
        return whole
    step, shape = side // 8, np.minimum(side, whole.shape)
    centre = np.add(bounds[:2], bounds[2:]) / 2
    start = np.clip(np.round((centre - shape / 2) / step).astype(int) * step, 0, whole.shape - shape)
    return Window(*start.tolist(), *(start + shape).tolist())


def resized(array: np.ndarray, shape: tuple[int, ...], part: tuple[float, ...] = (0, 0, 1, 1)) -> np.ndarray:
    """Bilinear, and averaged where it shrinks. `part` is the top, left, bottom and right, from 0 to 1."""
    image = Image.fromarray(array if array.ndim == 3 else array.astype(np.float32))
    box = part[1] * image.width, part[0] * image.height, part[3] * image.width, part[2] * image.height
    return np.array(image.resize((shape[1], shape[0]), Image.Resampling.BILINEAR, box))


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
        spacing = list(scan.spacing or ()) if scan.is_volume else [1, 1, 1]
        self.thickness = spacing.pop(self.axis) / min(spacing)
        """Of a slice, in pixels."""
        self._values = self.stacked(
            scan.array if scan.array.ndim > len(scan.shape) else scan.array[..., None]
        )
        self.count, *shape = self._values.shape[:3]
        self.whole = Window(0, 0, *shape)
        self.seen: dict[int, list[Window]] = {}
        """For each slice, the windows whose features are likely to be at hand."""
        step = max(round((np.prod(scan.shape) / SAMPLED_VALUES) ** (1 / len(scan.shape))), 1)
        sample = self._values[::step, ::step, ::step].reshape(-1, scan.channels)
        is_photograph = scan.array.dtype == np.uint8 and scan.channels == 3
        self._curves = None if is_photograph else [_curve(each, scan.modality) for each in sample.T]

    def stacked(self, array: np.ndarray) -> np.ndarray:
        """A view of an array on the scan's grid, as (slices, rows, columns)."""
        return np.moveaxis(array, self.axis, 0) if self.is_volume else array[None]

    def unstacked(self, stack: np.ndarray) -> np.ndarray:
        return np.moveaxis(stack, 0, self.axis) if self.is_volume else stack[0]

    def place(self, point: tuple[int, ...]) -> tuple[int, tuple[int, int]]:
        """A point's slice, and its row and column."""
        row, column = (int(index) for axis, index in enumerate(point) if axis != self.axis)
        return int(point[self.axis]) if self.is_volume else 0, (row, column)

    def height(self, index: int) -> float:
        return (index + 0.5) / self.count

    def window_for(self, index: int, bounds: Window) -> Window:
        """One that shows an object well."""
        needed = bounds.grown(0.12 * max(bounds.shape), self.whole)
        return self.seen_window(index, needed, zoomed(bounds, self.whole))

    def seen_window(self, index: int, needed: Window, wanted: Window) -> Window:
        """Encoding takes most of a click's time, so one that was seen stands in for `wanted` if it can."""
        for window in sorted(self.seen.get(index, ()), key=lambda each: max(each.shape)):
            if window.holds(needed) and max(window.shape) <= 1.65 * max(wanted.shape):
                return window
        return wanted

    def side(self, window: Window) -> int:
        return WHOLE_SIDE if window == self.whole and not self.is_volume else ZOOM_SIDE

    def picture(self, index: int, window: Window, side: int | None = None) -> np.ndarray:
        side = side or self.side(window)
        values = self._values[index][window.box]
        if self._curves is not None:
            values = values[:: max(len(values) // side // 3, 1), :: max(values.shape[1] // side // 3, 1)]
            greys = [np.interp(np.nan_to_num(values[..., k]), *curve) for k, curve in enumerate(self._curves)]
            values = np.stack([np.mean(greys[k::3] or greys, 0) for k in range(3)], -1).astype(np.uint8)
        return resized(np.ascontiguousarray(values), (side, side))


def _curve(values: np.ndarray, modality: str | None) -> tuple[tuple[float, ...], tuple[float, ...]]:
    values = values[np.isfinite(values)]
    low, high = np.percentile(values, (0.2, 99.8)) if values.size else (0, 1)
    if modality == "CT" or (modality is None and low < -800 and high > 100):
        return CT_CURVE
    return (low, high if high > low else max(float(values.max()), low + 1)), (0, 255)
