"""NIfTI-1 and NIfTI-2."""

from collections.abc import Iterator
from math import prod
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from nibabel.openers import ImageOpener
from numpy.lib.recfunctions import structured_to_unstructured

from nestseg.errors import InputError
from nestseg.scans.names import format_of, is_in_nnunet_folder
from nestseg.scans.scan import Scan
from nestseg.scans.values import check_size, gather, time_series, true_values

SPACE_BITS, TIME_BITS = 0x07, 0x38
MILLIMETRES = {1: 1000.0, 3: 0.001}  # in a metre and a micron, by their codes
TIME_UNITS = (8, 16, 24)
GEOMETRY_FIELDS = (
    *("qform_code", "quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
    *("sform_code", "srow_x", "srow_y", "srow_z"),
)


def read(path: Path, as_mask: bool) -> Scan:
    image: Any = nibabel.load(path)
    if not isinstance(image, nibabel.Nifti1Pair):
        raise InputError(path, "is not NIfTI, and does not say which side is left", "Convert it to NIfTI")
    grid, channels = image.shape[:3], prod(image.shape[3:])
    if len(grid) < 2:
        raise ValueError("it has only one axis")
    check_size(path, grid, channels)
    if _is_time_series(image.header) and not is_in_nnunet_folder(path):
        raise time_series(path, image.shape[3])
    count = prod(image.shape[2:])
    slices = gather(_slices(image.dataobj, count), count)
    if slices.ndim == 4:
        slices, channels = np.moveaxis(slices, -1, 0), 3
    array = slices.T.reshape((*grid, channels) if channels > 1 else grid, order="F")
    affine = _affine(image)
    if len(grid) == 2:
        rows, columns = np.linalg.norm(affine[:3, :2], axis=0).tolist()
        return Scan(array, pixel_spacing=(rows, columns))
    return Scan(array, affine)


def is_volume(path: Path) -> bool:
    image: Any = nibabel.load(path)
    return len(image.shape) > 2


def _is_time_series(header: Any) -> bool:
    """Tools that join MRI sequences in one file name a time unit too, but leave the step at one."""
    is_timed = header["dim"][0] > 3 and int(header["xyzt_units"]) & TIME_BITS in TIME_UNITS
    return bool(is_timed and header["dim"][4] > 1 and header["pixdim"][4] not in (0, 1))


def _slices(proxy: Any, count: int) -> Iterator[np.ndarray]:
    """One slice at a time, since nibabel would rescale the whole volume in float64."""
    columns, rows = proxy.shape[:2]
    size = rows * columns * proxy.dtype.itemsize
    with ImageOpener(proxy.file_like) as stream:
        stream.seek(proxy.offset)
        for _ in range(count):
            content = stream.read(size)
            if len(content) < size:
                raise EOFError("the file ends early")
            stored = np.frombuffer(content, proxy.dtype).reshape(rows, columns)
            if stored.dtype.names:
                yield structured_to_unstructured(stored)[..., :3]
            else:
                yield true_values(stored, proxy.slope, proxy.inter)
        stream.read(1)  # gzip checks its checksum only at the end


def _affine(image: Any) -> np.ndarray:
    affine = image.affine.copy()
    affine[:3] *= MILLIMETRES.get(int(image.header["xyzt_units"]) & SPACE_BITS, 1.0)
    return affine


def write(target: Path, array: np.ndarray, like: Scan) -> None:
    affine = np.diag([*(like.pixel_spacing or (1, 1)), 1, 1]) if like.affine is None else like.affine
    source: Any = None
    if like.source and like.source.is_file() and format_of(like.source) == "nifti":
        source = nibabel.load(like.source)
    if source is not None and np.array_equal(_affine(source), affine):
        # Viewers disagree on which of a header's two affines counts, so the mask gets both.
        kind = nibabel.Nifti2Image if isinstance(source.header, nibabel.Nifti2Header) else nibabel.Nifti1Image
        image = kind(array, None, dtype=array.dtype)
        header: Any = image.header
        for name in GEOMETRY_FIELDS:
            header[name] = source.header[name]
        header["pixdim"][:4] = source.header["pixdim"][:4]
        header["xyzt_units"] = int(source.header["xyzt_units"]) & SPACE_BITS
    else:
        image = nibabel.Nifti1Image(array, affine, dtype=array.dtype)
        image.header.set_xyzt_units("mm")
    image.to_filename(target)
