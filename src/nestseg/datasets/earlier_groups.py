"""The groups in the fingerprint of a stopped run of format versions 1 to 3. Only resuming needs them."""

import re
from collections import defaultdict
from collections.abc import Sequence

from nestseg.datasets.dataset import Dataset
from nestseg.datasets.layouts.listing import SPLITS, words_of
from nestseg.datasets.options import folded
from nestseg.datasets.patients import Ties, number_groups

SLICE_NAME = re.compile(
    r"(.+?)(?:[-_. ]+|(?<=\d))(?:slice|slc|sl|z|frame)[-_ ]?\d+(?![a-z\d])", re.IGNORECASE
)
PATIENT_NAME = re.compile(
    r"(?<![a-z])(patient|subject|subj|sub|pat|case|volume|vol)[-_ ]?(\d+)(?![a-z\d])", re.IGNORECASE
)
LAST_NUMBER = re.compile(r"(.+?)[-_. ]+\d+")
ONE_NUMBER = re.compile(r"(\D*?)([^\W\d_]*\d+)([^\d)]*)")
FEW_KINDS = 5


def earlier_groups(dataset: Dataset) -> list[int]:
    cases, today = dataset.cases, dataset.grouping.ties
    guesses: dict[str, Ties] = {}
    for split in {case.split for case in cases}:
        names = [case.name for case in cases if case.split == split]
        stems = _numbered_stems(names) or ([] if any("header" in t for t in today) else _numbers(names))
        guesses |= {name: {"guess": (stem, split)} for name, stem in zip(names, stems, strict=False) if stem}
    ties = []
    for case, own, source in zip(cases, today, _sources([case.name for case in cases]), strict=True):
        named: Ties = {} if "patient" in own else {"name": source} if source else guesses.get(case.name, {})
        ties.append({kind: own[kind] for kind in own.keys() - {"copy", "name", "guess"}} | named)
    return number_groups(ties)


def _sources(names: Sequence[str]) -> list[str | None]:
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


def _numbered_stems(names: Sequence[str]) -> list[str | None]:
    stems = [match and folded(match[1]) for match in map(LAST_NUMBER.fullmatch, names)]
    numbered = [stem if stem and any(map(str.isdigit, stem)) else None for stem in stems]
    if len(set(filter(None, stems)) - set(numbered)) > FEW_KINDS:
        return stems
    return numbered if len(set(numbered)) > 1 and any(numbered) else []


def _numbers(names: Sequence[str]) -> list[str | None]:
    matches = [ONE_NUMBER.fullmatch(folded(name)) for name in names]
    words = defaultdict(set)
    for match in filter(None, matches):
        words[match[2]].add((match[1], match[3]))
    kinds = len(set().union(*words.values()))
    recur = 2 * sum(len(own) > 1 for own in words.values()) >= len(words)
    return [
        match[2] if match and recur and kinds <= min(FEW_KINDS, len(words)) else None for match in matches
    ]
