"""NRRD, through pynrrd."""

from math import prod
from pathlib import Path
from typing import Any, BinaryIO

import nrrd
import numpy as np

from nestseg.scans.formats.itk.grid import Grid
from nestseg.scans.values import check_size, time_series

SPATIAL_KINDS = {"domain", "space", "???", "none"}
SIGNS_TO_LPS = {
    "right-anterior-superior": (-1, -1, 1),
    "ras": (-1, -1, 1),
    "left-anterior-superior": (1, -1, 1),
    "las": (1, -1, 1),
}


def read(path: Path) -> tuple[np.ndarray, Grid, dict[int, str]]:
    with path.open("rb") as stream:
        header = _header(stream)
        sizes, axes = header["sizes"].tolist(), _spatial_axes(header)
        if len(axes) < 2:
            raise ValueError("it has fewer than two axes in space")
        shape = [sizes[axis] for axis in axes]
        channels = prod(size for axis, size in enumerate(sizes) if axis not in axes)
        check_size(path, shape, channels)
        if channels > 1 and "time" in header.get("kinds", ()):
            raise time_series(path, channels)
        stored = nrrd.read_data(header, stream, str(path))
    array = np.moveaxis(stored, axes, range(len(axes))).reshape(*shape, channels)
    return array, _grid(header, axes), _names(header)


def data_file(path: Path) -> str | None:
    with path.open("rb") as stream:
        header = _header(stream)
    return header.get("datafile", header.get("data file"))


def _header(stream: BinaryIO) -> dict[str, Any]:
    # Given bytes, pynrrd would drop the accents from segments' names.
    return nrrd.read_header(line.decode(errors="replace") for line in stream)


def _spatial_axes(header: dict[str, Any]) -> list[int]:
    if "space directions" in header:
        is_spatial = np.isfinite(header["space directions"]).all(1)
    else:
        kinds = header.get("kinds", ["domain"] * header["dimension"])
        is_spatial = [kind.lower() in SPATIAL_KINDS for kind in kinds]
    return np.flatnonzero(is_spatial)[:3].tolist()


def _grid(header: dict[str, Any], axes: list[int]) -> Grid:
    if "space directions" in header:
        steps = header["space directions"][axes, :3]
    else:
        steps = np.diag(np.nan_to_num(header.get("spacings", np.ones(header["dimension"]))[axes], nan=1))
    space = steps.shape[1]
    signs = SIGNS_TO_LPS.get(header.get("space", "").lower().removesuffix("-time"), (1, 1, 1))[:space]
    return Grid(steps * signs, np.nan_to_num(header.get("space origin", np.zeros(space))[:space]) * signs)


def _names(header: dict[str, Any]) -> dict[int, str]:
    """The names of segments, as 3D Slicer saves them."""
    segments = [key.removesuffix("LabelValue") for key in header if key.endswith("_LabelValue")]
    return {int(header[f"{s}LabelValue"]): header[f"{s}Name"] for s in segments if f"{s}Name" in header}


def write(target: Path, array: np.ndarray, grid: Grid) -> None:
    space = len(grid.origin)
    header: dict[str, Any] = (
        {"space": "left-posterior-superior"} if space == 3 else {"space dimension": space}
    )
    steps, kinds = grid.steps, ["domain"] * len(grid.steps)
    if array.shape[-1] > 1:
        array, kinds = np.moveaxis(array, -1, 0), ["vector", *kinds]
        steps = np.vstack([np.full(space, np.nan), steps])
    else:
        array = array[..., 0]
    header |= {"space directions": steps, "space origin": grid.origin, "kinds": kinds, "encoding": "gzip"}
    with target.open("wb") as stream:
        nrrd.write(stream, array, header, compression_level=1)
