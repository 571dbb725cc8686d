"""An evaluation as tables, for the page and the terminal alike."""

from nestseg.metrics.case import METRICS
from nestseg.metrics.summary import ClassSummary, Evaluation
from nestseg.report.sections import Cell, Table


def metric_names(evaluation: Evaluation) -> dict[str, str]:
    return METRICS | {
        "hd95": f"HD95 ({evaluation.unit})",
        "surface_dice": f"Surface Dice at {evaluation.yardstick.tolerance:g} {evaluation.unit}",
    }


def class_table(evaluation: Evaluation, summary: ClassSummary) -> Table:
    objects, lesions = summary.objects, summary.lesions["all"]
    pooled = summary.pooled | {
        "lesion_precision": lesions.precision,
        "lesion_recall": lesions.recall,
        "lesion_f1": lesions.f1,
        "object_f1": objects.f1,
    }
    rows: list[list[Cell]] = [
        [name, summary.metrics[key], pooled.get(key)] for key, name in metric_names(evaluation).items()
    ]
    if summary.empty["reference"]:
        rows.insert(1, ["Dice where present", summary.where_present["dice"], None])
    return Table(f"Class {summary.title}", ["Score", "Mean (95% interval)", "Pooled"], rows)


def lesion_table(evaluation: Evaluation, summary: ClassSummary) -> Table:
    sizes = {"small": "Under 10", "medium": "10 to 20", "large": "20 or more"}
    rows: list[list[Cell]] = [
        [sizes[size], d.reference, d.found, d.predicted - d.correct, d.recall, d.precision, d.f1]
        for size, d in summary.lesions.items()
        if size in sizes
    ]
    header = [f"Size ({evaluation.unit})", "Lesions", "Found", "False", "Recall", "Precision", "F1"]
    return Table("", header, rows)


def case_counts(summary: ClassSummary) -> str:
    """Which cases the means cover."""
    remarks = {
        "prediction": "Missed altogether",
        "reference": "Predicted where the reference is empty",
        "both": "Left out, as both masks are empty",
    }
    said = [f"{remark}: {summary.empty[which]}." for which, remark in remarks.items() if summary.empty[which]]
    return " ".join([f"Cases scored: {summary.scored}.", *said])
