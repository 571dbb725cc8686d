"""Which cases must stay on one side of a split."""

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace

from nestseg.datasets.layouts.listing import SPLITS, CaseFiles, Listing, words_of
from nestseg.datasets.options import folded
from nestseg.errors import InputError

SLICE_NAME = re.compile(
    r"(.+?)(?:[-_. ]+|(?<=\d))(?:slice|slc|sl|z|frame)[-_ ]?\d+(?![a-z\d])", re.IGNORECASE
)
PATIENT_NAME = re.compile(
    r"(?<![a-z])(patient|subject|subj|sub|pat|case|volume|vol)[-_ ]?(\d+)(?![a-z\d])", re.IGNORECASE
)
LAST_NUMBER = re.compile(r"(.+?)[-_. ]+\d+")
ONE_NUMBER = re.compile(r"(\D*?)([^\W\d_]*\d+)([^\d)]*)")
"""Not one in brackets, which only counts the files that Windows has renamed together."""
FEW_KINDS = 5
"""More words than this before a number name patients, and fewer name kinds, such as benign and malignant."""

Tie = tuple[str, Hashable]
"""Cases that share one are of one patient: by image, mask, patient, header, name or guess."""


def name_patients(listing: Listing) -> None:
    """Apply `--group`: the patient is what the pattern's groups match or, without any, its whole match."""
    if not (pattern := listing.options.group):
        return
    try:
        expression = re.compile(pattern)
    except re.error as error:
        raise InputError(
            f"--group {pattern}", f"is no regular expression ({error})", "Try '^[^_]+'"
        ) from error
    missed = []
    for at, case in enumerate(listing.cases):
        if (match := expression.search(case.name)) and match[0]:
            listing.cases[at] = replace(case, patient="/".join(filter(None, match.groups())) or match[0])
        else:
            missed.append(case.name)
    if missed:
        listing.refuse(
            f"--group {pattern}",
            f"finds no patient in {len(missed)} of the names, such as {missed[0]}",
            "Give a pattern that matches every case",
        )


def find_ties(
    listing: Listing, digests: Sequence[str | None], headers: Sequence[str | None]
) -> list[set[Tie]]:
    """`digests` are those of the images that are not blank, and `headers` of the patients in them."""
    cases = listing.cases
    one_header = len(set(headers)) == 1
    ties: list[set[Tie]] = []
    sources, guesses = sources_in([case.name for case in cases]), _guesses(cases, headers)
    for case, digest, header, source, guess in zip(cases, digests, headers, sources, guesses, strict=True):
        named = None if case.patient else source
        found = {
            "image": digest,
            "mask": None if _shares_coco(case) else case.masks,
            "patient": case.patient and folded(case.patient),
            # Anonymisers often give everyone the same ID, and then the user's word must count.
            "header": None if one_header and case.patient else header,
            "name": named,
            "guess": None if case.patient or named else guess,
        }
        ties.append({(kind, key) for kind, key in found.items() if key})
    alike: dict[Tie, list[str]] = defaultdict(list)
    for case, own in zip(cases, ties, strict=True):
        for tie in own:
            alike[tie] += [case.name] * (tie[0] in ("name", "guess"))
    if shared := next((names for names in alike.values() if len(names) > 1), None):
        listing.notes.append(
            f"Cases whose names share a volume or patient, such as {shared[0]} and {shared[1]}, count as "
            "one patient, unless --group says otherwise."
        )
    return ties


def _shares_coco(case: CaseFiles) -> bool:
    """A list may give one mask to several images of a patient, but one COCO file serves everyone."""
    return any(mask.suffix.lower() == ".json" for mask in case.masks)


def number_groups(ties: Sequence[set[Tie]]) -> list[int]:
    """Equal numbers for the cases that ties connect."""
    roots = list(range(len(ties)))

    def root(at: int) -> int:
        while roots[at] != at:
            roots[at] = roots[roots[at]]
            at = roots[at]
        return at

    first: dict[Tie, int] = {}
    for at, own in enumerate(ties):
        for tie in own:
            roots[root(at)] = root(first.setdefault(tie, at))
    numbers: dict[int, int] = {}
    return [numbers.setdefault(root(at), len(numbers)) for at in range(len(ties))]


def are_patients_known(ties: Sequence[set[Tie]]) -> bool:
    """For most cases, since one random name in many looks like a slice's."""
    known = [any(kind in ("patient", "header", "name") for kind, _ in own) for own in ties]
    return 2 * sum(known) > len(known)


def sources_in(names: Sequence[str]) -> list[str | None]:
    """The patient or volume in each name such as `patient03_ED`, `ED_patient03` or `vol3_z017`.

    What comes before the number is a phase or a sequence, unless it varies more than the number does, as in
    `mouse12_vol1`. Each split may count its own patients.
    """
    matches = [PATIENT_NAME.search(name) for name in names]
    starts = {folded(match.string[: match.start()]) for match in matches if match}
    are_phases = len(starts) <= len({int(match[2]) for match in matches if match})

    def source(name: str, match: re.Match[str] | None) -> str | None:
        if not match:
            return folded(found[1]) if (found := SLICE_NAME.match(name)) else None
        before, word = name[: match.start()], folded(match[1])
        if are_phases or word in ("patient", "subject"):
            before = "".join(f"{each}_" for each in words_of(before) if each in SPLITS)
        return f"{folded(before)}{word}{int(match[2])}"

    return list(map(source, names, matches))


def _guesses(cases: Sequence[CaseFiles], headers: Sequence[str | None]) -> list[str | None]:
    """Each stated split is guessed by itself, so that a guess never contradicts it."""
    guessed: dict[str, str | None] = {}
    for split in {case.split for case in cases}:
        names = [case.name for case in cases if case.split == split]
        guesses = _numbered_stems(names) or ([] if any(headers) else _recurring_numbers(names))
        guessed |= {
            name: guess and f"{guess} in {split}" for name, guess in zip(names, guesses, strict=False)
        }
    return [guessed.get(case.name) for case in cases]


def _numbered_stems(names: Sequence[str]) -> list[str | None]:
    """`p01` for `p01_17`. A stem that all cases share is the study's."""
    stems = [match and folded(match[1]) for match in map(LAST_NUMBER.fullmatch, names)]
    numbered = [stem if stem and any(map(str.isdigit, stem)) else None for stem in stems]
    if len(set(filter(None, stems)) - set(numbered)) > FEW_KINDS:
        return stems
    return numbered if len(set(numbered)) > 1 and any(numbered) else []


def _recurring_numbers(names: Sequence[str]) -> list[str | None]:
    """Each name's number, where most numbers come with several of a few words, such as ED and ES."""
    matches = [ONE_NUMBER.fullmatch(folded(name)) for name in names]
    words = defaultdict(set)
    for match in filter(None, matches):
        words[match[2]].add((match[1], match[3]))
    kinds = len(set().union(*words.values()))
    recur = 2 * sum(len(own) > 1 for own in words.values()) >= len(words)
    return [
        match[2] if match and recur and kinds <= min(FEW_KINDS, len(words)) else None for match in matches
    ]


def check_stated_splits(listing: Listing, groups: Sequence[int]) -> None:
    first: dict[int, CaseFiles] = {}
    for case, group in zip(listing.cases, groups, strict=True):
        if case.split and (other := first.setdefault(group, case)).split != case.split:
            listing.refuse(
                case.subject,
                f"is in {case.split}, but {other.name}, the same patient or image, is in {other.split}",
                "Put both in one split or, if the patients differ, say so with --group",
            )
