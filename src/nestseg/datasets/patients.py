"""Which cases must stay on one side of a split."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from nestseg.datasets.copies import connected, find_copies
from nestseg.datasets.layouts.listing import CaseFiles, Listing, some
from nestseg.datasets.options import folded
from nestseg.datasets.patient_names import FEW, guess_patients, patient_key, patients_in, stated_in
from nestseg.errors import InputError

Ties = dict[str, Hashable]
"""Cases that agree in one are of one patient: by image, copy, mask, patient, header, name or guess."""
SOURCES = {
    "patient": "as stated",
    "header": "as the DICOM headers say",
    "name": "as the names say",
    "guess": "as the names suggest",
}
"""The ties that tell of patients, the surest first."""
MOST_NAMED = 50


@dataclass(frozen=True)
class Grouping:
    """Each list has an item for each case."""

    ties: list[Ties]
    groups: list[int]
    patients: list[str | None]
    """As the user or the names call them. Others are numbered, since a header's ID is private."""
    thumbnails: Sequence[np.ndarray] = field(repr=False)
    question: InputError | None
    """To be raised before a split is drawn, where the names have several readings."""

    @property
    def knows_patients(self) -> bool:
        """For most cases, since one random name in many looks like a slice's."""
        return 2 * sum(not SOURCES.keys().isdisjoint(own) for own in self.ties) > len(self.ties)

    @cached_property
    def copies(self) -> list[list[int]]:
        """The positions of each set of copies. A patient's own slices or frames may well look the same."""
        others = number_groups(self.ties, {"mask", *SOURCES})
        return [
            own
            for own in _members(number_groups(self.ties, ("image", "copy")))
            if len({others[at] for at in own}) > 1
            or len({self.ties[at].get("image", at) for at in own}) < len(own)
        ]

    @property
    def basis(self) -> str:
        """Such as "by patient, as the names say"."""
        used = {next((kind for kind in SOURCES if kind in own), None) for own in self.ties}
        sources = " or ".join(source for kind, source in SOURCES.items() if kind in used)
        if self.knows_patients:
            return f"by patient, {sources}{', with copies of an image kept together' * bool(self.copies)}"
        if len(set(self.groups)) < len(self.groups):
            related = "copies of an image" if self.copies and not sources else "related cases"
            return f"by case, with {related} kept together, as most patients were not known"
        return "by case, as no patients were known"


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


def group_cases(
    listing: Listing,
    headers: Sequence[str | None],
    digests: Sequence[str | None] = (),
    thumbnails: Sequence[np.ndarray] = (),
) -> Grouping:
    """`headers` stand for the patients in the images' headers. `digests` are None for blank images."""
    cases = [replace(case, name=case.slide) if case.slide else case for case in listing.cases]
    one_header = len(set(headers)) == 1
    named = stated_in([case.name for case in cases])
    guesses, question = _guesses(cases, len(set(filter(None, headers))) > 1)
    # A guess never contradicts a stated split.
    guessed = {at: (patient_key(patient), cases[at].split) for at, patient in guesses.items()}
    uses = Counter(guessed.values())
    copies = connected(len(cases), find_copies(thumbnails))
    sizes, most = Counter(copies), len(cases) // 2 + 1 if len(cases) > FEW else max(len(cases), 3)
    ties: list[Ties] = []
    for at, case in enumerate(cases):
        found = {
            "image": digests[at] if digests else None,
            # Where most images match, they may only share a background, and the user's word must count.
            "copy": None if case.patient and sizes[copies[at]] >= most else copies[at] + 1,
            # A list may give one mask to several images of a patient, but one COCO file serves everyone.
            "mask": case.images
            if case.slide
            else None
            if any(mask.suffix.lower() == ".json" for mask in case.masks)
            else case.masks,
            "patient": case.patient and folded(case.patient),
            # Anonymisers often give everyone the same ID, and then the user's word must count.
            "header": None if one_header and case.patient else headers[at],
            "name": None if case.patient else patient_key(named[at] or ""),
            "guess": guessed[at] if at in guessed and uses[guessed[at]] > 1 else None,
        }
        ties.append({kind: key for kind, key in found.items() if key})
    groups = number_groups(ties)
    called: dict[int, str] = {}
    for at, (case, group) in enumerate(zip(cases, groups, strict=True)):
        if (name := case.patient or guesses.get(at) or named[at]) and name != case.name:
            called.setdefault(group, name)
    patients = [
        case.patient or called.get(group) or (f"patient {group + 1}" if header else None)
        for case, group, header in zip(cases, groups, headers, strict=True)
    ]
    grouping = Grouping(ties, groups, patients, thumbnails, question)
    listing.notes += _notes([case.name for case in cases], grouping)
    return grouping


def number_groups(ties: Sequence[Ties], kinds: Collection[str] | None = None) -> list[int]:
    """Equal numbers for the cases that ties connect, or ties of some `kinds`."""
    first: dict[tuple[str, Hashable], int] = {}
    pairs = [
        (at, first.setdefault(tie, at))
        for at, own in enumerate(ties)
        for tie in own.items()
        if kinds is None or tie[0] in kinds
    ]
    return connected(len(ties), pairs)


def check_stated_splits(listing: Listing, grouping: Grouping) -> None:
    """Refuse a patient or an image on both sides. Changed copies are named, and `split_cases` drops them."""
    cases, first = listing.cases, dict[int, CaseFiles]()
    for case, group in zip(cases, number_groups(grouping.ties, {"image", "mask", *SOURCES}), strict=True):
        if case.split and (other := first.setdefault(group, case)).split != case.split:
            listing.refuse(
                case.subject,
                f"is in {case.split}, but {other.name}, the same patient or image, is in {other.split}",
                "Put both in one split or, if the patients differ, say so with --group",
            )
    apart = [
        " = ".join(
            f"{name} ({side})"
            for side, name in {cases[at].split: cases[at].name for at in own}.items()
            if side
        )
        for own in grouping.copies
        if len({cases[at].split for at in own} - {None}) > 1
    ]
    held = {
        group for case, group in zip(cases, grouping.groups, strict=True) if case.split not in (None, "train")
    }
    if apart:
        lost = sum(
            c.split == "train" and group in held for c, group in zip(cases, grouping.groups, strict=True)
        )
        listing.notes.append(
            f"The stated split has copies of an image on both sides, so {lost:,} training case(s) of their "
            f"patients are left out: {some(apart, MOST_NAMED, '; ')}."
        )
    sides: dict[str, CaseFiles] = {}
    for case, ties, patient in zip(cases, grouping.ties, grouping.patients, strict=True):
        if "guess" in ties and patient and (other := sides.setdefault(patient, case)).split != case.split:
            listing.notes.append(
                f"The names suggest that {other.name} and {case.name} are of one patient, but the stated "
                "split puts them apart. If they are, the scores are too high."
            )
            break


def _guesses(cases: Sequence[CaseFiles], has_headers: bool) -> tuple[dict[int, str], InputError | None]:
    """By position. Where the stated splits each count from 1, each is guessed by itself."""
    guessed, question = dict[int, str](), None
    named = patients_in([case.name for case in cases])
    unnamed = [at for at, case in enumerate(cases) if not (case.patient or named[at])]
    lots: dict[str | None, list[int]] = {None: unnamed}
    if guess_patients([cases[at].name for at in unnamed]).kinds:
        splits = dict.fromkeys(case.split for case in cases)
        lots = {split: [at for at in unnamed if cases[at].split == split] for split in splits}
    for split, own in lots.items():
        guess = guess_patients([cases[at].name for at in own])
        if not guess.kinds:
            guessed |= {at: patient for at, patient in zip(own, guess.patients, strict=True) if patient}
        elif not has_headers and split != "test":
            question = InputError(
                f"Names such as {cases[own[0]].name} and {cases[own[-1]].name}",
                f"leave open who the patients are, as the same numbers recur with {some(guess.kinds, 5)}",
                r"Give --group '(.*\D)\d' if those are the patients, --group '(\d+)\D*$' if the numbers are, "
                "or --group '.+' if each case is another patient's",
            )
    return guessed, question


def _notes(names: Sequence[str], grouping: Grouping) -> Iterator[str]:
    by_name = _members(number_groups(grouping.ties, ("name", "guess")))
    if shared := next((own for own in by_name if len(own) > 1), None):
        yield (
            f"Cases whose names share a volume or patient, such as {names[shared[0]]} and "
            f"{names[shared[1]]}, count as one patient, unless --group says otherwise."
        )
    if copies := grouping.copies:
        sets = some([" = ".join(names[at] for at in own[:3]) for own in copies], 3, "; ")
        yield f"Copies of one image count as one patient, also when mirrored, turned or saved anew: {sets}."
    if grouping.question:
        yield f"Before a split can be drawn: {grouping.question}"


def _members(groups: Sequence[int]) -> list[list[int]]:
    members = defaultdict(list)
    for at, group in enumerate(groups):
        members[group].append(at)
    return list(members.values())
