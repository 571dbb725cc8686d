"""The methods paragraph and the first screen, against the run's own files."""

import html
import json
import random
import re

import numpy as np
import pytest
from PIL import Image
from safetensors.torch import load_file
from training.tiny_runs import train

import nestseg
from nestseg.labels import MaskClass, Segmentation
from nestseg.metrics.case import score_case
from nestseg.metrics.summary import summarise
from nestseg.model.run_folder import RunFolder
from nestseg.report.headlines import headlines

NAMINGS = {
    "unknown": ("img_{at:03}", "by case, as no patients were known"),
    "copied": ("img_{at:03}", "by case, with copies of an image kept together"),
    "stated": ("img_{at:03}", "by patient, as stated"),
    "said": ("patient{letter}_{own}", "by patient, as the names say"),
    "suggested": ("p{patient:02}_{own}", "by patient, as the names suggest"),
}


def write_data(folder, chance, naming, patients, sides, objects):
    """A list of cases, and each case's patient. `sides` are the splits of the first patients."""
    noise, rows, owners = np.random.default_rng(chance.getrandbits(32)), [], {}
    for patient in range(patients):
        mask = np.zeros((32, 32), np.uint8)
        mask[4 + patient : 14 + patient, 4:12], mask[4 + patient : 14 + patient, 14:24] = 1, 1 + objects
        for own in range(1 if naming == "unknown" else 2):
            if naming != "copied" or not own:
                image = 100 * (mask > 0).astype(np.uint8) + noise.integers(0, 120, mask.shape, np.uint8)
            name = NAMINGS[naming][0].format(
                at=len(rows), letter="ABCDEFG"[patient], patient=patient, own=own
            )
            for part, array in (("images", image), ("masks", mask)):
                (folder / part).mkdir(parents=True, exist_ok=True)
                Image.fromarray(np.rot90(array, own)).save(folder / part / f"{name}.png")
            side = sides[patient] if patient < len(sides) else "train"
            rows.append(f"images/{name}.png,masks/{name}.png,{side}" + f",P{patient}" * (naming == "stated"))
            owners[name] = patient
    (folder / "cases.csv").write_text(
        "\n".join(["image,mask,split" + ",patient" * (naming == "stated"), *rows])
    )
    return folder / "cases.csv", owners


def terms(report):
    """The first value of each term in the page's lists."""
    pairs = re.findall(r"<dt>(.*?)</dt><dd>(.*?)</dd>", report.read_text(encoding="utf-8"))
    return {term: html.unescape(value) for term, value in reversed(pairs)}


def number(pattern, text):
    return float(re.search(pattern, text)[1].replace(",", ""))


@pytest.mark.parametrize("seed", range(20))
def test_the_report_says_what_the_run_did(tmp_path, seed):
    chance = random.Random(seed)
    naming, folds = [*NAMINGS][seed % 5], [None, None, 2, 3][seed % 4]
    sides = chance.choice([[], [], ["test"], ["validation"], ["test"] * 3, ["test", "validation"]])
    objects = chance.random() < 0.3
    data, owners = write_data(
        tmp_path / "data", chance, naming, len(sides) + chance.choice([3, 4]), sides, objects
    )
    options = {
        "folds": folds,
        "fold": chance.choice([None, None, 1]) if folds else None,
        "tune_finish": chance.random() < 0.7,
        "validation_share": chance.choice([0.1, 0.5]),
        "most_validation_cases": None if folds else chance.choice([None, None, 1]),
        "instances": objects,
        "steps": 12,
    }
    options["all_cases"] = options["fold"] is None and chance.random() < 0.3
    options["learn_validation"] = (
        options["tune_finish"] and not folds and not options["all_cases"] and seed % 3 == 0
    )
    stop = chance.choice([None, None, None, 2])
    run = train(data, tmp_path / "run", callback=lambda step: step.step == stop, **options)

    files = RunFolder(run.path)
    record, model, history = (
        files.read_data(),
        files.read_description(),
        json.loads(files.history.read_text()),
    )
    page, first = html.unescape(files.report.read_text(encoding="utf-8")), terms(files.report)
    methods = re.search(r"<h2>Methods</h2>\s*<p>(.*?)</p>", page)[1]
    fits = [*record.folds[: len(history.get("folds", ()))]] or [record]
    held = [name for fit in fits for name in fit.validation]
    is_stated = "validation" in sides and not folds and bool(held)

    # The cases, and how they were split.
    assert methods.startswith(history["methods"]) and f"ran for {history['steps']} steps" in methods
    assert all(not {owners[n] for n in fit.train} & {owners[n] for n in fit.validation} for fit in fits)
    assert first["Grouped"].startswith(NAMINGS[naming][1])
    assert ("as the data set states" in methods) == is_stated
    assert (NAMINGS[naming][1] in methods) == (bool(held) and not is_stated)
    assert run.validation["cases"] == len(held)
    if len(fits) > 1:
        assert int(first["Cross-validated cases"]) == len(held) and "Training cases" not in first
    else:
        assert (int(first["Training cases"]), int(first["Validation cases"])) == (
            len(fits[0].train),
            len(held),
        )
    if record.folds:
        assert number(r"cross-validated on (\d+)", methods) == sum(len(f.validation) for f in record.folds)
        assert (f"stopped after {len(fits)}" in methods) == (len(fits) < folds)
    else:
        assert f"trained on {len(record.train)} case" in methods
        assert f"validated on {len(held) or 'none'}" in methods
    unused = len(owners) - len({*fits[0].train, *fits[0].validation, *record.test})
    assert (f"did not use {unused} " in methods) == bool(unused) == ("did not use" in methods)
    assert (f"{len(record.test)} test case" in methods) == bool(record.test)

    # The model, and what chose it.
    weights = load_file(files.weights)
    learned = sum(
        each.numel() for name, each in weights.items() if not re.search("running_|num_batches", name)
    )
    assert int(first["Parameters"].replace(",", "")) == learned
    assert ("averages the folds" in methods) == (model.members > 1)
    assert ("Each half" in methods) == any(len({owners[n] for n in fit.validation}) > 1 for fit in fits)
    assert (f"temperature of {model.finish.temperature:g}" in methods) == (model.finish.temperature != 1)
    assert ("offsets of" in methods) == any(model.finish.offsets)
    assert (
        ("last fifth" in methods) == ("went on to learn" in page) == (run.plan.learn_validation and not stop)
    )
    assert ("watershed" in methods) == objects
    assert "-0.000" not in page

    # The first screen.
    if not (scores := run.test or (held and run.validation)):
        assert "Nobody knows" in first["How good"] and "bootstrap" not in methods
        return
    names = record.test or held
    patients, key = len({owners[name] for name in names}), "object_f1" if objects else "dice"
    (own,) = [scores] if objects else scores["classes"].values()
    assert number(r"(?:object F1|\(Dice\)) is ([\d.]+),", first["How good"]) == round(own[key]["mean"], 3)
    assert number(r"rests on (\d+)", first["How sure"]) == len(names) == scores["cases"]
    assert (f"of {patients} patient" in first["How sure"]) == (naming not in ("unknown", "copied"))
    assert ("95% interval" in first["How sure"]) == (patients >= 3)
    if patients >= 3:
        assert f"between {own[key]['low']:.3f} and {own[key]['high']:.3f}" in first["How sure"]
    counts = [len({owners[name] for name in side}) for side in (held, record.test) if side]
    assert ("bootstrap" in methods, "too few for intervals" in methods) == (max(counts) >= 3, min(counts) < 3)
    stored = [case for case in json.loads(files.case_scores.read_text()) if case["name"] in names]
    score, worst = min((case["classes"][0]["metrics"][key], case["name"]) for case in stored)
    assert f"The lowest: {worst} ({score:.3f}" in first["Worst cases"]
    assert first["What would help most"]


def test_each_class_of_objects_has_its_own_line():
    numbers = np.arange(1, 17, dtype=np.uint8).reshape(4, 4).repeat(6, 0).repeat(6, 1)
    classes = tuple(MaskClass(value=value) for value in range(3))
    predicted, reference = (
        Segmentation.from_labels(nestseg.Scan(numbers), classes, np.uint8(1) + (numbers > last), numbers)
        for last in (12, 8)
    )
    lines = headlines(summarise([score_case("a", predicted, reference)], classes).to_json())
    assert lines[0].startswith("Object F1 1.000")
    assert lines[2].startswith("Class 1: pooled object F1 0.800; 12 objects for 8")


def test_one_object_for_a_whole_monolayer_is_a_failure_whatever_its_dice(tmp_path):
    cells = np.arange(1, 65, dtype=np.uint16).reshape(8, 8).repeat(6, 0).repeat(6, 1)
    for part, mask in (("cells", cells), ("one", np.ones_like(cells))):
        (tmp_path / part).mkdir()
        Image.fromarray(mask).save(tmp_path / part / "a.png")
    scores = nestseg.evaluate(
        tmp_path / "one", tmp_path / "cells", out=tmp_path / "out", instances=True
    ).to_json()
    first, second, last = headlines(scores)
    assert first.startswith("Object F1 0.000") and "1 object for 64" in second and "Dice 1.000" in last
    good = terms(tmp_path / "out/report.html")["How good"]
    assert all(words in good for words in ("poorly", "off by 98%", "64 merged")) and "Dice" not in good
