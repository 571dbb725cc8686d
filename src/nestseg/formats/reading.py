"""Any supported file to a `Scan`, a `Segmentation` or `Outlines`, or to a refusal that says why not."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from os import PathLike
from pathlib import Path

import numpy as np

from nestseg.errors import InputError
from nestseg.formats.json_files import read_json
from nestseg.formats.names import format_of, outline_format, sequence_names, unread_refusal
from nestseg.formats.registry import KNOWN_FORMATS, OUTLINE_FORMATS, SCAN_FORMATS
from nestseg.labels import Segmentation
from nestseg.labels.label_maps import in_values, on_grid
from nestseg.outlines import Outlines
from nestseg.outlines.limits import check_limit
from nestseg.scans.alignment import align
from nestseg.scans.choices import calibrate, choose_channels
from nestseg.scans.damage import DamageError, refusing_damage
from nestseg.scans.planes import as_picture
from nestseg.scans.scan import Scan
from nestseg.scans.slide import Slide
from nestseg.scans.values import common_type, smallest_type


def read(path: str | PathLike[str]) -> Scan:
    """Read an image file, or a folder that holds one DICOM series."""
    scan = _read(Path(path), as_mask=False)
    return read_mask(path) if scan.is_partial or scan.modality == "SEG" else scan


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


def open_slide(path: Path, image: int | None = None) -> Slide | None:
    """A scanner's slide, a picture with a pyramid, or any image that is too large to be read at once."""
    if not (name := format_of(path)) or not path.exists():
        return None
    with refusing_damage(path):
        slide = SCAN_FORMATS[name].codec().slide(path, *([] if image is None else [image]))
    if not slide:
        return None
    is_slide = name in ("scanners", "dicom") or (len(slide.levels) > 1 and not slide.is_volume)
    return replace(slide, format=name) if is_slide or slide.is_large else None


def _joined(first: Scan, *others: Scan) -> Scan:
    if not others:
        return first
    arrays = [
        array.reshape(*first.shape, -1)
        for array in (first.array, *(align(o, first, is_image=True) for o in others))
    ]
    array = np.concatenate(arrays, -1, dtype=common_type(*arrays), casting="unsafe")
    names = tuple(name for scan in (first, *others) for name in scan.channel_names)
    return replace(first, array=array, channel_names=names if len(names) == array.shape[-1] else ())


def read_labels(path: str | PathLike[str]) -> Segmentation | Scan:
    """Read a mask: as segments where the file names them, and else as bare values, indices or colours."""
    mask = _read(path := Path(path), as_mask=True)
    with refusing_damage(path):
        if found := SCAN_FORMATS[str(mask.format)].codec().segments(path, mask):
            return found
    array = mask.array
    if mask.channels == 3 and all(np.array_equal(array[..., 0], array[..., other]) for other in (1, 2)):
        array = array[..., 0].copy(order="K")
    if array.dtype != np.uint8:
        array = array.astype(smallest_type(array), copy=False)
    return replace(mask, array=array)


def read_mask(path: str | PathLike[str]) -> Scan:
    """Read only the values that lie on top in a mask: those of its classes, or its objects' numbers."""
    found = read_labels(path)
    if isinstance(found, Scan):
        return found
    return in_values(found, found.labels) if found.objects is None else on_grid(found.objects, found.grid)


def read_outlines(path: str | PathLike[str]) -> tuple[Outlines, ...]:
    """The outlines of each image that the file covers: many in COCO, and else one."""
    if not (path := Path(path)).exists():
        raise InputError(path, "does not exist", "Check the path")
    with refusing_damage(path):
        status = path.stat()
        if path.suffix.lower() != ".geojson":  # its reader knows what it can hold
            check_limit(path, status.st_size, "bytes")
        try:
            return _outlines(path, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
        except KeyError as error:
            raise DamageError(f"it lacks the entry {error}") from error


@lru_cache(maxsize=3)  # one COCO file for each of train, val and test
def _outlines(path: Path, _version: tuple[int, ...]) -> tuple[Outlines, ...]:
    if kind := outline_format(path):
        return tuple(kind.read(path))
    if path.suffix.lower() == ".json":
        read_json(path)  # which says where it is broken
    known = ", ".join(each.title for each in OUTLINE_FORMATS)
    raise InputError(path, "holds no outlines that nestseg reads", f"Save them as one of: {known}")


def _read(path: Path, as_mask: bool, image: int | None = None) -> Scan:
    with refusing_damage(path):
        name = format_of(path)
        if not path.exists():
            raise InputError(path, "does not exist", "Check the path")
        if refusal := unread_refusal(path):
            raise refusal
        if name is None:
            raise InputError(
                path, "is in no format that nestseg reads", f"Save it as one of: {KNOWN_FORMATS}"
            )
        scan = SCAN_FORMATS[name].codec().read(path, as_mask, *([] if image is None else [image]))
    if scan.is_volume and not scan.is_stack and 1 in scan.shape:
        scan = as_picture(scan)
    affine = scan.plane.affine if scan.plane else scan.affine
    if affine is not None and not (np.isfinite(affine).all() and np.linalg.matrix_rank(affine[:3, :3]) == 3):
        raise InputError(path, "its header gives the voxels no size or direction", "Export it again")
    return replace(scan, source=path, format=name)
