"""The data of a comparison: what its runs learn from, and the cases on which they are scored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from nestseg.datasets import Case, Dataset, Split, match_classes, open_dataset, refuse_leaks
from nestseg.datasets.split import copies_beyond
from nestseg.errors import InputError
from nestseg.labels import Segmentation
from nestseg.planning.choices import requested_plan
from nestseg.planning.splits import choose_splits
from nestseg.scans import Scan
from nestseg.workflows.comparing.variants import Trial


@dataclass(frozen=True)
class ComparisonData:
    path: Path
    training: Dataset
    splits: dict[int | None, Split]
    """By fold."""
    scored: Dataset
    """The test data, or else the training data again."""
    copies: Mapping[Case, Case] = field(default_factory=dict)
    """The test data's cases that are not scored, each with the training case of which it is a copy."""

    @cached_property
    def training_key(self) -> str:
        """Runs are reused only on the same cases in the same groups, which give the same splits."""
        return self.training.earlier_fingerprint(self.training.grouping.groups)

    @cached_property
    def scored_key(self) -> str:
        groups = [-1 if case in self.copies else case.group for case in self.scored.cases]
        return self.scored.earlier_fingerprint(groups)

    @property
    def notes(self) -> list[str]:
        pairs = "; ".join(f"{copy.name} = {original.name}" for copy, original in self.copies.items())
        copies = f"These test cases are not scored, as they are copies of training cases: {pairs}."
        return list(dict.fromkeys([*self.training.notes, *self.scored.notes, *[copies] * bool(pairs)]))

    @property
    def first_split(self) -> Split:
        return next(iter(self.splits.values()))

    @property
    def test(self) -> Sequence[Case]:
        return (
            self.first_split.test
            if self.scored is self.training
            else [case for case in self.scored.cases if case.is_labelled and case not in self.copies]
        )

    def to_score(self, fold: int | None) -> Sequence[Case]:
        return self.test or self.splits[fold].validation

    def read(self, case: Case) -> tuple[Scan, Segmentation]:
        """A scored case's image, and its reference in the training data's classes."""
        scan, reference = self.scored.read(case)
        indices = match_classes(self.scored, self.training)[: len(self.scored.classes)]
        return scan, reference.reclassed(self.training.classes, indices)


def open_data(data: Path, test: Path | None, trials: Sequence[Trial]) -> ComparisonData:
    """The splits are those that `train` will choose."""
    request = requested_plan(trials[0].choices)
    training = open_dataset(data, request)
    scored = training if test is None else open_dataset(test, request)
    starts = {(trial.choices.get("init"), trial.choices.get("fold")): trial.choices for trial in trials}
    chosen = {start: choose_splits(training, requested_plan(choices)) for start, choices in starts.items()}
    cases = ComparisonData(
        data, training, {fold: split for (_, fold), ((split,), _) in chosen.items()}, scored
    )
    if test is not None:
        match_classes(scored, training)  # refuses other labels before any training
        used = [*cases.first_split.train, *cases.first_split.validation]
        refuse_leaks(training, used, scored, cases.test)
        cases = replace(cases, copies=copies_beyond(training, used, scored))
        if not cases.test:
            raise InputError(test, "holds only copies of training cases", "Test on other cases")
    for (init, fold), ((split,), record) in chosen.items():
        if not (cases.test or split.validation):
            raise InputError(data, "leaves no case to score", "Give held-out cases with --test")
        if not cases.test and split.validation != cases.splits[fold].validation:
            cause = "differs between variants, whose starting weights have learned different cases"
            raise InputError("init", cause, "Score them all on held-out cases, with --test")
        learned = set(record.learned if init else ())
        if seen := [c for c in cases.test if c.digest in learned and c.intensity[0] < c.intensity[1]]:
            raise InputError(init or "", f"has learned the test case {seen[0].name}", "Test on other cases")
    return cases
