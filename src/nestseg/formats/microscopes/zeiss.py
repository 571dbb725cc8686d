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

from nestseg.errors import InputError
from nestseg.formats.hyperstack import Calibration
from nestseg.formats.microscopes import Acquisition
from nestseg.scans.damage import DamageError

ZSTD, ZSTD_WITH_HEADER = 5, 6
SEPARATE = "SBVIR"
"""Scenes, acquisition blocks, views, directions of illumination and rotations are images of their own."""
AXES = {"0": "S", "H": "phase"}  # 0 counts the colours of a pixel
DIMENSIONS = "Metadata/Information/Image/Dimensions"


@contextmanager
def opened(path: Path) -> Iterator[list[Acquisition]]:
    with czifile.CziFile(str(path)) as file:
        if max(file.header.directory_position, file.header.metadata_position) >= path.stat().st_size:
            raise DamageError("the file ends early")
        root = ElementTree.fromstring(file.metadata())
        if any(block.file_part for block in file.subblock_directory) or file.header.file_part:
            raise InputError(path, "is one part of a CZI in several files", "Save it from ZEN as one file")
        if root.findtext(f"{DIMENSIONS}/Z/ZAxisShear", "None") != "None":
            raise InputError(path, "has sheared slices, as a light sheet gives", "Deskew it in ZEN")
        metres = (root.findtext(f"Metadata/Scaling/Items/Distance[@Id='{axis}']/Value") for axis in "XYZ")
        interval = float(root.findtext(f"{DIMENSIONS}/T/Positions/Interval/Increment") or 0)
        lengths = (1000 * float(length or 0) for length in metres)
        calibration = Calibration(*lengths)._replace(interval=interval)
        names = [channel.get("Name", "") for channel in root.findall(f"{DIMENSIONS}/Channels/Channel")]
        # A pyramid's coarser levels are not always marked, but store fewer pixels than they cover.
        finest = min(max(map(_zoom, file.subblock_directory)), 1)
        scenes = defaultdict(list)
        for block in sorted(file.subblock_directory, key=lambda block: block.mosaic_index or 0):
            if not block.pyramid_type and _zoom(block) >= finest:
                starts = dict(zip(block.axes, block.start, strict=True))
                scenes[tuple(starts.get(axis, 0) for axis in SEPARATE)].append(block)
        yield [_scene(path, scenes[key], calibration, names) for key in sorted(scenes)]


def _zoom(block: Any) -> float:
    """Stored pixels for each one that the block covers."""
    return float(np.prod(np.divide(block.stored_shape, block.shape)))


def _scene(path: Path, blocks: list[Any], calibration: Calibration, names: list[str]) -> Acquisition:
    if len({(round(_zoom(block), 2), block.shape[-1], block.axes) for block in blocks}) > 1:
        cause = "has channels that differ in resolution, or are both grey and in colour"
        raise InputError(path, cause, "Export the channels that belong together")
    # Super-resolution blocks store more pixels than the size that they are placed by.
    zoom = np.divide(blocks[0].stored_shape, blocks[0].shape)
    starts = np.array([block.start for block in blocks])
    first = dict(zip(blocks[0].axes, starts.min(axis=0), strict=True)).get("C", 0)
    starts = np.rint((starts - starts.min(axis=0)) * zoom).astype(int)
    shape = (starts + np.array([block.stored_shape for block in blocks])).max(axis=0).tolist()
    shape[-1] = min(shape[-1], 3)  # the fourth is alpha
    axes = ["scene" if axis in SEPARATE else AXES.get(axis, axis) for axis in blocks[0].axes]
    across, down = (zoom[axes.index(axis)] for axis in "XY")
    calibration = calibration._replace(
        across=(calibration.across or 0) / float(across), down=(calibration.down or 0) / float(down)
    )
    names = names[first : first + dict(zip(axes, shape, strict=True)).get("C", 1)]
    return Acquisition(axes, shape, calibration, names, partial(_assemble, blocks, starts, shape))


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
