"""The sections of a report that say how good a set of masks is."""

from collections.abc import Callable
from importlib.metadata import version

import numpy as np

from nestseg.metrics.intervals import DRAWS
from nestseg.metrics.lesions import FOUND_IOU, MATCH_IOU
from nestseg.metrics.summary import Evaluation
from nestseg.report.error_maps import LEGEND, outlines_and_errors
from nestseg.report.score_tables import case_counts, class_table, lesion_table, metric_names
from nestseg.report.sections import Cell, Figure, Gallery, Paragraph, Section, Table
from nestseg.scans import Scan

LoadCase = Callable[[str], tuple[Scan, np.ndarray, np.ndarray]]
"""From a case's name to its image, and its predicted and reference class indices."""

CASE_COLUMNS = ("dice", "iou", "sensitivity", "precision", "hd95", "surface_dice", "lesion_f1")
FEW_CASES = 10


def evaluation_sections(
    evaluation: Evaluation, load: LoadCase | None = None, training_methods: str = ""
) -> list[Section]:
    """Scores for each class, pictures of up to three cases with `load`, the table of cases, and methods."""
    caution = f" From fewer than {FEW_CASES} cases, as here, the intervals come out too narrow."
    sections: list[Section] = [
        Paragraph(
            "Scores",
            "Means are over cases, with 95% bootstrap intervals. Pooled scores add up the voxels or lesions "
            "of all cases first. The background is never averaged in. A case in which only one mask holds "
            "the class gets the worst score; one in which neither does is left out."
            + (caution if len(evaluation.cases) < FEW_CASES else ""),
        )
    ]
    for summary in evaluation.classes.values():
        sections += [class_table(evaluation, summary), Paragraph("", case_counts(summary))]
        sections.append(lesion_table(evaluation, summary))
    if load:
        sections += _examples(evaluation, load)
    methods = f"{training_methods} {scoring_methods(evaluation)}".strip()
    return [*sections, _case_table(evaluation), Paragraph("Methods", methods)]


def scoring_methods(evaluation: Evaluation) -> str:
    """How the scores were made, as a paper would say it."""
    count = len(evaluation.cases)
    return (
        f"Predicted masks were compared with reference masks in {count:,} case{'s' * (count > 1)}, on the "
        f"reference's own grid, with nestseg {version('nestseg')}. Each foreground class was scored against "
        "all others, case by case, by the Dice coefficient, intersection over union (IoU), the "
        "95th-percentile Hausdorff distance in the worse direction (HD95), surface Dice at a tolerance of "
        f"{evaluation.yardstick.tolerance:g}, and centreline Dice. Objects were the connected "
        "components, or the numbered ones where a mask had numbers. A lesion counted as found at an IoU of "
        f"at least {FOUND_IOU:g}, and object F1 matched objects one to one at an IoU of at least "
        f"{MATCH_IOU:g}. Where only one mask held a class, its overlap scores were 0 and its HD95 was the "
        "grid's diagonal; where neither did, the case was left out for that class. Scores are means over "
        f"cases, with 95% percentile bootstrap intervals from {DRAWS:,} resamples of the cases."
    )


def _case_table(evaluation: Evaluation) -> Table:
    names = metric_names(evaluation)
    rows: list[list[Cell]] = [
        [case.name, key, *map(scores.metrics.get, CASE_COLUMNS)]
        for case in evaluation.cases
        for key, scores in zip(evaluation.classes, case.classes, strict=True)
    ]
    return Table("Every case", ["Case", "Class", *(names[key] for key in CASE_COLUMNS)], rows, sortable=True)


def _examples(evaluation: Evaluation, load: LoadCase) -> list[Section]:
    ranked = sorted((case.dice, case.name) for case in evaluation.cases if case.dice is not None)
    if not ranked:
        return []
    ranks = {len(ranked) // 2: "Median", len(ranked) - 1: "Best", 0: "Worst" if ranked[1:] else "Only"}
    galleries, has_images = [], False
    for rank in sorted(ranks, reverse=True):
        dice, name = ranked[rank]
        image, predicted, reference = load(name)
        has_images |= bool(image.array.any())
        outlines, errors = outlines_and_errors(image, predicted, reference)
        caption = f"{ranks[rank]} case: {name}, Dice {dice:.3f}"
        where = ", in the axial slice that has the most" if image.is_volume else ""
        galleries.append(Gallery("", [Figure(caption, outlines), Figure(f"Its errors{where}", errors)]))
    legend = (
        "Outlines show the reference in blue and the prediction in other colours. In the error maps, "
        f"{LEGEND}."
    )
    remedy = (
        "" if has_images else " To see the images beneath them, give evaluate their folder with --images."
    )
    return [Paragraph("Best, median and worst", legend + remedy), *galleries]
