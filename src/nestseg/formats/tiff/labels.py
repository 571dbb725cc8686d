"""Masks as ImageJ's TIFF. What ImageJ has no field for is a line of JSON in the image's Info."""

import json
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from nestseg.scans.planes import as_saved
from nestseg.scans.scan import Plane, Scan, placed

NOTE = "nestseg = "
COLOUR_MAP = 320
UNITS = (("mm", 1.0), ("micron", 1e-3), ("nm", 1e-6))


def write(target: Path, mask: Scan) -> None:
    frames = mask.array.swapaxes(0, 2) if mask.is_volume else mask.array[None]
    frames = np.moveaxis(frames.reshape(*frames.shape[:3], -1), -1, 1)
    fields: dict[str, Any] = {}
    resolution = (1.0, 1.0)
    if mask.known_sizes and mask.spacing:
        sizes = mask.spacing if mask.is_volume else mask.spacing[::-1]
        name, unit = next((each for each in UNITS if min(sizes[:2]) >= each[1] / 20), UNITS[-1])
        fields = {"unit": name} | ({"spacing": sizes[2] / unit} if mask.known_sizes == 3 else {})
        resolution = (unit / sizes[0], unit / sizes[1])
    # Slices without a step would be read as one unit apart, and frames in time are not.
    axes = "TCYX" if mask.known_sizes == 2 else "ZCYX"
    tags = [*tifffile.imagej_metadata_tag({"Info": NOTE + json.dumps(_note(mask))}, "<")]
    # ImageJ opens 32-bit integers, though tifffile's mode for ImageJ writes none.
    with tifffile.TiffWriter(target, byteorder="<") as tiff:
        tiff.write(
            frames.reshape(-1, *frames.shape[2:]),
            photometric="minisblack",
            compression="zlib",
            compressionargs={"level": 1},
            resolution=resolution,
            resolutionunit="none",
            description=tifffile.imagej_description(frames.shape, axes, **fields),
            metadata=None,
            extratags=tags + _colour_tags(mask),
        )


def _colour_tags(mask: Scan) -> list[Any]:
    """ImageJ shows grey values through a colour table, while other programs still read the values."""
    if not mask.label_colours or mask.array.dtype != np.uint8:
        return []
    table = np.zeros((256, 3), np.uint16)
    table[list(mask.label_colours)] = list(mask.label_colours.values())
    return [(COLOUR_MAP, "H", table.size, (table.T * 257).ravel().tolist(), False)]


def _note(mask: Scan) -> dict[str, Any]:
    classes = defaultdict(list)
    for value, colour in mask.label_colours.items():
        classes[mask.label_names.get(value), colour].append(value)
    note: dict[str, Any] = {
        "shape": mask.shape,
        "classes": [
            {"name": name, "colour": colour, "values": values} for (name, colour), values in classes.items()
        ],
    }
    saved = as_saved(mask)
    if saved.affine is not None and not saved.is_stack:
        note |= {"affine": saved.affine.tolist(), "known_sizes": saved.known_sizes}
        note |= {"axes": mask.plane.axes, "is_flat": mask.plane.is_flat} if mask.plane else {}
    return note


def restored(scan: Scan, info: str) -> Scan:
    """The names and the place that `write` noted. The place is void once the image has been cropped."""
    if not info.startswith(NOTE):
        return scan
    note = json.loads(info.removeprefix(NOTE).partition("\n")[0])
    if "affine" in note and tuple(note["shape"]) == scan.shape:
        if scan.is_volume:
            scan = placed(scan.array, np.array(note["affine"]), note["known_sizes"])
        else:
            scan = replace(scan, plane=Plane(np.array(note["affine"]), tuple(note["axes"]), note["is_flat"]))
    members = [(value, each) for each in note["classes"] for value in each["values"]]
    return replace(
        scan,
        label_names={value: each["name"] for value, each in members if each["name"]},
        label_colours={value: tuple(each["colour"]) for value, each in members},
    )
