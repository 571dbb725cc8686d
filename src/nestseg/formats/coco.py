"""COCO: many pictures in one file, with polygons or run lengths. (0, 0) is the first pixel's corner."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from nestseg.errors import InputError
from nestseg.formats.format import OutlineFormat
from nestseg.formats.json_files import read_json
from nestseg.labels.legend import IGNORED, Label, name_of
from nestseg.outlines.drawing import Outlines, extents
from nestseg.outlines.limits import check_limit
from nestseg.outlines.outline import Outline, colour_of, left_out
from nestseg.outlines.rasterising import Polygon, rectangle
from nestseg.scans.damage import DamageError

REDRAWN, RECLASSED = 1 / 3, 0.85
"""The share of their boxes that two outlines of one object have in common, in one class and in two."""


def read(path: Path) -> list[Outlines]:
    if isinstance(document := read_json(path), list):
        remedy = "Export the project as COCO, or its brush labels as PNG"
        raise InputError(path, "is a list of tasks, as Label Studio saves them", remedy)
    categories = {str(category["id"]): category for category in document.get("categories") or ()}
    names = {str(image["id"]): _path(str(image["file_name"])) for image in document["images"]}
    if len(names) < len({(str(image["id"]), image["file_name"]) for image in document["images"]}):
        raise DamageError("two of its images have one id")
    sizes = {names[str(image["id"])]: _size(image) for image in document["images"] if _size(image)}
    outlines, others, annotations = defaultdict(list), defaultdict(list), document["annotations"]
    encoded = (each.get("segmentation") for each in annotations)
    check_limit(path, sum(len(each["counts"]) for each in encoded if isinstance(each, dict)) / 2, "points")
    told_apart = {str(each.get("category_id")) for each in annotations if not _flag(each, "iscrowd")}
    boxes = defaultdict(list)
    for annotation in annotations:
        if "segments_info" in annotation:
            raise InputError(
                path, "is COCO's panoptic form", "Export it as COCO instances, or use its PNG masks"
            )
        key, kind = str(annotation["image_id"]), str(annotation.get("category_id"))
        if key not in names or (categories and kind not in categories):
            raise DamageError(
                f"annotation {annotation.get('id')} refers to an image or a category that it lacks"
            )
        category = categories.get(kind, {})
        name = name_of(category.get("name")) or (kind if "category_id" in annotation else None)
        areas = _areas(annotation, sizes, image := names[key])
        # CVAT, whose annotations have attributes, calls every mask that was painted a crowd.
        is_crowd = _flag(annotation, "iscrowd") and kind in told_apart and "attributes" not in annotation
        if areas and (is_crowd or _flag(annotation, "ignore")):
            outlines[key].append(Outline(Label(IGNORED), areas))
            others[image].append(
                left_out(name, f"{'a crowd' if is_crowd else 'to be ignored'}, so unlabelled")
            )
        elif areas:
            outlines[key].append(Outline(Label(name, colour_of(category.get("color"))), areas))
        elif box := _box(annotation):
            boxes[image].append(Outline(Label(name), box))
        else:
            others[image].append(
                left_out(name, "no area" if annotation.get("segmentation") else "points only")
            )
    if annotations and not outlines:
        raise InputError(path, "has boxes or points, but no outlines", "Export it with polygons or masks")
    pictures: dict[str, list[Outline]] = defaultdict(list)
    for key, image in names.items():  # Label Studio lists a picture once for each time that it was annotated
        again = _drawn_again(pictures[image], outlines[key])
        others[image] += [left_out(pictures[image][at].label.name, "drawn again later") for at in again]
        pictures[image] = [each for at, each in enumerate(pictures[image]) if at not in again] + outlines[key]
    for image, own in boxes.items():
        outlined = _drawn_again(own, pictures[image])
        for label, polygons in (each for at, each in enumerate(own) if at not in outlined):
            pictures[image].append(Outline(Label(IGNORED), polygons))
            others[image].append(left_out(label.name, "a box without an outline, so unlabelled"))
    entry = partial(Outlines, path, "coco", declares_absence=True, lists_images=True)
    return [entry(tuple(own), tuple(others[name]), name, sizes.get(name)) for name, own in pictures.items()]


def _flag(annotation: dict[str, Any], key: str) -> bool:
    return bool(int(annotation.get(key) or 0))


def _path(name: str) -> str:
    """Label Studio may give a picture's address, or its path as the query of one."""
    if "://" in name or "?d=" in name:
        name = unquote(name.rpartition("?d=")[2].partition("?")[0])
    return name.replace("\\", "/")


def _areas(annotation: dict[str, Any], sizes: dict[str, Any], image: str) -> tuple[Polygon, ...]:
    """Run lengths state their picture's size, which is added to `sizes`."""
    segmentation = annotation.get("segmentation") or []
    if isinstance(segmentation, dict):
        height, width = map(int, segmentation["size"])
        if sizes.setdefault(image, (width, height)) != (width, height):
            raise DamageError(f"annotation {annotation.get('id')} has another size than its image")
        polygons = [_from_runs(segmentation["counts"], width, height)]
    else:
        parts = segmentation if not segmentation or isinstance(segmentation[0], list) else [segmentation]
        polygons = [Polygon.of([np.reshape(part, (-1, 2))]) for part in parts]
    return tuple(polygon for polygon in polygons if polygon.has_area)


def _box(annotation: dict[str, Any]) -> tuple[Polygon, ...]:
    """CVAT may turn it about its centre."""
    left, top, width, height = map(float, (annotation.get("bbox") or [0] * 4)[:4])
    stated = annotation.get("attributes")
    angle = np.radians(stated.get("rotation", 0) if isinstance(stated, dict) else 0)
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    corners = rectangle(-width, -height, width, height) / 2 @ turn + (left + width / 2, top + height / 2)
    return (Polygon.of([corners]),) if width > 0 < height else ()


def _drawn_again(earlier: Sequence[Outline], later: Sequence[Outline]) -> set[int]:
    """The earlier outlines whose boxes are much that of a later one of their class, or nearly that of any."""

    def box(outline: Outline) -> np.ndarray:
        lows, highs = extents(outline.polygons)
        return np.array([lows.min(axis=0), highs.max(axis=0)])

    boxes, again = np.array([box(each) for each in later if earlier]).reshape(-1, 2, 2), set()
    names, areas = np.array([each.label.name for each in later]), (boxes[:, 1] - boxes[:, 0]).prod(axis=1)
    for at, (low, high) in enumerate(map(box, earlier)):
        shared = (np.minimum(high, boxes[:, 1]) - np.maximum(low, boxes[:, 0])).clip(0).prod(axis=1)
        least = np.where(names == earlier[at].label.name, REDRAWN, RECLASSED)
        if (shared > least * np.maximum((high - low).prod(), areas)).any():
            again.add(at)
    return again


def _size(image: dict[str, Any]) -> tuple[int, int] | None:
    return (int(image["width"]), int(image["height"])) if image.get("width") and image.get("height") else None


def _from_runs(counts: str | list[int], width: int, height: int) -> Polygon:
    """Runs go down the columns, and are outside and inside by turns."""
    lengths = _unpack(counts) if isinstance(counts, str) else np.array(counts, np.int64)
    if not len(lengths) or not 0 <= lengths.min() <= lengths.max() <= lengths.sum() == width * height:
        raise DamageError("a mask's run lengths do not add up to its size")
    x, y = np.divmod(lengths.cumsum()[: len(lengths) // 2 * 2], height)
    # Each run is one ring, which also takes in any whole columns between its first and its last.
    x0, y0, x1, y1 = x[::2], y[::2], x[1::2], y[1::2]
    top, bottom = np.where(x1 > x0, 0, y0), np.where(x1 > x0, height, y1)
    across = [x0, x0 + 1, x0 + 1, x1 + 1, x1 + 1, x1, x1, x0]
    down = [y0, y0, top, top, y1, y1, bottom, bottom]
    rings = np.array([across, down], float).T
    return Polygon(rings.reshape(-1, 2), rings[:, [1, 2, 3, 4, 5, 6, 7, 0]].reshape(-1, 2))


def _unpack(text: str) -> np.ndarray:
    """Each character holds five bits of a signed number, and a sixth that says whether more follow."""
    codes = np.frombuffer(text.encode("ascii"), np.uint8).astype(np.int64) - 48
    if not len(codes) or codes.min() < 0 or codes.max() > 63 or codes[-1] & 32:
        raise DamageError("a mask's run lengths are garbled")
    lasts = np.flatnonzero(codes < 32)
    firsts = np.concatenate([[0], lasts[:-1] + 1])
    shifts = 5 * (np.arange(len(codes)) - firsts.repeat(lasts - firsts + 1))
    numbers = np.add.reduceat(np.where(codes < 32, (codes ^ 16) - 16, codes - 32) << shifts, firsts)
    # From the fourth on, a number is the change from the last run of its kind.
    numbers[1::2], numbers[2::2] = numbers[1::2].cumsum(), numbers[2::2].cumsum()
    return numbers


SIGNATURE = re.compile(rb'"annotations"\s*:\s*\[\s*[{\]]|"images"\s*:\s*\[\s*\{[^}]*"file_name"')
FORMATS = (OutlineFormat("COCO", read, ".json", SIGNATURE),)
