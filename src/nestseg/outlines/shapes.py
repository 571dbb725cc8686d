"""A segmentation to the shapes that each writer saves, and the note that says what the whole file holds."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from nestseg.errors import InputError
from nestseg.labels import Segmentation
from nestseg.labels.legend import Label, class_labels
from nestseg.outlines.drawing import Outlines
from nestseg.outlines.limits import LIMITS
from nestseg.outlines.outline import Outline, colour_of
from nestseg.outlines.slices import acquired, page_order, picture_at, size_of


class Shape(NamedTuple):
    """What one object, or else one class, covers of one page."""

    page: int
    class_index: int
    number: int
    """The object's, or 0."""
    pieces: list[list[np.ndarray]]


def shapes_of(segmentation: Segmentation, for_dicom: bool = False) -> Iterator[Shape]:
    """Page by page. DICOM's pages are in the order of their places, and its holes are keyholes."""
    from nestseg.outlines.tracing import trace  # SciPy loads slowly

    grid, table, points, count = segmentation.grid, segmentation.object_classes, 0, 0
    for page, position in enumerate(acquired(grid) if for_dicom else acquired(grid)[page_order(grid)]):
        for layer in segmentation.layers:
            for value, pieces in trace(picture_at(layer, position), keyholes=for_dicom).items():
                count += 1
                points += sum(len(ring) + 1 for rings in pieces for ring in rings)
                # The readers' quick count takes a shape's name and colour for points too.
                if points + 10 * count > LIMITS["points"] or count > LIMITS["ROIs"]:
                    raise InputError(
                        grid.source or "the scan",
                        "its mask has more outlines than can be read back",
                        "Choose a --format that holds pixels, such as tiff",
                    )
                index, number = (value, 0) if table is None else (table[value], value)
                yield Shape(page, index, number, pieces)


def file_note(segmentation: Segmentation) -> dict[str, Any]:
    classes = [
        {"note": label.note, "name": label.name, "color": label.colour, "code": label.code}
        for label in class_labels(segmentation)[1:]
    ]
    size = () if segmentation.grid.in_slide else size_of(segmentation.grid)
    return {"size": size, "objects": segmentation.has_objects, "classes": classes}


def with_file_note(found: Outlines, note: dict[str, Any] | None) -> Outlines:
    """Other programs drop it, and keep only the shapes' own notes."""
    if not note:
        return replace(found, declares_absence=any(outline.label.note for outline in found.outlines))
    declared = [
        Outline(Label(each["name"], colour_of(each["color"]), code=each.get("code"), note=each["note"]))
        for each in note["classes"]
    ]
    size, outlines = tuple(map(int, note["size"])) or None, (*declared, *found.outlines)
    return replace(found, outlines=outlines, size=size, are_objects=note["objects"], declares_absence=True)
