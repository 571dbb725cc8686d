"""Any supported file to a `Scan`, or to a refusal that says why not."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from nestseg.errors import InputError
from nestseg.formats.names import format_module, format_of, sequence_names
from nestseg.scans.alignment import align
from nestseg.scans.choices import calibrate, choose_channels
from nestseg.scans.damage import refusing_damage
from nestseg.scans.planes import as_picture
from nestseg.scans.scan import Scan
from nestseg.scans.values import common_type, smallest_type

KNOWN_FORMATS = "PNG, JPEG, TIFF, BMP, GIF, PGM, NIfTI, NRRD, MetaImage, DICOM, ND2, CZI or LIF"


def read(path: str | PathLike[str]) -> Scan:
    """Read an image file, or a folder that holds one DICOM series."""
    return _read(Path(path), as_mask=False)


def read_channels(
    paths: Sequence[Path],
    *,
    channels: str | None = None,
    pixel_size: str | None = None,
    image: int | None = None,
) -> Scan:
    """Read one case, from a file or from one for each channel, as `--channels` and `--pixel-size` say."""
    scan = _joined(*(_read(Path(path), False, image) for path in paths))
    if len(paths) == scan.channels > 1 and not (names := sequence_names(paths))[0].isdecimal():
        scan = replace(scan, channel_names=scan.channel_names or names)
    if channels is not None:
        scan = choose_channels(scan, channels)
    return scan if pixel_size is None else calibrate(scan, pixel_size)


def _joined(first: Scan, *others: Scan) -> Scan:
    if not others:
        return first
    arrays = [array.reshape(*first.shape, -1) for array in (first.array, *(align(o, first) for o in others))]
    array = np.concatenate(arrays, -1, dtype=common_type(*arrays), casting="unsafe")
    names = tuple(name for scan in (first, *others) for name in scan.channel_names)
    return replace(first, array=array, channel_names=names if len(names) == array.shape[-1] else ())


def read_mask(path: str | PathLike[str]) -> Scan:
    """Read a mask in its own values: whole numbers, palette indices or RGB colours."""
    mask = _read(Path(path), as_mask=True)
    array = mask.array
    if mask.channels == 3 and all(np.array_equal(array[..., 0], array[..., other]) for other in (1, 2)):
        array = array[..., 0].copy(order="K")
    if array.dtype != np.uint8:
        array = array.astype(smallest_type(array), copy=False)
    return replace(mask, array=array)


def _read(path: Path, as_mask: bool, image: int | None = None) -> Scan:
    with refusing_damage(path):
        name = format_of(path)
        if not path.exists():
            raise InputError(path, "does not exist", "Check the path")
        if name is None:
            raise InputError(path, "is in no format that nestseg reads", f"Save it as {KNOWN_FORMATS}")
        reader = format_module(name).read
        scan = reader(path, as_mask) if image is None else reader(path, as_mask, image)
    if scan.is_volume and not scan.is_stack and 1 in scan.shape:
        scan = as_picture(scan)
    affine = scan.plane.affine if scan.plane else scan.affine
    if affine is not None and not (np.isfinite(affine).all() and np.linalg.matrix_rank(affine[:3, :3]) == 3):
        raise InputError(path, "its header gives the voxels no size or direction", "Export it again")
    return replace(scan, source=path)
