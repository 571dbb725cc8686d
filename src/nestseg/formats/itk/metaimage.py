"""MetaImage: lines of `Key = value`, and then the voxels or the name of their file."""

import zlib
from math import prod
from pathlib import Path
from typing import BinaryIO

import numpy as np

from nestseg.errors import InputError
from nestseg.formats.itk.grid import KNOWN_SIZES_KEY, Grid
from nestseg.scans.damage import DamageError
from nestseg.scans.values import check_size

TYPES = {
    "MET_CHAR": "i1", "MET_UCHAR": "u1", "MET_SHORT": "i2", "MET_USHORT": "u2", "MET_INT": "i4",
    "MET_UINT": "u4", "MET_LONG": "i4", "MET_ULONG": "u4", "MET_LONG_LONG": "i8", "MET_ULONG_LONG": "u8",
    "MET_FLOAT": "f4", "MET_DOUBLE": "f8",
}  # fmt: skip
SYNONYMS = {
    "Position": "Offset",
    "Origin": "Offset",
    "Rotation": "TransformMatrix",
    "Orientation": "TransformMatrix",
    "ElementByteOrderMSB": "BinaryDataByteOrderMSB",
}


def read(path: Path, as_mask: bool) -> tuple[np.ndarray, Grid, dict[str, str]]:
    with path.open("rb") as stream:
        fields = _header(stream)
        sizes = [int(size) for size in fields["DimSize"].split()]
        components = int(fields.get("ElementNumberOfChannels", 1))
        check_size(path, sizes[:3], channels := prod(sizes[3:]) * components, are_stated=as_mask)
        if len(sizes) < 2:
            raise DamageError("it has fewer than two axes")
        if (name := fields["ElementDataFile"]).upper() == "LOCAL":
            values = _values(stream, fields, prod(sizes) * components)
        elif name.startswith("LIST") or ("%" in name and " " in name):
            raise InputError(path, "spreads its voxels over several files", "Save it as one .mha file")
        else:
            with (path.parent / name).open("rb") as detached:
                values = _values(detached, fields, prod(sizes) * components)
    array = np.moveaxis(values.reshape(*sizes[::-1], components).T, 0, -1).reshape(*sizes[:3], channels)
    return array, _grid(fields), fields


def read_grid(path: Path) -> Grid:
    with path.open("rb") as stream:
        return _grid(_header(stream))


def data_file(path: Path) -> str | None:
    with path.open("rb") as stream:
        name = _header(stream)["ElementDataFile"]
    return None if name.upper() == "LOCAL" else name


def _header(stream: BinaryIO) -> dict[str, str]:
    fields = {}
    for line in stream:
        key, _, value = (part.strip() for part in line.decode("utf-8-sig", "replace").partition("="))
        fields[SYNONYMS.get(key, key)] = value
        if key == "ElementDataFile":
            return fields
    raise DamageError("its header has no end")


def _values(stream: BinaryIO, fields: dict[str, str], count: int) -> np.ndarray:
    def holds(key: str, default: str) -> bool:
        return fields.get(key, default)[:1] in ("T", "t", "1")

    order = ">" if holds("BinaryDataByteOrderMSB", "False") else "<"
    kind = np.dtype(order + TYPES[fields["ElementType"].removesuffix("_ARRAY")])
    if not holds("BinaryData", "True"):
        return np.array(stream.read().split()[:count], float).astype(kind)
    if (skipped := int(fields.get("HeaderSize", 0))) > 0:
        stream.seek(skipped)
    if holds("CompressedData", "False"):
        unpacker = zlib.decompressobj(zlib.MAX_WBITS | 32)
        unpacked = unpacker.decompress(stream.read(), count * kind.itemsize + 1)
        if not unpacker.eof:
            raise DamageError("its voxels do not match its size")
        return np.frombuffer(unpacked, kind)
    if skipped < 0:
        stream.seek(-count * kind.itemsize, 2)
    return np.fromfile(stream, kind, count)


def _grid(fields: dict[str, str]) -> Grid:
    def numbers(key: str, default: np.ndarray) -> np.ndarray:
        return np.array(fields[key].split(), float).reshape(default.shape) if key in fields else default

    axes = len(fields["DimSize"].split())
    spacing = numbers("ElementSpacing", numbers("ElementSize", np.ones(axes)))
    steps = numbers("TransformMatrix", np.eye(axes)) * spacing[:, None]
    known = int(fields.get(KNOWN_SIZES_KEY, 3 if {"ElementSpacing", "ElementSize"} & fields.keys() else 0))
    unit = fields.get("DistanceUnits", "").strip("?")
    units = (unit,) * min(axes, 3) if unit else ()
    return Grid(steps[:3, :3], numbers("Offset", np.zeros(axes))[:3], known, units)


def write(target: Path, array: np.ndarray, grid: Grid) -> None:
    axes, spacing = len(grid.steps), np.linalg.norm(grid.steps, axis=1)
    directions = grid.steps / spacing[:, None] if len(grid.origin) == axes else np.eye(axes)
    stored = np.ascontiguousarray(np.moveaxis(array, -1, 0).T, array.dtype.newbyteorder("<"))
    packed = zlib.compress(stored.data, 1)
    fields = {
        "ObjectType": "Image",
        "NDims": axes,
        "BinaryData": True,
        "BinaryDataByteOrderMSB": False,
        "CompressedData": True,
        "CompressedDataSize": len(packed),
        "TransformMatrix": directions,
        "Offset": grid.origin[:axes],
        "ElementSpacing": spacing,
        **({"DistanceUnits": grid.units[0]} if grid.units else {}),
        **({KNOWN_SIZES_KEY: grid.known_sizes} if grid.known_sizes < axes else {}),
        "DimSize": array.shape[:-1],
        "ElementNumberOfChannels": array.shape[-1],
        "ElementType": next(name for name, code in TYPES.items() if code == stored.dtype.str[1:]),
        "ElementDataFile": "LOCAL",
    }
    lines = (f"{key} = {' '.join(map(str, np.ravel(value)))}\n" for key, value in fields.items())
    target.write_bytes("".join(lines).encode() + packed)
