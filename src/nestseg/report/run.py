"""The report of a training run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from nestseg.datasets import Case, Dataset, Split
from nestseg.metrics.summary import Evaluation
from nestseg.report.charts import line_chart
from nestseg.report.evaluation import LoadCase, evaluation_sections
from nestseg.report.headlines import headline
from nestseg.report.page import write_report
from nestseg.report.sections import Cell, Details, Figure, Gallery, Paragraph, Section, Table

ABOUT_VALIDATION = (
    "No weight was trained on a case that it is scored on here, and each half of the patients is scored with "
    "thresholds and post-processing that the other half chose. So these scores estimate new cases from the "
    "same source. Other scanners, stains or hospitals may score lower."
)
ABOUT_LATE = (
    " The saved model went on to learn from these cases too, so it tends to do a little better on new ones, "
    "and its own masks of these cases would flatter it."
)
ABOUT_TEST = "These are the test cases that the data states. They took no part in training or in any choice."
NO_SCORE = "Every case was used for training, so there is no score. Add --folds 5 for a cross-validated one."


@dataclass(frozen=True)
class RunSummary:
    dataset: Dataset
    splits: Sequence[Split]
    details: Mapping[str, Cell]
    decisions: Sequence[tuple[str, str]]
    curves: Sequence[Mapping[str, Sequence[tuple[int, float]]]]
    """For each split, its "losses" and "dice" by step."""
    methods: str
    has_learned_validation: bool = False


def write_run_report(
    target: Path, run: RunSummary, validation: Evaluation | None, test: Evaluation | None, load: LoadCase
) -> None:
    scored = {kind: each for kind, each in (("Test", test), ("Validation", validation)) if each}
    learned = {case for split in run.splits for case in split.train}
    details: dict[str, Cell] = {
        "Data": run.dataset.path.resolve().name if run.dataset.path else "arrays",  # the rest is private
        "Training cases": len(learned),
        **{f"{kind} cases": len(each.cases) for kind, each in scored.items()},
        **_grids(run.dataset.cases),
        **{
            f"{kind} Dice, class {summary.title}": headline(scores, key)
            for kind, each in scored.items()
            for scores in [each.to_json()]
            for key, summary in each.classes.items()
        },
        **run.details,
    }
    sections: list[Section] = [
        Details("", details),
        Table("Plan", ["Choice", "Reason"], run.decisions),
        Gallery("Curves", _curves(run)),
    ]
    if test:
        *scores, methods = evaluation_sections(test, load, run.methods)
        sections += [Paragraph("Test cases", ABOUT_TEST), *scores, *[methods] * (not validation)]
    if validation:
        title = "Cross-validation" if len(run.splits) > 1 else "Validation cases"
        about = ABOUT_VALIDATION + ABOUT_LATE * run.has_learned_validation
        sections += [Paragraph(title, about), *evaluation_sections(validation, load, run.methods)]
    if not scored:
        notes = [Paragraph("", note) for note in run.dataset.notes]
        sections += [Paragraph("Scores", NO_SCORE), *notes, Paragraph("Methods", run.methods)]
    write_report(target, "Training", sections)


def _curves(run: RunSummary) -> list[Figure]:
    names = [f"Fold {at}" if split.validation else "All cases" for at, split in enumerate(run.splits, 1)]
    steps, figures = (0, max(step for each in run.curves for step, _ in each["losses"])), []
    for key, name, caption in (
        ("losses", "Loss", "Training loss"),
        ("dice", "Dice", "Validation Dice at the working resolution, before thresholds were tuned"),
    ):
        lines = zip(names if len(names) > 1 else [name], run.curves, strict=True)
        if drawn := {label: each[key] for label, each in lines if each[key]}:
            figures.append(Figure(caption, line_chart("Step", drawn, steps)))
    return figures


def _grids(cases: Sequence[Case]) -> dict[str, Cell]:
    known: dict[str, list[Sequence[float]]] = {
        "Size": [c.shape for c in cases],
        "Spacing (mm)": [c.spacing for c in cases if c.spacing],
    }
    return {name: " × ".join(map(_span, zip(*grids, strict=True))) for name, grids in known.items() if grids}


def _span(values: Sequence[float]) -> str:
    low, high = (f"{value:.4g}" for value in (min(values), max(values)))
    return low if low == high else f"({low} to {high})"
