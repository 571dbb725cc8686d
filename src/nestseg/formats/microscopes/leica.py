"""LIF, through liffile."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import liffile
import numpy as np

from nestseg.formats.hyperstack import Calibration
from nestseg.formats.microscopes import Acquisition
from nestseg.scans.damage import DamageError
from nestseg.scans.units import millimetres

DESCRIPTION = "./Data/Image/ImageDescription"


@contextmanager
def opened(path: Path) -> Iterator[list[Acquisition]]:
    with liffile.LifFile(path) as file:
        # A file also keeps spectra, and the raw photon counts behind lifetime images.
        images = [
            each for each in file.images if isinstance(each, liffile.LifImage) and {*"XY"} <= {*each.dims}
        ]
        if not images:
            raise DamageError("it holds no image")
        yield [tile for image in images for tile in _tiles(image)]


def _tiles(image: Any) -> Iterator[Acquisition]:
    """The tiles of a mosaic are stored unstitched, so each is an image."""
    sizes = dict(image.sizes)
    count = sizes.pop("M", 1)
    calibration = Calibration(*(_step(image.xml_element, dimension) for dimension in (1, 2, 3)))
    channels = image.xml_element.findall(f"{DESCRIPTION}/Channels/ChannelDescription")
    channels.sort(key=lambda channel: int(channel.get("BytesInc")))
    names = [] if "S" in sizes else [_name(channel) for channel in channels]
    for tile in range(count):
        yield Acquisition(sizes, calibration, names, partial(_load, image, tile))


def _step(element: Any, dimension: int) -> float | None:
    """`Length` runs from the centre of the first pixel to that of the last."""
    axis = element.find(f"{DESCRIPTION}/Dimensions/DimensionDescription[@DimID='{dimension}']")
    if axis is None or (count := int(axis.get("NumberOfElements"))) < 2:
        return None
    return float(axis.get("Length")) / (count - 1) * (millimetres(axis.get("Unit")) or 0)


def _name(channel: Any) -> str:
    """The dye, or else the colour that it is shown in."""
    dye = channel.findtext("ChannelProperty[Key='DyeName']/Value") or ""
    return dye.removeprefix("Leica/") or channel.get("LUTName", "")


def _load(image: Any, tile: int) -> np.ndarray:
    return np.stack(list(image.frames(M=tile))) if "M" in image.dims else image.asarray()
