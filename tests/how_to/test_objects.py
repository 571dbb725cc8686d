"""The how-tos for nested structures and typed nuclei, and the first examples of the pages that they cite."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from inference.toy_models import disc, save
from PIL import Image
from scipy.ndimage import gaussian_filter

DOCS = Path(__file__).parents[2] / "docs"


def run(cli, commands, page, steps=0):
    for command in commands(page, steps):
        outcome = cli(*command)
        assert outcome.status == 0, (command, outcome.err)
    exec("".join(re.findall(r"```python\n(.*?)```", (DOCS / page).read_text("utf-8"), re.S)), names := {})
    return names


def noisy(picture, random):
    return np.uint8(random.normal(gaussian_filter(1.0 * picture, 0.6) + 30, 4).clip(0, 255))


def nuclei(random):
    centres = 16 + 32 * np.indices((2, 2)).reshape(2, -1).T + random.integers(-5, 6, (4, 2))
    return np.uint8(sum(number * disc((64, 64), at, 7) for number, at in enumerate(centres, 1)))


def test_the_nested_how_to(cli, commands):
    random = np.random.default_rng(0)
    for number in range(8):
        whole, cup = map(disc, [(64, 64)] * 2, [random.integers(24, 40, 2)] * 2, (18, 9))
        picture = noisy(90 * whole + 90 * cup, random)
        if number > 5:
            save(Path(f"new-eyes/{number}.png"), picture)
            continue
        save(Path(f"eyes/images/{number}.png"), picture)
        for name, mask in (("disc", whole), ("cup", cup)):
            save(Path(f"eyes/masks/{number}/{name}.png"), mask)
    ratios = run(cli, commands, "how-to-nested.md", steps=150)["ratios"]
    assert ratios == pytest.approx({"6": 0.5, "7": 0.5}, abs=0.06)
    whole, cup = (np.array(Image.open(f"found/classes/6/{name}.png")) for name in ("disc", "cup"))
    assert whole[cup > 0].all()


def test_the_typed_nuclei_how_to(cli, commands, table):
    random = np.random.default_rng(0)
    for number in range(8):
        types = np.uint8([0, *random.permutation([1, 1, 1, 2])])[objects := nuclei(random)]
        for kind, array in {"images": noisy(90 * types, random), "masks": objects, "classes": types}.items():
            save(Path("test" if number > 5 else "tissue", kind, f"{number}.png"), array)
    run(cli, commands, "how-to-typed-nuclei.md", steps=150)
    for folder in ("found", "measured"):
        assert [int(row["count"]) for row in table(f"{folder}/cases.csv")] == [3, 1, 3, 1]
    scores = json.loads(Path("scores/scores.json").read_text())
    assert scores["object_f1"]["mean"] == scores["mean_class_f1"] == 1


def test_the_pages_on_predicting_measuring_and_scores(cli, commands):
    random = np.random.default_rng(0)
    save(Path("truth/a.png"), objects := nuclei(random).clip(max=1))
    save(Path("pictures/a.png"), noisy(150 * objects, random))
    assert run(cli, commands, "predicting.md")["mask"].max() == 4
    assert run(cli, commands, "measuring.md")["found"].cases[0]["count"] == 4
    assert run(cli, commands, "scores.md")["mean"] > 0.8
