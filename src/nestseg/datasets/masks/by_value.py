"""The classes of masks that hold bare values: greys, label numbers, palette indices or colours."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from nestseg.datasets.masks.blemishes import drawn_values, nearest_drawn, refuse_photographs
from nestseg.datasets.masks.mapping import NO_CLASS, LabelMapping
from nestseg.datasets.masks.values import PATCH, WHITE, WHITE_16_BIT, MaskValues, colour_of, totals
from nestseg.errors import InputError
from nestseg.labels import UNLABELLED, MaskClass

MOST_CLASSES = UNLABELLED - 1
BINARY_VALUES = {1, WHITE, WHITE_16_BIT}
"""The ways of writing 'the one class'."""
NEARLY_WHITE = range(250, WHITE)


def map_by_value(
    masks: Sequence[MaskValues],
    subject: Path | str,
    *,
    names: Mapping[int, str],
    instances: bool | None,
    known: Collection[int] = (),
    backgrounds: Sequence[int] = (),
    unlabelled: Collection[int] = (),
) -> LabelMapping:
    """`known` codes are classes however few their pixels, and so are those with `names`."""
    stored, lossy = masks, any(mask.lossy for mask in masks)
    background = next(iter(backgrounds), None)
    if lossy:  # the ringing around these values must go with them, so they are set aside as classes, later
        known, unlabelled = {*known, *backgrounds[1:], *unlabelled}, ()
    elif set_aside := dict.fromkeys((*backgrounds[1:], *unlabelled), background or 0):
        masks = [_recoded(mask, set_aside) for mask in masks]
    masks, notes = (masks, []) if background else _harmonised(masks)
    if background is None:
        background = _background(masks)
    if instances is None:
        instances = not names and _number_objects(masks, background, subject)
    values = sorted({value for mask in masks for value in mask.values})
    solid = {value for mask in masks for value in mask.solid} - {0}
    numbered = instances and not (lossy or solid == {WHITE} or set(values) <= {0, *BINARY_VALUES})
    if numbered:
        classes: tuple[MaskClass, ...] = MaskClass(value=0), MaskClass(value=1)
        index_of = {value: int(value != background) for value in values}
        notes.append("The masks number separate objects, which are read as one class.")
    else:
        drawn = drawn_values(masks, background, {*names, *known})
        refuse_photographs(masks, drawn, subject)
        drawn[1:] = sorted(drawn[1:], key=abs)
        classes = _classes(drawn, masks, names)
        position = {value: index for index, value in enumerate(drawn)}
        index_of = {
            value: position[to] for value, to in zip(values, nearest_drawn(values, drawn), strict=True)
        }
        if blemished := sum(any(value not in position for value in mask.values) for mask in masks):
            notes.append(
                f"{blemished} of {len(masks)} masks hold stray values, as JPEG and smoothed edges leave "
                f"them. Each was read as the nearest of {', '.join(item.key for item in classes)}."
            )
    class_of = [
        {
            code: NO_CLASS if code in unlabelled else index_of[value]
            for code, value in zip(own.values, mask.values, strict=True)
        }
        for own, mask in zip(stored, masks, strict=True)
    ]
    return LabelMapping(classes, stored, class_of, [numbered] * len(masks), notes=tuple(notes))


def _classes(
    drawn: list[int], masks: Sequence[MaskValues], names: Mapping[int, str]
) -> tuple[MaskClass, ...]:
    palette = {value: code for mask in masks for value, code in mask.palette.items()}
    in_colour, lossy = min(drawn) < 0, any(mask.lossy for mask in masks)
    return tuple(
        MaskClass(
            value=_true_colour(value, lossy) if in_colour else value,
            name=names.get(value),
            colour=colour_of(palette[value]) if value in palette else None,
        )
        for value in drawn
    )


def _true_colour(code: int, lossy: bool) -> tuple[int, int, int]:
    """JPEG turns pure red into (254, 0, 0)."""
    red, green, blue = (0 if lossy and c < 4 else WHITE if lossy and c > 251 else c for c in colour_of(code))
    return red, green, blue


def _background(masks: Sequence[MaskValues]) -> int:
    """Black, unless the masks are in colour and have next to none."""
    counts = totals(masks)
    if min(counts) >= 0 or counts[0] > counts.total() / 1000:
        return 0
    return counts.most_common(1)[0][0]


def _harmonised(masks: Sequence[MaskValues]) -> tuple[Sequence[MaskValues], list[str]]:
    """Give one code to a class that different files spell differently."""
    notes = []
    entries = {pair for mask in masks for pair in mask.palette.items()}
    plain = {value for mask in masks if not mask.palette for value in mask.values}
    black_moved = any(index and not code for index, code in entries) and (0, 0) not in entries
    all_grey = all(code >= 0 for _, code in entries) and len(entries) > 16
    if entries and (
        len(entries) > len(dict(entries)) or black_moved or all_grey or plain - dict(entries).keys()
    ):
        masks = [replace(_recoded(mask, mask.palette), palette={}) for mask in masks]
        notes.append("Palette masks are read by their colours, since their indices do not name the classes.")

    if len(inks := _binary_inks(masks)) > 1:
        masks = [
            _recoded(mask, dict.fromkeys(inks, WHITE)) if _is_two_valued(mask) else mask for mask in masks
        ]
        spelled = " and ".join(map(str, sorted(inks)))
        notes.append(f"Different masks draw their one class as {spelled}. All are read as {WHITE}.")
    return masks, notes


def _is_two_valued(mask: MaskValues) -> bool:
    return len({*mask.values} - {0}) == 1


def _binary_inks(masks: Sequence[MaskValues]) -> set[int]:
    """The values that the masks' one class is drawn in. None where the masks may have several classes."""
    inks = set()
    for mask in masks:
        if not _is_two_valued(mask):
            has_ones = len(mask.values) <= 3 and totals([mask])[1] >= PATCH
            if has_ones or {*mask.solid} - {0, WHITE}:
                return set()
            inks |= {WHITE} & {*mask.values}
            continue
        [ink] = {*mask.values} - {0}
        if ink == WHITE or mask.joined[mask.values.index(ink)] >= PATCH:  # or else a slip of the brush
            inks.add(ink)
    return inks if inks <= {*BINARY_VALUES, *NEARLY_WHITE} else set()


def _recoded(mask: MaskValues, codes: Mapping[int, int]) -> MaskValues:
    return replace(
        mask,
        values=[codes.get(value, value) for value in mask.values],
        solid=[codes.get(value, value) for value in mask.solid],
    )


def _number_objects(masks: Sequence[MaskValues], background: int, subject: Path | str) -> bool:
    """Whether the values number objects rather than classes. Refuses where both are plausible.

    Objects are one piece each and are numbered from 1 up to a count that varies from mask to mask.
    """
    sets = [{*mask.values} - {background} for mask in masks]
    busy = [mask.one_piece_each for mask, values in zip(masks, sets, strict=True) if len(values) >= 3]
    distinct = len(set().union(*sets))
    if distinct < 4 or not busy or np.mean(busy) < 0.8:
        return False
    from_one = np.mean([values == set(range(1, len(values) + 1)) for values in sets]) >= 0.9
    counted = from_one and len({len(values) for values in sets if values}) >= 3
    may_be_organs = masks[0].is_volume and not masks[0].is_stack
    most = 32 if may_be_organs else 5
    is_same_everywhere = len(sets) > 1 and all(values == sets[0] for values in sets)
    are_many = distinct > 32 and not may_be_organs and not is_same_everywhere
    if distinct > MOST_CLASSES or are_many or (counted and distinct > most):
        return True
    if counted or (from_one and distinct > 32) or (distinct > 5 and not may_be_organs):
        raise InputError(
            subject,
            f"the masks hold {distinct} values, which could be classes or numbered objects",
            "Pass --instances if they number objects of one class, or --no-instances if they are classes",
        )
    return False
