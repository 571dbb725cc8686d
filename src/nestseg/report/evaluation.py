"""The sections of a report that say how good a set of masks is."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from nestseg.labels import MaskClass, Segmentation
from nestseg.metrics.intervals import DRAWS, LEAST_PATIENTS
from nestseg.metrics.lesions import FOUND_IOU
from nestseg.metrics.matching import MATCH_IOU
from nestseg.metrics.summary import Evaluation
from nestseg.report.error_maps import error_key, error_pictures
from nestseg.report.overlays import REFERENCE_COLOUR, UNLABELLED_COLOUR, class_key
from nestseg.report.page import write_report
from nestseg.report.plain_words import (
    headline_objects,
    in_plain_words,
    median_rank,
    ranked_cases,
    score_name,
    scored_cases,
)
from nestseg.report.score_tables import case_counts, case_table, class_tables, object_tables
from nestseg.report.sections import Cell, ColourKey, Details, Figure, Gallery, Paragraph, Section
from nestseg.scans import Scan
from nestseg.version import __version__

LoadCase = Callable[[str], tuple[Scan, Segmentation, Segmentation]]
"""From a case's name to its image, its prediction and its reference."""

WORST_DISTANCE = " and its HD95 was the grid's diagonal"
ABOUT_SCORES = (
    "Means are over cases, and never take in the background. Their 95% intervals go by patient, and allow "
    "for a failure that these patients did not happen to show, so few patients give a wide one. Pooled "
    "scores add up the voxels, lesions or objects of all cases first."
)


def write_evaluation_report(
    target: Path, about: Mapping[str, Cell], evaluation: Evaluation, load: LoadCase
) -> None:
    notes = " ".join(evaluation.notes)
    sections = [
        # Some notes, such as that the model has learned these cases, overturn the score.
        Details("", in_plain_words(evaluation) | ({"Bear in mind": notes} if notes else {})),
        *evaluation_sections(replace(evaluation, notes=()), load),
        Details("Folders", about),
        Paragraph("Methods", scoring_methods(evaluation)),
    ]
    write_report(target, "Evaluation", sections)


def evaluation_sections(evaluation: Evaluation, load: LoadCase) -> list[Section]:
    """Pictures of up to three cases, the scores of the objects and of each class, and the table of cases."""
    sections = [*_examples(evaluation, load), Paragraph("Scores", ABOUT_SCORES)]
    sections += [*(Paragraph("", note) for note in evaluation.notes), *object_tables(evaluation)]
    for summary in evaluation.classes.values():
        sections += [
            Paragraph(f"Class {summary.title}", case_counts(evaluation, summary)),
            *class_tables(evaluation, summary),
        ]
    return [*sections, case_table(evaluation)]


def scoring_methods(evaluation: Evaluation, kind: str = "") -> str:
    """How the scores were made, as a paper would say it. `kind` names the cases."""
    scores = [each for case in evaluation.cases for each in case.classes]
    has_shapes, tolerances = any("hd95" in each.metrics for each in scores), evaluation.tolerances
    sentences = {
        f"Predicted masks were compared with reference masks in {scored_cases(evaluation, kind)}, on the "
        f"reference's own grid, with nestseg {__version__}. Each foreground class was scored whole against "
        "all else, case by case, by the Dice coefficient and intersection over union (IoU).": True,
        "Outlines were scored by the 95th-percentile Hausdorff distance in the worse direction (HD95), "
        f"area-weighted surface Dice at a tolerance of {tolerances.spelled(tolerances.tolerance)}, and "
        "centreline Dice. Objects were the connected components, or the numbered ones where a mask had "
        f"numbers. A lesion counted as found at an IoU of at least {FOUND_IOU:g}, and object F1 matched "
        f"objects one to one at an IoU above {MATCH_IOU:g}.": has_shapes,
        "The same matches gave average precision, TP / (TP + FP + FN), and panoptic quality (Kirillov et "
        "al., 2019). The count error was a case's absolute error in the number of objects, as a share of the "
        "true number.": evaluation.objects,
        "Unlabelled pixels counted in no score.": evaluation.unlabelled_share,
        "A structure was not scored in cases where it had not been outlined.": any(
            each.empty == "unlabelled" for each in scores
        ),
        f"Where only one mask held a class, its Dice was 0{WORST_DISTANCE * has_shapes}; where neither did, "
        "the case was left out for that class. Recall covered only cases with something to find, and "
        "precision only those with something predicted. Scores are means over cases.": True,
        interval_methods(len(evaluation.cases), evaluation.patient_count, evaluation.knows_patients): True,
    }
    return " ".join(sentence for sentence, applies in sentences.items() if applies)


def interval_methods(cases: int, patients: int, knows_patients: bool) -> str:
    if patients < LEAST_PATIENTS:
        return f"The {'patients' if knows_patients else 'independent cases'} were too few for intervals."
    unknown = "groups of related cases" if patients < cases else "cases"
    over = "patients" if knows_patients else f"{unknown}, which were taken to be independent"
    return (
        f"The 95% intervals are from a Bayesian bootstrap over {over} ({DRAWS:,} draws), with one added "
        "observation that had the worst possible score in half of the draws and the best in the others."
    )


def _examples(evaluation: Evaluation, load: LoadCase) -> list[Section]:
    if not (ranked := ranked_cases(evaluation)):
        return []
    ranks = {median_rank(ranked): "Median", len(ranked) - 1: "Best", 0: "Worst" if ranked[1:] else "Only"}
    classes = [MaskClass(value=0), *(summary.mask_class for summary in evaluation.classes.values())]
    key, by_objects = (
        {"Reference": REFERENCE_COLOUR, **class_key(classes)},
        bool(headline_objects(evaluation)),
    )
    outlines, errors, has_images = [], [], False
    for rank in sorted(ranks, reverse=True):
        score, case = ranked[rank]
        image, predicted, reference = load(case.name)
        has_images |= bool(image.array.any())
        if reference.unlabelled is not None:
            key["Unlabelled (hatched)"] = UNLABELLED_COLOUR
        first, second = error_pictures(image, [predicted], reference, by_objects)
        view = ", in one frame" if image.has_time else ", in one axial slice" * image.is_volume
        caption = f"{ranks[rank]} case: {case.name}, {score_name(evaluation)} {score:.3f}"
        errors.append(Figure(caption, second))
        outlines.append(Figure(f"{case.name}{view}", first))
    remedy = "To see the images beneath the masks, give evaluate their folder with --images."
    return [
        ColourKey("Best, median and worst", "Errors", error_key(by_objects, len(evaluation.classes))),
        Gallery("", errors),
        ColourKey("", "Outlines", key),
        Gallery("", outlines),
        *[Paragraph("", remedy)] * (not has_images),
    ]
