"""What earlier releases saved. The files in `saved/` come from synthetic data, and are never made anew."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import nestseg

VERSIONS = sorted((Path(__file__).parent / "saved").iterdir())


@pytest.fixture(params=VERSIONS, ids=lambda folder: folder.name)
def saved(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "saved")


@pytest.mark.parametrize("model", ["run", "model.onnx"])
def test_a_saved_model_predicts_as_it_did(saved, model):
    mask = nestseg.load(saved / model).predict(saved / "data/images/synthetic_000.png")
    expected = nestseg.read(saved / "expected.png").array
    assert 0.1 < np.mean(expected > 0) < 0.9
    assert np.mean(mask == expected) > 0.98  # processors round differently


def test_a_saved_run_opens_whole_and_can_be_pruned_and_fine_tuned(saved):
    run = nestseg.train(saved / "data", saved / "run", resume=True)
    assert (run.plan.steps, list(run.validation["classes"])) == (60, ["255"])
    assert [each.level for each in nestseg.prune(run, data=saved / "data").levels] == [1]
    assert nestseg.train(saved / "data", saved / "tuned", init=run, steps=1).plan.width == 8


def test_a_stopped_run_can_be_finished(saved):
    run = nestseg.train(saved / "data", saved / "stopped", resume=True)
    assert run.validation["classes"]["255"]["dice"]["mean"] > 0.4


def test_a_newer_format_is_refused_with_a_remedy(saved):
    description = saved / "run/model.json"
    description.write_text(description.read_text().replace('"format_version": ', '"format_version": 99'))
    with pytest.raises(nestseg.InputError, match="Upgrade nestseg"):
        nestseg.load(saved / "run")
