"""Measuring the outlines that were drawn on a slide, a few neighbours at a time."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from math import ceil, floor

import numpy as np

from nestseg.labels.legend import NO_CLASS
from nestseg.measuring.tables import Row
from nestseg.outlines import Outlines
from nestseg.outlines.outline import Outline
from nestseg.outlines.regions import bounds, declared, moved
from nestseg.scans.slide import shared, whole
from nestseg.slides.measuring import SlideTables

CELL, LONGEST_SIDE = 1024, 4096


def outlined_rows(tables: SlideTables, outlines: Outlines) -> Iterator[Row]:
    """Each outline is one object. One that is wider than `LONGEST_SIDE` is measured at a coarser step."""
    shapes = [each for each in outlines.outlines if each.polygons and each.label.name not in NO_CLASS]
    boxes, groups, classes = bounds(shapes), defaultdict[object, list[int]](list), declared(outlines)
    for at, (left, top, right, bottom) in enumerate(boxes.tolist()):
        groups[at if max(right - left, bottom - top) > CELL else (top // CELL, left // CELL)].append(at)
    for members in groups.values():
        (left, top), (right, bottom) = boxes[members, :2].min(0), boxes[members, 2:].max(0)
        step = 2 ** max(ceil(np.log2(max(right - left, bottom - top) / LONGEST_SIDE)), 0)
        sides = (
            slice(floor(low / step) - 1, ceil(high / step) + 1)
            for low, high in ((top, bottom), (left, right))
        )
        box = shared(tuple(sides), whole(tables.slide.shape_at(step)))
        if all(span.stop > span.start for span in box):
            image, corner = tables.slide.region(box, step), (box[1].start * step, box[0].start * step)
            own = (Outline(shapes[at].label, moved(shapes[at].polygons, *corner, step)) for at in members)
            part = replace(outlines, outlines=(*classes, *own), size=image.shape[::-1])
            yield from tables.measure(image, part.segmentation(image).numbered(), box, step)[1]
