"""Score predicted masks against reference masks."""

import json
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nestseg.datasets import DataOptions, Dataset, open_predictions
from nestseg.errors import InputError
from nestseg.files import write_csv, write_text
from nestseg.metrics.case import score_case
from nestseg.metrics.summary import Evaluation, summarise
from nestseg.metrics.tolerances import Tolerances
from nestseg.outputs import OutputFolder
from nestseg.report.evaluation import write_evaluation_report
from nestseg.scoring import tolerances_of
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
    pairs = open_predictions(
        predicted, reference, DataOptions(**data_options), Path(images) if images else None
    )
    dataset = pairs.dataset
    tolerances = tolerances_of(dataset).with_tolerance(tolerance)
    cases = [
        score_case(c.name, *pairs.read(c)[1:], tolerances=tolerances, group=c.group, patient=c.patient)
        for c in dataset.cases
    ]
    notes = [*dataset.notes, *_notes(dataset, tolerances, predicted)]
    evaluation = summarise(cases, dataset.classes, knows_patients=dataset.knows_patients, notes=notes)
    for note in evaluation.notes:
        logger.info(note)

    if outputs:
        scores = evaluation.to_json()
        # The folders above these may be named after a patient.
        about = {"Predicted": predicted.resolve().name, "Reference": reference.resolve().name}
        by_name = {case.name: case for case in dataset.cases}
        with outputs.together() as staging:
            write_csv(staging / CASES, *evaluation.case_table())
            write_text(staging / SCORES, json.dumps(scores, indent=2, allow_nan=False) + "\n")
            write_evaluation_report(
                staging / REPORT, about, evaluation, lambda name: pairs.read(by_name[name])
            )
        logger.info("Wrote %s, with %s and %s beside it.", outputs.path / REPORT, CASES, SCORES)
    return evaluation


def _open_outputs(out: Path, reference: Path, overwrite: bool) -> OutputFolder:
    targets = [out / name for name in FILES]
    if reference.resolve() in [target.resolve() for target in targets]:
        raise InputError(reference, "is an input, and the scores would replace it", "Choose another --out")
    outputs = OutputFolder(out, "evaluate")
    outputs.check(targets, overwrite)
    return outputs


def _notes(dataset: Dataset, tolerances: Tolerances, predicted: Path) -> Iterator[str]:
    if tolerances.unit == "px" and any(
        case.spacing and not case.has_nominal_spacing for case in dataset.cases
    ):
        yield "Only some masks state their spacing, so all distances are in pixels."
    names = {case.name for case in dataset.cases}
    if learned := read_learned(predicted if predicted.is_dir() else predicted.parent) & names:
        yield (
            f"The model was trained on {len(learned):,} of these cases, such as {min(learned)}, so the "
            "scores are too high. Score cases that it has not seen."
        )
