"""A run ends by learning its validation cases, and is scored by the weights from before."""

import json

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from training.synthetic_cases import discs
from training.tiny_runs import same_weights, signal_at, train

import nestseg
from nestseg import Cases, InputError
from nestseg.model.run_folder import RunFolder

IMAGES, MASKS = discs(6)
LATE = {"learn_validation": True, "tune_finish": True, "steps": 20}


def held_out(run):
    return load_file(RunFolder(run).held_out_weights)


def test_the_validation_masks_reach_the_saved_model_but_not_the_scored_one(tmp_path):
    options = LATE | {"flips": (), "foreground_share": 0, "batch": 8}
    first = train(Cases(IMAGES, MASKS), tmp_path / "first", **options)
    (name,) = RunFolder(first.path).read_data().validation
    changed = [np.roll(mask, 9, 0) if at == int(name) else mask for at, mask in enumerate(MASKS)]
    second = train(Cases(IMAGES, changed), tmp_path / "second", **options)
    before = held_out(second.path)
    assert all(torch.equal(tensor, before[name]) for name, tensor in held_out(first.path).items())
    assert not same_weights(first.path, second.path)
    assert "went on to learn from these cases" in (first.path / "report.html").read_text()


@pytest.mark.parametrize("keeps_logits", [True, False])
def test_the_score_is_that_of_the_held_out_weights(tmp_path, monkeypatch, keeps_logits):
    monkeypatch.setattr("nestseg.training.validation.MOST_KEPT_LOGITS", 10**9 * keeps_logits)
    run = train(Cases(IMAGES, MASKS), tmp_path, **LATE)
    folder = RunFolder(run.path)
    at = int(folder.read_data().validation[0])
    description = json.loads(folder.description.read_text()) | {"finish": {}}
    folder.description.write_text(json.dumps(description))

    def dice():
        found = nestseg.load(run).predict(IMAGES[at]) > 0
        return 2 * (found & (MASKS[at] > 0)).sum() / (found.sum() + MASKS[at].sum())

    assert dice() != pytest.approx(run.validation["mean_dice"], abs=1e-4)
    folder.held_out_weights.replace(folder.weights)
    assert dice() == pytest.approx(run.validation["mean_dice"], abs=1e-4)


@pytest.mark.parametrize("step", [15, 18])
def test_a_stop_before_or_after_they_join_changes_nothing(tmp_path, step):
    options = LATE
    train(Cases(IMAGES, MASKS), tmp_path / "unbroken", **options)
    with pytest.raises(KeyboardInterrupt):
        train(Cases(IMAGES, MASKS), tmp_path / "broken", callback=signal_at(step), **options)
    train(Cases(IMAGES, MASKS), tmp_path / "broken", resume=True, **options)
    assert same_weights(tmp_path / "unbroken", tmp_path / "broken")
    before = held_out(tmp_path / "unbroken")
    assert all(torch.equal(tensor, before[name]) for name, tensor in held_out(tmp_path / "broken").items())


def test_fine_tuning_starts_from_weights_that_the_validation_cases_can_judge(tmp_path):
    cases, first = Cases(IMAGES, MASKS), tmp_path / "first"
    train(cases, first, **LATE)
    train(cases, tmp_path / "second", init=first, steps=1, learning_rate=1e-12)
    start, kernel = load_file(tmp_path / "second/weights.safetensors"), "heads.1.scores.weight"
    assert torch.allclose(start[kernel], held_out(first)[kernel], atol=1e-7)
    RunFolder(first).held_out_weights.unlink()
    with pytest.raises(InputError, match="too few to validate"):
        train(cases, tmp_path / "third", init=first)


def test_it_is_the_default_but_not_for_a_named_network_or_a_fold(tmp_path):
    def learns(name, **options):
        return train(Cases(IMAGES, MASKS), tmp_path / name, tune_finish=True, **options).plan.learn_validation

    assert learns("default", network=None, encoder="none")
    assert not learns("named")
    assert not learns("fold", network=None, encoder="none", folds=2, fold=0)
    with pytest.raises(InputError, match="needs one split"):
        learns("refused", folds=2, learn_validation=True)
