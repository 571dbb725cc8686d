"""LIF, through liffile."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import liffile
import numpy as np

from nestseg.formats.hyperstack import Calibration
from nestseg.formats.microscopes import Acquisition
from nestseg.scans.damage import DamageError
from nestseg.scans.units import millimetres, seconds

DESCRIPTION = "./Data/Image/ImageDescription"
AXES = {"λ": "E", "Λ": "E", "A": "rotation", "N": "XT slice", "Q": "T slice", "L": "loop", "?": "unnamed"}


@contextmanager
def opened(path: Path) -> Iterator[list[Acquisition]]:
    with liffile.LifFile(path) as file:
        # A file also keeps spectra, and the raw photon counts behind lifetime images.
        images = [
            each
            for each in file.images
            if isinstance(each, liffile.LifImage) and "X" in each.dims and {*"YZT"} & {*each.dims}
        ]
        if not images:
            raise DamageError("it holds no image")
        yield [tile for image in images for tile in _tiles(image)]


def _tiles(image: Any) -> Iterator[Acquisition]:
    """The tiles of a mosaic are stored unstitched, so each is an image."""
    sizes = dict(image.sizes)
    count = sizes.pop("M", 1)
    axes = [AXES.get(axis[0], axis[0]) for axis in sizes]  # a second axis of one kind has a number too
    lengths = (_step(image.xml_element, dimension, millimetres) for dimension in (1, 2, 3))
    calibration = Calibration(*lengths)._replace(interval=_step(image.xml_element, 4, seconds))
    channels = image.xml_element.findall(f"{DESCRIPTION}/Channels/ChannelDescription")
    channels.sort(key=lambda channel: int(channel.get("BytesInc")))
    names = [] if "S" in sizes else [_name(channel) for channel in channels]
    if sweeps := [image.coords[axis] for axis in "λΛ" if axis in sizes and axis in image.coords]:
        names = [f"{metres * 1e9:.0f} nm" for metres in sweeps[0]]
    for tile in range(count):
        yield Acquisition(axes, [*sizes.values()], calibration, names, partial(_load, image, tile, channels))


def _step(element: Any, dimension: int, unit: Callable[[str], float | None]) -> float | None:
    """`Length` runs from the centre of the first pixel to that of the last."""
    axis = element.find(f"{DESCRIPTION}/Dimensions/DimensionDescription[@DimID='{dimension}']")
    if axis is None or (count := int(axis.get("NumberOfElements"))) < 2:
        return None
    return float(axis.get("Length")) / (count - 1) * (unit(axis.get("Unit")) or 0)


def _name(channel: Any) -> str:
    """The dye, or else the colour that it is shown in."""
    dye = channel.findtext("ChannelProperty[Key='DyeName']/Value") or ""
    return dye.removeprefix("Leica/") or channel.get("LUTName", "")


def _load(image: Any, tile: int, channels: list[Any]) -> np.ndarray:
    sizes = {axis: length for axis, length in image.sizes.items() if axis != "M"}
    array = np.stack(list(image.frames(M=tile))) if "M" in image.dims else image.asarray()
    if not any(channel.get("Unit") for channel in channels) or array.dtype.kind == "f" or "S" in sizes:
        return array
    slopes, lows = np.transpose([_scale(channel) for channel in channels])
    along = [length if axis[0] == "C" else 1 for axis, length in sizes.items()]
    return array.reshape([*sizes.values()]) * slopes.reshape(along) + lows.reshape(along)


def _scale(channel: Any) -> tuple[float, float]:
    """Where a channel has a unit, its lowest and highest grey values stand for `Min` and `Max`."""
    low, high, bits = (float(channel.get(key)) for key in ("Min", "Max", "Resolution"))
    return ((high - low) / (2**bits - 1), low) if channel.get("Unit") else (1, 0)
