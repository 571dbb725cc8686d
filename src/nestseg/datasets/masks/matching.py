"""Two sets of masks in one list of classes: predictions and references, or test and training data."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from nestseg.datasets.masks.by_value import BINARY_VALUES
from nestseg.datasets.masks.coding import Coding
from nestseg.datasets.masks.declared import Declared
from nestseg.datasets.masks.meaning import decide_coding, same_class
from nestseg.datasets.masks.terms import Terms, code_of, labelled_values, select_classes
from nestseg.datasets.masks.values import DIM, MaskValues, totals
from nestseg.datasets.options import DataOptions
from nestseg.errors import InputError
from nestseg.labels import MaskClass


def with_absent_labels(whole: Coding, labels: str | None) -> Coding:
    """A class that `--labels` asks for and no reference holds is still a result to report."""
    absent = labelled_values(labels) - {code_of(item) for item in whole.classes}
    added = [MaskClass(value=value) for value in sorted(absent) if whole.has_own_values]
    return replace(whole, classes=(*whole.classes, *added))


def code_predictions(
    masks: Sequence[MaskValues], subject: Path, reference: Coding, options: DataOptions, declared: Declared
) -> Coding:
    """Predictions are read in the reference's terms, so that a few pixels of a class are never blemishes."""
    codes, held = [code_of(item) for item in reference.classes], totals(masks)
    several = any(len({*mask.values} - {0}) > 1 for mask in masks)
    instances = options.instances
    if declared.classes or any(mask.segments is not None for mask in masks):
        instances = None
    elif len(codes) > 2 or (options.labels and not reference.numbered):
        instances = False
    elif reference.numbered or instances:
        instances = several
    elif instances is None and several and all(map(_counts_from_one, masks)):
        instances = _is_bright(codes[-1]) or not reference.has_own_values or None  # a model separated objects
    background = codes[0] if codes[0] in held and not declared.classes else None
    # 255 may be unlabelled in the reference, and yet the only class of the predictions.
    unlabelled = [code for code in Terms.of(options.unlabelled).codes if code and len(held) > 2]
    said = DataOptions(
        instances=instances,
        background=str(background) if background and background > 0 else None,
        unlabelled=",".join(str(code) for code in unlabelled if code > 0 and not instances),
    )
    return decide_coding(masks, subject, said, replace(declared, names={}, values=frozenset(codes[1:])))


def ask_if_objects(reference: Coding, predicted: Coding, subject: Path, options: DataOptions) -> None:
    """Beside predicted objects of one class, a reference's several values may well number objects too."""
    is_open = options.instances is None and not options.labels and not any(c.name for c in reference.classes)
    if is_open and predicted.numbered and len(predicted.classes) == 2 < len(reference.classes):
        raise InputError(
            subject,
            f"holds {len(reference.classes) - 1} values, and the predictions are objects of one class",
            "Pass --instances if the values number objects, or --no-instances if they are classes",
        )


def in_common(
    whole: Coding, reference: Coding, predicted: Coding, labels: str | None
) -> tuple[Coding, Coding]:
    """The reference's classes, then any that only predictions have. `whole` is it before `--labels`."""
    classes = list(reference.classes)
    index_of = {item: index for index, item in enumerate(classes)}
    if labels:
        selected = select_classes(labels, whole.classes[1:], strict=False)
        index_of |= {item: index for index, (_, members) in enumerate(selected, 1) for item in members}
    by_value = whole.classes[1:] if whole.has_own_values else classes[1:]
    moved = {}
    for item in predicted.classes[1:]:
        same = same_class(item, [*classes[1:], *whole.classes[1:]], by_value=False)
        may_go_by_value = (whole.has_own_values and predicted.has_own_values) or not item.name
        if same is None and may_go_by_value:
            same = same_class(item, by_value)
        is_alone = len(predicted.classes) == len(reference.classes) == 2
        if (
            is_alone
            and (same is None or not item.name)
            and _is_respelling(item, classes[1], same, whole, predicted)
        ):
            same = classes[1]
        if same is None and not labels:
            taken = {other.value for other in classes}
            free = next(value for value in range(1, len(taken) + 2) if value not in taken)
            classes.append(same := item.model_copy(update={"value": free}) if item.value in taken else item)
            index_of[same] = len(classes) - 1
        moved[item] = index_of.get(same, 0) if same else 0
    if len(classes) == 1:
        classes.append(MaskClass(value=1))
    notes = list(_notes(reference, classes, moved))
    return replace(reference, classes=tuple(classes)), predicted.regrouped(classes, moved).noting(*notes)


def _notes(reference: Coding, classes: list[MaskClass], moved: dict[MaskClass, int]) -> Iterator[str]:
    named = {item: classes[index].name for item, index in moved.items() if not item.name}
    guessed = [f"{item.key} for {name}" for item, name in named.items() if name]
    if guessed and not reference.has_own_values and len(classes) > 2:
        yield f"They have no names, so {', '.join(guessed)} is assumed. --labels gives another order."
    if others := [item.name for item in classes[len(reference.classes) :] if item.name]:
        yield f"No reference has {', '.join(others)}. To match another name, give --labels THIS=THAT."


def _is_respelling(
    item: MaskClass, only: MaskClass, same: MaskClass | None, reference: Coding, predicted: Coding
) -> bool:
    """Whether the predictions' only class is just another way to write the reference's only class.

    White is, and so is 1 beside a bright grey or a colour. 1 beside 2 is another class.
    """
    if not (reference.has_own_values and predicted.has_own_values):
        return not (item.name and only.name)
    value = code_of(item)
    return same is None and value in BINARY_VALUES and (value != 1 or _is_bright(code_of(only)))


def _is_bright(code: int) -> bool:
    """Whether a value was chosen to be seen, rather than to number a class."""
    return code < 0 or code >= DIM


def _counts_from_one(mask: MaskValues) -> bool:
    values = [value for value in mask.values if value]
    return not mask.lossy and values == list(range(1, len(values) + 1))
