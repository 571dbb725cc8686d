"""Which cases each network of a run learns from, and which it is scored on."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from nestseg.datasets import Case, Dataset, Split, split_cases, split_folds
from nestseg.datasets.earlier_groups import earlier_groups
from nestseg.errors import InputError
from nestseg.model.run_folder import DataRecord, FoldRecord, RunFolder
from nestseg.planning.draft import Draft
from nestseg.planning.plan import Plan, read_plan


def choose_splits(dataset: Dataset, plan: Plan) -> tuple[list[Split], DataRecord]:
    """A split for each network, in the order of their training, and the run's record of them."""
    learned, seed = _learned_by(RunFolder(Path(plan.init))) if plan.init else (), plan.split_seed
    splits = []
    if plan.folds and plan.fold is None:
        splits = split_folds(dataset, seed=seed, folds=plan.folds, learned=learned)
    folds = [FoldRecord(train=_names(each.train), validation=_names(each.validation)) for each in splits]
    whole = split_cases(
        dataset,
        seed=seed,
        share=plan.validation_share,
        most=plan.most_validation_cases,
        fold=plan.fold,
        folds=plan.folds,
        learned=learned,
        validate=not (folds or plan.all_cases),
    )
    record = DataRecord(
        **_paths(dataset),
        fingerprint=dataset.fingerprint,
        train=_names(whole.train),
        validation=_names(whole.validation),
        test=_names(whole.test),
        folds=tuple(folds),
        learned=tuple(sorted({*learned, *(case.digest for case in whole.train)})),
    )
    return splits + [whole] * (plan.all_cases or not folds), record


def with_late_learning(plan: Plan, splits: Sequence[Split]) -> Plan:
    """Settle whether the run ends by learning from its validation cases too."""
    draft, validation = Draft(plan), splits[-1].validation
    if plan.folds or not (validation and plan.tune_finish):
        if plan.learn_validation:
            raise InputError("learn_validation", "needs one split, and tune_finish", "Leave it out")
    # Named networks are for comparing, and a stated split may be scored outside the run.
    elif "network" not in draft and not any(case.split == "validation" for case in validation):
        draft.choose("no label is wasted, and the scores are of the weights before", learn_validation=True)
    return draft.plan


def recorded_splits(run: RunFolder, dataset: Dataset, plan: Plan) -> tuple[list[Split], DataRecord]:
    """Those that a stopped run was begun with. Its data may have moved, but must not have changed."""
    record, cases = run.read_data(), {case.name: case for case in dataset.cases}
    if not is_same_data(record, dataset):
        raise InputError(
            dataset.subject,
            f"is not the data that {run.path} was begun on, or has changed since",
            "Restore it to resume, or train anew with --init to go on from this run",
        )
    fits: list[FoldRecord | DataRecord] = [*record.folds, *[record] * (plan.all_cases or not record.folds)]
    splits = [
        Split(*(tuple(cases[name] for name in names) for names in (fit.train, fit.validation, record.test)))
        for fit in fits
    ]
    return splits, record.model_copy(update=_paths(dataset))


def is_same_data(record: DataRecord, dataset: Dataset) -> bool:
    """Up to format version 3, a run's fingerprint held the groups, by the rules of that time."""
    return record.fingerprint in (dataset.fingerprint, dataset.earlier_fingerprint(earlier_groups(dataset)))


def _learned_by(run: RunFolder) -> tuple[str, ...]:
    """Format version 1 kept names only, and a model that was shared without its data.json keeps nothing."""
    if not run.data.exists():
        return ()
    record = run.read_data()
    # A copy may lack the weights that were kept from the validation cases.
    is_spent = run.scores.exists() and run.plan.exists() and read_plan(run.plan).learn_validation
    is_spent = is_spent and not run.held_out_weights.exists()
    return (record.learned or record.train) + record.validation * is_spent


def _paths(dataset: Dataset) -> dict[str, Any]:
    paths = tuple(path.resolve() for path in dataset.paths)
    return {"path": next(iter(paths), None), "more_paths": paths[1:]}


def _names(cases: Iterable[Case]) -> tuple[str, ...]:
    return tuple(case.name for case in cases)
