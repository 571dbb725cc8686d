"""An evaluation as tables, for the page and the terminal alike."""

from nestseg.metrics.case import METRICS, OBJECT_METRICS
from nestseg.metrics.intervals import LEAST_PATIENTS, Estimate
from nestseg.metrics.summary import ClassSummary, Evaluation
from nestseg.metrics.tolerances import Tolerances
from nestseg.report.headlines import headline
from nestseg.report.plain_words import headline_objects
from nestseg.report.sections import Cell, Table

AREA_COLUMNS = ("dice", "iou", "sensitivity", "precision", "hd95", "surface_dice", "lesion_f1")
COUNT_COLUMNS = ("reference", "predicted", "found", "merged", "split", "missed", "false")


def metric_names(tolerances: Tolerances) -> dict[str, str]:
    return METRICS | {
        "hd95": f"HD95 ({tolerances.readable[0]})",
        "surface_dice": f"Surface Dice at {tolerances.spelled(tolerances.tolerance)}",
    }


def readable(key: str, score: Estimate | float | None, tolerances: Tolerances) -> Cell:
    """A score in the unit that `metric_names` gives it."""
    factor = tolerances.readable[1] if key == "hd95" else 1
    if isinstance(score, Estimate):
        return Estimate(*(value and value * factor for value in score))
    return score and score * factor


def object_tables(evaluation: Evaluation) -> list[Table]:
    """The scores of all objects, whatever their classes, and what became of them, by class too."""
    if not (objects := evaluation.objects):
        return []
    pooled = objects.pooled.scores()
    scores: list[list[Cell]] = [
        [name, objects.metrics[key], pooled[key]] for key, name in OBJECT_METRICS.items()
    ]
    by_class = {f"Class {each.title}": each.objects for each in evaluation.classes.values()}
    totals = {"All": objects.pooled} | (by_class if len(by_class) > 1 else {})
    counts = [[name, *(getattr(own, key) for key in COUNT_COLUMNS), own.f1] for name, own in totals.items()]
    return [
        Table("Objects", ["Score", _mean(len(objects.patient_f1)), "Pooled"], scores),
        Table("", ["Objects", *map(str.capitalize, COUNT_COLUMNS), "Pooled F1"], counts),
    ]


def case_table(evaluation: Evaluation) -> Table:
    names, tolerances, patients = (
        metric_names(evaluation.tolerances),
        evaluation.tolerances,
        evaluation.patients,
    )
    by_objects = headline_objects(evaluation)
    keys, counts = ((*OBJECT_METRICS, "dice"), COUNT_COLUMNS[:2]) if by_objects else (AREA_COLUMNS, ())
    rows: list[list[Cell]] = [
        [
            case.name,
            *[patients.get(case.name)] * bool(patients),
            summary.title,
            *(getattr(scores.objects, key) for key in counts),
            *(readable(key, scores.metrics.get(key), tolerances) for key in keys),
        ]
        for case in evaluation.cases
        for summary, scores in zip(evaluation.classes.values(), case.classes, strict=True)
    ]
    header = ["Case", *["Patient"] * bool(patients), "Class", *map(str.capitalize, counts)]
    return Table("Every case", [*header, *map(names.__getitem__, keys)], rows, sortable=True)


def class_tables(evaluation: Evaluation, summary: ClassSummary) -> list[Table]:
    """The scores, and the lesions by size. A class that no mask holds has neither."""
    tables = [_score_table(evaluation, summary), _lesion_table(evaluation, summary)]
    return [table for table in tables if table.rows]


def _score_table(evaluation: Evaluation, summary: ClassSummary) -> Table:
    pooled = summary.pooled | summary.lesions["all"].scores() | summary.objects.scores()
    rows: list[list[Cell]] = [
        [name, readable(key, summary.metrics[key], evaluation.tolerances), pooled.get(key)]
        for key, name in metric_names(evaluation.tolerances).items()
        if summary.metrics[key].mean is not None
        and (evaluation.objects or key == "object_f1" or key not in OBJECT_METRICS)
    ]
    if summary.empty["reference"]:
        rows.insert(1, ["Dice where present", summary.where_present["dice"], None])
    return Table("", ["Score", _mean(len(summary.patient_dice)), "Pooled"], rows)


def _mean(patients: int) -> str:
    return "Mean" if patients < LEAST_PATIENTS else "Mean (95% interval)"


def _lesion_table(evaluation: Evaluation, summary: ClassSummary) -> Table:
    unit, factor = evaluation.tolerances.readable
    medium, large = (f"{size * factor:.4g}" for size in evaluation.tolerances.lesion_sizes)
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
