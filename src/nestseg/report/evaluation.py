"""The sections of a report that say how good a set of masks is."""

from collections.abc import Callable

import numpy as np

from nestseg.labels import UNLABELLED, MaskClass
from nestseg.metrics.intervals import DRAWS, LEAST_PATIENTS
from nestseg.metrics.lesions import FOUND_IOU, MATCH_IOU
from nestseg.metrics.summary import Evaluation
from nestseg.report.error_maps import ERROR_KEY, outlines_and_errors
from nestseg.report.overlays import REFERENCE_COLOUR, UNLABELLED_COLOUR, class_key
from nestseg.report.score_tables import case_counts, class_tables, metric_names, readable
from nestseg.report.sections import Cell, ColourKey, Figure, Gallery, Paragraph, Section, Table, counted
from nestseg.scans import Scan
from nestseg.version import __version__

LoadCase = Callable[[str], tuple[Scan, np.ndarray, np.ndarray]]
"""From a case's name to its image, and its predicted and reference class indices."""

WORST_DISTANCE = " and its HD95 was the grid's diagonal"
CASE_COLUMNS = ("dice", "iou", "sensitivity", "precision", "hd95", "surface_dice", "lesion_f1")


def evaluation_sections(
    evaluation: Evaluation, load: LoadCase | None = None, training_methods: str = ""
) -> list[Section]:
    """Scores for each class, pictures of up to three cases with `load`, the table of cases, and methods."""
    sections: list[Section] = [
        Paragraph(
            "Scores",
            "Means are over cases, and never take in the background. Their 95% intervals go by patient, and "
            "allow for a failure that these patients did not happen to show, so few patients give a wide "
            "one. Pooled scores add up the voxels or lesions of all cases first.",
        ),
        *(Paragraph("", note) for note in evaluation.notes),
    ]
    for summary in evaluation.classes.values():
        sections += [
            Paragraph(f"Class {summary.title}", case_counts(evaluation, summary)),
            *class_tables(evaluation, summary),
        ]
    if load:
        sections += _examples(evaluation, load)
    methods = f"{training_methods} {scoring_methods(evaluation)}".strip()
    return [*sections, _case_table(evaluation), Paragraph("Methods", methods)]


def scoring_methods(evaluation: Evaluation) -> str:
    """How the scores were made, as a paper would say it."""
    cases, patients = counted(len(evaluation.cases), "case"), evaluation.patient_count
    cases += f" of {counted(patients, 'patient')}" if evaluation.knows_patients else ""
    scores = [each for case in evaluation.cases for each in case.classes]
    has_shapes, yardstick = any("hd95" in each.metrics for each in scores), evaluation.yardstick
    sentences = {
        f"Predicted masks were compared with reference masks in {cases}, on the reference's own grid, with "
        f"nestseg {__version__}. Each foreground class was scored against all others, case by case, "
        "by the Dice coefficient and intersection over union (IoU).": True,
        "Outlines were scored by the 95th-percentile Hausdorff distance in the worse direction (HD95), "
        f"area-weighted surface Dice at a tolerance of {yardstick.spelled(yardstick.tolerance)}, and "
        "centreline Dice. Objects were the connected components, or the numbered ones where a mask had "
        f"numbers. A lesion counted as found at an IoU of at least {FOUND_IOU:g}, and object F1 matched "
        f"objects one to one at an IoU of at least {MATCH_IOU:g}.": has_shapes,
        "Unlabelled pixels counted in no score.": evaluation.unlabelled_share,
        "A structure was not scored in cases where it had not been outlined.": any(
            each.empty == "unlabelled" for each in scores
        ),
        f"Where only one mask held a class, its Dice was 0{WORST_DISTANCE * has_shapes}; where neither did, "
        "the case was left out for that class. Recall covered only cases with something to find, and "
        "precision only those with something predicted. Scores are means over cases.": True,
        interval_methods(patients, evaluation.knows_patients): True,
    }
    return " ".join(sentence for sentence, applies in sentences.items() if applies)


def interval_methods(patients: int, knows_patients: bool) -> str:
    if patients < LEAST_PATIENTS:
        return "The patients were too few for intervals."
    over = "patients" if knows_patients else "cases, which were taken to be independent"
    return (
        f"The 95% intervals are from a Bayesian bootstrap over {over} ({DRAWS:,} draws), with one added "
        "observation that had the worst possible score in half of the draws and the best in the others."
    )


def _case_table(evaluation: Evaluation) -> Table:
    names, yardstick = metric_names(evaluation.yardstick), evaluation.yardstick
    patients = evaluation.patients
    rows: list[list[Cell]] = [
        [
            case.name,
            *[patients.get(case.name)] * evaluation.knows_patients,
            summary.title,
            *(readable(key, scores.metrics.get(key), yardstick) for key in CASE_COLUMNS),
        ]
        for case in evaluation.cases
        for summary, scores in zip(evaluation.classes.values(), case.classes, strict=True)
    ]
    header = [
        "Case",
        *["Patient"] * evaluation.knows_patients,
        "Class",
        *map(names.__getitem__, CASE_COLUMNS),
    ]
    return Table("Every case", header, rows, sortable=True)


def _examples(evaluation: Evaluation, load: LoadCase) -> list[Section]:
    ranked = sorted((c for c in evaluation.cases if c.dice is not None), key=lambda c: (c.dice, c.name))
    if not ranked:
        return []
    ranks = {len(ranked) // 2: "Median", len(ranked) - 1: "Best", 0: "Worst" if ranked[1:] else "Only"}
    classes = [MaskClass(value=0), *(summary.mask_class for summary in evaluation.classes.values())]
    galleries, has_images, key = [], False, {"Reference": REFERENCE_COLOUR, **class_key(classes)}
    for rank in sorted(ranks, reverse=True):
        case = ranked[rank]
        image, predicted, reference = load(case.name)
        if undrawn := [at for at, each in enumerate(case.classes, 1) if each.empty == "unlabelled"]:
            reference = np.where(np.isin(predicted, undrawn) & (reference == 0), UNLABELLED, reference)
        has_images |= bool(image.array.any())
        if (reference == UNLABELLED).any():
            key["Unlabelled (hatched)"] = UNLABELLED_COLOUR
        outlines, errors = outlines_and_errors(image, predicted, reference)
        caption = f"{ranks[rank]} case: {case.name}, Dice {case.dice:.3f}"
        where = ", in one axial slice" if image.is_volume else ""
        galleries.append(Gallery("", [Figure(caption, outlines), Figure(f"Its errors{where}", errors)]))
    remedy = "To see the images beneath the masks, give evaluate their folder with --images."
    return [
        ColourKey("Best, median and worst", "Outlines", key),
        ColourKey("", "Errors", ERROR_KEY),
        *[Paragraph("", remedy)] * (not has_images),
        *galleries,
    ]
