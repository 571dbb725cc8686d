"""LabelMe: one JSON for each picture. Its canvas has (0, 0) at the first pixel's corner."""

import base64
import io
import re
from math import dist
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from nestseg.errors import InputError
from nestseg.formats.format import OutlineFormat
from nestseg.formats.json_files import read_json
from nestseg.labels.legend import Label, name_of
from nestseg.outlines.drawing import Outlines
from nestseg.outlines.limits import check_limit
from nestseg.outlines.outline import Outline, colour_of, left_out
from nestseg.outlines.rasterising import Polygon, ellipse, rectangle
from nestseg.scans.values import check_size

# The last two are AnyLabeling's, which saves the same format.
AREAS = ("polygon", "rectangle", "oriented_rectangle", "circle", "mask", "rotation", "quadrilateral")
NO_AREA = ("point", "points", "line", "linestrip")


def read(path: Path) -> list[Outlines]:
    document = read_json(path)
    groups: dict[object, list[Polygon]] = {}
    firsts: dict[object, Label] = {}
    others, points = [], 0
    for index, shape in enumerate(document["shapes"]):
        name, kind = name_of(shape["label"]), str(shape.get("shape_type") or "polygon").strip().lower()
        if kind not in (*AREAS, *NO_AREA):
            raise InputError(path, f"has a shape of the unknown type {kind!r}", "Draw it as a polygon")
        polygon = Polygon.of(_rings(path, shape, kind)) if kind in AREAS else None
        if polygon is None or not polygon.has_area:
            others.append(left_out(name, "no area" if polygon else kind))
            continue
        check_limit(path, points := points + len(polygon.starts), "points")
        key = index if shape.get("group_id") is None else (name, shape["group_id"])
        groups.setdefault(key, []).append(polygon)
        firsts.setdefault(key, Label(name, colour_of(shape.get("line_color"))))
    outlines = tuple(Outline(label, tuple(groups[key])) for key, label in firsts.items())
    width, height = document.get("imageWidth"), document.get("imageHeight")
    image = str(document.get("imagePath") or "").replace("\\", "/") or None
    size = (int(width), int(height)) if width and height else None
    return [Outlines(path, "labelme", outlines, tuple(others), image, size)]


def _rings(path: Path, shape: dict[str, Any], kind: str) -> list[Any]:
    points = shape["points"]
    if kind == "circle":
        centre, rim = points
        return [ellipse(centre, [dist(centre, rim)] * 2)]
    if kind == "rectangle" and len(points) == 2:
        return [rectangle(*points[0], *points[1])]
    if kind == "mask":
        from nestseg.outlines.tracing import trace

        with Image.open(io.BytesIO(base64.b64decode(shape["mask"])), formats=["PNG"]) as picture:
            check_size(path, picture.size)
            pieces = trace(np.asarray(picture.convert("L")) > 0).get(1, [])
        return [ring + np.rint(points[0]) for rings in pieces for ring in rings] or [[]]
    return [points]


SIGNATURE = re.compile(rb'"shapes"\s*:\s*\[\s*[{\]]|"imageData"\s*:')
FORMATS = (OutlineFormat("LabelMe", read, ".json", SIGNATURE),)
