"""Runs other than one network with validation cases: folds, the user's own module, and a painting project."""

from itertools import chain

import numpy as np
import pytest
from export.conftest import TINY
from torch import nn

import nestseg
from nestseg.deployment import cases
from nestseg.model.run_folder import RunFolder

BRIEF = {"patch": (32, 32), "batch": 4, "scale": 1, "optimiser": "adamw", "learning_rate": 0.02, "warmup": 3}


@pytest.fixture(scope="module")
def folds(squares, tmp_path_factory):
    network = TINY | {"depth": 1, "stride": 1}
    return nestseg.train(squares, tmp_path_factory.mktemp("folds"), folds=2, steps=40, **network, **BRIEF)


def assert_alike(model, file, picture):
    expected, found = (nestseg.load(each).predict(picture) for each in (model, file))
    assert 0 < np.count_nonzero(expected) < expected.size and (expected == found).mean() > 0.98


def test_folds_export_as_one_file(folds, squares, tmp_path):
    file = nestseg.export(folds, tmp_path / "folds.onnx", int8=True)
    assert file.measured_on == "12 training case(s)" and nestseg.load(file).description.members == 2
    assert_alike(folds, file, squares / "images/patient0.png")


def test_folds_are_pruned_on_the_cases_that_each_left_out(folds, monkeypatch):
    monkeypatch.setattr(cases, "TIMING_SECONDS", 0)
    assert nestseg.prune(folds).validation_cases == 12
    # A member that finds everything scores above 0, and one that finds nothing scores 0.
    members = [lambda x, sign=sign: np.concatenate([0 * x, 0 * x + sign * 99], 1) for sign in (1, -1)]
    opened = cases.RunCases.open(run := RunFolder(folds.path))
    first = run.read_data().folds[0].validation
    found = opened.dice_out_of_fold(members).dice[:, 0] > 0
    assert [case.name for case, hit in zip(chain(*opened.folds), found, strict=True) if hit] == list(first)


def test_a_run_on_all_cases_is_not_pruned(squares, tmp_path):
    run = nestseg.train(squares, tmp_path, all_cases=True, steps=1, **TINY, **BRIEF)
    with pytest.raises(nestseg.InputError, match="none is left"):
        nestseg.prune(run)


def test_the_users_own_module_exports_without_its_code(squares, tmp_path):
    def make_module(channels, classes):
        return nn.Sequential(nn.Conv2d(channels, 4, 3, padding=1), nn.ReLU(), nn.Conv2d(4, classes, 1))

    images, masks = (
        [nestseg.read(file).array for file in sorted(squares.glob(f"{name}/*"))]
        for name in ("images", "masks")
    )
    arrays = nestseg.Cases(images, masks)
    run = nestseg.train(arrays, tmp_path / "run", network=make_module, steps=30, **BRIEF)
    assert_alike(run, nestseg.export(run, tmp_path / "float.onnx"), images[0])
    assert_alike(run, nestseg.export(run, tmp_path / "int8.onnx", int8=True, data=arrays), images[0])
    for options, cause in (({"int8": True}, "trained on arrays"), ({"level": 1}, "no levels")):
        with pytest.raises(nestseg.InputError, match=cause):
            nestseg.export(run, tmp_path / "other.onnx", **options)
    with pytest.raises(nestseg.InputError, match="own file"):
        nestseg.export(run, run.path / "network.onnx", overwrite=True)


def test_a_project_that_has_only_its_starting_model_exports_that(exported, squares, tmp_path):
    nestseg.Project(squares / "images", tmp_path / "project", classes=["square"], model=exported)
    file = nestseg.export(tmp_path / "project", tmp_path / "start.onnx")
    assert_alike(exported, file, squares / "images/patient0.png")
