"""The main scores, each in one line, with what it rests on."""

from collections.abc import Mapping, Sequence
from typing import Any

from nestseg.metrics.case import OBJECT_METRICS
from nestseg.metrics.intervals import LEAST_PATIENTS, Estimate
from nestseg.metrics.matching import Matches
from nestseg.metrics.summary import class_title
from nestseg.report.sections import cell_text, counted

Scores = Mapping[str, Any]
"""As `Evaluation.to_json()` gives them."""


def headlines(scores: Scores, kind: str = "") -> list[str]:
    """A line for each class. `kind` names the cases, such as "validation".

    Where the references tell objects apart, those come first: Dice cannot tell many cells from one.
    """
    titles = {key: class_title(key, own["name"]) for key, own in scores["classes"].items()}
    if not (objects := scores.get("objects", {})).get("is_headline"):
        return [f"Class {title}: Dice {headline(scores, key, kind)}" for key, title in titles.items()]
    f1 = _supported(Estimate(**scores["object_f1"]), objects["cases"], objects["f1_by_patient"], scores, kind)
    means = {key: scores[key]["mean"] for key in OBJECT_METRICS}
    lines = [f"Object F1 {f1}", f"Count error {means['count_error']:.1%} a case: {_objects(objects, means)}"]
    for key, title in titles.items():
        own = scores["classes"][key]
        # A case may hold few objects of a class, or none.
        pooled = Matches(**{name: own["objects"][name] for name in vars(Matches())}).scores()
        if len(titles) > 1 and pooled:
            f1, dice = cell_text(pooled["object_f1"]), cell_text(own["dice"]["mean"])
            lines.append(
                f"Class {title}: pooled object F1 {f1}; {_objects(own['objects'], pooled)}; mean Dice {dice}"
            )
        else:
            lines.append(f"Class {title}, with its objects as one area: Dice {headline(scores, key, kind)}")
    return lines


def headline(scores: Scores, key: str, kind: str = "") -> str:
    """A class's Dice, such as "0.833 (0.305 to 0.964) on 60 cases of 3 patients"."""
    own = scores["classes"][key]
    if own["dice"]["mean"] is None:
        return "is undefined, as no mask holds the class"
    if "patients" not in own:  # format version 1, whose intervals ignored patients
        return f"{own['dice']['mean']:.3f} on {counted(own['cases'], f'{kind} case'.strip())}"
    return _supported(Estimate(**own["dice"]), own["cases"], own["dice_by_patient"], scores, kind)


def _objects(counts: Scores, scores: Scores) -> str:
    return (
        f"{counted(counts['predicted'], 'object')} for {counts['reference']:,} in all; average precision "
        f"{scores['average_precision']:.3f}; panoptic quality {scores['panoptic_quality']:.3f}"
    )


def _supported(score: Estimate, cases: int, by_patient: Sequence[float], scores: Scores, kind: str) -> str:
    line = f"{cell_text(score)} on {counted(cases, f'{kind} case'.strip())}"
    if scores["knows_patients"]:
        line += f" of {counted(len(by_patient), 'patient')}"
    elif cases > 1:
        line += ", with no patients known"
    if scores["unlabelled_share"]:
        line += ", in labelled pixels only"
    if len(by_patient) < LEAST_PATIENTS:
        values = f"{' and '.join(map(cell_text, by_patient))}; " * (len(by_patient) > 1)
        line += f" ({values}too few for an interval)"
    return line
