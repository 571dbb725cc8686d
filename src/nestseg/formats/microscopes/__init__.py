"""Nikon's ND2, Zeiss's CZI and Leica's LIF. Each module opens a file as a list of `Acquisition`s."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nestseg.errors import InputError
from nestseg.formats.hyperstack import Calibration, as_frames, calibrated, chosen, frame_count, has_pictures
from nestseg.scans.scan import Scan
from nestseg.scans.values import true_values


class Acquisition(NamedTuple):
    """One position or series, whose pixels have yet to be read."""

    axes: Sequence[str]
    """In the array's order, as `hyperstack` spells them."""
    shape: Sequence[int]
    calibration: Calibration
    channel_names: Sequence[str]
    load: Callable[[], np.ndarray]


def read(path: Path, as_mask: bool, image: int | None = None) -> Scan:
    with _opened(path) as acquisitions:
        axes, shape, calibration, names, load = chosen(path, acquisitions, image)
        frame_count(path, axes, shape)
        frames = true_values(as_frames(load().reshape(shape), axes))
    sizes = dict(zip(axes, shape, strict=True))
    return calibrated(frames if frames.shape[-1] > 1 else frames[..., 0], sizes, calibration, names)


def is_volume(path: Path, image: int | None = None) -> bool:
    with _opened(path) as acquisitions:
        return has_pictures(path, *chosen(path, acquisitions, image)[:2])


def image_count(path: Path) -> int:
    with _opened(path) as acquisitions:
        return len(acquisitions)


def _opened(path: Path) -> AbstractContextManager[list[Acquisition]]:
    try:
        match path.suffix.lower():
            case ".nd2":
                from nestseg.formats.microscopes.nikon import opened
            case ".czi":
                from nestseg.formats.microscopes.zeiss import opened
            case _:
                from nestseg.formats.microscopes.leica import opened
        return opened(path)
    except ModuleNotFoundError as error:
        cause = f"needs the package {error.name} to be read"
        raise InputError(path, cause, "Install nestseg[microscopy], or export it as OME-TIFF") from error
