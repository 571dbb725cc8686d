"""COCO: many pictures in one file, with polygons or run lengths. (0, 0) is the first pixel's corner."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from nestseg.errors import InputError
from nestseg.outlines.drawing import Outlines
from nestseg.outlines.limits import check_limit
from nestseg.outlines.outline import Outline, colour_of, left_out, name_of
from nestseg.outlines.rasterising import Polygon
from nestseg.scans.damage import DamageError


def read(path: Path, document: dict[str, Any]) -> tuple[Outlines, ...]:
    categories = {str(category["id"]): category for category in document.get("categories") or ()}
    images = {str(image["id"]): image for image in document["images"]}
    if len(images) < len(document["images"]):
        raise DamageError("two of its images have one id")
    sizes = {key: _size(image) for key, image in images.items()}
    outlines, others = defaultdict(list), defaultdict(list)
    encoded = (each.get("segmentation") for each in document["annotations"])
    check_limit(path, sum(len(each["counts"]) for each in encoded if isinstance(each, dict)) / 2, "points")
    for annotation in document["annotations"]:
        if "segments_info" in annotation:
            raise InputError(
                path, "is COCO's panoptic form", "Export it as COCO instances, or use its PNG masks"
            )
        key, kind = str(annotation["image_id"]), str(annotation.get("category_id"))
        if key not in images or (categories and kind not in categories):
            raise DamageError(
                f"annotation {annotation.get('id')} refers to an image or a category that it lacks"
            )
        category = categories.get(kind, {})
        name = name_of(category.get("name")) or (kind if "category_id" in annotation else None)
        segmentation = annotation.get("segmentation") or []
        if isinstance(segmentation, dict):
            height, width = map(int, segmentation["size"])
            sizes[key] = sizes[key] or (width, height)
            if sizes[key] != (width, height):
                raise DamageError(f"annotation {annotation.get('id')} has another size than its image")
            polygons = [_from_runs(segmentation["counts"], width, height)]
        else:
            parts = segmentation if not segmentation or isinstance(segmentation[0], list) else [segmentation]
            polygons = [Polygon.of([np.reshape(part, (-1, 2))]) for part in parts]
        if areas := tuple(polygon for polygon in polygons if polygon.has_area):
            outlines[key].append(Outline(name, areas, colour_of(category.get("color"))))
        else:
            others[key].append(left_out(name, "no area" if segmentation else "box or points only"))
    if others and not outlines:
        raise InputError(path, "has boxes or points, but no outlines", "Export it with polygons or masks")
    return tuple(
        Outlines(
            path,
            "coco",
            tuple(outlines[key]),
            tuple(others[key]),
            image=str(image["file_name"]).replace("\\", "/"),
            size=sizes[key],
            declares_absence=True,
        )
        for key, image in images.items()
    )


def _size(image: dict[str, Any]) -> tuple[int, int] | None:
    return (int(image["width"]), int(image["height"])) if image.get("width") and image.get("height") else None


def _from_runs(counts: str | list[int], width: int, height: int) -> Polygon:
    """Runs go down the columns, and are outside and inside by turns."""
    lengths = _unpack(counts) if isinstance(counts, str) else np.array(counts, np.int64)
    if (
        not len(lengths)
        or lengths.min() < 0
        or lengths.max() > width * height
        or lengths.sum() != width * height
    ):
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
