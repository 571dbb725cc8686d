"""`prune` and `export` on a trained run."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from inference.toy_models import save

import nestseg
from nestseg.deployment import cases, int8
from nestseg.deployment.cases import RunCases
from nestseg.deployment.graphs import Graph
from nestseg.inference.onnx_engine import OnnxRuntimeEngine
from nestseg.inference.torch_engine import load_network
from nestseg.model.run_folder import RunFolder
from nestseg.scoring import DiceScores
from nestseg.workflows.export import export


@pytest.fixture(autouse=True)
def brief_timing(monkeypatch):
    monkeypatch.setattr(cases, "TIMING_SECONDS", 0)


@pytest.fixture(autouse=True)
def graphs_made_once(monkeypatch, graphs):
    """The exporter takes seconds, and these tests all export the same run."""
    make = Graph.of

    def remembered(network, model):
        graphs[model.level] = graphs.get(model.level) or make(network, model)
        return graphs[model.level]

    monkeypatch.setattr(Graph, "of", remembered)


@pytest.fixture(scope="module")
def graphs(exported):
    return {2: Graph.read(exported)}


@pytest.fixture
def file(tmp_path):
    return tmp_path / "model.onnx"


@pytest.fixture
def scripted_dice(monkeypatch):
    """Make the validation Dice these in turn: one number for all of twenty patients, or a list."""

    def script(*scores):
        each = (np.reshape(score if isinstance(score, list) else [score] * 20, (-1, 1)) for score in scores)
        remaining = (DiceScores(dice, range(len(dice))) for dice in each)
        monkeypatch.setattr(RunCases, "dice", lambda self, engine: next(remaining))
        monkeypatch.setattr(int8, "most_sensitive_first", lambda graph, _: int8.weighted_layers(graph))

    return script


def float_layers(file):
    return sum(
        len(each.dims) > 1 and each.data_type == each.FLOAT for each in onnx.load(file).graph.initializer
    )


def test_prune_measures_every_level_and_draws_them(cli, nested_run, squares, tmp_path):
    result = json.loads(cli("prune", nested_run.path, "--json").out)
    first, second = result["levels"]
    assert (first["level"], second["level"]) == (1, 2)
    assert 0 < first["parameters"] < second["parameters"] / 2 and 0 < first["flops"] < second["flops"]
    assert first["milliseconds"] > 0
    names = RunFolder(nested_run.path).read_data().validation
    nestseg.predict(nested_run, [squares / f"images/{name}.png" for name in names], tmp_path)
    pairs = (
        [nestseg.read(at / f"{name}.png").array > 0 for at in (tmp_path, squares / "masks")] for name in names
    )
    assert second["dice"] == pytest.approx(
        np.mean([2 * (a & b).sum() / (a.sum() + b.sum()) for a, b in pairs])
    )
    assert Path(result["figure"]).read_text().count("<svg") == 4


@pytest.mark.parametrize(
    ("dice", "level", "words"),
    [
        ((0.895, 0.9), 1, "Level 1 is the lowest"),
        ((0.88, 0.9), 2, "no lower one is shown"),
        (([0.9, 0.9], [0.9, 0.9]), 2, "too few"),
        (([0.95, 0.85, 0.96, 0.84], [0.9] * 4), 2, "no lower one is shown"),  # equal means, by luck
    ],
)
def test_prune_recommends_only_what_the_cases_show(nested_run, scripted_dice, dice, level, words):
    scripted_dice(*dice)
    pruning = nestseg.prune(nested_run)
    assert pruning.recommended == level and words in pruning.summary and words in pruning.figure.read_text()


def test_an_exported_file_predicts_as_its_run_does(nested_run, exported, squares):
    picture = np.tile(nestseg.read(squares / "images" / "patient0.png").array, (2, 2))[:37, :53]
    from_run, from_file = (nestseg.load(model).predict(picture) for model in (nested_run, exported))
    assert from_run.any() and (from_run == from_file).mean() > 0.998


def test_an_exported_level_holds_only_its_own_nodes_and_equals_that_head(cli, nested_run, exported, file):
    assert cli("export", nested_run.path, "--out", file, "--level", 1).status == 0
    assert file.stat().st_size < exported.stat().st_size / 2
    network, images = load_network(RunFolder(nested_run.path))[0], torch.randn(1, 1, 24, 40)
    network.training = True  # returns every head, while its layers stay in evaluation mode
    head = network(images)[-1].detach()
    np.testing.assert_allclose(OnnxRuntimeEngine(file.read_bytes())(images.numpy()), head, atol=1e-3)
    assert nestseg.load(file, level=1).description.level == 1
    with pytest.raises(nestseg.InputError, match="holds only level 1"):
        nestseg.load(file, level=2)


def test_int8_loses_little_and_the_file_holds_no_names_or_paths(nested_run, exported, squares, file):
    result = export(nested_run, file, int8=True)
    assert nested_run.validation["mean_dice"] > 0.8
    assert result.precision == "int8" and result.dice_lost <= 0.005
    for content in (file.read_bytes(), exported.read_bytes()):
        for private in ("patient", squares.name, squares.parent.name, "site-packages", ".py"):
            assert private.encode() not in content


def test_sensitive_layers_stay_in_float_where_int8_loses_too_much(nested_run, file, scripted_dice):
    scripted_dice(0.9, 0.8, 0.89, 0.897)
    assert export(nested_run, file, int8=True).dice_lost == pytest.approx(0.003)
    assert float_layers(file) > 1


def test_where_that_fails_too_nothing_is_written(cli, nested_run, file, scripted_dice):
    scripted_dice(0.9, 0.8, 0.85, 0.88, 0.89, 0.87)
    result = cli("export", nested_run.path, "--out", file, "--int8")
    assert result.status == 2 and "loses 0.0100 Dice" in result.err and not list(file.parent.iterdir())


@pytest.mark.parametrize(
    ("dice", "times", "chosen"),
    [
        # Levels 1 and 2 with the weights that were validated, and then the final weights from the top down.
        ((0.895, 0.9, 0.9, 0.895, 0.892), [2, 1], (1, "int8")),
        ((0.895, 0.9, 0.9, 0.895, 0.892), [1, 2], (1, "float32")),
        ((0.895, 0.9, 0.9, 0.88, 0.899), [2, 1], (2, "int8")),
        ((0.88, 0.9, 0.9, 0.899), [2, 1], (2, "int8")),
        (([0.95, 0.85] * 2, [0.9] * 4, 0.9, 0.899), [2, 1], (2, "int8")),
        (([0.9] * 2, [0.9] * 2, 0.9, 0.899), [2, 1], (2, "int8")),
    ],
)
def test_within_picks_the_fastest_that_is_good_enough(
    nested_run, file, scripted_dice, monkeypatch, dice, times, chosen
):
    scripted_dice(*dice)
    monkeypatch.setattr(RunCases, "milliseconds", lambda self, engines: times)
    result = export(nested_run, file, within=0.01)
    assert (result.level, result.precision) == chosen and nestseg.load(file).description.level == chosen[0]


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("new.pt", [], "ends in .onnx"),
        ("model.onnx", [], "already exists"),
        ("model.onnx", ["--overwrite"], "did not write it"),
        ("new.onnx", ["--level", 3], "from 1 to 2"),
        ("new.onnx", ["--level", 0], "from 1 to 2"),
        ("new.onnx", ["--within", "nan"], "such as 0.01"),
        ("new.onnx", ["--int8", "--data", "nowhere"], "does not exist"),
    ],
)
def test_bad_options_are_refused_and_nothing_is_lost(cli, nested_run, file, name, options, cause):
    file.write_text("mine")
    result = cli("export", nested_run.path, "--out", file.with_name(name), *options)
    assert result.status == 2 and cause in result.err
    assert [each.read_text() for each in file.parent.iterdir()] == ["mine"]


def test_moved_data_serves_only_with_the_runs_own_cases(nested_run, squares, tmp_path):
    run, moved = RunFolder(nested_run.path), shutil.copytree(squares, tmp_path / "moved")
    assert [case.name for case in RunCases.open(run, moved).validation] == list(run.read_data().validation)
    for file in moved.glob("*/patient3.png"):
        file.unlink()
    with pytest.raises(nestseg.InputError, match="such as patient3"):
        RunCases.open(run, moved)


def test_the_manuals_example_gives_the_mask_that_predict_does(exported, squares, tmp_path, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs" / "deployment.md").read_text()
    example = re.search(r"## ONNX Runtime alone.*?```python\n(.*?)```", manual, re.DOTALL)[1]
    assert "import nestseg" not in example and "from nestseg" not in example
    monkeypatch.chdir(tmp_path)
    shutil.copy(exported, "model.onnx")
    picture = np.tile(nestseg.read(squares / "images" / "patient0.png").array, (2, 1))[:37, :30]
    save(tmp_path / "picture.png", picture)
    exec(example, {})
    model = nestseg.load(exported)
    assert (nestseg.read("mask.png").array == model.predict(picture)).mean() > 0.995
