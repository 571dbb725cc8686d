"""From files through training to tables, on synthetic pictures: nothing of a segmentation is lost."""

import csv
import json

import numpy as np
import pytest
from inference.test_targets import packed
from PIL import Image
from skimage.segmentation import find_boundaries

import nestseg

QUICK = {"encoder": "none", "width": 16, "batch": 4, "learning_rate": 0.01, "checks": 1}


def save(path, array):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(array).save(path)


def noisy(values, seed):
    return np.random.default_rng(seed).normal(values, 6).clip(0, 255).astype(np.uint8)


def rows(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def test_a_cup_and_its_disc_are_learned_written_scored_and_measured_whole(tmp_path):
    for at, centre in enumerate(np.random.default_rng(0).uniform(24, 40, (10, 2))):
        radius = np.hypot(*(np.indices((64, 64)).T - centre).T)
        save(tmp_path / f"data/images/eye{at}.png", noisy(40 + 80 * (radius < 20) + 80 * (radius < 14), at))
        for name, most in ("disc", 20), ("cup", 14):
            save(tmp_path / f"data/masks/eye{at}/{name}.png", np.uint8(255 * (radius < most)))
    run = nestseg.train(tmp_path / "data", tmp_path / "run", steps=80, **QUICK)
    assert all(each["dice"]["mean"] > 0.9 for each in run.validation["classes"].values())
    nestseg.predict(run, tmp_path / "data/images", tmp_path / "out")
    scores = nestseg.evaluate(tmp_path / "out", tmp_path / "data", labels="disc").to_json()
    assert scores["mean_dice"] > 0.9
    found = nestseg.load(run).analyse(tmp_path / "data/images/eye0.png").segmentation
    cup, disc = (found.mask(index) for index in (1, 2))
    assert cup.sum() / disc.sum() == pytest.approx(14**2 / 20**2, abs=0.08)
    assert np.array_equal(np.array(Image.open(tmp_path / "out/classes/eye0/disc.png")) > 0, disc)


def test_a_monolayer_of_two_kinds_is_planned_scored_and_counted_cell_by_cell(tmp_path):
    for at in range(8):
        cells = packed((112, 112), at, step=16)
        kinds = np.random.default_rng(at).integers(1, 3, cells.max() + 1).astype(np.uint8)[cells]
        save(
            tmp_path / f"data/images/well{at}.png",
            noisy(np.where(find_boundaries(cells), 20, 100 * kinds), at),
        )
        save(tmp_path / f"data/masks/well{at}.png", cells.astype(np.uint16))
        save(tmp_path / f"data/classes/well{at}.png", kinds)
    run = nestseg.train(tmp_path / "data", tmp_path / "run", steps=120, instances=True, **QUICK)
    assert (run.plan.size, run.plan.scale) == (None, 1)
    assert run.validation["object_f1"]["mean"] > 0.9
    assert json.loads((run.path / "history.json").read_text())["dice"][-1][1] > 0.9
    assert set(np.unique(nestseg.load(run).predict(tmp_path / "data/images/well0.png"))) <= {0, 1, 2}
    nestseg.predict(run, tmp_path / "data/images", tmp_path / "out")
    nestseg.measure(tmp_path / "data/images", tmp_path / "out", tmp_path / "measured")
    predicted, measured = (
        [(row["case"], row["class"], row["count"]) for row in rows(tmp_path / folder / "cases.csv")]
        for folder in ("out", "measured")
    )
    assert predicted == measured
    assert sum(int(count) for *_, count in predicted) == len(rows(tmp_path / "out/objects.csv"))
    assert len(rows(tmp_path / "out/objects.csv")) == pytest.approx(8 * 49, rel=0.05)
