"""A slide's outlines: which regions they label, and what they come to on one part of it."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from nestseg.labels.legend import BACKGROUND, IGNORED, LABELLED, Label
from nestseg.outlines.drawing import Outlines, extents
from nestseg.outlines.outline import Outline
from nestseg.outlines.rasterising import Polygon, fill, rectangle
from nestseg.scans import Scan
from nestseg.scans.slide import Box, shape_of


def labelled_regions(found: Outlines) -> list[Outline]:
    """Where everything was outlined: regions drawn for that, all that nestseg wrote, or else each shape."""
    if drawn := [each for each in found.outlines if each.label.name == LABELLED] + [*found.searched]:
        return drawn
    if found.size:
        return [Outline(Label(LABELLED), (Polygon.of([rectangle(0, 0, *found.size[:2])]),))]
    return [each for each in found.outlines if each.polygons and each.label.name not in (IGNORED, BACKGROUND)]


def bounds(outlines: Sequence[Outline]) -> np.ndarray:
    """The (left, top, right, bottom) of each, or NaN for one without polygons."""
    result, counts = np.full((len(outlines), 4), np.nan), np.array([len(each.polygons) for each in outlines])
    if counts.any():
        lows, highs = extents([polygon for each in outlines for polygon in each.polygons])
        firsts = (counts.cumsum() - counts)[counts > 0]
        result[counts > 0] = np.c_[np.minimum.reduceat(lows, firsts), np.maximum.reduceat(highs, firsts)]
    return result


def on_region(found: Outlines, region: Scan) -> Outlines:
    """In the region's own pixels. Every class is still declared, and what no region covers is unlabelled."""
    assert region.in_slide
    (x, y, step), (rows, columns), (outlines, boxes, classes) = region.in_slide, region.shape, _indexed(found)
    is_near = ((boxes[:, :2] < (x + columns * step, y + rows * step)) & (boxes[:, 2:] > (x, y))).all(1)
    near = (outlines[at] for at in np.flatnonzero(is_near))
    kept = tuple(Outline(label, moved(polygons, x, y, step)) for label, polygons in near)
    return replace(found, outlines=classes + kept, size=(columns, rows), searched=())


@lru_cache(maxsize=3)
def _indexed(found: Outlines) -> tuple[list[Outline], np.ndarray, tuple[Outline, ...]]:
    outlines = [each for each in found.outlines if each.label.name != LABELLED]
    outlines += [Outline(Label(LABELLED), each.polygons) for each in labelled_regions(found)]
    return outlines, bounds(outlines), (*declared(found), Outline(Label(LABELLED)))


def declared(found: Outlines) -> list[Outline]:
    """An outline without polygons for each class, so that every part of a slide has the same classes."""
    firsts = dict(zip(found.legend.indices[::-1], found.outlines[::-1], strict=True))
    return [Outline(firsts[index].label) for index in sorted(firsts) if index]


def moved(polygons: Iterable[Polygon], x: float, y: float, step: float) -> tuple[Polygon, ...]:
    return tuple(Polygon((p.starts - (x, y)) / step, (p.ends - (x, y)) / step, p.page) for p in polygons)


def rings_of(polygon: Polygon) -> list[np.ndarray]:
    """Without closing points."""
    rings = np.split(polygon.starts, np.flatnonzero((polygon.ends[:-1] != polygon.starts[1:]).any(1)) + 1)
    return [ring[:-1] if (ring[0] == ring[-1]).all() else ring for ring in rings]


def covered(polygons: Iterable[Polygon], box: Box, step: int) -> np.ndarray:
    """Booleans on the rows and columns of a box at a step."""
    (rows, columns), inside = box[-2:], np.zeros(shape_of(box[-2:]), bool)
    corners = columns.start, rows.start, columns.stop, rows.stop
    for each in moved(polygons, 0, 0, step):
        if (each.starts.min(0) < corners[2:]).all() and (each.starts.max(0) > corners[:2]).all():
            inside |= fill(each, corners)
    return inside
