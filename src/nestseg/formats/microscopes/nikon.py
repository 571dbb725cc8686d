"""ND2, through nd2."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import nd2
import numpy as np

from nestseg.formats.hyperstack import Calibration
from nestseg.formats.microscopes import Acquisition


@contextmanager
def opened(path: Path) -> Iterator[list[Acquisition]]:
    with nd2.ND2File(path) as file:
        sizes = dict(file.sizes)
        positions = sizes.pop("P", 1)
        channels = getattr(file.metadata, "channels", None) or []
        # An axis without a calibration is given 1 µm.
        are_known = channels[0].volume.axesCalibrated if channels else (False,) * 3
        steps = (
            size / 1000 if known else None for size, known in zip(file.voxel_size(), are_known, strict=True)
        )
        calibration = Calibration(*steps)._replace(interval=_interval(file) if "T" in sizes else None)
        axes, shape = ["custom loop" if axis == "U" else axis for axis in sizes], list(sizes.values())
        names = [each.channel.name for each in channels]
        yield [
            Acquisition(axes, shape, calibration, names, partial(_load, file, n)) for n in range(positions)
        ]


def _interval(file: Any) -> float | None:
    """A time lapse of several phases has no one interval."""
    periods = (loop.parameters.periodMs / 1000 for loop in file.experiment if loop.type == "TimeLoop")
    return next(periods, None)


def _load(file: Any, position: int) -> np.ndarray:
    array = file.asarray(position)
    return array[..., ::-1] if file.is_rgb else array  # stored as blue, green, red
