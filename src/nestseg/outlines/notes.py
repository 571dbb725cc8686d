"""What nestseg writes beside its outlines, so that they read back with the same values and objects.

Other programs keep such notes when they save a file again, and by then the user may have renamed a shape.
So a note counts only while its shape still has the name that it was given.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import parse_qsl, urlencode

from nestseg.labels import MaskClass, class_colours
from nestseg.outlines.drawing import Outlines
from nestseg.outlines.outline import Outline, colour_of, name_of


def class_title(entry: MaskClass) -> str:
    """What other programs call a class."""
    return entry.name or (f"Class {entry.key}" if isinstance(entry.value, int) else entry.key)


def shape_note(classes: Sequence[MaskClass], index: int, shown: str, number: int | None = None) -> str:
    """`number` is the object's, for a model that separates objects."""
    entry = classes[index]
    value = entry.value if isinstance(entry.value, int) else index  # as in the mask of a volume
    fields = {"class": class_title(entry), "value": value, "object": number}
    fields["shown"] = None if shown == fields["class"] else shown
    return urlencode({key: value for key, value in fields.items() if value is not None})


def file_note(size: Sequence[int], classes: Sequence[MaskClass], are_objects: bool) -> dict[str, Any]:
    titles, colours = list(map(class_title, classes)), class_colours(classes)
    listed = [
        {"note": shape_note(classes, index, titles[index]), "name": titles[index], "color": colours[index]}
        for index in range(1, len(classes))
    ]
    return {"size": list(size), "objects": are_objects, "classes": listed}


def with_notes(found: Outlines, of_file: dict[str, Any] | None = None) -> Outlines:
    """Give outlines that nestseg wrote their classes' values, and join the slices of each object."""
    if not of_file and not any(outline.note for outline in found.outlines):
        return found
    declared = [
        Outline(each["name"], (), colour_of(each["color"]), note=each["note"])
        for each in (of_file["classes"] if of_file else ())
    ]
    everything = [*found.outlines, *declared]
    notes = [dict(parse_qsl(outline.note or "")) for outline in everything]
    values = {note["class"]: int(note["value"]) for note in notes if note}
    joined: dict[object, Outline] = {}
    for index, (outline, note) in enumerate(zip(everything, notes, strict=True)):
        title = _class_of(outline, note, values)
        value = values.get(title or "")
        key: object = (title, note["object"]) if "object" in note and outline.polygons else index
        if key in joined and _pages(joined[key]) & _pages(outline):  # a copy, which is another object
            key = index
        polygons = (*joined[key].polygons, *outline.polygons) if key in joined else outline.polygons
        joined[key] = Outline(None if title == f"Class {value}" else title, polygons, outline.colour, value)
    outlines = list(joined.values())
    shapes, declared = outlines[: len(outlines) - len(declared)], outlines[len(outlines) - len(declared) :]
    present = {(outline.name, outline.value) for outline in shapes}
    return replace(
        found,
        outlines=(*shapes, *(each for each in declared if (each.name, each.value) not in present)),
        size=tuple(map(int, of_file["size"])) if of_file else None,
        are_objects=bool(of_file["objects"]) if of_file else any("object" in note for note in notes),
        declares_absence=True,
    )


def _class_of(outline: Outline, note: dict[str, str], known: Collection[str]) -> str | None:
    """A shape that the user added is of the class that it is named for, or else of the only one."""
    name = outline.numbered_name or outline.name
    if note and name == name_of(note.get("shown", note["class"])):
        return note["class"]
    if name is None:
        return next(iter(known)) if len(known) == 1 else None
    return next((each for each in (name, re.sub(r"(-\d+)+$", "", name)) if each in known), outline.name)


def _pages(outline: Outline) -> set[int | None]:
    return {polygon.page for polygon in outline.polygons}
