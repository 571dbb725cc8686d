"""NRRD. pynrrd reads it, but writes only ASCII, which the names of segments are not."""

import gzip
from collections.abc import Iterable
from itertools import chain
from math import prod
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from nestseg.formats.itk.grid import KNOWN_SIZES_KEY, Grid
from nestseg.scans.damage import DamageError
from nestseg.scans.values import check_size

SPATIAL_KINDS = {"domain", "space", "???", "none"}
SIGNS_TO_LPS = {
    "right-anterior-superior": (-1, -1, 1),
    "ras": (-1, -1, 1),
    "left-anterior-superior": (1, -1, 1),
    "las": (1, -1, 1),
}


def read(path: Path, as_mask: bool) -> tuple[np.ndarray, Grid, dict[str, Any]]:
    import nrrd

    with path.open("rb") as stream:
        header = _header(stream)
        sizes, axes = header["sizes"].tolist(), _spatial_axes(header)
        if len(axes) < 2:
            raise DamageError("it has fewer than two axes in space")
        axes += _time_axes(header)[:1]
        shape = [sizes[axis] for axis in axes]
        channels = prod(size for axis, size in enumerate(sizes) if axis not in axes)
        check_size(path, shape, channels, are_stated=as_mask)
        stored = nrrd.read_data(header, stream, str(path))
    array = np.moveaxis(stored, axes, range(len(axes))).reshape(*shape, channels)
    return array, _grid(header), header


def has_time(path: Path) -> bool:
    with path.open("rb") as stream:
        return bool(_time_axes(_header(stream)))


def read_grid(path: Path) -> Grid:
    with path.open("rb") as stream:
        return _grid(_header(stream))


def data_file(path: Path) -> str | None:
    with path.open("rb") as stream:
        header = _header(stream)
    return header.get("datafile", header.get("data file"))


def _header(stream: BinaryIO) -> dict[str, Any]:
    """The `key:=value` notes go round pynrrd, which is slow on thousands of segments."""
    import nrrd

    fields: list[str] = []
    notes: dict[str, Any] = {}
    for raw in stream:
        if fields and raw.startswith(b"Segment") and raw[7:8].isdigit():
            notes["Segment0"] = True
            continue
        line = raw.decode(errors="replace").strip()
        if not line or (not fields and not line.startswith("NRRD")):
            break
        key, is_note, value = line.partition(":=")
        if is_note and ":" not in key:
            notes[key] = value.strip()
        else:
            fields.append(line)
    notes.update(nrrd.read_header(iter(fields or ["no NRRD"])))
    return notes


def _spatial_axes(header: dict[str, Any]) -> list[int]:
    if "space directions" in header:
        is_spatial = np.isfinite(header["space directions"]).all(1)
    else:
        kinds = header.get("kinds", ["domain"] * header["dimension"])
        is_spatial = [kind.lower() in SPATIAL_KINDS for kind in kinds]
    return [axis for axis in np.flatnonzero(is_spatial).tolist() if axis not in _time_axes(header)][:3]


def _time_axes(header: dict[str, Any]) -> list[int]:
    """3D Slicer's sequences say so in a label."""
    named = (pair for field in ("kinds", "labels") for pair in enumerate(header.get(field, ())))
    return [axis for axis, name in named if name == "time" and header["sizes"][axis] > 1]


def _grid(header: dict[str, Any]) -> Grid:
    axes = _spatial_axes(header)
    if "space directions" in header:
        steps, known = header["space directions"][axes, :3], 3
        units = header.get("space units", [])
    else:
        spacings = header.get("spacings", np.full(header["dimension"], np.nan))[axes]
        steps, known = np.diag(np.nan_to_num(spacings, nan=1)), int(np.isfinite(spacings).cumprod().sum())
        units = [header["units"][axis] for axis in axes] if "units" in header else []
    space = steps.shape[1]
    signs = SIGNS_TO_LPS.get(header.get("space", "").lower().removesuffix("-time"), (1, 1, 1))[:space]
    origin = np.nan_to_num(header.get("space origin", np.zeros(space))[:space])
    return Grid(steps * signs, origin * signs, int(header.get(KNOWN_SIZES_KEY, known)), tuple(units[:space]))


def write(
    target: Path, array: np.ndarray, grid: Grid, notes: Iterable[str] = (), kind: str = "vector"
) -> None:
    space, components = len(grid.origin), int(array.shape[-1] > 1)
    stored = np.moveaxis(array, -1, 0) if components else array[..., 0]
    fields = {
        "type": "float" if stored.dtype.kind == "f" else stored.dtype.name,
        "dimension": stored.ndim,
        **({"space": "left-posterior-superior"} if space == 3 else {"space dimension": space}),
        "sizes": " ".join(map(str, stored.shape)),
        "space directions": " ".join(["none"] * components + [_vector(step) for step in grid.steps]),
        "kinds": " ".join([kind] * components + ["domain"] * len(grid.steps)),
        **({"space units": " ".join(f'"{unit}"' for unit in grid.units)} if grid.units else {}),
        "endian": "little",
        "encoding": "gzip",
        "space origin": _vector(grid.origin),
    }
    nominal = [f"{KNOWN_SIZES_KEY}:={grid.known_sizes}"] if grid.known_sizes < len(grid.steps) else []
    lines = chain(["NRRD0004"], (f"{key}: {value}" for key, value in fields.items()), nominal, notes, [""])
    voxels = np.ascontiguousarray(stored.T, stored.dtype.newbyteorder("<"))
    with target.open("wb") as stream:
        stream.writelines(f"{line}\n".encode(errors="replace") for line in lines)
        stream.write(gzip.compress(voxels.data.cast("B"), 1, mtime=0))


def _vector(numbers: Iterable[float]) -> str:
    return f"({','.join(repr(float(number) + 0.0) for number in numbers)})"
