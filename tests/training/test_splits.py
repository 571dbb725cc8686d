"""Which cases a run learns from, and what it may claim."""

import json

import numpy as np
import pytest
from safetensors.torch import load_file
from training.synthetic_cases import discs
from training.tiny_runs import train

import nestseg
from nestseg import Cases, InputError
from nestseg.model.description import Finish
from nestseg.model.run_folder import RunFolder
from nestseg.training import outcome

IMAGES, MASKS = discs(8)
CASES = Cases(IMAGES, MASKS, patients=[*"aabbccdd"])


def methods(run):
    return json.loads((run.path / "history.json").read_text())["methods"]


def test_folds_score_every_case_once_by_patient_and_make_one_model(tmp_path):
    steps = []
    run = train(CASES, tmp_path, folds=2, callback=steps.append)
    assert [step.fold for step in steps] == [0] * 4 + [1] * 4
    assert (run.validation["cases"], run.validation["patients"]) == (8, 4)
    for fold in RunFolder(run.path).read_data().folds:
        assert not {int(name) // 2 for name in fold.train} & {int(name) // 2 for name in fold.validation}
    assert {name.split(".")[1] for name in load_file(run.path / "weights.safetensors")} == {"0", "1"}
    assert nestseg.load(run).predict(IMAGES[0]).shape == MASKS[0].shape
    assert "cross-validated on 8 cases in 2 folds (by patient" in methods(run)


def test_all_cases_claim_no_score_unless_there_are_folds_too(tmp_path):
    alone = train(CASES, tmp_path / "alone", all_cases=True)
    assert (alone.validation["classes"], len(RunFolder(alone.path).read_data().train)) == ({}, 8)
    assert "Dice" not in (alone.path / "report.html").read_text().replace("Dice loss", "").replace(
        "+dice", ""
    )
    both = train(CASES, tmp_path / "both", all_cases=True, folds=2)
    assert (both.validation["cases"], nestseg.load(both).description.members) == (8, 1)
    assert "then trained on all of them" in methods(both)


def test_no_case_is_scored_with_a_threshold_that_it_chose(tmp_path, monkeypatch):
    """Each jury's choice is told by its size: only that of all four patients finds anything."""

    def finish(evidence, rules):
        return Finish(offsets=(0, 99 if len(evidence) == 8 else -99))

    monkeypatch.setattr(outcome, "choose_finish", finish)
    run = train(CASES, tmp_path, folds=2, tune_finish=True)
    assert run.validation["mean_dice"] == 0
    assert nestseg.load(run).predict(IMAGES[0]).all()


def test_fine_tuning_never_validates_on_what_the_earlier_runs_learned(tmp_path):
    first = train(Cases(IMAGES[:3], MASKS[:3]), tmp_path / "first", all_cases=True)
    second = train(Cases(IMAGES[3:6], MASKS[3:6]), tmp_path / "second", init=first, all_cases=True)
    renamed = Cases(IMAGES, MASKS, names=[*"stuvwxyz"])
    third = train(renamed, tmp_path / "third", init=second, validation_share=0.9)
    assert set(RunFolder(third.path).read_data().validation) <= {"y", "z"}
    with pytest.raises(InputError, match="too few to validate on"):
        train(Cases(IMAGES[:6], MASKS[:6]), tmp_path / "fourth", init=second)


def test_the_methods_name_the_default_design_and_the_labels_and_count_in_words(tmp_path):
    images, masks = discs(3, side=16, dims=3)
    cases = Cases(images, [np.where(np.arange(16) < 8, mask, 2 * mask) for mask in masks])
    run = nestseg.train(cases, tmp_path, steps=1, labels="1+2", dims=2, encoder="none", width=8)
    for words in (
        "Lean UNet++",
        "labels used were 1+2",
        "1 neighbour on",
        "1 step ",
        "no patients were known",
    ):
        assert words in methods(run)
    assert " mm" not in methods(run)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"fold": 1}, "needs the number of folds"), ({"seed": 10**30}, "seed"), ({"folds": 9}, "too few")],
)
def test_impossible_splits_are_refused(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        train(CASES, tmp_path, **options)


def test_one_random_name_that_looks_like_a_slice_does_not_make_the_patients_known(tmp_path):
    run = train(Cases(IMAGES[:4], MASKS[:4], names=["cju5z0835", "cjuab", "cjucd", "cjuef"]), tmp_path)
    assert not run.validation["knows_patients"]


def test_strokes_cannot_vouch_for_a_pruned_or_rounded_model(tmp_path):
    strokes = [np.where(np.arange(32) == 16, mask, 255).astype(np.uint8) for mask in MASKS]
    run = train(cases := Cases(IMAGES, strokes), tmp_path, unlabelled=255)
    with pytest.raises(InputError, match="has only strokes"):
        nestseg.prune(run, data=cases)
