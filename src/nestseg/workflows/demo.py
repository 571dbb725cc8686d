"""The whole job on a synthetic data set: make it, train, predict, score, and draw the result."""

import itertools
from pathlib import Path
from typing import NamedTuple

from nestseg.datasets import DataOptions, open_predictions
from nestseg.datasets.synthetic import write_synthetic
from nestseg.errors import InputError
from nestseg.files import replacing
from nestseg.metrics.summary import Evaluation
from nestseg.report.contact_sheet import contact_sheet
from nestseg.report.overlays import overlay
from nestseg.training.run import Callback
from nestseg.workflows.evaluate import evaluate
from nestseg.workflows.predict import predict
from nestseg.workflows.train import train

TRAINING_CASES, TEST_CASES = 80, 12


class Demo(NamedTuple):
    evaluation: Evaluation
    picture: Path
    report: Path


def demo(out: Path | None = None, time: str = "40s", callback: Callback | None = None) -> Demo:
    out = out or _unused_folder()
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(out, "is not an empty folder", "Choose another --out")
    write_synthetic(out / "train", TRAINING_CASES, seed=0)
    write_synthetic(out / "test", TEST_CASES, seed=1)
    run = train(out / "train", out / "run", time=time, encoder="none", callback=callback)
    predict(run, out / "test" / "images", out / "predicted")
    evaluation = evaluate(out / "predicted", out / "test", out=out / "scores")

    found, tiles = open_predictions(out / "predicted", out / "test", DataOptions()), []
    for case, scores in zip(found.dataset.cases, evaluation.cases, strict=True):
        image, predicted, reference = found.read(case)
        tiles.append((f"{case.name}: Dice {scores.dice:.2f}", overlay(image, predicted, reference)))
    with replacing(out / "overlay.png") as partial:
        contact_sheet(tiles).save(partial)
    return Demo(evaluation, out / "overlay.png", out / "scores" / "report.html")


def _unused_folder() -> Path:
    names = itertools.chain(["nestseg-demo"], (f"nestseg-demo-{number}" for number in itertools.count(2)))
    return next(Path(name) for name in names if not Path(name).exists())
