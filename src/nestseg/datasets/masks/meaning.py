"""From all of a data set's masks, and what the user says of them, to its classes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from nestseg.datasets.masks.by_name import NOT_FOREGROUND, NOT_LABELLED, map_by_name
from nestseg.datasets.masks.by_value import MOST_CLASSES, map_by_value
from nestseg.datasets.masks.declared import Declared
from nestseg.datasets.masks.mapping import NO_CLASS, LabelMapping
from nestseg.datasets.masks.matching import counterpart, in_classes, namesake
from nestseg.datasets.masks.terms import EMPTY_SLICES, Terms, labelled_values, select_classes
from nestseg.datasets.masks.values import MaskValues, code_of, totals
from nestseg.datasets.options import DataOptions, structure_key
from nestseg.errors import InputError
from nestseg.labels import MaskClass


def map_labels(
    masks: Sequence[MaskValues],
    subject: Path | str,
    options: DataOptions,
    declared: Declared,
    *,
    keep_empty: bool = False,
) -> LabelMapping:
    """Every class that the masks hold, before `--labels`. `keep_empty` adds those that are only named."""
    background, unlabelled = Terms.of(options.background), Terms.of(options.unlabelled)
    _check_terms(masks, background, unlabelled)
    instances = declared.instances if options.instances is None else options.instances
    named = map_by_name(
        [mask for mask in masks if mask.segments is not None],
        subject,
        names=declared.names,
        instances=instances,
        keep_empty=keep_empty or bool(options.labels),
    )
    mapping = named
    if plain := [mask for mask in masks if mask.segments is None]:
        own = named.classes[1:] if named.has_own_values else ()
        names = {code_of(item): item.name for item in (*own, *declared.classes) if item.name}
        valued = map_by_value(
            plain,
            subject,
            names=names | dict(declared.names),
            instances=False if instances is None and options.labels else instances,
            known={*labelled_values(options.labels), *declared.values, *map(code_of, declared.classes)},
            backgrounds=background.codes or [code_of(item) for item in declared.classes[:1]],
            unlabelled=unlabelled.codes,
        )
        mapping = _joined(masks, valued, named, subject) if named.masks else valued
    if declared.classes:
        mapping = _as_declared(mapping, declared)
    return _set_aside(replace(mapping, file_name=declared.file_name), background, unlabelled)


def apply_options(
    mapping: LabelMapping, subject: Path | str, options: DataOptions, *, strict: bool = True
) -> LabelMapping:
    """Keep and merge classes as `--labels` says. Overlaps are settled among those that are left."""
    if options.labels:
        selected = select_classes(options.labels, mapping.classes[1:], strict=strict)
        classes = [
            item if mapping.has_own_values else item.model_copy(update={"value": place})
            for place, (item, _) in enumerate(selected, 1)
        ]
        index_of = {item: index for index, (_, members) in enumerate(selected, 1) for item in members}
        mapping = mapping.regrouped([mapping.classes[0], *classes], index_of).noting(
            *(
                f"The labels {' and '.join(map(called, members))} are merged into one class."
                for _, members in selected
                if len(members) > 1
            )
        )
    if len(mapping.classes) - 1 > MOST_CLASSES:
        raise InputError(
            subject,
            f"the masks hold {len(mapping.classes) - 1} classes, and the limit is {MOST_CLASSES}",
            "Pass --instances if the values number objects, or choose classes with --labels",
        )
    background, unlabelled = Terms.of(options.background), Terms.of(options.unlabelled)
    return replace(
        mapping,
        skips_empty_slices=EMPTY_SLICES in unlabelled.words,
        maybe_undrawn=frozenset(
            index
            for index, item in enumerate(mapping.classes)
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


def _joined(
    masks: Sequence[MaskValues], valued: LabelMapping, named: LabelMapping, subject: Path | str
) -> LabelMapping:
    """Where some masks name their classes and others only have values."""
    same = partial(counterpart, found=valued, known=named, names_may_differ=True)
    if not named.has_own_values and len(named.classes) > 2:  # its values are only places in the alphabet
        same = partial(namesake, classes=named.classes)
    valued = in_classes(valued, named.classes, same)
    if (others := valued.classes[len(named.classes) :]) and not named.has_own_values:
        raise InputError(
            subject,
            f"some masks name their structures and others hold the bare value {others[0].key}",
            "Save all masks in one format, or name the values in a dataset.json",
        )
    sides = [zip(each.class_of, each.numbered, strict=True) for each in (valued, named)]
    class_of, numbered = zip(*(next(sides[mask.segments is not None]) for mask in masks), strict=True)
    joined = replace(named, classes=valued.classes, masks=masks, class_of=class_of, numbered=numbered)
    return joined.noting(*valued.notes)


def _as_declared(found: LabelMapping, declared: Declared) -> LabelMapping:
    """A model's masks in that model's classes, also those that it never found."""
    known = LabelMapping(declared.classes, (), (), ())
    same = partial(counterpart, found=found, known=known, names_may_differ=True)
    is_only = declared.instances and len(known.classes) == len(found.classes) == 2
    found = in_classes(found, known.classes, lambda item: known.classes[1] if is_only else same(item))
    return replace(found, has_own_values=True)


def _set_aside(mapping: LabelMapping, background: Terms, unlabelled: Terms) -> LabelMapping:
    """Take out the classes that are the background or unlabelled, by their own names or the user's word."""
    names = [item.name for item in mapping.classes if item.name]
    for option, terms in (("--background", background), ("--unlabelled", unlabelled)):
        if terms.names and not names:
            remedy = f"Give a value, a colour such as #ff0000, {EMPTY_SLICES} or missing"
            raise InputError(f"{option} {terms.names[0]}", "is a name, and the masks have none", remedy)
    if mapping.has_objects and all(mask.segments is None for mask in mapping.masks):
        return mapping  # the one class's value is not the masks'
    classes, index_of = [mapping.classes[0]], {}
    for item in mapping.classes[1:]:
        name = structure_key(item.name or "").strip("*")
        if name == NOT_FOREGROUND or background.cover(item):
            continue
        if name == NOT_LABELLED or unlabelled.cover(item):
            index_of[item] = NO_CLASS
        else:
            index_of[item] = len(classes)
            classes.append(item)
    if len(classes) < len(mapping.classes):
        mapping = mapping.regrouped(classes, index_of)
    if 0 in unlabelled.codes:
        mapping = replace(mapping, class_of=[{**table, 0: NO_CLASS} for table in mapping.class_of])
    return mapping
