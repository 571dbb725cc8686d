"""Setting cases aside for validation, without a patient on both sides."""

import logging
import random
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from nestseg.datasets.copies import connected, find_copies
from nestseg.datasets.dataset import Case, Dataset
from nestseg.datasets.patient_names import PATIENT_NAME, patient_key, stated_in
from nestseg.errors import InputError, raise_together

logger = logging.getLogger(__name__)

Group = list[Case]


class Split(NamedTuple):
    train: tuple[Case, ...]
    validation: tuple[Case, ...]
    test: tuple[Case, ...]


def split_cases(
    dataset: Dataset,
    *,
    seed: int,
    share: float = 0.1,
    most: int | None = None,
    fold: int | None = None,
    folds: int | None = None,
    learned: Collection[str] = (),
    validate: bool = True,
) -> Split:
    """Split by whole groups, honouring any split that the data states.

    Validation takes about `share` of the cases and at most `most`, or else fold number `fold`, counted
    from 0, of `folds`. Folds pool the stated training and validation cases, and so does `validate=False`.
    `learned` holds the names or digests of cases that the starting weights have seen. Their patients are
    neither validated nor tested on, and nor are those with a mask from a model. A painting project that has
    no others gets no validation cases.
    """
    groups: dict[int, Group] = defaultdict(list)
    for case in dataset.cases:
        if case.is_labelled:
            groups[case.group].append(case)
    sides: dict[str, list[Group]] = defaultdict(list)
    seen = _learned_groups(dataset, learned) | {case.group for case in dataset.cases if case.is_assisted}
    for group in groups.values():
        side = next((side for side in ("test", "validation") if side in {c.split for c in group}), "train")
        group = [case for case in group if case.split in (side, None)]  # copies may lie on the other side
        if group[0].group not in seen:
            sides[side].append(group)
        elif side != "test":
            sides["learned"].append(group)
        elif not fold:
            logger.warning(
                "The test case %s is not scored: a model has learned or labelled its patient.", group[0].name
            )
    pool, held, kept = sides["train"], sides["validation"], sides["learned"]
    if folds is not None or not validate or not pool + kept:
        pool, held = pool + held, []
    test = _in_order(case for group in sides["test"] for case in group)
    is_painted = dataset.is_project or any(case.is_assisted for case in dataset.cases)
    if is_painted and folds is None and not held:
        validate = validate and any(_can_go(pool + kept, at) for at in range(len(pool)))
    if not validate and pool + kept:
        return Split(_in_order(case for group in pool + kept for case in group), (), test)
    if dataset.grouping.question and not held and not is_painted:
        raise dataset.grouping.question
    if kept and not held and len(pool) < (folds or 1):
        raise InputError(
            dataset.subject,
            f"has {len(pool)} patient(s) that no model has learned or labelled, too few to validate on",
            "Add new patients' cases, or train without a score with --all",
        )
    if not kept and len(pool) < (1 if held else folds or 2):
        raise InputError(
            dataset.subject,
            f"has {len(pool)} independent patient(s) or image(s) to train on, too few to validate on others",
            "Add other patients' cases or, if these patients differ, say so with --group or a CSV list",
        )
    chance = random.Random(seed)
    chance.shuffle(pool)
    if folds is not None:
        if not 0 <= (fold or 0) < folds or folds < 2:
            raise InputError(
                f"fold {fold} of {folds}", "does not exist", "Use 2 or more folds, counted from 0"
            )
        held = _deal(pool, folds)[fold or 0]
    elif not held:
        wanted = max(1, round(share * sum(map(len, pool + kept))))
        held = _hold_out(pool, kept, min(wanted, most or wanted), dataset)

    held_groups = {group[0].group for group in held}
    validation = [case for group in held for case in group]
    if most is not None and len(validation) > most:  # the rest of their groups still stays out of training
        chance.shuffle(validation)
        uses = Counter(index for case in validation for index in _classes([case]))
        showing = [
            next(case for case in validation if case.class_counts[index])
            for index in sorted(uses, key=uses.__getitem__)
        ]
        validation = list(dict.fromkeys([*showing, *validation]))[:most]
    return Split(
        _in_order(case for group in pool + kept if group[0].group not in held_groups for case in group),
        _in_order(validation),
        test,
    )


def split_folds(dataset: Dataset, *, seed: int, folds: int, learned: Collection[str] = ()) -> list[Split]:
    """Every fold, with all of its validation cases."""
    return [
        split_cases(dataset, seed=seed, fold=at, folds=folds, learned=learned) for at in range(folds or 1)
    ]


def split_basis(dataset: Dataset, splits: Sequence[Split], is_stated: bool) -> str:
    """Such as "by patient, as the names say". A resumed run keeps the splits that it was begun with."""
    for train, validation, test in splits:
        if {case.group for case in train} & {case.group for case in validation + test}:
            return "by an earlier release's rule, which put some patients on both sides"
    return "as the data set states" if is_stated else dataset.grouping.basis


def refuse_leaks(training: Dataset, learned: Iterable[Case], test: Dataset, cases: Iterable[Case]) -> None:
    """Refuse the `cases` of another data set that share an image or a patient with the `learned` ones."""
    seen = {tie: case for case, tie in _ties_beyond(training, learned)}
    leaks = {case: seen[tie] for case, tie in _ties_beyond(test, cases) if tie in seen}
    raise_together(
        InputError(
            case.images[0] if case.images else f"Case {case.name}",
            f"is a test case, but the same image or patient as the training case {other.name}",
            "Remove one of them or, if the patients differ, name them in one CSV list with a split column",
        )
        for case, other in leaks.items()
    )


def copies_beyond(training: Dataset, learned: Iterable[Case], test: Dataset) -> dict[Case, Case]:
    """The cases of another data set that are changed copies, each with a `learned` one that it copies."""
    own = dict(zip(training.cases, training.grouping.thumbnails, strict=True))
    originals = list(learned)
    images = [*(own[case] for case in originals), *test.grouping.thumbnails]
    groups = connected(len(images), find_copies(images))
    first = dict(zip(groups, originals, strict=False))
    others = zip(test.cases, groups[len(originals) :], strict=True)
    return {case: first[group] for case, group in others if group in first}


def _ties_beyond(dataset: Dataset, cases: Iterable[Case]) -> Iterator[tuple[Case, tuple[str, Hashable]]]:
    """Those that hold outside a case's own data set. Two folders may each count from `case_1`."""
    ties = dict(zip(dataset.cases, dataset.grouping.ties, strict=True))
    for case in cases:
        for kind, key in ties[case].items():
            if kind in ("image", "patient", "header") or (
                kind == "name" and not PATIENT_NAME.fullmatch(case.name)
            ):
                yield case, (kind, key)


def _learned_groups(dataset: Dataset, learned: Collection[str]) -> set[int]:
    """A patient is also known by another of their scans, which today's data need not hold."""
    names, known = [case.name for case in dataset.cases], set(learned)
    patients = [patient_key(patient or "") for patient in stated_in([*names, *known])]
    seen = set(filter(None, patients[len(names) :]))
    return {
        case.group
        for case, patient in zip(dataset.cases, patients, strict=False)
        if patient in seen or known & {case.name, case.digest}
    }


def _in_order(cases: Iterable[Case]) -> tuple[Case, ...]:
    return tuple(sorted(cases, key=lambda case: case.name))


def _classes(group: Group) -> set[int]:
    return {index for case in group for index, count in enumerate(case.class_counts) if index and count}


def _can_go(groups: list[Group], at: int) -> bool:
    """Whether a group has something to score, and others are left to learn its classes from."""
    others = _classes([case for group in groups[:at] + groups[at + 1 :] for case in group])
    return bool(own := _classes(groups[at])) and own <= others


def _hold_out(pool: list[Group], kept: list[Group], wanted: int, dataset: Dataset) -> list[Group]:
    """First a group for each class, rarest first, then any; never the last group that shows a class."""
    # Training cannot spare a patient with a third of the cases, and one without every class scores less.
    total = sum(map(len, pool + kept))
    pool = sorted(
        pool, key=lambda group: (len(group) > max(total / 3, wanted), any(c.undrawn for c in group))
    )
    shown = [_classes(group) for group in pool + kept]
    left = Counter(index for classes in shown for index in classes)
    held: dict[int, Group] = {}

    def can_go(at: int) -> bool:
        return at not in held and len(held) < len(shown) - 1 and all(left[index] > 1 for index in shown[at])

    def hold(at: int) -> int:
        held[at] = pool[at]
        left.subtract(shown[at])
        return len(pool[at])

    size = 0
    for index in sorted(left, key=lambda index: (left[index], index)):
        if size < max(wanted, len(pool) // 4) and not any(index in shown[at] for at in held):
            size += next((hold(at) for at in range(len(pool)) if index in shown[at] and can_go(at)), 0)
    for at, group in enumerate(pool):
        if can_go(at) and (not held or size + len(group) / 2 <= wanted):
            size += hold(at)
    if not held:
        raise InputError(
            dataset.subject,
            "every patient is the only one with some class, so none can be set aside for validation",
            "Add cases, or keep fewer classes with --labels",
        )
    return list(held.values())


def _deal(pool: list[Group], folds: int) -> list[list[Group]]:
    """Deal out the groups with the rarest classes first, so that each class is spread over the folds."""
    uses = Counter(index for group in pool for index in _classes(group))
    dealt: list[list[Group]] = [[] for _ in range(folds)]
    rarest_first = sorted(
        pool, key=lambda group: min(((uses[i], i) for i in _classes(group)), default=(len(pool) + 1, 0))
    )
    for at, group in enumerate(rarest_first):
        dealt[at % folds].append(group)
    return dealt
