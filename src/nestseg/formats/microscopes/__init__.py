"""Nikon's ND2, Zeiss's CZI and Leica's LIF. Each module opens a file as a list of `Acquisition`s."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nestseg.errors import InputError
from nestseg.formats.hyperstack import Calibration, as_frames, calibrated, chosen, frame_count
from nestseg.scans.scan import Scan
from nestseg.scans.values import true_values

MAKERS = {".nd2": "nikon", ".czi": "zeiss", ".lif": "leica"}


class Acquisition(NamedTuple):
    """One position or series, whose pixels have yet to be read."""

    sizes: dict[str, int]
    """The length of each axis by its letter, in the array's order."""
    calibration: Calibration
    channel_names: Sequence[str]
    load: Callable[[], np.ndarray]


def read(path: Path, as_mask: bool, image: int | None = None) -> Scan:
    with _opened(path) as acquisitions:
        sizes, calibration, names, load = chosen(path, acquisitions, image)
        frame_count(path, list(sizes), list(sizes.values()))
        frames = true_values(as_frames(load().reshape(list(sizes.values())), list(sizes)))
    if sizes.get("Z", 1) == 1:
        calibration = calibration._replace(step=None)
    return calibrated(frames if frames.shape[-1] > 1 else frames[..., 0], calibration, names)


def is_volume(path: Path, image: int | None = None) -> bool:
    with _opened(path) as acquisitions:
        sizes = chosen(path, acquisitions, image).sizes
    return frame_count(path, list(sizes), list(sizes.values())) > 1


def image_count(path: Path) -> int:
    with _opened(path) as acquisitions:
        return len(acquisitions)


def _opened(path: Path) -> AbstractContextManager[list[Acquisition]]:
    try:
        return import_module(f"{__name__}.{MAKERS[path.suffix.lower()]}").opened(path)
    except ModuleNotFoundError as error:
        cause = f"needs the package {error.name} to be read"
        raise InputError(path, cause, "Install nestseg[microscopy], or export it as OME-TIFF") from error
