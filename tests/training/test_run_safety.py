import errno
import logging
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from scans import synthetic_dicom
from training.tiny_runs import USUAL, as_options, contents, predicts, same_weights, signal_at, train

import nestseg
from nestseg import InputError
from nestseg.training import budget, learner


def fill_the_disk(monkeypatch):
    def refuse(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", refuse)


def spoil_the_loss(monkeypatch):
    loss = learner.supervised_loss
    monkeypatch.setattr(learner, "supervised_loss", lambda *arguments: loss(*arguments) * torch.nan)


FAULTS = [(fill_the_disk, "No space left"), (spoil_the_loss, "NaN or infinite")]


@pytest.mark.parametrize(("fault", "message"), FAULTS)
def test_a_fault_leaves_the_last_good_checkpoint(data, stopped, unbroken, monkeypatch, fault, message):
    before = contents(stopped)
    with monkeypatch.context() as patch:
        patch.setattr(budget, "CHECKPOINT_SECONDS", 0)
        fault(patch)
        with pytest.raises(InputError, match=message):
            train(data, stopped, resume=True)
    assert contents(stopped) == before
    assert predicts(stopped, data)
    assert same_weights(train(data, stopped, resume=True).path, unbroken)


def test_weights_that_the_last_step_spoils_are_not_saved(data, tmp_path):
    with pytest.raises(InputError, match="NaN or infinite"):
        train(data, tmp_path, steps=1, warmup=0, learning_rate=1e300, optimiser="adamw")
    assert not list(tmp_path.glob("*.safetensors"))


def test_a_run_is_never_overwritten_unasked(data, finished, stopped, cli):
    for run in (finished, stopped):
        before = contents(run)
        outcome = cli("train", data, "--out", run, *as_options(**USUAL))
        assert outcome.status == 2
        assert "already holds a run" in outcome.err
        assert contents(run) == before


@pytest.mark.parametrize("name", ["weights.safetensors", "report.html", "data.json"])
def test_resume_does_not_overwrite_what_is_no_run(data, tmp_path, name):
    (tmp_path / name).write_text("the user's own")
    with pytest.raises(InputError):
        train(data, tmp_path, resume=True)
    assert list(contents(tmp_path).values()) == [b"the user's own"]


def test_overwrite_replaces_the_run_and_nothing_else(data, finished, unbroken):
    (finished / "notes.txt").write_text("mine")
    assert train(data, finished, overwrite=True, seed=1).plan.seed == 1
    assert not same_weights(finished, unbroken)
    assert (finished / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    "options", [{"batch": 0}, {"labels": "7"}, {"init": "nowhere"}, {"attention": "se"}, {"resume": True}]
)
def test_overwrite_with_bad_input_loses_nothing(data, finished, unbroken, options):
    with pytest.raises(InputError):
        train(data, finished, overwrite=True, **options)
    assert contents(finished) == contents(unbroken)


@pytest.mark.parametrize(("fault", "message"), FAULTS)
def test_overwrite_keeps_the_old_run_until_there_is_a_new_model(
    data, finished, unbroken, monkeypatch, fault, message
):
    fault(monkeypatch)
    with pytest.raises(InputError, match=message):
        train(data, finished, overwrite=True, seed=1)
    assert contents(finished) == contents(unbroken)


def test_training_works_outside_the_main_thread(data, unbroken, tmp_path):
    with ThreadPoolExecutor(1) as pool:
        assert same_weights(pool.submit(train, data, tmp_path).result().path, unbroken)


def test_fine_tuning_on_other_classes_and_in_colour_keeps_all_but_the_heads(data, unbroken, tmp_path):
    other = shutil.copytree(data, tmp_path / "other")
    for file in (other / "masks").iterdir():
        mask = np.asarray(Image.open(file)) // 255
        Image.fromarray((mask * np.repeat([1, 2], 12)).astype(np.uint8)).save(file)
    for file in (other / "images").iterdir():
        Image.fromarray(np.asarray(Image.open(file))[..., None] // np.uint8([1, 2, 3])).save(file)
    run = nestseg.train(other, tmp_path / "run", init=unbroken, steps=1, learning_rate=1e-9, patch=(16, 16))
    assert list(run.validation["classes"]) == ["1", "2"]
    before, after = (load_file(folder / "weights.safetensors") for folder in (unbroken, run.path))
    for name in (name for name in before if name.endswith("weight")):
        if name.startswith("heads"):
            assert len(after[name]) == len(before[name]) * 3 // 2
        elif after[name].shape != before[name].shape:
            torch.testing.assert_close(after[name].sum(1, keepdim=True), before[name])
        else:
            torch.testing.assert_close(after[name], before[name])


def test_a_run_can_be_fine_tuned_in_place_and_resumed(data, finished):
    with pytest.raises(KeyboardInterrupt):
        train(data, finished, init=finished, overwrite=True, callback=signal_at(2))
    assert nestseg.train(data, finished, resume=True).plan.init == str(finished)


def test_no_patient_name_or_id_reaches_the_run_or_the_log(tmp_path, caplog):
    (tmp_path / "data" / "masks").mkdir(parents=True)
    for number in range(3):
        pixels = np.random.default_rng(number).integers(0, 4000, (24, 24), np.uint16)
        patient = {"PatientName": f"Confidential^{number}", "PatientID": f"Confidential-{number}"}
        synthetic_dicom.radiograph(tmp_path / "data" / "images" / f"{number}.dcm", pixels, **patient)
        mask = np.pad(np.ones((8, 8), np.uint8), 8)
        Image.fromarray(mask).save(tmp_path / "data" / "masks" / f"{number}.png")
    run, seen = tmp_path / "run", []

    def look(progress):
        seen.extend(contents(run).values())  # the decoded images too, which a kill would leave
        signal_at(1)(progress)

    with caplog.at_level(logging.DEBUG, "nestseg"):
        with pytest.raises(KeyboardInterrupt):
            train(tmp_path / "data", run, steps=2, callback=look)
        train(tmp_path / "data", run, steps=2, callback=look, resume=True)
    assert "to train on" in caplog.text
    for content in (*seen, *contents(run).values(), caplog.text.encode()):
        assert b"confidential" not in content.lower()


def test_a_run_that_ends_before_its_first_recorded_loss_has_a_report(data, tmp_path):
    assert (train(data, tmp_path, steps=1000, callback=lambda _: True).path / "report.html").exists()
