"""Two sets of masks in one list of classes: predictions and references, or one DATA and another."""

from collections.abc import Callable, Sequence

from nestseg.datasets.masks.by_value import BINARY_VALUES
from nestseg.datasets.masks.mapping import LabelMapping
from nestseg.datasets.masks.values import DIM, code_of
from nestseg.datasets.options import structure_key
from nestseg.labels import MaskClass


def counterpart(
    item: MaskClass, found: LabelMapping, known: LabelMapping, *, names_may_differ: bool = False
) -> MaskClass | None:
    """Which `known` class one of the `found` is: by name, value or colour, or as the only one of each.

    Structures are numbered alphabetically, so equal values do not usually make two names one.
    """
    others, have_values = known.classes[1:], found.has_own_values and known.has_own_values
    are_files = any(mask.has_file_each for mask in known.masks)
    if found.file_name and are_files and len(found.classes) == 2 < len(known.classes):
        item = item.model_copy(update={"name": found.file_name})
    if same := namesake(item, others):
        return same
    others = tuple(
        other for other in others if not (item.name and other.name) or (names_may_differ and have_values)
    )
    if (have_values or not item.name) and (same := _of_same_value(item, others)):
        return same
    if len(found.classes) == len(known.classes) == 2 and others:
        # White is just a way to write the only class, and so is 1 beside a bright grey. 1 beside 2 is not.
        value = code_of(item)
        is_respelled = value in BINARY_VALUES and (value != 1 or is_bright(code_of(others[0])))
        return others[0] if is_respelled or not have_values else None
    return None


def namesake(item: MaskClass, classes: Sequence[MaskClass]) -> MaskClass | None:
    name = structure_key(item.name or "")
    return next(
        (other for other in classes if name and name in (structure_key(other.name or ""), other.key)), None
    )


def in_classes(
    found: LabelMapping, classes: Sequence[MaskClass], same: Callable[[MaskClass], MaskClass | None]
) -> LabelMapping:
    """`found` in the given classes, which are followed by those of its own that are the `same` as none."""
    every, index_of = list(classes), {}
    for item in found.classes[1:]:
        if (other := same(item)) is None:
            taken = {each.value for each in every}
            free = next(value for value in range(1, len(taken) + 2) if value not in taken)
            every.append(other := item.model_copy(update={"value": free}) if item.value in taken else item)
        index_of[item] = every.index(other)
    return found.regrouped(every, index_of)


def is_bright(code: int) -> bool:
    """Whether a value was chosen to be seen, rather than to number a class."""
    return code < 0 or code >= DIM


def _of_same_value(item: MaskClass, classes: Sequence[MaskClass]) -> MaskClass | None:
    colours = [other for other in classes if isinstance(other.value, tuple)]
    valued = [other for other in classes if code_of(other) == code_of(item)]
    coloured = [other for other in classes if other.colour == item.value or item.colour == other.value]
    # Formats without colours hold the colours' places in the list of classes.
    placed = [other for at, other in enumerate(colours, 1) if item.value == at and not item.colour]
    return next(iter(valued + coloured + placed), None)
