"""Scoring a finished run's validation cases on their own grids, and writing its report."""

import json
from collections.abc import Sequence

import numpy as np

from nestseg.datasets import Case, Dataset, Split
from nestseg.files import write_text
from nestseg.inference.predictor import Prediction, finish_prediction, on_scan_grid
from nestseg.metrics.case import CaseScores, score_case
from nestseg.metrics.geometry import steps_of
from nestseg.metrics.summary import Evaluation, summarise
from nestseg.networks.complexity import count_parameters
from nestseg.planning.explaining import decisions
from nestseg.planning.methods import methods_paragraph
from nestseg.report.charts import line_chart
from nestseg.report.evaluation import evaluation_sections
from nestseg.report.page import write_report
from nestseg.report.sections import Cell, Facts, Figure, Gallery, Paragraph, Table
from nestseg.scans import Scan
from nestseg.training.finish import Outcome
from nestseg.training.loop import Training

OPTIMISM = (
    "These are the scores of the validation cases. No weight was trained on them, but they chose the "
    "final weights and thresholds, so expect slightly less on new cases. For a paper, score a separate "
    "test set."
)


def write_run_report(training: Training, outcome: Outcome, dataset: Dataset, split: Split) -> Evaluation:
    model, plan, progress = training.model, training.learner.plan, training.progress
    held_out = {
        case.name: (case, logits) for case, logits in zip(split.validation, outcome.logits, strict=True)
    }
    has_spacing = all(case.spacing for case in split.validation)

    def predicted(name: str) -> tuple[Scan, Prediction, np.ndarray]:
        case, logits = held_out[name]
        scan, labels = dataset.load(case)
        planes = on_scan_grid(logits.swapaxes(0, 1), logits.shape[1], scan, model)
        return scan, finish_prediction(planes, scan, model), labels

    def scored(name: str) -> CaseScores:
        scan, prediction, labels = predicted(name)
        return score_case(
            name,
            prediction.labels,
            labels,
            len(model.classes),
            steps_of(scan) if has_spacing else None,
            predicted_objects=prediction.objects,
            reference_objects=dataset.load_instances(held_out[name][0]) if model.separates_objects else None,
        )

    def shown(name: str) -> tuple[Scan, np.ndarray, np.ndarray]:
        scan, prediction, labels = predicted(name)
        return scan, prediction.labels, labels

    evaluation = summarise([scored(name) for name in held_out], model.classes)
    facts: dict[str, Cell] = {
        # The folder above tells one `train` from another, and the rest of the path stays private.
        "Data": "/".join(dataset.path.resolve().parts[1:][-2:]),
        "Training cases": len(split.train),
        "Validation cases": len(split.validation),
        **_grids([*split.train, *split.validation]),
        **{f"Validation Dice, class {c.title}": c.metrics["dice"] for c in evaluation.classes.values()},
        "Network": plan.network,
        "Parameters": count_parameters(training.learner.network),
        "Steps": progress.step,
        "Seconds": round(training.budget.spent),
        "Device": str(training.learner.device),
    }
    steps = 0, progress.step
    curves = [
        Figure("Training loss", line_chart("Step", {"Loss": progress.history.losses}, steps)),
        Figure(
            "Validation Dice, before thresholds were tuned",
            line_chart("Step", {"Dice": progress.history.dice}, steps),
        ),
    ]
    methods = methods_paragraph(plan, model, split, progress.step, outcome.name)
    about_scores, *scores = evaluation_sections(evaluation, shown, methods)
    sections = [
        Facts("", facts),
        *(Paragraph("", note) for note in dataset.notes),
        Table("Plan", ["Choice", "Reason"], decisions(plan)),
        Gallery("Curves", curves),
        about_scores,
        Paragraph("", OPTIMISM),
        *scores,
    ]
    write_report(training.run.report, "Training", sections)
    summary = {"steps": progress.step, "seconds": round(training.budget.spent, 1), "weights": outcome.name}
    write_text(training.run.history, json.dumps(summary | progress.history.model_dump()) + "\n")
    return evaluation


def _grids(cases: Sequence[Case]) -> dict[str, Cell]:
    known: dict[str, list[Sequence[float]]] = {
        "Size": [c.shape for c in cases],
        "Spacing (mm)": [c.spacing for c in cases if c.spacing],
    }
    return {name: " × ".join(map(_span, zip(*grids, strict=True))) for name, grids in known.items() if grids}


def _span(values: Sequence[float]) -> str:
    low, high = (f"{value:.4g}" for value in (min(values), max(values)))
    return low if low == high else f"({low} to {high})"
