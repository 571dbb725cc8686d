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
from nestseg.labels.label_maps import as_one_hot
from nestseg.scans.damage import DamageError
from nestseg.scans.orientation import is_sheared, without_shear
from nestseg.scans.planes import as_picture, as_saved
from nestseg.scans.scan import LPS_TO_RAS, Scan, placed
from nestseg.scans.values import MAX_CHANNELS, check_size, gather, true_values

SPACE_BITS, TIME_BITS = 0x07, 0x38
MILLIMETRES = {1: 1000.0, 3: 0.001}  # in a metre and a micron, by their codes
SECONDS = {8: 1.0, 16: 1e-3, 24: 1e-6}
MOST_SEQUENCES = 4
KNOWN_SIZES = {b"nestseg: no voxel size": 0, b"nestseg: no slice step": 2}
"""A header cannot leave a size out, so the description of a mask says which are nominal."""
FRAMES = {2: b"frames on axis 3", 3: b"frames on axis 4"}
"""The `intent_name` of a mask in time, by its time axis. No other field can say that the third is time."""
GEOMETRY_FIELDS = (
    *("qform_code", "quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
    *("sform_code", "srow_x", "srow_y", "srow_z"),
)


def read(path: Path, as_mask: bool) -> Scan:
    image: Any = nibabel.load(path)
    if not isinstance(image, nibabel.Nifti1Pair):
        raise InputError(path, "is not NIfTI, and does not say which side is left", "Convert it to NIfTI")
    if len(image.shape) < 2:
        raise DamageError("it has only one axis")
    header, space = image.header, (*image.shape, 1)[:3]
    is_film = header["intent_name"].item() == FRAMES[2] and 1 not in space
    has_time = not is_film and _has_time(header, as_mask) and not is_in_nnunet_folder(path)
    grid = image.shape[:4] if has_time else space
    channels = prod(image.shape[len(grid) :])
    check_size(path, grid, channels, are_stated=as_mask)
    count = prod(image.shape[2:])
    slices = gather(_slices(image.dataobj, count), count)
    if is_colour := slices.ndim == 4:
        slices, channels = np.moveaxis(slices, -1, 0), 3
    array = slices.T.reshape((*grid, channels) if channels > 1 else grid, order="F")
    scan = placed(array, _affine(image), _known_sizes(header, is_picture=1 in space), has_time)
    scan = replace(scan, other_affines=_other_affines(header))
    if is_film:
        scan = replace(scan, is_stack=True, time_axis=2)
    if scan.has_time:
        interval = float(header["pixdim"][4]) * SECONDS.get(int(header["xyzt_units"]) & TIME_BITS, 0)
        scan = replace(scan, frame_interval=interval if interval > 0 else None)
    if as_mask and not is_colour:
        scan = as_one_hot(scan)
    if 1 not in space:
        return scan
    scan = as_picture(scan, rows_first=_is_bare_array(header), is_flat=len(image.shape) == 2)
    assert scan.plane
    return replace(scan, plane=scan.plane._replace(may_be_transposed=_may_be_transposed(header)))


def _may_be_transposed(header: Any) -> bool:
    """ITK and converters from DICOM put columns first. Whoever gives nibabel an affine may do either."""
    is_turned = (
        header.get_best_affine()[:2, :2] != abs(np.diag(header.get_best_affine().diagonal()[:2]))
    ).any()
    return not _is_bare_array(header) and not (
        is_turned and header["qform_code"] == header["sform_code"] == 1
    )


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


def _has_time(header: Any, as_mask: bool) -> bool:
    """Whether the fourth axis is time, as the standard has it. Many tools put channels there instead."""
    shape, unit = (*header.get_data_shape(), 1, 1), int(header["xyzt_units"]) & TIME_BITS
    if shape[3] == 1:
        return False
    if prod(shape[4:]) > 1 or header["intent_name"].item() == FRAMES[3]:
        return True
    if unit not in SECONDS:
        return not unit and not as_mask and shape[3] > MAX_CHANNELS
    # Tools that join a few MRI sequences in one file name a time unit too, but leave the step at one.
    return bool(header["pixdim"][4] not in (0, 1) or shape[3] > MOST_SEQUENCES or 1 in shape[:3])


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
    spanned = [*np.flatnonzero(np.array(saved.shape[:3]) > 1), 3]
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
    if saved.time_axis:
        image.header["intent_name"], image.header["pixdim"][4] = (
            FRAMES[saved.time_axis],
            saved.frame_interval or 1,
        )
        image.header["xyzt_units"] |= 8 if saved.frame_interval else 0  # seconds
    image.to_filename(target)
