"""The classes of masks that are made of segments: outlines, layers, or a file for each."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from nestseg.datasets.masks.mapping import NO_CLASS, LabelMapping
from nestseg.datasets.masks.one_hot import without_background_channel
from nestseg.datasets.masks.values import WHITE, MaskValues, SegmentLabel, code_of, colour_of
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


def map_by_name(
    masks: Sequence[MaskValues],
    subject: Path | str,
    *,
    names: Mapping[int, str],
    instances: bool | None,
    keep_empty: bool,
) -> LabelMapping:
    """With `keep_empty`, a name is a class even if no mask has a pixel of it."""
    own = without_background_channel(masks)
    are_files = any(mask.has_file_each for mask in masks)
    is_open = are_files and not any(mask.are_objects for mask in masks)
    if counted := is_open and _names_count_objects(masks, subject, instances):
        ink = max((label.value or 1 for segments in own for label in segments.values()), default=1)
        own = [{code: SegmentLabel(None, ink) for code in segments} for segments in own]
    elif not are_files:
        own = _completed(own, names)
    labels: dict[Key, list[SegmentLabel]] = {}
    for segments in own:
        for label in segments.values():
            labels.setdefault(_key(label), []).append(label)
    usual = {key: Counter(label.name for label in each).most_common(1)[0][0] for key, each in labels.items()}
    stated = {} if are_files and not counted else _stated_values(labels)
    in_order = sorted(
        labels.keys() - NO_CLASS_NAMES,
        key=lambda key: (abs(stated.get(key, 0)), usual[key] or "", str(key).zfill(9)),
    )
    spelled = colour_of if min(stated.values(), default=0) < 0 else int
    classes = {
        key: MaskClass(
            value=spelled(stated.get(key, place)),
            name=usual[key],
            colour=next((label.colour for label in labels[key] if label.colour), None),
            code=next((label.terminology for label in labels[key] if label.terminology), None),
        )
        for place, key in enumerate(in_order, 1)
        if keep_empty or counted or any(label.size for label in labels[key])
    }
    index_of = {key: index for index, key in enumerate(classes, 1)} | {NOT_LABELLED: NO_CLASS}
    class_of = [
        dict.fromkeys([0, *(mask.segments or ())], 0)
        | {code: index_of.get(_key(label), 0) for code, label in segments.items()}
        for mask, segments in zip(masks, own, strict=True)
    ]
    notes = [
        f"{' and '.join(spellings)} are read as one structure."
        for key in classes
        if len(spellings := sorted({label.name or "" for label in labels[key]})) > 1
    ]
    if counted:
        notes.append("The masks number separate objects, which are read as one class.")
    backgrounds = [code_of(mask.background) for mask in masks if mask.background]
    background = next(value for value in (*backgrounds, 0, WHITE) if value not in stated.values())
    every = MaskClass(value=(spelled if background >= 0 else colour_of)(background)), *classes.values()
    numbered = [counted or mask.are_objects for mask in masks]
    return LabelMapping(every, masks, class_of, numbered, bool(stated) or are_files, notes=tuple(notes))


def _key(label: SegmentLabel) -> Key:
    return structure_key(label.name) if label.name else label.value


def _completed(own: list[dict[int, SegmentLabel]], names: Mapping[int, str]) -> list[dict[int, SegmentLabel]]:
    """Name bare values as others do. Among a model's outlines of one class, new shapes are of that class."""
    said = {(label.name, label.value) for each in own for label in each.values()}
    named = {value: name for name, value in sorted(said, key=str) if name and value is not None} | dict(names)
    fixed: dict[tuple, tuple] = {(None, value): (name, value) for value, name in named.items()}
    if len(others := said - {(None, None), ("ignore", None)}) == 1 and (only := others.pop())[1] is not None:
        fixed[None, None] = fixed.get(only, only)
    return [
        {
            code: label._replace(name=new[0], value=new[1]) if (new := fixed.get(label[:2])) else label
            for code, label in each.items()
        }
        for each in own
    ]


def _stated_values(labels: dict[Key, list[SegmentLabel]]) -> dict[Key, int]:
    """The files' own values, if they all agree on one for each class."""
    drawn = labels.keys() - NO_CLASS_NAMES
    pairs = {(key, label.value) for key in drawn for label in labels[key] if label.value is not None}
    stated = dict(pairs)
    return stated if len(set(stated.values())) == len(pairs) == len(drawn) else {}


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
