"""Score predicted masks against reference masks."""

import json
import logging
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from nestseg.datasets import DataOptions, MaskPairs, open_mask_pairs
from nestseg.datasets.pairing import match_names
from nestseg.errors import InputError, raise_together
from nestseg.files import write_csv, write_text
from nestseg.metrics.case import CaseScores, score_case
from nestseg.metrics.geometry import steps_of
from nestseg.metrics.summary import Evaluation, summarise
from nestseg.metrics.yardstick import Yardstick
from nestseg.outputs import OutputFolder
from nestseg.report.evaluation import evaluation_sections
from nestseg.report.headlines import headline
from nestseg.report.page import write_report
from nestseg.report.sections import Details
from nestseg.scans import Scan, align, find_scans, read
from nestseg.workflows.learned_cases import read_learned

logger = logging.getLogger(__name__)

FILES = CASES, SCORES, REPORT = "cases.csv", "scores.json", "report.html"
SOME_SPACINGS = "Only some masks state their spacing, so all distances are in pixels."


def evaluate(
    predicted: str | Path,
    reference: str | Path,
    *,
    out: str | Path | None = None,
    tolerance: float | str | None = None,
    images: str | Path | None = None,
    overwrite: bool = False,
    **data_options: Any,
) -> Evaluation:
    """Score every reference case. With `out`, also write cases.csv, scores.json and report.html there.

    `tolerance` is for surface Dice: a length such as "1.5um" or, as a number, millimetres where spacing is
    known and else pixels. `images` is a folder of the cases' images, for outline files and the report's
    pictures. `data_options` are those of `train`, such as `labels` and `group`.
    """
    predicted, reference = Path(predicted), Path(reference)
    outputs = None if out is None else _open_outputs(Path(out), reference, overwrite)
    pairs = open_mask_pairs(predicted, reference, DataOptions(**data_options))
    image_files = {} if images is None else _find_images(Path(images), pairs)

    spacings = [pairs.load(name).spacing for name in pairs.names]
    yardstick = Yardstick.suiting(spacings).with_tolerance(tolerance)
    notes = [*pairs.notes, *[SOME_SPACINGS] * (any(spacings) and not all(spacings))]
    if learned := read_learned(predicted if predicted.is_dir() else predicted.parent) & {*pairs.names}:
        notes.append(
            f"The model was trained on {len(learned):,} of these cases, such as {min(learned)}, so the scores "
            "are too high. Score cases that it has not seen."
        )
    cases = [_score(pairs, name, yardstick) for name in pairs.names]
    evaluation = summarise(cases, pairs.classes, knows_patients=pairs.knows_patients, notes=notes)
    for note in evaluation.notes:
        logger.info(note)

    if outputs:
        scores = evaluation.to_json()
        # The folders above these may be named after a patient.
        about = {"Predicted": predicted.resolve().name, "Reference": reference.resolve().name}
        about |= {f"Dice, class {c.title}": headline(scores, key) for key, c in evaluation.classes.items()}
        sections = evaluation_sections(evaluation, lambda name: _shown(pairs, name, image_files.get(name)))
        with outputs.writing(outputs.path / name for name in FILES):
            write_csv(outputs.path / CASES, *evaluation.case_table())
            write_text(outputs.path / SCORES, json.dumps(scores, indent=2, allow_nan=False) + "\n")
            write_report(outputs.path / REPORT, "Evaluation", [Details("", about), *sections])
        logger.info("Wrote %s, with %s and %s beside it.", outputs.path / REPORT, CASES, SCORES)
    return evaluation


def _open_outputs(out: Path, reference: Path, overwrite: bool) -> OutputFolder:
    targets = [out / name for name in FILES]
    if reference.resolve() in [target.resolve() for target in targets]:
        raise InputError(reference, "is an input, and the scores would replace it", "Choose another --out")

    def unrecorded() -> list[Path]:
        with suppress(OSError, ValueError, TypeError):
            if {"classes", "mean_dice", "tolerance"} <= set(json.loads((out / SCORES).read_bytes())):
                return targets
        return []

    outputs = OutputFolder(out, "evaluate", unrecorded)
    outputs.check(targets, overwrite)
    return outputs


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
        group=pairs.patients[name],
        predicted_objects=pair.predicted_objects,
        reference_objects=pair.reference_objects,
    )


def _shown(pairs: MaskPairs, name: str, image_file: Path | None) -> tuple[Scan, np.ndarray, np.ndarray]:
    """The case's image, or a blank one, and both masks on its grid."""
    pair = pairs.load(name)
    image = read(image_file) if image_file else pairs.image(name)
    image = image or replace(pair.grid, array=np.zeros_like(pair.reference))
    return image, align(replace(pair.grid, array=pair.predicted), image), align(pair.grid, image)
