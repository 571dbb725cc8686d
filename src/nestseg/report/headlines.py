"""Each class's Dice in one line, with what it rests on."""

from collections.abc import Mapping
from typing import Any

from nestseg.metrics.intervals import LEAST_PATIENTS, Estimate
from nestseg.metrics.summary import class_title
from nestseg.report.sections import cell_text, counted


def headlines(scores: Mapping[str, Any], kind: str = "") -> list[str]:
    """A line for each class of `Evaluation.to_json()`. `kind` names the cases, such as "validation"."""
    titles = {key: class_title(key, own["name"]) for key, own in scores["classes"].items()}
    return [f"Class {title}: Dice {headline(scores, key, kind)}" for key, title in titles.items()]


def headline(scores: Mapping[str, Any], key: str, kind: str = "") -> str:
    """Such as "0.833 (0.305 to 0.964) on 60 cases of 3 patients"."""
    own = scores["classes"][key]
    if own["dice"]["mean"] is None:
        return "is undefined, as no mask holds the class"
    cases = counted(own["cases"], f"{kind} case".strip())
    if "patients" not in own:  # format version 1, whose intervals ignored patients
        return f"{own['dice']['mean']:.3f} on {cases}"
    line = f"{cell_text(Estimate(**own['dice']))} on {cases}"
    if scores["knows_patients"]:
        line += f" of {counted(own['patients'], 'patient')}"
    elif own["cases"] > 1:
        line += ", with no patients known"
    if scores["unlabelled_share"]:
        line += ", in labelled pixels only"
    if own["patients"] < LEAST_PATIENTS:
        values = f"{' and '.join(map(cell_text, own['dice_by_patient']))}; " * (own["patients"] > 1)
        line += f" ({values}too few for an interval)"
    return line
