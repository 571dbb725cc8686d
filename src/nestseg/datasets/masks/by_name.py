"""The classes of masks that are made of segments: outlines, layers, or a file for each."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from nestseg.datasets.masks.coding import Coding
from nestseg.datasets.masks.values import WHITE, MaskValues, SegmentLabel
from nestseg.datasets.options import structure_key
from nestseg.errors import InputError
from nestseg.formats.affixes import MASK_WORDS
from nestseg.labels import MaskClass

MOST_NUMBERED_STRUCTURES = 33
"""As many as there are vertebrae. More names that differ only in a number count objects."""
NUMBERED = re.compile(r"(.*?)[-_. (#]*(\d+)\)?")
HASH = re.compile(r"[\da-f-]{16,}")

NO_CLASS_NAMES = NOT_LABELLED, NOT_FOREGROUND = "ignore", "background"
"""The names that nnU-Net, LabelMe and QuPath give to what is no class."""

Key = str | int | None
"""What a segment's class goes by: its name, or else its value."""


def code_by_name(
    masks: Sequence[MaskValues], subject: Path | str, *, instances: bool | None, keep_empty: bool
) -> Coding:
    """With `keep_empty`, a name is a class even if no mask has a pixel of it."""
    own = [mask.segments or {} for mask in masks]
    are_files = any(mask.are_objects is None for mask in masks)
    counted = are_files and _names_count_objects(masks, subject, instances)
    numbered = counted or any(mask.are_objects for mask in masks)
    ink = max((label.value or 1 for segments in own for label in segments.values()), default=1)
    if counted:
        own = [
            {code: SegmentLabel(None, ink, None, label.size) for code, label in each.items()} for each in own
        ]
    else:
        own = _with_redrawn_named(own)
    labels: dict[Key, list[SegmentLabel]] = {}
    for segments in own:
        for label in segments.values():
            labels.setdefault(_key(label), []).append(label)
    names = {key: Counter(label.name for label in each).most_common(1)[0][0] for key, each in labels.items()}
    stated = {} if are_files and not counted else _stated_values(labels)
    in_order = sorted(
        labels,
        key=lambda key: (key in NO_CLASS_NAMES, stated.get(key, 0), names[key] or "", str(key).zfill(9)),
    )
    classes = {
        key: MaskClass(
            value=stated.get(key, place),
            name=names[key],
            colour=next((label.colour for label in labels[key] if label.colour), None),
        )
        for place, key in enumerate(in_order, 1)
        if keep_empty or any(label.size for label in labels[key])
    }
    index_of = {key: index for index, key in enumerate(classes, 1)}
    class_of = [{0: 0} | {code: index_of.get(_key(label), 0) for code, label in each.items()} for each in own]
    notes = [
        f"{' and '.join(spellings)} are read as one structure."
        for key in classes
        if len(spellings := sorted({label.name or "" for label in labels[key]})) > 1
    ]
    if counted:
        notes.append("The masks number separate objects, which are read as one class.")
    has_own_values = bool(stated) or are_files
    every = (MaskClass(value=WHITE if 0 in stated.values() else 0), *classes.values())
    return Coding(every, masks, class_of, numbered, has_own_values, notes=tuple(notes))


def _key(label: SegmentLabel) -> Key:
    return structure_key(label.name) if label.name else label.value


def _with_redrawn_named(own: list[dict[int, SegmentLabel]]) -> list[dict[int, SegmentLabel]]:
    """Among a model's outlines of one class, shapes that someone drew anew are of that class too."""
    said = {(label.name, label.value) for each in own for label in each.values()} - {(None, None)}
    if len(said) != 1 or (only := said.pop())[1] is None:
        return own
    return [
        {code: label._replace(name=only[0], value=only[1]) for code, label in each.items()} for each in own
    ]


def _stated_values(labels: dict[Key, list[SegmentLabel]]) -> dict[Key, int]:
    """The files' own values, if they all agree on one for each class."""
    pairs = {(key, label.value) for key, each in labels.items() for label in each}
    stated = {key: value for key, value in pairs if value is not None}
    return stated if len(set(stated.values())) == len(pairs) else {}


def _names_count_objects(masks: Sequence[MaskValues], subject: Path | str, instances: bool | None) -> bool:
    """Whether files such as `cell_07` count objects, rather than naming structures as `rib_7` does.

    A structure's name recurs from case to case. Objects are counted from 0 or 1, to a count that varies.
    """
    lists = [[label.name or "" for label in mask.segments.values()] for mask in masks if mask.segments]
    names = [name for each in lists for name in each]
    recur = len(lists) == 1 or len(set(names)) < len(names)
    are_serials = not recur and all(any(map(str.isdigit, name)) for name in names)
    if instances or are_serials or all(map(HASH.fullmatch, names)):
        return True
    stems = {match and structure_key(match[1]) for match in map(NUMBERED.fullmatch, names)}
    if len(stems) > 1 or (stem := stems.pop()) is None or instances is False:
        return False
    numbers = [sorted(int(re.findall(r"\d+", name)[-1]) for name in each) for each in lists]
    counts = {len(each) for each in numbers}
    is_nameless = not stem or re.fullmatch(MASK_WORDS, stem)
    from_one = all(each[0] <= 1 and each[-1] - each[0] < len(each) for each in numbers)
    if max(counts) > MOST_NUMBERED_STRUCTURES or (is_nameless and len(counts) > 1):
        return True
    if not is_nameless and (len(counts) == 1 or not from_one):
        return False
    if len(counts) > 2 and not masks[0].is_volume:
        return True
    raise InputError(
        subject,
        f"the masks are named {', '.join(max(lists, key=len)[:2])} and so on, for structures or for objects",
        "Pass --instances if they number objects of one class, or --no-instances if each name is a class",
    )
