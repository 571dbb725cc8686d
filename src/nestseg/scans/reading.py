"""Any supported file to a `Scan`, or to a refusal that says why not."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from nestseg.errors import InputError
from nestseg.scans.alignment import align
from nestseg.scans.choices import calibrate, choose_channels
from nestseg.scans.damage import refusing_damage
from nestseg.scans.names import format_module, format_of
from nestseg.scans.scan import Scan
from nestseg.scans.segments import Segment
from nestseg.scans.values import common_type, smallest_type

KNOWN_FORMATS = "PNG, JPEG, TIFF, BMP, GIF, PGM, NIfTI, NRRD, MetaImage or DICOM"


def read(path: str | PathLike[str]) -> Scan:
    """Read an image file, or a folder that holds one DICOM series."""
    return _read(Path(path), as_mask=False)


def read_channels(
    paths: Sequence[Path], *, channels: str | None = None, pixel_size: str | None = None
) -> Scan:
    """Read one case, from a file or from one for each channel, as `--channels` and `--pixel-size` say."""
    scan = _joined(*map(read, paths))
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


def segments_of(mask: Scan, image: Scan | None = None) -> list[Segment]:
    """Each value that a mask holds or names, with its overlaps, on the image's grid or else on its own."""
    from scipy.ndimage import find_objects

    nothing = (slice(0, 0),) * len((image or mask).shape)
    regions = dict.fromkeys(mask.label_names, (nothing, np.zeros([0] * len(nothing), bool)))
    for layer in mask.layers or (mask.array,):
        placed = layer if image is None else align(replace(mask, array=layer), image)
        for value, box in enumerate(find_objects(placed), 1):
            if box:
                regions[value] = box, placed[box] == value
    return [
        Segment(mask.label_names.get(value), *regions[value], mask.label_colours.get(value), value)
        for value in sorted(regions)
    ]


def _read(path: Path, as_mask: bool) -> Scan:
    with refusing_damage(path):
        name = format_of(path)
        if not path.exists():
            raise InputError(path, "does not exist", "Check the path")
        if name is None:
            raise InputError(path, "is in no format that nestseg reads", f"Save it as {KNOWN_FORMATS}")
        scan = format_module(name).read(path, as_mask)
    if scan.is_volume and not (
        np.isfinite(scan.affine).all() and np.linalg.matrix_rank(scan.affine[:3, :3]) == 3
    ):
        raise InputError(path, "its header gives the voxels no size or direction", "Export it again")
    return replace(scan, source=path)
