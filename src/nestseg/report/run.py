"""The report of a training run."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from nestseg.datasets import Case, Dataset, Split
from nestseg.datasets.split import split_basis
from nestseg.metrics.summary import Evaluation
from nestseg.report.charts import line_chart
from nestseg.report.evaluation import LoadCase, evaluation_sections, interval_methods, scoring_methods
from nestseg.report.page import write_report
from nestseg.report.plain_words import (
    called,
    in_plain_words,
    median_rank,
    ranked_cases,
    ranked_classes,
    scored_cases,
)
from nestseg.report.sections import Cell, Details, Figure, Gallery, Paragraph, Section, Table, counted

ABOUT_LATE = (
    "The saved model went on to learn from these cases too, so its own masks of them would flatter it."
)
NO_SCORE = "Nobody knows, as no case was held out of training. Add --folds 5 for a cross-validated score."
FEW_STEPS, FEW_TO_LEARN, FEW_TO_SCORE = 300, 20, 10
RISING, OUTLYING, GOOD = 0.03, 0.3, 0.9


@dataclass(frozen=True)
class RunSummary:
    dataset: Dataset
    splits: Sequence[Split]
    steps: int
    details: Mapping[str, Cell]
    decisions: Sequence[tuple[str, str]]
    curves: Sequence[Mapping[str, Sequence[tuple[int, float]]]]
    """For each split, its "losses" and its validation scores, "dice", by step."""
    score_name: str
    """What those scores are."""
    methods: str
    is_stated_split: bool
    has_learned_validation: bool


def write_run_report(
    target: Path, run: RunSummary, validation: Evaluation | None, test: Evaluation | None, load: LoadCase
) -> None:
    """It opens with the test cases, if the data state any."""
    scored = {kind: each for kind, each in (("test", test), ("validation", validation)) if each}
    sections: list[Section] = []
    for kind, evaluation in scored.items():
        answers = in_plain_words(evaluation, kind, _held_out(run, kind))
        if not sections:
            answers["What would help most"] = " ".join(islice(_advice(run, evaluation, kind), 2))
        sections += [
            Details("Validation cases" * bool(sections), answers),
            *evaluation_sections(evaluation, load),
            *[Paragraph("", ABOUT_LATE)] * (kind == "validation" and run.has_learned_validation),
        ]
    if not scored:
        sections += [
            Details("", {"How good": NO_SCORE}),
            *(Paragraph("", note) for note in run.dataset.notes),
        ]
    methods = [run.methods, *(scoring_methods(each, kind) for kind, each in [*scored.items()][-1:])]
    if test and validation:
        intervals = interval_methods(len(test.cases), test.patient_count, test.knows_patients)
        methods.append(f"We scored {scored_cases(test, 'test')} in the same way, with the final model.")
        methods += [intervals] * (intervals not in methods[1])
    sections += [
        Details("The run", {**_data_details(run), **run.details}),
        Table("Plan", ["Choice", "Reason"], run.decisions),
        Gallery("Curves", _curves(run)),
        Paragraph("Methods", " ".join(methods)),
    ]
    write_report(target, "Training", sections)


def _held_out(run: RunSummary, kind: str) -> str:
    basis = split_basis(run.dataset, run.splits, is_stated=kind == "test" or run.is_stated_split)
    return (
        f"No case was scored by weights that had learned it, and the split was {basis}. Other scanners, "
        "stains or hospitals may score lower."
    )


def _advice(run: RunSummary, evaluation: Evaluation, kind: str) -> Iterator[str]:
    """Rules of thumb, each with the figure that it goes by, the likeliest to help first."""
    if not (scores := ranked_cases(evaluation)):
        yield "Score cases that hold the structure: --folds 5 scores every case."
        return
    (worst, case), middle = scores[0], scores[median_rank(scores)][0]
    learned = {case for split in run.splits for case in split.train}
    patients, steps = len({case.group for case in learned}), run.steps // len(run.splits)
    unit = "patient" if run.dataset.knows_patients else "independent case"
    checks = [score for _, score in run.curves[0]["dice"]]
    if steps < FEW_STEPS and middle < GOOD:
        yield f"Train for longer, with --time: a network had only {counted(steps, 'step')}."
    elif len(checks) > 1 and checks[-1] - max(checks[:-1]) > RISING:
        yield f"Train for longer, with --time: the score rose by {checks[-1] - checks[-2]:.2f} at the end."
    if middle - worst > OUTLYING:
        yield (
            f"Look at {case.name}, which is far below the others. If its mask is wrong, correct it; if it is "
            "right, label more cases like it."
        )
    (weakest, summary), best = ranked_classes(evaluation)[0], ranked_classes(evaluation)[-1][0]
    if (best.mean or 0) - (weakest.mean or 0) > OUTLYING / 2:
        showing = sum(bool(c.class_counts[run.dataset.classes.index(summary.mask_class)]) for c in learned)
        yield f"Label more of {called(summary)}, which is in {counted(showing, 'training case')}."
    if patients < FEW_TO_LEARN and middle < GOOD:
        yield f"Label more: the model learned from only {counted(patients, unit)}."
    if evaluation.patient_count < FEW_TO_SCORE and kind == "validation" and len(run.splits) == 1:
        yield "For a surer score, train with --folds 5, which scores every case."
    elif middle >= GOOD:
        yield "Before you rely on it, score it on cases from another source, with nestseg evaluate."
    elif middle - worst <= OUTLYING:
        yield "Label more cases like the worst ones."


def case_numbers(splits: Sequence[Split], test: int) -> dict[str, Cell]:
    if len(folds := [split for split in splits if split.validation]) > 1:
        numbers: dict[str, Cell] = {
            "Cross-validated cases": sum(len(split.validation) for split in folds),
            "Training cases in each fold": _span([len(split.train) for split in folds]).strip("()"),
        }
    else:
        numbers = {"Training cases": len(splits[0].train), "Validation cases": len(splits[0].validation)}
    return numbers | ({"Test cases": test} if test else {})


def _data_details(run: RunSummary) -> dict[str, Cell]:
    return {
        # The folders above these may name a patient.
        "Data": ", ".join(path.resolve().name for path in run.dataset.paths) or "arrays",
        **case_numbers(run.splits, len(run.splits[0].test)),
        "Grouped": run.dataset.grouping.basis,
        **_grids(run.dataset.cases),
    }


def _curves(run: RunSummary) -> list[Figure]:
    names = [f"Fold {at}" if split.validation else "All cases" for at, split in enumerate(run.splits, 1)]
    steps, figures = (0, max((step for each in run.curves for step, _ in each["losses"]), default=1)), []
    for key, caption in (
        ("losses", "Training loss"),
        ("dice", f"Validation {run.score_name} at the working resolution, before thresholds were tuned"),
    ):
        if drawn := {name: each[key] for name, each in zip(names, run.curves, strict=True) if each[key]}:
            figures.append(Figure(caption, line_chart("Step", drawn, steps)))
    return figures


def _grids(cases: Sequence[Case]) -> dict[str, Cell]:
    known: dict[str, list[Sequence[float]]] = {
        "Size": [c.shape for c in cases],
        "Spacing (mm)": [c.spacing for c in cases if c.spacing and not c.has_nominal_spacing],
    }
    return {name: " × ".join(map(_span, zip(*grids, strict=True))) for name, grids in known.items() if grids}


def _span(values: Sequence[float]) -> str:
    low, high = (f"{value:.4g}" if value % 1 else f"{value:,.0f}" for value in (min(values), max(values)))
    return low if low == high else f"({low} to {high})"
