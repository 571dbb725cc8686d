"""Score predicted masks against reference masks."""

import json
import logging
import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from nestseg.datasets import DataOptions, MaskPairs, open_mask_pairs
from nestseg.datasets.pairing import match_names
from nestseg.errors import InputError, raise_together
from nestseg.files import refuse_to_overwrite, write_csv, write_text
from nestseg.metrics.case import CaseScores, score_case
from nestseg.metrics.geometry import steps_of
from nestseg.metrics.summary import Evaluation, summarise
from nestseg.metrics.yardstick import Yardstick
from nestseg.report.evaluation import evaluation_sections
from nestseg.report.page import write_report
from nestseg.report.sections import Facts
from nestseg.scans import Scan, align, find_scans, read

logger = logging.getLogger(__name__)

CASES, SCORES, REPORT = "cases.csv", "scores.json", "report.html"


def evaluate(
    predicted: str | Path,
    reference: str | Path,
    *,
    out: str | Path | None = None,
    labels: str | None = None,
    instances: bool | None = None,
    tolerance: float | None = None,
    images: str | Path | None = None,
    overwrite: bool = False,
) -> Evaluation:
    """Score every reference case. With `out`, also write cases.csv, scores.json and report.html there.

    `tolerance` is for surface Dice, in millimetres where spacing is known and else in pixels.
    `images` is a folder of the cases' images, for the report's pictures.
    """
    predicted, reference = Path(predicted), Path(reference)
    if tolerance is not None and not 0 <= tolerance < math.inf:
        raise InputError(f"--tolerance {tolerance}", "is not a distance", "Give a number of 0 or more")
    if out is not None:
        _check_out(Path(out), reference, overwrite)
    pairs = open_mask_pairs(predicted, reference, DataOptions(labels=labels, instances=instances))
    image_files = {} if images is None else _find_images(Path(images), pairs)
    for note in pairs.notes:
        logger.info(note)

    yardstick = Yardstick.suiting(pairs.load(name).spacing for name in pairs.names)
    yardstick = yardstick if tolerance is None else replace(yardstick, tolerance=tolerance)
    cases = [_score(pairs, name, yardstick) for name in pairs.names]
    evaluation = summarise(cases, pairs.classes, notes=pairs.notes)

    if out is not None:
        about = Facts("", {"Predicted": str(predicted), "Reference": str(reference), "Cases": len(cases)})
        sections = evaluation_sections(evaluation, lambda name: _shown(pairs, name, image_files.get(name)))
        write_csv(Path(out, CASES), *evaluation.case_table())
        write_text(Path(out, SCORES), json.dumps(evaluation.to_json(), indent=2, allow_nan=False) + "\n")
        write_report(Path(out, REPORT), "Evaluation", [about, *sections])
        logger.info("Wrote %s, with %s and %s beside it.", Path(out, REPORT), CASES, SCORES)
    return evaluation


def _check_out(out: Path, reference: Path, overwrite: bool) -> None:
    targets = [out / name for name in (CASES, SCORES, REPORT)]
    if out.exists() and not out.is_dir():
        raise InputError(out, "is a file", "Give --out a folder")
    if reference.resolve() in [target.resolve() for target in targets]:
        raise InputError(reference, "is an input, and the scores would replace it", "Choose another --out")
    if not overwrite:
        refuse_to_overwrite(targets)


def _find_images(folder: Path, pairs: MaskPairs) -> dict[str, Path]:
    # A scan's own name has lost any channel number, so match on that and not on its file's.
    files = {Path(f"{scan.name}.png"): scan.paths[0] for scan in find_scans([folder])}
    matched, _ = match_names(pairs.names, files)
    raise_together(
        InputError(folder, f"holds no image for the case {name}", "Add it, or leave out --images")
        for name, found in matched.items()
        if not found
    )
    return {name: files[found[0]] for name, found in matched.items()}


def _score(pairs: MaskPairs, name: str, yardstick: Yardstick) -> CaseScores:
    pair = pairs.load(name)
    return score_case(
        name,
        pair.predicted,
        pair.reference,
        len(pairs.classes),
        steps_of(pair.grid),
        yardstick=yardstick,
        predicted_objects=pair.predicted_objects,
        reference_objects=pair.reference_objects,
    )


def _shown(pairs: MaskPairs, name: str, image_file: Path | None) -> tuple[Scan, np.ndarray, np.ndarray]:
    """The case's image, or a blank one, and both masks on its grid."""
    pair = pairs.load(name)
    image = read(image_file) if image_file else pairs.image(name)
    image = image or replace(pair.grid, array=np.zeros_like(pair.reference))
    return image, align(replace(pair.grid, array=pair.predicted), image), align(pair.grid, image)
