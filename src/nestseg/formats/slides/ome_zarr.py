"""OME-Zarr, versions 0.1 to 0.5, in a folder."""

from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nestseg.errors import InputError
from nestseg.formats.hyperstack import Calibration, as_frames, calibrated, chosen, frame_count
from nestseg.formats.slides import is_side_picture, missing_extra, refuse_large
from nestseg.scans.scan import Scan
from nestseg.scans.slide import Level, Slide
from nestseg.scans.units import millimetres, seconds
from nestseg.scans.values import true_values


class Pyramid(NamedTuple):
    arrays: list[Any]
    axes: list[str]
    """As `hyperstack` spells them."""
    calibration: Calibration
    channel_names: list[str]

    @property
    def sizes(self) -> dict[str, int]:
        return dict(zip(self.axes, self.arrays[0].shape, strict=True))


def read(path: Path, as_mask: bool, image: int | None = None) -> Scan:
    if found := slide(path, image):
        refuse_large(found)
    pyramid = _pyramid(path, image)
    frame_count(path, pyramid.axes, pyramid.arrays[0].shape)
    frames = true_values(as_frames(pyramid.arrays[0][...], pyramid.axes))
    frames = frames if frames.shape[-1] > 1 else frames[..., 0]
    return calibrated(frames, pyramid.sizes, pyramid.calibration, pyramid.channel_names)


def slide(path: Path, image: int | None = None) -> Slide | None:
    """Time series are only read whole."""
    arrays, axes, size, names = pyramid = _pyramid(path, image)
    if any(length > 1 and axis not in ("C", "Z", "Y", "X") for axis, length in pyramid.sizes.items()):
        return None
    shapes = [tuple(dict(zip(axes, each.shape, strict=True)).get(a, 1) for a in "ZYX") for each in arrays]
    levels = [
        Level(shape, partial(_read, array, axes))
        for array, shape in zip(arrays, shapes, strict=True)
        if shape[0] == shapes[0][0]
    ]
    spacing, channels = (
        (size.down, size.across) if size.down and size.across else None,
        pyramid.sizes.get("C", 1),
    )
    named = tuple(names) if len(names) == channels and any(names) else ()
    return Slide(path, levels, channels, spacing, size.step or None, named)


def is_volume(path: Path, image: int | None = None) -> bool:
    sizes = _pyramid(path, image).sizes
    return sizes.get("Z", 1) * sizes.get("T", 1) > 1


def image_count(path: Path) -> int:
    return len(_images(path))


def _read(array: Any, axes: list[str], *box: slice) -> np.ndarray:
    wanted = dict(zip("ZYX", box, strict=True))
    return as_frames(array[tuple(wanted.get(axis, slice(None)) for axis in axes)], axes)


def _metadata(node: Any) -> dict[str, Any]:
    return dict(node.attrs.get("ome", node.attrs))


def _images(path: Path) -> list[Any]:
    """The store's own, its numbered series, or the fields of each well of a plate."""
    try:
        import zarr
    except ModuleNotFoundError as error:
        raise missing_extra(path, error) from error

    def below(node: Any) -> list[Any]:
        if "multiscales" in (stated := _metadata(node)):
            return [node]
        listed = stated.get("plate", {}).get("wells") or stated.get("well", {}).get("images") or []
        names = [each["path"] for each in listed]
        if "bioformats2raw.layout" in stated and not names:
            names = sorted(filter(str.isdecimal, node.group_keys()), key=int)
        return [image for name in names for image in below(node[name])]

    found = below(zarr.open(zarr.storage.LocalStore(path, read_only=True), mode="r"))
    if not found:
        cause = "is a Zarr store without OME's description, which says what its axes are"
        raise InputError(path, cause, "Save it as OME-Zarr or OME-TIFF")
    return found[:1] + [
        n for n in found[1:] if not is_side_picture(_metadata(n)["multiscales"][0].get("name"))
    ]


def _pyramid(path: Path, image: int | None) -> Pyramid:
    stated = _metadata(group := chosen(path, _images(path), image))
    multiscale = stated["multiscales"][0]
    axes = [each if isinstance(each, dict) else {"name": each} for each in multiscale.get("axes", "tczyx")]
    letters = ["C" if each.get("type") == "channel" else each["name"].upper() for each in axes]
    scale = np.ones(len(axes))
    for owner in (multiscale["datasets"][0], multiscale):
        for transform in owner.get("coordinateTransformations") or ():
            scale *= transform.get("scale", 1)
    sizes = {
        letter: float(size) * ((seconds if letter == "T" else millimetres)(axis.get("unit")) or 0)
        for letter, axis, size in zip(letters, axes, scale, strict=True)
    }
    names = [each.get("label") or "" for each in stated.get("omero", {}).get("channels", ())]
    arrays = [group[each["path"]] for each in multiscale["datasets"]]
    return Pyramid(arrays, letters, Calibration(*map(sizes.get, "XYZT")), names)
