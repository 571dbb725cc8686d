"""The data of a comparison: what its runs learn from, and the cases on which they are scored."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nestseg.datasets import Case, Dataset, Split, open_dataset
from nestseg.datasets.grouping import PATIENT_NAME, SLICE_NAME
from nestseg.datasets.pairing import folded
from nestseg.errors import InputError, raise_together
from nestseg.planning.choices import requested_plan
from nestseg.planning.splits import choose_splits
from nestseg.scans import Scan
from nestseg.scoring import match_classes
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
        return self.first_split.test if self.scored is self.training else self.scored.cases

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
        _refuse_leaks(cases, trust_headers=not request.group)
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


def _refuse_leaks(cases: ComparisonData, trust_headers: bool) -> None:
    unused = set(cases.first_split.test)
    learned = [case for case in cases.training.cases if case not in unused]
    seen = {tie: case for case, tie in _ties(cases.training, learned, trust_headers)}
    leaks = {case: seen[tie] for case, tie in _ties(cases.scored, cases.test, trust_headers) if tie in seen}
    raise_together(
        InputError(
            case.images[0],
            f"is a test case, but the same image or patient as the training case {other.images[0]}",
            "Remove one of them or, if the patients differ, name them in one CSV list with a split column",
        )
        for case, other in leaks.items()
    )


def _ties(dataset: Dataset, cases: Sequence[Case], trust_headers: bool) -> Iterator[tuple[Case, Hashable]]:
    """What identifies each case's image and patient beyond its own data set."""
    headers: dict[str, str | None] = {}
    for case in cases:
        if case.intensity[0] < case.intensity[1]:  # blanks tell nothing
            yield case, ("image", case.digest)
        if case.patient:
            if trust_headers and case.patient not in headers:
                headers[case.patient] = dataset.load(case)[0].patient
            yield case, ("patient", headers.get(case.patient) or folded(case.patient))
        elif match := PATIENT_NAME.search(case.name):
            # Two folders may each count from case_1, so only a part of a longer name is taken for a patient.
            if match.end() < len(case.name):
                yield case, ("name", folded(case.name[: match.end()]))
        elif match := SLICE_NAME.match(case.name):
            yield case, ("name", folded(match[1]))
