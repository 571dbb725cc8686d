"""An image that stays on disk and is read by region: a whole slide, or a volume larger than memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from math import ceil, prod
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from PIL import Image

from nestseg.scans.choices import calibrate
from nestseg.scans.damage import refusing_damage
from nestseg.scans.scan import Scan, from_frames
from nestseg.scans.values import MAX_PIXELS, true_values

Box = tuple[slice, ...]
"""Along (slices,) rows and columns. A volume's `Scan` has its axes the other way round."""
LARGE_VOLUME = 2**28
"""Values. A volume with more is worked on in blocks."""
READ_SIDE = 2048


class Level(NamedTuple):
    """One resolution of a pyramid."""

    shape: tuple[int, ...]
    """Slices, rows and columns."""
    read: Callable[[slice, slice, slice], np.ndarray]
    """Gives (slices, rows, columns, channels). Several threads may call it at once."""


@dataclass(frozen=True, eq=False)
class Slide:
    """At a `step`, each pixel stands for step × step of the slide's own. Slices are never merged."""

    source: Path
    levels: Sequence[Level] = field(repr=False)
    """The finest first."""
    channels: int
    pixel_spacing: tuple[float, float] | None = None
    slice_spacing: float | None = None
    channel_names: tuple[str, ...] = ()
    patient: str | None = field(default=None, repr=False)
    format: str | None = None

    @classmethod
    def of(cls, picture: Scan) -> Self:
        pixels = picture.array.reshape(1, *picture.shape, -1)
        level, source = Level(pixels.shape[:3], lambda *box: pixels[box]), picture.source or Path("The image")
        return cls(source, [level], picture.channels, picture.pixel_spacing, None, picture.channel_names)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.levels[0].shape[self.levels[0].shape[0] == 1 :]

    @property
    def is_volume(self) -> bool:
        return len(self.shape) == 3

    @property
    def is_large(self) -> bool:
        is_deep = self.is_volume and prod(self.shape) * self.channels > LARGE_VOLUME
        return is_deep or prod(self.shape[-2:]) > MAX_PIXELS

    @property
    def grid(self) -> Scan:
        """The geometry, without pixels."""
        return self.scan_of(np.broadcast_to(np.uint8(0), (*self.levels[0].shape, self.channels)))

    def calibrated(self, pixel_size: str | None) -> Self:
        """As `--pixel-size` says."""
        grid = calibrate(self.grid, pixel_size) if pixel_size else self.grid
        between = grid.spacing[2] if grid.spacing and grid.known_sizes == 3 else None
        return replace(self, pixel_spacing=grid.pixel_spacing, slice_spacing=between)

    def shape_at(self, step: int) -> tuple[int, ...]:
        return (*self.shape[:-2], *(ceil(length / step) for length in self.shape[-2:]))

    def region(self, box: Box | None = None, step: int = 1) -> Scan:
        box = box or whole(self.shape_at(step))
        scan = self.scan_of(self.pixels(box, step), step)
        return replace(scan, in_slide=(box[-1].start * step, box[-2].start * step, step))

    def scan_of(self, pixels: np.ndarray, step: int = 1) -> Scan:
        """From (slices, rows, columns, channels)."""
        spacing = self.pixel_spacing and (self.pixel_spacing[0] * step, self.pixel_spacing[1] * step)
        scan = from_frames(pixels[:, :1, :1] if len(pixels) == 1 else pixels, spacing, self.slice_spacing)
        array = pixels[0] if len(pixels) == 1 else scan.array
        return replace(
            scan,
            array=array[..., 0] if self.channels == 1 else array,
            source=self.source,
            channel_names=self.channel_names,
            patient=self.patient,
            format=self.format,
        )

    def pixels(self, box: Box, step: int = 1) -> np.ndarray:
        """(slices, rows, columns, channels), from the coarsest level that is fine enough."""
        slices, rows, columns = (slice(0, 1), *box)[-3:]
        level = next(each for each in self.levels[::-1] if self._reduction(each) <= step * 1.01)
        ratio = step / self._reduction(level)
        side = max(int(READ_SIDE / ratio), 1) if ratio != 1 else max(self.shape)
        with refusing_damage(self.source):
            parts = [
                [_resized(level, slices, down, across, ratio) for across in spans(columns, side)]
                for down in spans(rows, side)
            ]
        pixels = parts[0][0]
        if len(parts) * len(parts[0]) > 1:
            pixels = np.concatenate([np.concatenate(row, 2) for row in parts], 1)
        return pixels.astype(np.float32, copy=False) if pixels.dtype.kind == "f" else true_values(pixels)

    def _reduction(self, level: Level) -> float:
        """A level's size is rounded, and its pixels are nearly always a whole number of the finest."""
        full, own = max(self.shape[-2:]), max(level.shape[1:])
        return round(full / own) if abs(full / round(full / own) - own) < 2 else full / own


def _resized(level: Level, slices: slice, rows: slice, columns: slice, ratio: float) -> np.ndarray:
    (top, bottom), (left, right) = (
        (min(span.start * ratio, length - 1), min(span.stop * ratio, length))
        for span, length in zip((rows, columns), level.shape[1:], strict=True)
    )
    y, x = int(top), int(left)
    read = level.read(slices, slice(y, ceil(bottom)), slice(x, ceil(right)))
    size = columns.stop - columns.start, rows.stop - rows.start
    if read.shape[2:0:-1] == size:
        return read

    def shrunk(plane: np.ndarray) -> np.ndarray:
        if plane.shape[1::-1] == (size[0] * ratio, size[1] * ratio) and ratio % 1 == 0:  # three times as fast
            return np.asarray(Image.fromarray(plane).reduce(int(ratio)))
        within = left - x, top - y, right - x, bottom - y
        return np.asarray(Image.fromarray(plane).resize(size, Image.Resampling.BOX, within))

    if read.dtype == np.uint8 and read.shape[-1] == 3:
        return np.stack([shrunk(plane) for plane in read])
    means = np.array([[shrunk(each) for each in np.moveaxis(plane, 2, 0).astype("f4")] for plane in read])
    return np.moveaxis(means if read.dtype.kind == "f" else means.round().astype(read.dtype), 1, 3)


def whole(shape: Sequence[int]) -> Box:
    return tuple(slice(0, length) for length in shape)


def spans(span: slice, side: int) -> list[slice]:
    return [slice(start, min(start + side, span.stop)) for start in range(span.start, span.stop, side)]


def cells(box: Box, sides: Sequence[int]) -> list[Box]:
    return list(product(*map(spans, box, sides)))


def shared(*boxes: Box) -> Box:
    """It is empty if they do not meet."""
    starts = [max(span.start for span in axis) for axis in zip(*boxes, strict=True)]
    stops = [min(span.stop for span in axis) for axis in zip(*boxes, strict=True)]
    return tuple(slice(start, max(start, stop)) for start, stop in zip(starts, stops, strict=True))


def around(*boxes: Box, margin: int = 0) -> Box:
    return tuple(
        slice(min(span.start for span in axis) - margin, max(span.stop for span in axis) + margin)
        for axis in zip(*boxes, strict=True)
    )


def within(box: Box, outer: Box) -> Box:
    """The box as indices into an array of `outer`."""
    return tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(box, outer, strict=True))


def shape_of(box: Box) -> tuple[int, ...]:
    return tuple(span.stop - span.start for span in box)
