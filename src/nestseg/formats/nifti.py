"""NIfTI-1 and NIfTI-2."""

from collections.abc import Iterator
from dataclasses import replace
from math import prod
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from nibabel.openers import ImageOpener
from nibabel.spatialimages import HeaderDataError
from numpy.lib.recfunctions import structured_to_unstructured

from nestseg.errors import InputError
from nestseg.formats.names import format_of, is_in_nnunet_folder
from nestseg.labels.segments import from_one_hot
from nestseg.scans.damage import DamageError
from nestseg.scans.orientation import is_sheared, without_shear
from nestseg.scans.planes import as_picture, as_saved
from nestseg.scans.scan import LPS_TO_RAS, Scan, placed
from nestseg.scans.values import check_size, gather, time_series, true_values

SPACE_BITS, TIME_BITS = 0x07, 0x38
MILLIMETRES = {1: 1000.0, 3: 0.001}  # in a metre and a micron, by their codes
TIME_UNITS = (8, 16, 24)
KNOWN_SIZES = {b"nestseg: no voxel size": 0, b"nestseg: no slice step": 2}
"""A header cannot leave a size out, so the description of a mask says which are nominal."""
GEOMETRY_FIELDS = (
    *("qform_code", "quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
    *("sform_code", "srow_x", "srow_y", "srow_z"),
)


def read(path: Path, as_mask: bool) -> Scan:
    image: Any = nibabel.load(path)
    if not isinstance(image, nibabel.Nifti1Pair):
        raise InputError(path, "is not NIfTI, and does not say which side is left", "Convert it to NIfTI")
    grid, channels = (*image.shape, 1)[:3], prod(image.shape[3:])
    if len(image.shape) < 2:
        raise DamageError("it has only one axis")
    check_size(path, grid, channels, are_stated=as_mask)
    if _is_time_series(image.header) and not is_in_nnunet_folder(path):
        raise time_series(path, image.shape[3])
    count = prod(image.shape[2:])
    slices = gather(_slices(image.dataobj, count), count)
    if is_colour := slices.ndim == 4:
        slices, channels = np.moveaxis(slices, -1, 0), 3
    array = slices.T.reshape((*grid, channels) if channels > 1 else grid, order="F")
    scan = placed(array, _affine(image), _known_sizes(image.header, is_picture=1 in grid))
    scan = replace(scan, other_affines=_other_affines(image.header))
    if as_mask:
        scan = from_one_hot(scan, is_colour)
    if 1 in grid:
        return as_picture(scan, rows_first=_is_bare_array(image.header), is_flat=len(image.shape) == 2)
    return scan


def _is_bare_array(header: Any) -> bool:
    """Whether an array was saved with no direction of its own, and so has its rows first, as in NumPy."""
    steps = header.get_sform()[:3, :3]
    return not header["qform_code"] and (
        not header["sform_code"] or np.array_equal(steps, np.diag(abs(steps.diagonal())))
    )


def _known_sizes(header: Any, is_picture: bool) -> int:
    """Sizes of 1 without a unit are a writer's defaults, except in a volume that has a place."""
    if header["descrip"].item() in KNOWN_SIZES:
        return KNOWN_SIZES[header["descrip"].item()]
    # ITK says millimetres even of a picture that it knows nothing about.
    if is_picture and np.array_equal(_in_millimetres(header.get_best_affine(), header), LPS_TO_RAS):
        return 0
    has_place = not is_picture and (header["sform_code"] or header["qform_code"])
    sizes = np.linalg.norm(header.get_best_affine()[:3, : min(header["dim"][0], 3)], axis=0)
    return 3 if has_place or int(header["xyzt_units"]) & SPACE_BITS or (sizes != 1).any() else 0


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
                raise DamageError("the file ends early")
            stored = np.frombuffer(content, proxy.dtype).reshape(rows, columns)
            if stored.dtype.names:
                yield structured_to_unstructured(stored)[..., :3]
            else:
                yield true_values(stored, proxy.slope, proxy.inter)
        stream.read(1)  # gzip checks its checksum only at the end


def _affine(image: Any) -> np.ndarray:
    return _in_millimetres(image.affine, image.header)


def _in_millimetres(affine: np.ndarray, header: Any) -> np.ndarray:
    scale = MILLIMETRES.get(int(header["xyzt_units"]) & SPACE_BITS, 1.0)
    return np.diag([scale, scale, scale, 1]) @ affine


def _other_affines(header: Any) -> tuple[np.ndarray, ...]:
    """ITK often prefers the qform to the sform, and without either it puts the first voxel at the origin."""
    if header["sform_code"] and header["qform_code"]:
        try:
            other = header.get_qform()
        except (ValueError, HeaderDataError):
            return ()
    elif not header["sform_code"] and not header["qform_code"]:
        other = LPS_TO_RAS @ np.diag([*header["pixdim"][1:4], 1])
    else:
        return ()
    is_sound = np.isfinite(other).all() and np.linalg.det(other) != 0
    is_same = np.allclose(other, header.get_best_affine(), rtol=1e-5, atol=1e-5 * header["pixdim"][1])
    return (_in_millimetres(other, header),) if is_sound and not is_same else ()


def write(target: Path, mask: Scan) -> None:
    saved = as_saved(mask)
    is_flat = not mask.is_volume and mask.channels == 1 and (not mask.plane or mask.plane.is_flat)
    array = saved.array[:, :, 0] if is_flat else saved.array
    assert saved.affine is not None
    source: Any = None
    if mask.source and mask.source.is_file() and format_of(mask.source) == "nifti":
        source = nibabel.load(mask.source)
    spanned = [*np.flatnonzero(np.array(saved.shape) > 1), 3]
    image: Any
    if source is not None and np.array_equal(_affine(source)[:, spanned], saved.affine[:, spanned]):
        # Viewers disagree on which of a header's two affines counts, so the mask gets both.
        kind = nibabel.Nifti2Image if isinstance(source.header, nibabel.Nifti2Header) else nibabel.Nifti1Image
        image = kind(array, None, dtype=array.dtype)
        for name in GEOMETRY_FIELDS:
            image.header[name] = source.header[name]
        image.header["pixdim"][:4] = source.header["pixdim"][:4]
        image.header["xyzt_units"] = int(source.header["xyzt_units"]) & SPACE_BITS
        needs_qform = is_sheared(saved.affine) and not source.header["qform_code"]
    else:
        image = nibabel.Nifti1Image(array, saved.affine, dtype=array.dtype)
        image.header.set_xyzt_units("mm" if saved.known_sizes else "unknown")
        image.set_sform(saved.affine, "scanner")  # or ITK would prefer the qform, which is less exact
        needs_qform = True
    if needs_qform:  # ITK takes no shear, and falls back on the qform
        image.header.set_qform(without_shear(image.header.get_sform()), "scanner")
    image.header["descrip"] = next((note for note, n in KNOWN_SIZES.items() if n == saved.known_sizes), b"")
    image.to_filename(target)
