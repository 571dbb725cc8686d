"""The sections of a report that say how good a set of masks is."""

from collections.abc import Callable, Iterator

import numpy as np

from nestseg.metrics.summary import Evaluation
from nestseg.report.error_maps import LEGEND, outlines_and_errors
from nestseg.report.score_tables import case_counts, class_table, lesion_table, metric_names
from nestseg.report.sections import Cell, Figure, Gallery, Paragraph, Section, Table
from nestseg.scans import Scan

LoadCase = Callable[[str], tuple[Scan, np.ndarray, np.ndarray]]
"""From a case's name to its image, and its predicted and reference class indices."""

CASE_COLUMNS = ("dice", "iou", "sensitivity", "precision", "hd95", "surface_dice", "lesion_f1")


def evaluation_sections(evaluation: Evaluation, load: LoadCase | None = None) -> list[Section]:
    """Scores for each class, the table of cases and, with `load`, pictures of up to three cases."""
    sections: list[Section] = [
        Paragraph(
            "Scores",
            "Means are over cases, with 95% bootstrap intervals. Pooled scores add up the voxels or lesions "
            "of all cases first. The background is never averaged in. A case in which only one mask holds "
            "the class gets the worst score; one in which neither does is left out.",
        )
    ]
    for summary in evaluation.classes.values():
        sections += [class_table(evaluation, summary), Paragraph("", case_counts(summary))]
        sections.append(lesion_table(evaluation, summary))
    if load:
        sections += _examples(evaluation, load)
    return [*sections, _case_table(evaluation)]


def _case_table(evaluation: Evaluation) -> Table:
    names = metric_names(evaluation)
    rows: list[list[Cell]] = [
        [case.name, key, *map(scores.metrics.get, CASE_COLUMNS)]
        for case in evaluation.cases
        for key, scores in zip(evaluation.classes, case.classes, strict=True)
    ]
    return Table("Every case", ["Case", "Class", *(names[key] for key in CASE_COLUMNS)], rows, sortable=True)


def _examples(evaluation: Evaluation, load: LoadCase) -> Iterator[Section]:
    ranked = sorted((case.dice, case.name) for case in evaluation.cases if case.dice is not None)
    if not ranked:
        return
    yield Paragraph(
        "Best, median and worst",
        "Outlines show the reference in blue and the prediction in other colours. In the error maps, "
        f"{LEGEND}. A volume is shown by the axial slice with the most errors.",
    )
    ranks = {len(ranked) // 2: "Median", len(ranked) - 1: "Best", 0: "Worst" if ranked[1:] else "Only"}
    for rank in sorted(ranks, reverse=True):
        dice, name = ranked[rank]
        outlines, errors = outlines_and_errors(*load(name))
        caption = f"{ranks[rank]} case: {name}, Dice {dice:.3f}"
        yield Gallery("", [Figure(caption, outlines), Figure("Its errors", errors)])
