"""CZI, through czifile, which finds the blocks of pixels that are put together here."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import czifile
import imagecodecs
import numpy as np

from nestseg.formats.hyperstack import Calibration
from nestseg.formats.microscopes import Acquisition
from nestseg.scans.damage import DamageError

ZSTD, ZSTD_WITH_HEADER = 5, 6
LETTERS = {"S": "P", "0": "S"}  # Zeiss's S counts scenes, and 0 the colours of a pixel


@contextmanager
def opened(path: Path) -> Iterator[list[Acquisition]]:
    with czifile.CziFile(str(path)) as file:
        if max(file.header.directory_position, file.header.metadata_position) >= path.stat().st_size:
            raise DamageError("the file ends early")
        root = ElementTree.fromstring(file.metadata())
        metres = (root.findtext(f"Metadata/Scaling/Items/Distance[@Id='{axis}']/Value") for axis in "XYZ")
        calibration = Calibration(*(1000 * float(length or 0) for length in metres))
        channels = root.findall("Metadata/Information/Image/Dimensions/Channels/Channel")
        names = [channel.get("Name", "") for channel in channels]
        scenes = defaultdict(list)
        for block in sorted(file.subblock_directory, key=lambda block: block.mosaic_index or 0):
            if not block.pyramid_type:
                scenes[dict(zip(block.axes, block.start, strict=True)).get("S", 0)].append(block)
        yield [_scene(scenes[number], calibration, names) for number in sorted(scenes)]


def _scene(blocks: list[Any], calibration: Calibration, names: list[str]) -> Acquisition:
    # Super-resolution blocks store more pixels than the size that they are placed by.
    zoom = np.divide(blocks[0].stored_shape, blocks[0].shape)
    starts = np.array([block.start for block in blocks])
    starts = np.rint((starts - starts.min(axis=0)) * zoom).astype(int)
    shape = (starts + np.array([block.stored_shape for block in blocks])).max(axis=0).tolist()
    axes = [LETTERS.get(axis, axis) for axis in blocks[0].axes]
    across, down = (zoom[axes.index(axis)] for axis in "XY")
    calibration = calibration._replace(
        across=(calibration.across or 0) / float(across), down=(calibration.down or 0) / float(down)
    )
    sizes = dict(zip(axes, shape, strict=True))
    sizes["S"] = min(sizes["S"], 3)  # the fourth is alpha
    return Acquisition(sizes, calibration, names, partial(_assemble, blocks, starts, list(sizes.values())))


def _assemble(blocks: list[Any], starts: np.ndarray, shape: list[int]) -> np.ndarray:
    array = np.zeros(shape, np.result_type(*{np.dtype(block.dtype).base for block in blocks}))
    for block, start in zip(blocks, starts, strict=True):
        pixels = _pixels(block)[..., :3]
        array[tuple(map(slice, start, start + pixels.shape))] = pixels
    return array


def _pixels(block: Any) -> np.ndarray:
    """czifile lacks Zstandard, which ZEN now saves with."""
    segment = block.data_segment()
    if block.compression not in (ZSTD, ZSTD_WITH_HEADER):
        return segment.data(resize=False)
    content, kind = segment.data(raw=True), np.dtype(block.dtype).base
    header = content[: content[0]] if block.compression == ZSTD_WITH_HEADER else b""
    size = int(np.prod(block.stored_shape)) * kind.itemsize
    unpacked = np.frombuffer(imagecodecs.zstd_decode(content[len(header) :], out=size), np.uint8)
    if len(header) == 3 and header[2] & 1:  # all the low bytes come first
        unpacked = unpacked.reshape(2, -1).T.ravel()
    pixels = unpacked.view(kind).reshape(block.stored_shape)
    return pixels[..., 2::-1] if pixels.shape[-1] > 1 else pixels  # stored as blue, green, red
