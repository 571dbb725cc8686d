"""Masks as ImageJ's TIFF. What ImageJ has no field for is a line of JSON in the image's Info."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from nestseg.formats.picture import is_tiff
from nestseg.labels import Segmentation
from nestseg.labels.assembling import from_label_maps
from nestseg.labels.label_maps import in_values, on_grid
from nestseg.labels.legend import Label, class_labels
from nestseg.outlines.outline import colour_of
from nestseg.scans.planes import as_saved
from nestseg.scans.scan import Plane, Scan, as_pages, placed

NOTE = "nestseg = "
COLOUR_MAP = 320
UNITS = (("mm", 1.0), ("micron", 1e-3), ("nm", 1e-6))


def write_segments(target: Path, segmentation: Segmentation) -> None:
    objects, table, classes = segmentation.objects, segmentation.object_classes, []
    for index, label in enumerate(class_labels(segmentation)[1:], 1):
        values = [label.value] if table is None else np.flatnonzero(table == index).tolist()
        note = label.note_for(label.name, None if table is None else 0)
        classes.append(
            {"name": label.name, "colour": label.colour, "code": label.code, "note": note, "values": values}
        )
    mask = (
        in_values(segmentation, segmentation.labels)
        if objects is None
        else on_grid(objects, segmentation.grid)
    )
    write(target, mask, classes)


def write(target: Path, mask: Scan, classes: Sequence[dict[str, Any]] = ()) -> None:
    frames = np.moveaxis(as_pages(mask), -1, 2)
    fields: dict[str, Any] = {"finterval": mask.frame_interval} if mask.frame_interval else {}
    resolution = (1.0, 1.0)
    if mask.known_sizes and mask.spacing:
        sizes = mask.spacing if mask.is_volume else mask.spacing[::-1]
        name, unit = next((each for each in UNITS if min(sizes[:2]) >= each[1] / 20), UNITS[-1])
        fields |= {"unit": name} | ({"spacing": sizes[2] / unit} if mask.known_sizes == 3 else {})
        resolution = (unit / sizes[0], unit / sizes[1])
    tags = [
        *tifffile.imagej_metadata_tag({"Info": NOTE + json.dumps(_note(mask) | {"classes": classes})}, "<")
    ]
    # ImageJ opens 32-bit integers, though tifffile's mode for ImageJ writes none.
    with tifffile.TiffWriter(target, byteorder="<") as tiff:
        tiff.write(
            frames.reshape(-1, *frames.shape[3:]),
            photometric="minisblack",
            compression="zlib",
            compressionargs={"level": 1},
            resolution=resolution,
            resolutionunit="none",
            description=tifffile.imagej_description(frames.shape, "TZCYX", **fields),
            metadata=None,
            extratags=tags + _colour_tags(mask, classes),
        )


def _colour_tags(mask: Scan, classes: Sequence[dict[str, Any]]) -> list[Any]:
    """ImageJ shows grey values through a colour table, while other programs still read the values."""
    if not classes or mask.array.dtype != np.uint8:
        return []
    table = np.zeros((256, 3), np.uint16)
    for each in classes:
        table[[value for value in each["values"] if value < 256]] = each["colour"]
    return [(COLOUR_MAP, "H", table.size, (table.T * 257).ravel().tolist(), False)]


def _note(mask: Scan) -> dict[str, Any]:
    note: dict[str, Any] = {"shape": mask.shape}
    saved = as_saved(mask)
    # ImageJ takes slices without a step to be one unit apart, so those are noted too.
    if saved.affine is not None and (not saved.is_stack or (mask.is_volume and mask.known_sizes == 2)):
        note |= {
            "affine": saved.affine.tolist(),
            "known_sizes": saved.known_sizes,
            "is_stack": saved.is_stack,
        }
        note |= {"axes": mask.plane.axes, "is_flat": mask.plane.is_flat} if mask.plane else {}
    return note


def _note_in(info: str) -> dict[str, Any]:
    return json.loads(info.removeprefix(NOTE).partition("\n")[0]) if info.startswith(NOTE) else {}


def restored(scan: Scan, info: str) -> Scan:
    """In the place that `write` noted, which is void once the image has been cropped."""
    note = _note_in(info)
    if "affine" not in note or tuple(note["shape"]) != scan.shape:
        return scan
    if "axes" in note:
        return replace(scan, plane=Plane(np.array(note["affine"]), tuple(note["axes"]), note["is_flat"]))
    moved = placed(scan.array, np.array(note["affine"]), note["known_sizes"])
    is_stack = note.get("is_stack", False)
    return replace(moved, is_stack=is_stack, time_axis=scan.time_axis, frame_interval=scan.frame_interval)


def segments(path: Path, mask: Scan) -> Segmentation | None:
    if mask.channels > 1 or not is_tiff(path):
        return None
    with tifffile.TiffFile(path) as tiff:
        classes = _note_in(str((tiff.imagej_metadata or {}).get("Info", ""))).get("classes", ())
    if not any(each["name"] for each in classes):
        return None
    described = []
    for each in classes:
        label = Label(
            each["name"],
            colour_of(each["colour"]),
            min(each["values"], default=None),
            each.get("code"),
            each.get("note"),
        )
        described += [(0, value, label) for value in each["values"] or [-1]]
    return from_label_maps(mask, [mask.array], described)
