"""GeoJSON as QuPath saves it: in pixels of the full image, with (0, 0) at the first pixel's corner."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any

import numpy as np

from nestseg.errors import InputError
from nestseg.formats.format import MaskFormat, OutlineFormat
from nestseg.formats.json_files import read_json
from nestseg.labels import Segmentation
from nestseg.labels.legend import IGNORED, LABELLED, Label, class_labels, name_of
from nestseg.outlines.drawing import Outlines, extents
from nestseg.outlines.outline import Outline, colour_of, left_out, without_serial_numbers
from nestseg.outlines.rasterising import Polygon, rectangle
from nestseg.outlines.shapes import Shape, file_note, shapes_of, with_file_note
from nestseg.scans.damage import DamageError

NO_AREA = {"Point": "point", "MultiPoint": "points", "LineString": "line", "MultiLineString": "lines"}
DETECTIONS = ("detection", "cell", "PathDetectionObject", "PathCellObject")
CONTAINERS = {"tmaCore": "TMA core", "tma_core": "TMA core", "TMACoreObject": "TMA core", "root": "root"}
TILES = ("tile", "PathTileObject")
HEADER = '{"type":"FeatureCollection","nestseg":'
LINES_AT_ONCE, LONGEST_LINE = 10_000, 2**26
Part = tuple[list[Outline], list[str], list[Outline]]
"""The outlines, what is left out, and the regions that were searched."""


def read(path: Path) -> list[Outlines]:
    """A slide's millions of points would not fit in memory as JSON, so our own files are read in parts."""
    if not (own := _read_by_line(path)):
        document = read_json(path)
        own = document.get("nestseg") if isinstance(document, dict) else None, [_outlines(path, document)]
    note, parts = own
    outlines, others, searched = ([*chain.from_iterable(each)] for each in zip(*parts, strict=True))
    found = Outlines(path, "geojson", tuple(outlines), tuple(others), searched=tuple(searched))
    return [with_file_note(found, note)]


def _read_by_line(path: Path) -> tuple[Any, list[Part]] | None:
    """None unless the file is as `writing` left it, with a feature on each line."""
    with path.open("rb") as stream, suppress(json.JSONDecodeError):
        lines, parts = iter(partial(stream.readline, LONGEST_LINE), b""), []
        if stream.read(len(HEADER)) == HEADER.encode():
            note = json.loads(HEADER.encode() + next(lines, b"") + b"]}")["nestseg"]
            while batch := list(islice(lines, LINES_AT_ONCE)):
                is_last = batch[-1].strip() == b"]}"
                text = b"".join(batch[: -1 if is_last else None]).rstrip(b",\r\n")
                parts.append(_outlines(path, json.loads(b"[" + text + b"]")))
                if is_last:
                    return note, parts
    return None


def _outlines(path: Path, document: Any) -> Part:
    features = list(_features(document))
    planes = [feature["geometry"].get("plane") or {} for feature in features]
    if all(any(plane.get(axis) for plane in planes) for axis in "zt"):
        raise InputError(
            path, "has outlines on several slices and at several times", "Export each time alone"
        )
    outlines, others, detections, unclassified = [], [], [], []
    classified: list[Polygon] = []
    for feature, plane, label in zip(features, planes, _labels(features), strict=True):
        properties, geometry = feature["properties"], feature["geometry"]
        kind = properties.get("objectType") or properties.get("object_type") or feature.get("id")
        page = int(plane.get("z") or plane.get("t") or 0)
        polygons = tuple(each for each in _polygons(geometry, page) if each.has_area)
        if kind in CONTAINERS or (kind in TILES and not properties.get("classification")):
            others.append(left_out(label.name, CONTAINERS.get(kind, "tile without a class")))
        elif not polygons:
            others.append(
                left_out(properties.get("name") or label.name, NO_AREA.get(geometry["type"], "no area"))
            )
        elif (label.name or "").endswith("*") and not label.note:  # QuPath's mark of what is not counted
            is_region = label.name == LABELLED
            outlines.append(Outline(Label(LABELLED if is_region else IGNORED), polygons))
            others.append(
                left_out(label.name, "what lies outside is unlabelled" if is_region else "unlabelled")
            )
        else:
            if kind in DETECTIONS:
                detections.append(polygons[0])
            elif properties.get("classification"):
                classified += [] if label.note else polygons[:1]
            else:
                unclassified.append(len(outlines))
            outlines.append(Outline(label, polygons))
    searched = _searched({at: outlines[at] for at in unclassified}, detections)
    searched |= _searched(
        {at: outlines[at] for at in unclassified if not outlines[at].label.name}, classified
    )
    others += [left_out(outlines[at].label.name, "region around detections") for at in searched]
    if any(feature.get("nucleusGeometry") for feature in features):
        others.append(left_out("nuclei", "within cells"))
    kept = [each for at, each in enumerate(outlines) if at not in searched]
    return kept, others, [outlines[at] for at in sorted(searched)]


def _features(node: Any) -> Iterator[dict[str, Any]]:
    """Each feature that has a geometry, from a list, a collection or a hierarchy."""
    if isinstance(node, list) or node["type"] == "FeatureCollection":
        for feature in node if isinstance(node, list) else node["features"]:
            yield from _features(feature)
    elif node["type"] != "Feature":
        yield {"geometry": node, "properties": {}}
    else:
        properties = node.get("properties") or {}
        if node.get("geometry"):
            yield node | {"properties": properties}
        yield from _features(properties.get("childObjects") or [])


def _labels(features: Sequence[dict[str, Any]]) -> Iterator[Label]:
    """A feature without a class goes by its own name."""
    every = [feature["properties"] for feature in features]
    names = [name_of(each.get("name")) for each in every]
    for properties, full, short in zip(every, names, without_serial_numbers(names), strict=True):
        stated = properties.get("classification") or properties.get("class") or properties.get("label") or {}
        stated = stated if isinstance(stated, dict) else {"name": stated}
        name = name_of(stated.get("name") or ": ".join(stated.get("names") or ()))
        colour = stated.get("color") or stated.get("colorRGB") or properties.get("color")
        note = metadata.get("nestseg") if isinstance(metadata := properties.get("metadata"), dict) else None
        numbered = None if name or full == short else full
        yield Label(name or short, colour_of(colour), note=note, numbered_name=numbered)


def _polygons(geometry: dict[str, Any], page: int) -> Iterator[Polygon]:
    kind = geometry["type"]
    if kind == "GeometryCollection":
        for part in geometry["geometries"]:
            yield from _polygons(part, page)
    elif kind in ("Polygon", "MultiPolygon"):
        parts = [geometry["coordinates"]] if kind == "Polygon" else geometry["coordinates"]
        yield from (Polygon.of(rings, page) for rings in parts if rings)
    elif kind not in NO_AREA:
        raise DamageError(f"{kind!r} is no GeoJSON geometry")


def _searched(regions: dict[int, Outline], detections: Sequence[Polygon]) -> set[int]:
    """The unclassified annotations that hold detections: QuPath needs one to say where it should look."""
    if not detections:
        return set()
    lows, highs = extents(detections)
    found = set()
    for at, region in regions.items():
        low, high = extents(region.polygons)
        if ((lows >= low.min(axis=0)) & (highs <= high.max(axis=0))).all(axis=1).any():
            found.add(at)
    return found


def write(target: Path, segmentation: Segmentation) -> None:
    """A region of a slide is written in the slide's coordinates, and is itself outlined."""
    x, y, step = segmentation.grid.in_slide or (0, 0, 1)
    frames = [Shape(0, 0, 0, [[rectangle(0, 0, *segmentation.shape[1::-1])]])] * bool(
        segmentation.grid.in_slide
    )
    with writing(target, segmentation) as add:
        for shape in chain(frames, shapes_of(segmentation.numbered())):
            add(shape._replace(pieces=[[ring * step + (x, y) for ring in rings] for rings in shape.pieces]))


@contextmanager
def writing(target: Path, like: Segmentation) -> Iterator[Callable[[Shape], None]]:
    """Takes shapes one by one, of the grid and classes that `like` has. Class 0 is a labelled region."""
    labels, separators = class_labels(like), chain([""], repeat(",\n"))

    def add(shape: Shape) -> None:
        polygons = [
            [[*points, points[0]] for points in map(np.ndarray.tolist, rings)] for rings in shape.pieces
        ]
        geometry: dict[str, Any] = {"type": "MultiPolygon", "coordinates": polygons}
        if len(polygons) == 1:
            geometry = {"type": "Polygon", "coordinates": polygons[0]}
        if shape.page:
            geometry["plane"] = {"c": -1, "z": 0, "t": 0, "t" if like.grid.has_time else "z": shape.page}
        label = labels[shape.class_index]
        properties = {
            # QuPath is slow with thousands of annotations.
            "objectType": "detection" if like.has_objects else "annotation",
            "classification": {"name": label.name, "color": label.colour},
            "metadata": {"nestseg": label.note_for(label.name, shape.number)},
        }
        if not shape.class_index:
            properties = {"objectType": "annotation", "classification": {"name": LABELLED}}
        feature = {"type": "Feature", "geometry": geometry, "properties": properties}
        stream.write(next(separators) + _compact(feature))

    with target.open("w", encoding="ascii") as stream:
        stream.write(f'{HEADER}{_compact(file_note(like))},"features":[\n')
        yield add
        stream.write("\n]}\n")


_compact = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode

SIGNATURE = re.compile(rb'"type"\s*:\s*"(Feature|FeatureCollection)"')
FORMATS = (
    OutlineFormat("GeoJSON", read, ".json", SIGNATURE, (".geojson", ".geojson.gz", ".geojson.zip")),
    MaskFormat("geojson", "QuPath GeoJSON", ".geojson", write),
)
