"""Score predicted masks against reference masks."""

import json
import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from nestseg.datasets import DataOptions, MaskPairs, open_mask_pairs
from nestseg.errors import InputError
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
from nestseg.scans import Scan
from nestseg.workflows.learned_cases import read_learned

logger = logging.getLogger(__name__)

FILES = CASES, SCORES, REPORT = "cases.csv", "scores.json", "report.html"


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
    pairs = open_mask_pairs(
        predicted, reference, DataOptions(**data_options), Path(images) if images else None
    )

    yardstick = Yardstick.suiting(pairs.spacings).with_tolerance(tolerance)
    cases = [_score(pairs, name, yardstick) for name in pairs.names]
    notes = [*pairs.notes, *_notes(pairs, predicted)]
    evaluation = summarise(cases, pairs.classes, knows_patients=pairs.knows_patients, notes=notes)
    for note in evaluation.notes:
        logger.info(note)

    if outputs:
        scores = evaluation.to_json()
        # The folders above these may be named after a patient.
        about = {"Predicted": predicted.resolve().name, "Reference": reference.resolve().name}
        about |= {f"Dice, class {c.title}": headline(scores, key) for key, c in evaluation.classes.items()}
        sections = evaluation_sections(evaluation, partial(_shown, pairs))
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


def _score(pairs: MaskPairs, name: str, yardstick: Yardstick) -> CaseScores:
    pair = pairs.load(name)
    return score_case(
        name,
        pair.predicted,
        pair.reference,
        len(pairs.classes),
        steps_of(pair.grid),
        yardstick=yardstick,
        group=pairs.groups[name],
        patient=pairs.patients[name],
        undrawn=pair.undrawn,
        predicted_objects=pair.predicted_objects,
        reference_objects=pair.reference_objects,
    )


def _notes(pairs: MaskPairs, predicted: Path) -> Iterator[str]:
    if any(pairs.spacings) and not all(pairs.spacings):
        yield "Only some masks state their spacing, so all distances are in pixels."
    if learned := read_learned(predicted if predicted.is_dir() else predicted.parent) & {*pairs.names}:
        yield (
            f"The model was trained on {len(learned):,} of these cases, such as {min(learned)}, so the "
            "scores are too high. Score cases that it has not seen."
        )


def _shown(pairs: MaskPairs, name: str) -> tuple[Scan, np.ndarray, np.ndarray]:
    """The case's image, or a blank one, and both masks on its grid."""
    pair = pairs.load(name)
    image = pairs.image(name) or replace(pair.grid, array=np.zeros_like(pair.reference))
    return image, pair.predicted, pair.reference
