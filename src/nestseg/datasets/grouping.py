"""Which cases must stay on one side of a split."""

import re
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import replace

from nestseg.datasets.decoding import Facts
from nestseg.datasets.listing import Entry, Listing
from nestseg.datasets.pairing import folded
from nestseg.errors import InputError

SLICE_NAME = re.compile(
    r"(.+?)(?:[-_. ]+|(?<=\d))(?:slice|slc|sl|z|frame)[-_ ]?\d+(?![a-z\d])", re.IGNORECASE
)
PATIENT_NAME = re.compile(
    r"(?<![a-z])(?:patient|subject|subj|sub|pat|case|volume|vol)[-_ ]?\d+(?![a-z\d])", re.IGNORECASE
)
TWO_NUMBERS = re.compile(r"(.*\d\D*?)[-_. ]+\d+")


def name_patients(listing: Listing, pattern: str) -> None:
    """Apply `--group`: the patient is what the pattern's groups match or, without any, its whole match."""
    try:
        expression = re.compile(pattern)
    except re.error as error:
        raise InputError(
            f"--group {pattern}", f"is no regular expression ({error})", "Try '^[^_]+'"
        ) from error
    missed = []
    for at, entry in enumerate(listing.entries):
        if (match := expression.search(entry.name)) and match[0]:
            listing.entries[at] = replace(entry, patient="/".join(filter(None, match.groups())) or match[0])
        else:
            missed.append(entry.name)
    if missed:
        listing.refuse(
            f"--group {pattern}",
            f"finds no patient in {len(missed)} of the names, such as {missed[0]}",
            "Give a pattern that matches every case",
        )


def group_cases(listing: Listing, facts: Sequence[Facts]) -> list[int]:
    """Number the groups that patients, volumes and identical images tie together."""
    entries = listing.entries
    one_header = len({fact.patient for fact in facts}) == 1
    roots = list(range(len(entries)))

    def root(at: int) -> int:
        while roots[at] != at:
            roots[at] = roots[roots[at]]
            at = roots[at]
        return at

    first: dict[Hashable, int] = {}
    sources = [
        None if entry.patient else _source_in_name(entry) or stem
        for entry, stem in zip(entries, _numbered_stems(entries), strict=True)
    ]
    for at, (entry, fact, source) in enumerate(zip(entries, facts, sources, strict=True)):
        ties = {
            "image": fact.digest if fact.intensity[0] < fact.intensity[1] else None,  # blanks tell nothing
            "mask": entry.masks,  # a list may give one mask to several images of a patient
            "stated": entry.patient and folded(entry.patient),
            # Anonymisers often give everyone the same ID, and then the user's word must count.
            "header": None if one_header and entry.patient else fact.patient,
            "name": source,
        }
        for tie in ties.items():
            if tie[1]:
                roots[root(at)] = root(first.setdefault(tie, at))
    if shared := [source for source, uses in Counter(sources).items() if source and uses > 1]:
        listing.notes.append(
            f"Cases whose names share a volume or patient, such as {shared[0]}, stay on one side of a split."
        )
    numbers: dict[int, int] = {}
    return [numbers.setdefault(root(at), len(numbers)) for at in range(len(entries))]


def _source_in_name(entry: Entry) -> str | None:
    """The patient or volume in a name such as `patient03_frame01` or `vol3_z017`."""
    if match := PATIENT_NAME.search(entry.name):
        return folded(entry.name[: match.end()])
    return folded(match[1]) if (match := SLICE_NAME.match(entry.name)) else None


def _numbered_stems(entries: Sequence[Entry]) -> list[str | None]:
    """`p01` for `p01_17`. This is a guess, so it never contradicts a stated split.

    Where half the cases share a stem, such as `study2024`, the stems name studies and not volumes.
    """
    matches = [TWO_NUMBERS.fullmatch(entry.name) for entry in entries]
    stems = [
        match and folded(match[1]) + (f" in {entry.split}" if entry.split else "")
        for entry, match in zip(entries, matches, strict=True)
    ]
    most = max(Counter(filter(None, stems)).values(), default=0)
    return stems if most < len(entries) / 2 else [None] * len(entries)


def check_stated_splits(listing: Listing, groups: Sequence[int]) -> None:
    first: dict[int, Entry] = {}
    for entry, group in zip(listing.entries, groups, strict=True):
        if entry.split and (other := first.setdefault(group, entry)).split != entry.split:
            listing.refuse(
                entry.subject,
                f"is in {entry.split}, but {other.name}, the same patient or image, is in {other.split}",
                "Put both in one split",
            )
