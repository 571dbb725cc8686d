"""The data of a comparison: what its runs learn from, and the cases on which they are scored."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nestseg.datasets import Case, Dataset, Split, match_classes, open_dataset, refuse_leaks
from nestseg.errors import InputError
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

    @property
    def first_split(self) -> Split:
        return next(iter(self.splits.values()))

    @property
    def test(self) -> Sequence[Case]:
        return (
            self.first_split.test
            if self.scored is self.training
            else [case for case in self.scored.cases if case.is_labelled]
        )

    def to_score(self, fold: int | None) -> Sequence[Case]:
        return self.test or self.splits[fold].validation

    def load(self, case: Case) -> tuple[Scan, np.ndarray]:
        """A scored case's image, and its reference in the training data's class indices."""
        scan, labels = self.scored.load(case)
        return scan, match_classes(self.scored, self.training)[labels]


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
        refuse_leaks(training, [*cases.first_split.train, *cases.first_split.validation], scored, cases.test)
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
