"""Deciding, from all of a data set's masks together, which class each value stands for."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from nestseg.datasets.census import PATCH, Census, colour_codes, colour_of, look_up, totals
from nestseg.datasets.options import choose_labels
from nestseg.datasets.strays import WHITE, WHITE_16_BIT, drawn_values, nearest_drawn, refuse_photographs
from nestseg.errors import InputError
from nestseg.scans import UNLABELLED, MaskClass

MOST_CLASSES = UNLABELLED - 1
NO_CLASS = -1
"""The index of an unlabelled code. As uint8 it is `UNLABELLED`."""
BINARY_VALUES = {1, WHITE, WHITE_16_BIT}
"""The ways of writing 'the one class'."""
NEARLY_WHITE = range(250, WHITE)


@dataclass(frozen=True)
class Coding:
    classes: tuple[MaskClass, ...]
    values: list[list[int]]
    """The codes in each mask."""
    indices: list[list[int]]
    """The class of each of those codes."""
    numbered: bool = False
    """Whether the codes number objects."""
    notes: tuple[str, ...] = ()

    def labels(self, mask: int, codes: np.ndarray) -> np.ndarray:
        return look_up(codes, self.values[mask], np.array(self.indices[mask]).astype(np.uint8))

    def objects(self, mask: int, codes: np.ndarray) -> np.ndarray:
        """Objects numbered from 1: as the mask numbers them, or else its connected regions."""
        if not self.numbered:
            from skimage.measure import label

            return label(self.labels(mask, codes) % UNLABELLED > 0, connectivity=1).astype(np.int32)
        inside = np.array(self.indices[mask]) > 0
        return look_up(codes, self.values[mask], (inside.cumsum() * inside).astype(np.int32))

    def regrouped(self, classes: Sequence[MaskClass], index_of: Mapping[MaskClass, int]) -> "Coding":
        """The same masks as other classes. Those that `index_of` leaves out become background."""
        moved = [*(index_of.get(item, 0) for item in self.classes), NO_CLASS]
        return replace(
            self, classes=tuple(classes), indices=[[moved[i] for i in old] for old in self.indices]
        )

    def keeping(self, labels: str) -> "Coding":
        """Apply `--labels`. A merged class takes the value of its first label."""
        chosen = choose_labels(labels, self.classes[1:])
        classes = [
            merged[0].model_copy(update={"name": "+".join(item.name for item in merged if item.name) or None})
            for merged in chosen
        ]
        index_of = {item: index for index, merged in enumerate(chosen, 1) for item in merged}
        return self.regrouped([self.classes[0], *classes], index_of)

    def check_size(self, subject: Path | str) -> None:
        if len(self.classes) - 1 > MOST_CLASSES:
            raise InputError(
                subject,
                f"the masks hold {len(self.classes) - 1} classes, and the limit is {MOST_CLASSES}",
                "Pass --instances if the values number objects, or choose classes with --labels",
            )


def decide_coding(
    censuses: Sequence[Census],
    subject: Path | str,
    *,
    names: Mapping[int, str],
    instances: bool | None,
    known: Collection[int] = (),
    background: int | None = None,
    unlabelled: Collection[int] = (),
) -> Coding:
    """`known` codes are classes however few their pixels, and so are those with `names`."""
    values = [census.values for census in censuses]
    if any(value in unlabelled for codes in values for value in codes):
        rest = [_recoded(census, dict.fromkeys(unlabelled, background or 0)) for census in censuses]
        names = {value: name for value, name in names.items() if value not in unlabelled}
        coding = decide_coding(
            rest, subject, names=names, instances=instances, known=known, background=background
        )
        indices = [
            [NO_CLASS if code in unlabelled else index for code, index in zip(*pair, strict=True)]
            for pair in zip(values, coding.indices, strict=True)
        ]
        return replace(coding, values=values, indices=indices)
    censuses, notes = (censuses, []) if background else _harmonised(censuses)
    names = {value: name for census in censuses for value, name in census.names.items()} | dict(names)
    if background is None:
        background = _background(censuses)
    if instances is None:
        instances = not names and _number_objects(censuses, background, subject)
    all_values = sorted({value for census in censuses for value in census.values})
    lossy = any(census.lossy for census in censuses)
    ink = max(census.ink for census in censuses)
    solid = {value for census in censuses for value in census.solid} - {0}
    is_binary = ink == 1 and (lossy or solid == {WHITE} or set(all_values) <= {0, *BINARY_VALUES})
    if instances and not is_binary:
        indices = [[int(value != background) for value in census.values] for census in censuses]
        notes.append("The masks number separate objects, which are read as one class.")
        return Coding((MaskClass(value=0), MaskClass(value=ink)), values, indices, True, tuple(notes))

    drawn = drawn_values(censuses, background, {*names, *known})
    refuse_photographs(censuses, drawn, subject)
    drawn[1:] = sorted(drawn[1:], key=abs)
    index_of = {value: index for index, value in enumerate(drawn)}
    index_of = {v: index_of[to] for v, to in zip(all_values, nearest_drawn(all_values, drawn), strict=True)}
    palette = {value: code for census in censuses for value, code in census.palette.items()}
    in_colour = min(drawn) < 0
    classes = tuple(
        MaskClass(
            value=_true_colour(value, lossy) if in_colour else value,
            name=names.get(value),
            colour=colour_of(palette[value]) if value in palette else None,
        )
        for value in drawn
    )
    if blemished := sum(not set(drawn).issuperset(census.values) for census in censuses):
        notes.append(
            f"{blemished} of {len(censuses)} masks hold stray values, as JPEG and smoothed edges leave them. "
            f"Each was read as the nearest of {', '.join(item.key for item in classes)}."
        )
    indices = [[index_of[value] for value in census.values] for census in censuses]
    return Coding(classes, values, indices, notes=tuple(notes))


def code_of(item: MaskClass) -> int:
    return item.value if isinstance(item.value, int) else int(colour_codes(np.array(item.value)))


def _true_colour(code: int, lossy: bool) -> tuple[int, int, int]:
    """JPEG turns pure red into (254, 0, 0)."""
    red, green, blue = (0 if lossy and c < 4 else WHITE if lossy and c > 251 else c for c in colour_of(code))
    return red, green, blue


def _background(censuses: Sequence[Census]) -> int:
    """Black, unless the masks are in colour and have next to none."""
    counts = totals(censuses)
    if min(counts) >= 0 or counts[0] > counts.total() / 1000:
        return 0
    return counts.most_common(1)[0][0]


def _harmonised(censuses: Sequence[Census]) -> tuple[Sequence[Census], list[str]]:
    """Give one code to a class that different files spell differently."""
    notes = []
    named = {pair for census in censuses for pair in census.names.items() if pair[0]}
    if len(named) > len(dict(named)):
        value_of = {name: value for value, name in enumerate(sorted({name for _, name in named}), 1)}
        censuses = [
            _recoded(census, {value: value_of[name] for value, name in census.names.items() if value})
            for census in censuses
        ]
        notes.append("The masks number their segments differently, so segments are matched by name.")

    entries = {pair for census in censuses for pair in census.palette.items()}
    plain = {value for census in censuses if not census.palette for value in census.values}
    black_moved = any(index and not code for index, code in entries) and (0, 0) not in entries
    all_grey = all(code >= 0 for _, code in entries) and len(entries) > 16
    if entries and (
        len(entries) > len(dict(entries)) or black_moved or all_grey or plain - dict(entries).keys()
    ):
        censuses = [replace(_recoded(census, census.palette), palette={}) for census in censuses]
        notes.append("Palette masks are read by their colours, since their indices do not name the classes.")

    if len(inks := _binary_inks(censuses)) > 1:
        censuses = [
            _recoded(census, dict.fromkeys(inks, WHITE)) if _is_two_valued(census) else census
            for census in censuses
        ]
        spelled = " and ".join(map(str, sorted(inks)))
        notes.append(f"Different masks draw their one class as {spelled}. All are read as {WHITE}.")
    return censuses, notes


def _is_two_valued(census: Census) -> bool:
    return len({*census.values} - {0}) == 1


def _binary_inks(censuses: Sequence[Census]) -> set[int]:
    """The values that the masks' one class is drawn in. None where the masks may have several classes."""
    inks = set()
    for census in censuses:
        if not _is_two_valued(census):
            if {*census.solid} - {0, WHITE}:
                return set()
            inks |= {WHITE} & {*census.values}
            continue
        [ink] = {*census.values} - {0}
        if ink == WHITE or census.joined[census.values.index(ink)] >= PATCH:  # or else a few stray greys
            inks.add(ink)
    return inks if inks <= {*BINARY_VALUES, *NEARLY_WHITE} else set()


def _recoded(census: Census, codes: Mapping[int, int]) -> Census:
    return replace(
        census,
        values=[codes.get(value, value) for value in census.values],
        solid=[codes.get(value, value) for value in census.solid],
        names={codes.get(value, value): name for value, name in census.names.items()},
    )


def _number_objects(censuses: Sequence[Census], background: int, subject: Path | str) -> bool:
    """Whether the values number objects rather than classes. Refuses where both are plausible.

    Objects are one piece each and are numbered from 1 up to a count that varies from mask to mask.
    """
    sets = [{*census.values} - {background} for census in censuses]
    busy = [census.one_piece_each for census, values in zip(censuses, sets, strict=True) if len(values) >= 3]
    distinct = len(set().union(*sets))
    if distinct < 4 or not busy or np.mean(busy) < 0.8:
        return False
    from_one = np.mean([values == set(range(1, len(values) + 1)) for values in sets]) >= 0.9
    counted = from_one and len({len(values) for values in sets if values}) >= 3
    is_volume = censuses[0].is_volume
    if distinct > MOST_CLASSES or (counted and distinct > (32 if is_volume else 5)):
        return True
    if counted or (from_one and distinct > 32) or (distinct > 5 and not is_volume):
        raise InputError(
            subject,
            f"the masks hold {distinct} values, which could be classes or numbered objects",
            "Pass --instances if they number objects of one class, or --no-instances if they are classes",
        )
    return False
