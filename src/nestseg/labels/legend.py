"""What a file of segments or outlines says of each, and the classes and objects that this amounts to.

nestseg writes a note beside each segment, with what the format has no field for. Other programs keep it when
they save the file again, and by then the user may have renamed the segment. So a note counts only while its
segment still has the name that it was given.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain, count
from typing import NamedTuple, Self, TypeVar
from urllib.parse import parse_qsl, urlencode

import numpy as np

from nestseg.labels.classes import Colour, MaskClass, class_colours
from nestseg.labels.segmentation import Segmentation

IGNORED = "__ignore__"
"""LabelMe's name for a region that is left unlabelled."""
BACKGROUND = "_background_"
"""LabelMe's name for a shape that is cut out of the earlier ones."""
LABELLED = "Region*"
"""QuPath's name for the part of an image that was annotated. The rest is unlabelled."""
NO_CLASS = (IGNORED, BACKGROUND, LABELLED)
UNNAMED = re.compile(r"Class (\d{1,9})|(?:Class )?(#[\da-f]{6})")
"""What a class without a name is called in formats that must name it."""
OBJECT = re.compile(r"&object=(\d+)")

Value = TypeVar("Value", int, int | Colour)
Note = Mapping[str, str]


class Label(NamedTuple):
    """What a file says of one segment or shape."""

    name: str | None
    colour: Colour | None = None
    value: int | None = None
    code: str | None = None
    note: str | None = None
    numbered_name: str | None = None
    """The name in full, where `name` has lost a serial number."""

    def note_for(self, shown: str | None, number: int | None) -> str:
        """The note of a class's segment that is called `shown`. `number` is None unless there are objects."""
        renamed = "" if shown == self.name else f"&{urlencode({'shown': shown})}"
        return f"{self.note}{'' if number is None else f'&object={number}'}{renamed}"


@dataclass(frozen=True)
class Legend:
    """The meaning of a file's labels."""

    classes: tuple[MaskClass, ...]
    indices: list[int]
    """The class index of each label, or 0 for those in `roles`."""
    roles: dict[int, str]
    """The labels that stand for one of `NO_CLASS`."""
    numbers: list[int | None]
    """The object number in each label's note."""
    undrawn: tuple[int, ...]
    is_noted: bool

    @classmethod
    def of(cls, labels: Sequence[Label], background: int | Colour = 0) -> Self:
        parse = cache(lambda text: dict(parse_qsl(text)))
        numbered = [OBJECT.split(label.note or "", 1) for label in labels]
        notes = [parse("".join(parts[::2])) for parts in numbered]  # so a class's objects share one
        known = {note["class"]: note for note in notes if note and note["class"] not in NO_CLASS}
        if any(note["value"] == "0" for note in known.values()):
            background = background or 255
        background = next((_value(n["background"]) for n in known.values() if "background" in n), background)
        firsts: dict[tuple[str | None, object], tuple[int, Label]] = {}
        indices, roles, drawn = [], {}, set()
        for at, (label, note) in enumerate(zip(labels, notes, strict=True)):
            title, _ = key = _class_of(label, note, known)
            if title in NO_CLASS:
                roles[at] = str(title)
                indices.append(0)
                continue
            index, first = firsts.setdefault(key, (len(firsts) + 1, label))
            if first.note is None and note.get("class") == title:  # a shape that was added has no colour yet
                firsts[key] = index, label
            indices.append(index)
            if "undrawn" not in note:
                drawn.add(index)
        named = [_named(title, stated, label) for (title, stated), (_, label) in firsts.items()]
        values = distinct([background, *(value for _, value in named)])
        classes = [
            MaskClass(value=value, name=name, colour=label.colour, code=label.code)
            for value, (name, _), (_, label) in zip(values[1:], named, firsts.values(), strict=True)
        ]
        numbers = [int(parts[1]) if parts[1:] else None for parts in numbered]
        undrawn = tuple(index for index in range(1, len(values)) if index not in drawn)
        return cls((MaskClass(value=background), *classes), indices, roles, numbers, undrawn, bool(known))

    @property
    def has_objects(self) -> bool:
        return any(number is not None for number in self.numbers)


def _class_of(label: Label, note: Note, known: Mapping[str, Note]) -> tuple[str | None, str | int | None]:
    """Its title and any value. An added shape is of the class that it is named for, or the only one."""
    name = label.numbered_name or label.name
    if note and (name == (shown := note.get("shown", note["class"])) or name == name_of(shown)):
        return note["class"], note["value"]
    if name is None and (label.value is not None or len(known) != 1):
        return None, label.value
    titles = known if name is None else (name, re.sub(r"(-\d+)+$", "", name)) if known else ()
    return next(((title, known[title]["value"]) for title in titles if title in known), (label.name, None))


def _named(title: str | None, stated: object, label: Label) -> tuple[str | None, int | Colour | None]:
    match = UNNAMED.fullmatch(title or "")
    if match and (match[2] or stated in (None, match[1])):
        return None, _value(match[1] or match[2])
    return title, label.value if stated is None else _value(str(stated))


def _value(key: str) -> int | Colour:
    if not key.startswith("#"):
        return int(key)
    red, green, blue = bytes.fromhex(key[1:])
    return red, green, blue


def distinct(wanted: Sequence[Value | None]) -> list[Value]:
    """Each as wanted, but for None and repeats, which get the lowest numbers that are free."""
    owners = {value: at for at, value in reversed(list(enumerate(wanted)))}
    free = (value for value in count(1) if value not in owners)
    return [next(free) if value is None or owners[value] != at else value for at, value in enumerate(wanted)]


def name_of(stated: object) -> str | None:
    """A name on one line, without the codes that a terminal would obey."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]+", " ", "" if stated is None else str(stated)).strip() or None


def class_labels(segmentation: Segmentation) -> list[Label]:
    """What to write of each class. Viewers take no colours as values, so such classes are numbered."""
    classes, labels = segmentation.classes, []
    are_colours = any(isinstance(entry.value, tuple) for entry in classes)
    background = {"background": classes[0].key} if classes[0].value != 0 else {}
    for index, (entry, colour) in enumerate(zip(classes, class_colours(classes), strict=True)):
        title = entry.name or (entry.title if isinstance(entry.value, int) else entry.key)
        value = entry.value if isinstance(entry.value, int) and not are_colours else index
        undrawn = {"undrawn": "1"} if index in segmentation.undrawn else {}
        note = urlencode({"class": title, "value": entry.key} | background | undrawn)
        labels.append(Label(title, colour, value, entry.code, note))
    return labels


def segments_in(segmentation: Segmentation, present: Sequence[int]) -> list[tuple[int, int | None]]:
    """The class index and object number of each segment to write, for what is `present` in the layers.

    A class that is absent gets an empty segment, and one that nobody drew gets none.
    """
    drawn = [index for index in range(1, len(segmentation.classes)) if index not in segmentation.undrawn]
    if segmentation.object_classes is None:
        return [(index, None) for index in drawn]
    indices = segmentation.object_classes[list(present)].tolist()
    absent = ((index, 0) for index in set(drawn) - set(indices))
    return [*sorted([*zip(indices, present, strict=True), *absent])]


def with_ignored(segmentation: Segmentation) -> Segmentation:
    """With what is unlabelled as one more segment, called `IGNORED`."""
    unlabelled, classes, table = segmentation.unlabelled, segmentation.classes, segmentation.object_classes
    if unlabelled is None or not unlabelled.any():
        return segmentation
    used = {entry.value for entry in classes}
    value = next(value for value in chain(range(255, 0, -1), count(256)) if value not in used)
    mark = len(classes if table is None else table)
    lowest = segmentation.layers[0]
    lowest = lowest.astype(np.promote_types(lowest.dtype, np.min_scalar_type(mark)))
    lowest[unlabelled] = mark
    return replace(
        segmentation,
        classes=(*classes, MaskClass(value=value, name=IGNORED, colour=(128, 128, 128))),
        layers=(lowest, *segmentation.layers[1:]),
        object_classes=None if table is None else np.append(table, len(classes)),
        unlabelled=None,
    )
