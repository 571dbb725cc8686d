"""An evaluation as tables, for the page and the terminal alike."""

from nestseg.metrics.case import METRICS, object_scores
from nestseg.metrics.intervals import LEAST_PATIENTS, Estimate
from nestseg.metrics.summary import ClassSummary, Evaluation
from nestseg.metrics.yardstick import Yardstick
from nestseg.report.headlines import headline
from nestseg.report.sections import Cell, Table


def metric_names(yardstick: Yardstick) -> dict[str, str]:
    return METRICS | {
        "hd95": f"HD95 ({yardstick.readable[0]})",
        "surface_dice": f"Surface Dice at {yardstick.spelled(yardstick.tolerance)}",
    }


def readable(key: str, score: Estimate | float | None, yardstick: Yardstick) -> Cell:
    """A score in the unit that `metric_names` gives it."""
    factor = yardstick.readable[1] if key == "hd95" else 1
    if isinstance(score, Estimate):
        return Estimate(*(value and value * factor for value in score))
    return score and score * factor


def class_tables(evaluation: Evaluation, summary: ClassSummary) -> list[Table]:
    """The scores, and the lesions by size. A class that no mask holds has neither."""
    tables = [_score_table(evaluation, summary), _lesion_table(evaluation, summary)]
    return [table for table in tables if table.rows]


def _score_table(evaluation: Evaluation, summary: ClassSummary) -> Table:
    pooled = summary.pooled | object_scores(summary.lesions["all"], summary.objects)
    rows: list[list[Cell]] = [
        [name, readable(key, summary.metrics[key], evaluation.yardstick), pooled.get(key)]
        for key, name in metric_names(evaluation.yardstick).items()
        if summary.metrics[key].mean is not None
    ]
    if summary.empty["reference"]:
        rows.insert(1, ["Dice where present", summary.where_present["dice"], None])
    mean = "Mean" if len(summary.patient_dice) < LEAST_PATIENTS else "Mean (95% interval)"
    return Table("", ["Score", mean, "Pooled"], rows)


def _lesion_table(evaluation: Evaluation, summary: ClassSummary) -> Table:
    unit, factor = evaluation.yardstick.readable
    medium, large = (f"{size * factor:.4g}" for size in evaluation.yardstick.lesion_sizes)
    sizes = {"small": f"Under {medium}", "medium": f"{medium} to {large}", "large": f"{large} or more"}
    rows: list[list[Cell]] = [
        [sizes[size], d.reference, d.found, d.predicted - d.correct, d.recall, d.precision, d.f1]
        for size, d in summary.lesions.items()
        if size in sizes and summary.lesions["all"].f1 is not None
    ]
    return Table("", [f"Size ({unit})", "Lesions", "Found", "False", "Recall", "Precision", "F1"], rows)


def case_counts(evaluation: Evaluation, summary: ClassSummary) -> str:
    """The Dice, and which cases it covers."""
    remarks = {
        "prediction": "Missed altogether",
        "reference": "Predicted where the reference is empty",
        "both": "Left out, as both masks are empty",
        "unlabelled": "Left out, as nobody labelled it",
    }
    counts = summary.empty | {"unlabelled": summary.unlabelled}
    said = [f"{remark}: {counts[which]}." for which, remark in remarks.items() if counts[which]]
    return " ".join([f"Dice {headline(evaluation.to_json(), summary.mask_class.key)}.", *said])
