"""Overlapping blocks that cover a slide, and the labels of each, kept on disk."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

import numpy as np
from imagecodecs import zstd_decode, zstd_encode

from nestseg.files import replacing
from nestseg.scans.slide import Box


class Block(NamedTuple):
    place: tuple[int, ...]
    """Which it is along each axis."""
    core: Box
    """The cores cover the slide once."""
    window: Box
    """The core with its margins."""


class Layout(NamedTuple):
    """Windows start at multiples of the stride, so that a network sees each in the same phase."""

    strides: Sequence[int]
    margins: Sequence[int]

    def blocks(self, shape: Sequence[int]) -> list[Block]:
        axes = []
        for length, stride, margin in zip(shape, *self, strict=True):
            starts = range(0, max(length - 2 * margin, 1), stride)
            edges = [0, *(start + margin for start in starts[1:]), length]
            windows = [slice(start, min(start + stride + 2 * margin, length)) for start in starts]
            axes.append([(at, slice(*edges[at : at + 2]), window) for at, window in enumerate(windows)])
        return [Block(*zip(*parts, strict=True)) for parts in product(*axes)]


class Labels(NamedTuple):
    """Numbered objects or pieces on a window."""

    layers: np.ndarray
    """(layers, *window)"""
    classes: np.ndarray
    """The class index of each number."""
    doubt: float = 0.0
    differences: tuple[str, ...] = ()


class BlockStore:
    """A run that was killed goes on from these. Each is stamped with all that it was made from."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def put(self, block: Block, labels: Labels, stamp: str) -> None:
        layers = labels.layers.astype(np.min_scalar_type(len(labels.classes)), copy=False)
        planes = layers.swapaxes(0, 1) if layers.ndim == 4 else layers[None]
        packed = [np.frombuffer(zstd_encode(each.tobytes(), 1), np.uint8) for each in planes]
        with replacing(self._file(block)) as partial:
            np.savez(
                partial,
                *packed,
                shape=layers.shape,
                classes=labels.classes,
                doubt=labels.doubt,
                stamp=stamp,
                unlike=np.array(labels.differences, str),
            )

    def get(self, block: Block, stamp: str) -> Labels | None:
        with suppress(OSError, EOFError, ValueError, BadZipFile), np.load(self._file(block)) as stored:
            if stored["stamp"] == stamp:
                shape = stored["shape"]
                planes = [self.plane(block, at) for at in range(shape[1] if len(shape) == 4 else 1)]
                return Labels(
                    np.stack(planes, 1).reshape(shape),
                    stored["classes"],
                    float(stored["doubt"]),
                    (*stored["unlike"].tolist(),),
                )
        return None

    def plane(self, block: Block, at: int) -> np.ndarray:
        """(layers, rows, columns) of one slice of the window."""
        with np.load(self._file(block)) as stored:
            kind = np.min_scalar_type(len(stored["classes"]))
            return np.frombuffer(zstd_decode(stored[f"arr_{at}"]), kind).reshape(-1, *stored["shape"][-2:])

    def _file(self, block: Block) -> Path:
        return self.folder / f"{'-'.join(map(str, block.place))}.npz"
