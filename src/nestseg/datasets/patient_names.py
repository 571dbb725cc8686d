"""The patients that cases' names tell of.

Where a word says what a number counts, as in `patient03` or `slice017`, it is believed. Otherwise names go
from the general to the particular: the patient is the name up to the first part that counts, or that takes
many values. A few words before a count may be patients too, and only the user can say.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from string import ascii_lowercase
from typing import NamedTuple

from nestseg.datasets.layouts.listing import SPLITS, words_of
from nestseg.datasets.options import folded

PATIENT_NAME = re.compile(
    r"(?<![A-Za-z])((?i:patient|participant|subject|subj|sub|pat|donor|animal|mouse|case|volume|vol))"
    r"[-_ ]?(\d+|[A-Z]|(?<=[-_ ])[a-z])(?![A-Za-z\d])"
)
WITHIN_PATIENT = re.compile(
    r"(?:^|[-_. ]+|(?<=\d)(?=slice|frame))"
    r"(?:(?:slice|slc|sl|z|frame|timepoint|time|tp)[-_ ]?|t)\d+(?![a-z\d])",
    re.IGNORECASE,
)
SEPARATORS = "-_. "
PART = re.compile(r"\(\d+\)|\d+|\D+?(?=(?<=[a-z])[A-Z]|\d|$)")
"""A number or a word. A number in brackets only counts the files that Windows has renamed together."""
RANDOM = re.compile(r"(?=.*[a-f])[\da-f]{8,}|(\D*\d+(?!\d)){3}.*|(?=.{20})(\D*\d+(?!\d)){2}.*", re.IGNORECASE)
FEW = 5
"""More words than this in one place name patients. Fewer may name kinds, such as benign and malignant."""
NO_NAMES = {
    *("left", "right", "l", "r", "lt", "rt", "od", "os", "ed", "es", "pre", "post", "before", "after"),
    *("ct", "mr", "mri", "pet", "us", "t", "axial", "coronal", "sagittal", "ap", "pa", "cc", "mlo"),
    *("benign", "malignant", "normal", "healthy", "control", "ctrl", "wt", "tumor", "tumour", "cancer"),
    *("positive", "negative", "pos", "neg", "yes", "no", "image", "img", *SPLITS),
}
"""Sides, phases, views and kinds. Beside one of these, a second word names no patient either."""

Parts = tuple[str, ...]


class Guess(NamedTuple):
    patients: list[str]
    kinds: list[str]
    """The words that the same numbers recur with, where there are enough of them to be the patients."""


def patient_key(patient: str) -> Parts:
    """Equal for `Patient_03` and `patient3`."""
    return tuple(map(_plain, _parts(patient)))


def patients_in(names: Sequence[str]) -> list[str | None]:
    """The patient in each name such as `patient03_ED` or `ED_patientC`.

    What comes before is a phase or a sequence, unless it varies more than the patient does. Before a volume
    it may be the patient, as in `rat12_vol1`. Each split may count its own patients.
    """
    matches = [PATIENT_NAME.search(name) for name in names]
    starts = {folded(match.string[: match.start()]) for match in matches if match}
    are_phases = len(starts) <= len({_plain(match[2]) for match in matches if match})

    def patient(match: re.Match[str]) -> str | None:
        before, word = match.string[: match.start()], folded(match[1])
        splits = "".join(f"{each}_" for each in words_of(before) if each in SPLITS)
        if word.startswith("vol") and len(starts) > 1 and not splits:
            return None
        return (splits if are_phases or word in ("patient", "subject") else before) + match[0]

    return [match and patient(match) for match in matches]


def stated_in(names: Sequence[str]) -> list[str | None]:
    """The patient or else the series, as in `trap3_tp17`. Where all begin alike, what follows counts too."""
    stems = {name: name[: at.start()] for name in names if (at := WITHIN_PATIENT.search(name)) and at.start()}
    if len(set(stems.values())) == 1:
        stems = {name: _series(name) for name in stems}
    return [patient or stems.get(name) for name, patient in zip(names, patients_in(names), strict=True)]


def guess_patients(names: Sequence[str]) -> Guess:
    """By the order of the names' parts."""
    spelled = [_parts(_series(name)) for name in names]
    rows = [tuple(map(_plain, parts)) for parts in spelled]
    numbers = {(depth, part) for row in rows for depth, part in enumerate(row) if part[-1].isdigit()}
    lengths = dict(_patient_lengths([*set(rows)], 0, Counter(depth for depth, _ in numbers)))
    heads = [parts[: lengths[row]] for parts, row in zip(spelled, rows, strict=True)]
    kinds_of = defaultdict(set)
    for *before, last in filter(None, heads):
        kinds_of[_plain(last)].add(_plain("".join(before)))
    recurring = [kinds for last, kinds in kinds_of.items() if len(kinds) > 1 and last[-1].isdigit()]
    kinds = sorted(set().union(*recurring)) if 2 * len(recurring) >= len(kinds_of) > 1 else []
    # Under two words, such as left and right, a number is one patient's.
    patients = ["".join(head[-1:] if kinds else head).strip(SEPARATORS) for head in heads]
    may_be_names = len(recurring) > FEW and NO_NAMES.isdisjoint(words_of(" ".join(kinds)))
    return Guess(patients, kinds if len(kinds) > 2 or may_be_names else [])


def _patient_lengths(rows: list[Parts], depth: int, numbers: Counter[int]) -> Iterator[tuple[Parts, int]]:
    """The `rows` agree in their first `depth` parts. `numbers` says how many occur at each depth in all."""
    branches = defaultdict(list)
    for row in rows:
        if len(row) > depth:
            branches[row[depth]].append(row)
        else:
            yield row, depth
    are_many = len(branches) > FEW and 2 * max(map(len, branches.values())) <= len(rows)
    are_letters = len(branches) > 1 and sorted(branches) == list(ascii_lowercase[: len(branches)])
    for part, branch in branches.items():
        if are_many or are_letters or (part[-1].isdigit() and numbers[depth] > 1):
            yield from ((row, depth + 1) for row in branch)
        else:
            yield from _patient_lengths(branch, depth + 1, numbers)


def _series(name: str) -> str:
    """Without the numbers of slices and times, unless nothing else is there."""
    return WITHIN_PATIENT.sub("", name).strip(SEPARATORS) or name


def _parts(name: str) -> Parts:
    """With their separators. Random names stay whole, as do a well (`B07_2`) and a split (`testA_1`)."""
    parts: list[str] = []
    for field, gap in re.findall(r"([^-_. ]+)([-_. ]*)", name):
        is_well = gap and re.fullmatch(r"[A-Za-z]\d+", field)
        is_split = not parts and folded(field[:-1]) in SPLITS
        parts += [field] if is_well or is_split or RANDOM.fullmatch(field) else PART.findall(field)
        parts[-1] += gap
    return tuple(parts)


def _plain(part: str) -> str:
    return re.sub(r"(?<!\d)0+(?=\d)", "", folded(part).strip(SEPARATORS))
