"""GeoJSON as QuPath saves it: in pixels of the full image, with (0, 0) at the first pixel's corner."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nestseg.labels import MaskClass, class_colours
from nestseg.outlines.drawing import Outlines, extents
from nestseg.outlines.notes import class_title, file_note, shape_note, with_notes
from nestseg.outlines.outline import Outline, colour_of, left_out, name_of, without_serial_numbers
from nestseg.outlines.rasterising import Polygon
from nestseg.outlines.shapes import separate, shapes_of
from nestseg.outlines.slices import acquired, page_order, size_of
from nestseg.scans import Scan
from nestseg.scans.damage import DamageError

NO_AREA = {"Point": "point", "MultiPoint": "points", "LineString": "line", "MultiLineString": "lines"}
TYPES = ("FeatureCollection", "Feature", "GeometryCollection", "Polygon", "MultiPolygon", *NO_AREA)
DETECTIONS = ("detection", "cell", "PathDetectionObject", "PathCellObject")


def read(path: Path, document: Any) -> Outlines:
    features = list(_features(document))
    outlines, others, detections, regions = [], [], [], []
    for feature, (name, numbered, colour) in zip(features, _classes(features), strict=True):
        properties, geometry = feature["properties"], feature["geometry"]
        polygons = tuple(each for each in _polygons(geometry, _page(geometry)) if each.has_area)
        if not polygons:
            others.append(left_out(properties.get("name") or name, NO_AREA.get(geometry["type"], "no area")))
            continue
        metadata = properties.get("metadata")
        note = metadata.get("nestseg") if isinstance(metadata, dict) else None
        outlines.append(Outline(name, polygons, colour_of(colour), note=note, numbered_name=numbered))
        if (properties.get("objectType") or properties.get("object_type") or feature.get("id")) in DETECTIONS:
            detections.append(polygons[0])
        elif not properties.get("classification"):
            regions.append(outlines[-1])
    searched = _searched(regions, detections)
    others += [left_out(region.name, "region around detections") for region in regions if region in searched]
    if any(feature.get("nucleusGeometry") for feature in features):
        others.append(left_out("nuclei", "within cells"))
    found = Outlines(path, "geojson", tuple(each for each in outlines if each not in searched), tuple(others))
    return with_notes(found, document.get("nestseg") if isinstance(document, dict) else None)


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


def _classes(features: Sequence[dict[str, Any]]) -> Iterator[tuple[str | None, str | None, Any]]:
    """Each feature's class, numbered name and colour. One without a class goes by its own name."""
    every = [feature["properties"] for feature in features]
    names = [name_of(each.get("name")) for each in every]
    for properties, full, short in zip(every, names, without_serial_numbers(names), strict=True):
        stated = properties.get("classification") or properties.get("class") or properties.get("label") or {}
        stated = stated if isinstance(stated, dict) else {"name": stated}
        name = name_of(stated.get("name") or ": ".join(stated.get("names") or ()))
        colour = stated.get("color") or stated.get("colorRGB") or properties.get("color")
        yield name or short, None if name or full == short else full, colour


def _page(geometry: dict[str, Any]) -> int:
    plane = geometry.get("plane") or {}
    return int(plane.get("z") or plane.get("t") or 0)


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


def _searched(regions: Sequence[Outline], detections: Sequence[Polygon]) -> set[Outline]:
    """The unclassified annotations that hold detections: QuPath needs one to say where it should look."""
    if not detections:
        return set()
    lows, highs = extents(detections)
    found = set()
    for region in regions:
        low, high = extents(region.polygons)
        if ((lows >= low.min(axis=0)) & (highs <= high.max(axis=0))).all(axis=1).any():
            found.add(region)
    return found


def write(
    target: Path, labels: np.ndarray, like: Scan, classes: Sequence[MaskClass], objects: np.ndarray | None
) -> None:
    colours, features = class_colours(classes), []
    for shape in shapes_of(labels, separate(labels, objects), like, acquired(like)[page_order(like)]):
        entry = classes[shape.class_index]
        polygons = [
            [[*points, points[0]] for points in map(np.ndarray.tolist, rings)] for rings in shape.pieces
        ]
        geometry: dict[str, Any] = {"type": "MultiPolygon", "coordinates": polygons}
        if len(polygons) == 1:
            geometry = {"type": "Polygon", "coordinates": polygons[0]}
        if shape.page:
            geometry["plane"] = {"c": -1, "z": shape.page, "t": 0}
        properties = {
            # QuPath is slow with thousands of annotations.
            "objectType": "annotation" if objects is None else "detection",
            "classification": {"name": class_title(entry), "color": colours[shape.class_index]},
            "metadata": {"nestseg": shape_note(classes, shape.class_index, class_title(entry), shape.number)},
        }
        features.append(_compact({"type": "Feature", "geometry": geometry, "properties": properties}))
    note, lines = _compact(file_note(size_of(like), classes, objects is not None)), ",\n".join(features)
    target.write_text(f'{{"type":"FeatureCollection","nestseg":{note},"features":[\n{lines}\n]}}\n', "ascii")


_compact = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
