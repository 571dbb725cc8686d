"""From all of a data set's masks, and what the user says of them, to its classes."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from nestseg.datasets.masks.by_name import NOT_FOREGROUND, NOT_LABELLED, code_by_name
from nestseg.datasets.masks.by_value import MOST_CLASSES, code_by_value
from nestseg.datasets.masks.coding import NO_CLASS, Coding
from nestseg.datasets.masks.declared import Declared
from nestseg.datasets.masks.terms import EMPTY_SLICES, Terms, code_of, labelled_values, select_classes
from nestseg.datasets.masks.values import MaskValues, totals
from nestseg.datasets.options import DataOptions, structure_key
from nestseg.errors import InputError
from nestseg.labels import MaskClass


def decide_coding(
    masks: Sequence[MaskValues],
    subject: Path | str,
    options: DataOptions,
    declared: Declared,
    *,
    keep_empty: bool = False,
) -> Coding:
    """Every class that the masks hold, before `--labels`. `keep_empty` adds those that are only named."""
    background, unlabelled = Terms.of(options.background), Terms.of(options.unlabelled)
    _check_terms(masks, background, unlabelled)
    instances = declared.instances if options.instances is None else options.instances
    named = code_by_name(
        [mask for mask in masks if mask.segments is not None],
        subject,
        instances=instances,
        keep_empty=keep_empty or bool(options.labels),
    )
    coding = named
    if plain := [mask for mask in masks if mask.segments is None]:
        own = named.classes[1:] if named.has_own_values else ()
        names = {code_of(item): item.name for item in (*own, *declared.classes) if item.name}
        valued = code_by_value(
            plain,
            subject,
            names=names | dict(declared.names),
            instances=False if instances is None and options.labels else instances,
            known={*labelled_values(options.labels), *declared.values, *map(code_of, declared.classes)},
            backgrounds=background.codes or [code_of(item) for item in declared.classes[:1]],
            unlabelled=unlabelled.codes,
        )
        coding = _joined(masks, valued, named, subject) if named.masks else valued
    if declared.classes:
        coding = _as_declared(coding, declared)
    return _set_aside(coding, background, unlabelled)


def apply_options(
    coding: Coding, subject: Path | str, options: DataOptions, *, strict: bool = True
) -> Coding:
    """Keep and merge classes as `--labels` says. Overlaps are settled among those that are left."""
    if options.labels:
        selected = select_classes(options.labels, coding.classes[1:], strict=strict)
        classes = [
            item if coding.has_own_values else item.model_copy(update={"value": place})
            for place, (item, _) in enumerate(selected, 1)
        ]
        index_of = {item: index for index, (_, members) in enumerate(selected, 1) for item in members}
        coding = coding.regrouped([coding.classes[0], *classes], index_of).noting(
            *(
                f"The labels {' and '.join(map(called, members))} are merged into one class."
                for _, members in selected
                if len(members) > 1
            )
        )
    if len(coding.classes) - 1 > MOST_CLASSES:
        raise InputError(
            subject,
            f"the masks hold {len(coding.classes) - 1} classes, and the limit is {MOST_CLASSES}",
            "Pass --instances if the values number objects, or choose classes with --labels",
        )
    background, unlabelled = Terms.of(options.background), Terms.of(options.unlabelled)
    return replace(
        coding,
        skips_empty_slices=EMPTY_SLICES in unlabelled.words,
        maybe_undrawn=frozenset(
            index
            for index, item in enumerate(coding.classes)
            if unlabelled.missing_rank(item) > background.missing_rank(item)
        ),
    )


def called(item: MaskClass) -> str:
    return item.name or item.key


def _check_terms(masks: Sequence[MaskValues], background: Terms, unlabelled: Terms) -> None:
    if both := {*background.codes, *background.words} & {*unlabelled.codes, *unlabelled.words}:
        raise InputError("--background and --unlabelled", f"both name {both.pop()}", "Give it to one of them")
    if 0 in unlabelled.codes and not (background.codes or background.names):
        cause = "leaves the masks without a background"
        raise InputError(
            "--unlabelled 0", cause, "Give --background the value or the name that it is drawn in"
        )
    counts = totals(masks)
    is_exact = not any(mask.lossy or mask.segments for mask in masks)
    if is_exact and background.codes and background.codes[0] and background.codes[0] not in counts:
        offered = ", ".join(str(value) for value, _ in counts.most_common(8) if value >= 0)
        raise InputError("--background", "names a value that no mask holds", f"Choose from {offered}")


def _joined(masks: Sequence[MaskValues], valued: Coding, named: Coding, subject: Path | str) -> Coding:
    """Where some masks name their classes and others only have values."""
    by_name = {structure_key(item.name): item for item in named.classes if item.name}
    by_value = {item.value: item for item in named.classes} if named.has_own_values else {}
    only = named.classes[1] if len(named.classes) == len(valued.classes) == 2 else None
    classes, index_of = list(named.classes), {}
    for item in valued.classes[1:]:
        same = by_name.get(structure_key(item.name or "")) or by_value.get(item.value)
        if not (same or named.has_own_values or (same := only)):
            raise InputError(
                subject,
                f"some masks name their structures and others hold the bare value {item.key}",
                "Save all masks in one format, or name the values in a dataset.json",
            )
        classes += [] if same else [item]
        index_of[item] = classes.index(same or item)
    tables = iter(valued.regrouped(classes, index_of).class_of), iter(named.class_of)
    class_of = [next(tables[mask.segments is not None]) for mask in masks]
    coding = replace(named, classes=tuple(classes), masks=masks, class_of=class_of)
    return replace(coding, numbered=named.numbered or valued.numbered).noting(*valued.notes)


def _as_declared(coding: Coding, declared: Declared) -> Coding:
    """A model's masks in that model's classes, also those that it never found."""
    classes, every = declared.classes, list(declared.classes)
    index_of = {}
    for item in coding.classes[1:]:
        only = classes[1] if declared.instances and len(classes) == len(coding.classes) == 2 else None
        if not (same := only or same_class(item, classes[1:], coding.has_own_values)):
            every.append(same := item)
        index_of[item] = every.index(same)
    return replace(coding.regrouped(every, index_of), has_own_values=True)


def same_class(item: MaskClass, classes: Sequence[MaskClass], by_value: bool = True) -> MaskClass | None:
    """The class with the same name, or else the same value, or else the same colour."""
    name = structure_key(item.name or "")
    named = [other for other in classes if name and name in (structure_key(other.name or ""), other.key)]
    if named or not by_value:
        return next(iter(named), None)
    colours = [other for other in classes if isinstance(other.value, tuple)]
    valued = [other for other in classes if code_of(other) == code_of(item)]
    coloured = [other for other in classes if other.colour == item.value or item.colour == other.value]
    # Formats without colours hold the colours' places in the list of classes.
    placed = [other for at, other in enumerate(colours, 1) if item.value == at and not item.colour]
    return next(iter(valued + coloured + placed), None)


def _set_aside(coding: Coding, background: Terms, unlabelled: Terms) -> Coding:
    """Take out the classes that are the background or unlabelled, by their own names or the user's word."""
    names = [item.name for item in coding.classes if item.name]
    for option, terms in (("--background", background), ("--unlabelled", unlabelled)):
        if terms.names and not names:
            remedy = f"Give a value, a colour such as #ff0000, {EMPTY_SLICES} or missing"
            raise InputError(f"{option} {terms.names[0]}", "is a name, and the masks have none", remedy)
    if coding.numbered and coding.masks[0].segments is None:  # the one class's value is not the masks'
        return coding
    classes, index_of = [coding.classes[0]], {}
    for item in coding.classes[1:]:
        name = structure_key(item.name or "").strip("*")
        if name == NOT_FOREGROUND or background.cover(item):
            continue
        if name == NOT_LABELLED or unlabelled.cover(item):
            index_of[item] = NO_CLASS
        else:
            index_of[item] = len(classes)
            classes.append(item)
    if len(classes) < len(coding.classes):
        coding = coding.regrouped(classes, index_of)
    if 0 in unlabelled.codes:
        coding = replace(coding, class_of=[{**table, 0: NO_CLASS} for table in coding.class_of])
    return coding
