"""Masks that have two readings. Each question shows both, and names the option that settles it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from nestseg.datasets.layouts.listing import CaseFiles, some
from nestseg.datasets.masks.by_value import BINARY_VALUES
from nestseg.datasets.masks.declared import Declared
from nestseg.datasets.masks.mapping import LabelMapping
from nestseg.datasets.masks.meaning import called
from nestseg.datasets.masks.terms import AS_DRAWN, EMPTY_SLICES, MISSING, Terms
from nestseg.datasets.masks.values import DIM, PATCH, code_of, totals
from nestseg.datasets.options import DataOptions
from nestseg.errors import InputError

MOST_OF_BORDER, LITTLE_OF_BORDER = 0.6, 0.3
FIELD_OF_VIEW = 0.4
"""The least share of a picture that a field of view covers."""


def ask_about_values(
    mapping: LabelMapping,
    cases: Sequence[CaseFiles],
    subject: Path | str,
    options: DataOptions,
    declared: Declared,
) -> Iterator[InputError]:
    """Of the mapping before `--labels`, which itself says which values are classes."""
    if any(mask.segments is not None for mask in mapping.masks):
        if not options.labels and all(case.companions for case in cases):
            yield from _outlying_value(mapping, subject, declared)
        return
    background = Terms.of(options.background)
    if not (options.labels or mapping.has_objects or background.codes or 0 in declared.names) and (
        question := _other_background(mapping, subject)
    ):
        yield question
        return
    if AS_DRAWN not in background.words:
        yield from _inverted(mapping, cases)
    if not (options.labels or mapping.has_objects):
        yield from _unknown_values(mapping, cases, declared)
        yield from _outlying_value(mapping, subject, declared)


def ask_about_gaps(
    mapping: LabelMapping, cases: Sequence[CaseFiles], subject: Path | str, options: DataOptions
) -> Iterator[InputError]:
    """Slices and structures that nobody outlined look just like those where there is nothing."""
    background, unlabelled = Terms.of(options.background), Terms.of(options.unlabelled)
    if EMPTY_SLICES not in (*background.words, *unlabelled.words):
        yield from _sparse_slices(mapping, cases, subject)
    lacking: dict[int, list[str]] = {}
    for at, case in enumerate(cases):
        for index in mapping.missing(at) - set(mapping.undrawn(at)):
            if not any(terms.missing_rank(mapping.classes[index]) for terms in (background, unlabelled)):
                lacking.setdefault(index, []).append(case.name)
    if lacking:
        gaps = [
            f"{called(mapping.classes[index])} in {some(names)}" for index, names in sorted(lacking.items())
        ]
        yield InputError(
            subject,
            f"structures are missing, and could be absent or just not drawn: {some(gaps, 8, '; ')}",
            f"Pass --unlabelled {MISSING} if they were not drawn, or --background {MISSING} if they are not "
            "there. --labels chooses structures, and merges those with several names, as in liver+liver_new",
        )


def looks_like_field_of_view(mapping: LabelMapping, positions: Sequence[int]) -> bool:
    """One class that covers much of every picture, and about as much in each."""
    if mapping.has_objects or any(mask.segments for mask in mapping.masks):
        return False
    shares = _foreground_shares(mapping)[list(positions)]
    return len(mapping.classes) == 2 and shares.min() > FIELD_OF_VIEW and np.ptp(shares) < 0.2


def ask_about_splits(
    mapping: LabelMapping, cases: Sequence[CaseFiles], options: DataOptions
) -> Iterator[InputError]:
    """A test set is often published with a field of view in the place of its labels."""
    if AS_DRAWN in Terms.of(options.background).words:
        return
    shares, splits = _foreground_shares(mapping), np.array([case.split or "train" for case in cases])
    for split in sorted(set(splits)):
        own, others = np.flatnonzero(splits == split), np.flatnonzero(splits != split)
        if (
            others.size
            and looks_like_field_of_view(mapping, own.tolist())
            and shares[others].max() < 0.5 * shares[own].min()
        ):
            folder, usual = (cases[group[0]].masks[0].parent for group in (own, others))
            choose = f"Pass --mask-folder {usual.name}" if folder.name != usual.name else "Move it away"
            yield InputError(
                folder,
                f"covers {shares[own].mean():.0%} of the {split} images and the other masks "
                f"{shares[others].mean():.1%} of theirs, so it could be the field of view and not labels",
                f"{choose} to leave it out, or pass --background {AS_DRAWN} if it holds labels",
            )


def _foreground_shares(mapping: LabelMapping) -> np.ndarray:
    counts = [mapping.counts(at) for at in range(len(mapping.masks))]
    return np.array([sum(classes[1:]) / (unlabelled + sum(classes)) for unlabelled, classes in counts])


def _border_shares(mapping: LabelMapping) -> list[Counter[int]]:
    """For each mask, how much of its border each class holds."""
    shares: list[Counter[int]] = [Counter() for _ in mapping.masks]
    for own, mask, class_of in zip(shares, mapping.masks, mapping.class_of, strict=True):
        for code, share in mask.border.items():
            own.update({class_of[code]: share})
    return shares


def _other_background(mapping: LabelMapping, subject: Path | str) -> InputError | None:
    """The background is what lines the border."""
    borders = _border_shares(mapping)
    index = max(range(len(mapping.classes)), key=lambda index: sum(own[index] for own in borders))
    used = {index for indices in mapping.indices for index in indices}
    lined = sum(own[index] > MOST_OF_BORDER for own in borders)
    if not index or len(used) < 2 or (0 in used and 2 * lined <= len(borders)):
        return None
    value, usual = mapping.classes[index].key, mapping.classes[0].key
    share = np.mean(
        [mapping.counts(at)[1][index] / sum(mask.counts) for at, mask in enumerate(mapping.masks)]
    )
    return InputError(
        subject,
        f"the value {value} lines the masks' borders and covers {share:.0%} of them, so it could be the "
        "background, unlabelled or a class",
        f"Pass --background {value}, --unlabelled {value}, or --background {usual} if it is a class",
    )


def _inverted(mapping: LabelMapping, cases: Sequence[CaseFiles]) -> Iterator[InputError]:
    """A large object leaves its background at the border. An inverted mask has it inside, or all over."""
    borders = np.array([sum(s for index, s in own.items() if index > 0) for own in _border_shares(mapping)])
    shares, is_usual = _foreground_shares(mapping), borders < LITTLE_OF_BORDER
    if mapping.has_objects or 2 * is_usual.sum() < len(cases):
        return
    is_lined = borders > MOST_OF_BORDER
    are_apart = (~is_usual & ~is_lined).sum() < is_lined.sum()
    is_enclosed = (borders > 0.95) & (1 - shares > 2 * (1 - borders) + 0.001)
    is_swapped = is_enclosed | (are_apart & is_lined & (1 - shares >= 0.6 * (1 - borders)))
    for at in np.flatnonzero(is_swapped).tolist():
        yield InputError(
            cases[at].mask_subject,
            f"may be inverted: its foreground lines the border and covers {shares[at]:.0%}, "
            f"against {np.median(shares[is_usual]):.0%} in the other masks",
            f"Swap its values, or pass --background {AS_DRAWN} if it is right",
        )


def _unknown_values(
    mapping: LabelMapping, cases: Sequence[CaseFiles], declared: Declared
) -> Iterator[InputError]:
    """A value that is not declared or, where none are, a speck of one that no other mask has."""
    counts = np.array([mapping.counts(at)[1] for at in range(len(cases))])
    for item, column in zip(mapping.classes[1:], counts.T[1:], strict=True):
        having = np.flatnonzero(column)
        if declared.values:
            is_binary = len(mapping.classes) == 2 and code_of(item) in BINARY_VALUES
            is_unknown = not is_binary and code_of(item) > 0 and code_of(item) not in declared.values
            cause = "dataset.json does not declare"
        else:
            is_speck = len(having) == 1 and column.sum() < PATCH
            is_unknown, cause = is_speck and len(cases) > 3 and len(mapping.classes) > 2, "no other mask has"
        if is_unknown and len(having):
            others = f" (so do {some([cases[at].name for at in having[1:]])})" if len(having) > 1 else ""
            yield InputError(
                cases[having[0]].mask_subject,
                f"holds {column[having[0]]} pixel(s) of the value {item.key}, which {cause}{others}",
                f"Fix the mask, pass --unlabelled {item.key}, or name every class with --labels",
            )


def _outlying_value(mapping: LabelMapping, subject: Path | str, declared: Declared) -> Iterator[InputError]:
    """Label numbers count up from 1. A value far above them, such as 255, often marks what is unlabelled."""
    *numbers, top = values = [code_of(item) for item in mapping.classes]
    numbers = numbers[1:]
    if not numbers or min(values) < 0 or 0 in numbers or top < DIM or top in declared.values:
        return
    if max(numbers) > min(max(2 * len(numbers) + 2, DIM // 2), top - DIM // 2):
        return
    solid = {value for mask in mapping.masks for value in mask.solid}
    counts = totals(mapping.masks)
    are_small = solid.isdisjoint(numbers) or sum(counts[value] for value in numbers) < counts[top] / 4
    lines_border = any(top in mask.border for mask in mapping.masks)
    if not (len(numbers) == 1 and are_small and top in solid and not lines_border):
        listed = ",".join(map(str, numbers))
        yield InputError(
            subject,
            f"the masks hold {top} beside the label(s) {listed}, so it could be unlabelled or a class",
            f"Pass --unlabelled {top}, or --labels {listed},{top} if it is a class",
        )


def _sparse_slices(
    mapping: LabelMapping, cases: Sequence[CaseFiles], subject: Path | str
) -> Iterator[InputError]:
    slices = {case.name: mask.slices for case, mask in zip(cases, mapping.masks, strict=True) if mask.slices}
    drawn = sum(max(indices) > 0 for indices in mapping.indices)
    flat = [name for name, own in slices.items() if own.is_flat]
    sparse = [name for name, own in slices.items() if own.has_gaps]
    if sparse := sparse or (flat if 2 * len(flat) > max(drawn, 2) else []):
        yield InputError(
            subject,
            f"only single slices of a wider object are outlined in {some(sparse)}, so the empty slices could "
            "be unlabelled or background",
            f"Pass --unlabelled {EMPTY_SLICES} if they were not outlined, or --background {EMPTY_SLICES}",
        )
