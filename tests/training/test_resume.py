import json
import shutil
import signal
from pathlib import Path

import pytest
from training.tiny_runs import contents, predicts, same_weights, signal_at, train

import nestseg
from nestseg import InputError
from nestseg.datasets.synthetic import write_synthetic
from nestseg.training import budget, run_writer
from nestseg.training import run as driver
from nestseg.training.checkpoint import Progress, read_checkpoint, read_progress
from nestseg.training.learner import Learner
from nestseg.training.validation import Validator
from nestseg.workflows import train as workflow


def history(run):
    return json.loads((run / "history.json").read_text()) | {"seconds": None}


def press_ctrl_c_in(monkeypatch, target, number=signal.SIGINT):
    """Once, as `target` is first called."""
    owner, name = target
    original = getattr(owner, name)

    def interrupted(*arguments, **options):
        monkeypatch.setattr(owner, name, original)
        signal.raise_signal(number)
        return original(*arguments, **options)

    monkeypatch.setattr(owner, name, interrupted)


def test_a_run_in_steps_repeats_exactly_and_another_seed_changes_only_the_weights(data, unbroken, tmp_path):
    assert same_weights(train(data, tmp_path / "again").path, unbroken)
    other = train(data, tmp_path / "other", seed=1).path
    assert not same_weights(other, unbroken)
    assert (other / "data.json").read_text() == (unbroken / "data.json").read_text()


@pytest.mark.parametrize(
    ("options", "stops"),
    [
        ({"dropout": 0.5, "noise": 0.1, "optimiser": "adam"}, [1, 5]),
        ({"steps": 24, "checks": 4, "optimiser": "muon", "tune_finish": True}, [6, 21]),
        ({"steps": None, "epochs": 3, "optimiser": "sgd"}, [3]),
        ({"steps": 48, "folds": 2, "all_cases": True, "checks": 2, "tune_finish": True}, [3, 17, 31, 45]),
    ],
)
def test_interrupted_and_resumed_equals_unbroken(data, tmp_path, monkeypatch, options, stops):
    monkeypatch.setattr(driver, "LOSS_POINTS", 3)  # so that a stop falls between two points of the curve
    whole, broken = train(data, tmp_path / "whole", **options).path, tmp_path / "broken"
    for step in stops:
        with pytest.raises(KeyboardInterrupt):
            train(data, broken, resume=True, callback=signal_at(step), **options)
        assert sum(read_progress(file).step for file in broken.glob("checkpoint*")) == step
        assert predicts(broken, data)
    nestseg.train(data, broken, resume=True)
    assert same_weights(broken, whole)
    assert history(broken) == history(whole)
    assert contents(broken).keys() == contents(whole).keys()


def test_ctrl_c_before_training_leaves_nothing(data, tmp_path, monkeypatch):
    press_ctrl_c_in(monkeypatch, (Learner, "__init__"))
    with pytest.raises(KeyboardInterrupt):
        train(data, tmp_path / "new" / "run")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("stage", ["step", "check", "save", "finish", "report"])
def test_ctrl_c_later_leaves_a_model_and_loses_nothing(data, tmp_path, monkeypatch, stage):
    target = {
        "step": (Learner, "step"),
        "check": (Validator, "logits"),
        "save": (run_writer, "write_weights"),
        "finish": (workflow, "validate"),
        "report": (workflow, "write_results"),
    }[stage]
    press_ctrl_c_in(monkeypatch, target)
    with pytest.raises(KeyboardInterrupt):
        train(data, tmp_path, checks=2)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert predicts(tmp_path, data)
    nestseg.train(data, tmp_path, resume=True)
    assert [step for step, _ in history(tmp_path)["dice"]] == [4, 8]


def test_a_scheduler_s_sigterm_saves_the_run_too(data, cli, stopped, monkeypatch):
    press_ctrl_c_in(monkeypatch, (Learner, "step"), signal.SIGTERM)
    outcome = cli("train", data, "--out", stopped, "--resume")
    assert outcome.status == 143
    assert "--resume finishes" in outcome.err
    assert read_checkpoint(stopped / "checkpoint.safetensors").progress.step == 4


@pytest.mark.parametrize("replaces_a_run", [False, True])
def test_resume_takes_up_whatever_a_kill_leaves(data, unbroken, tmp_path, monkeypatch, replaces_a_run):
    """The folder is copied before each renaming and deletion, which is all that a kill could leave."""
    run, remains = tmp_path / "run", []
    if replaces_a_run:
        shutil.copytree(unbroken, run)

    def copying(change):
        def changed(path, *arguments, **options):
            if run in path.parents and path.exists():
                remains.append(shutil.copytree(run, tmp_path / str(len(remains))))
            return change(path, *arguments, **options)

        return changed

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", copying(Path.replace))
        patch.setattr(Path, "unlink", copying(Path.unlink))
        train(data, run, overwrite=replaces_a_run)
    assert len(remains) > 10
    for left in remains[:9] if replaces_a_run else remains:
        train(data, left, resume=True)
        assert same_weights(left, unbroken)
        assert contents(left).keys() == contents(unbroken).keys()


@pytest.fixture
def clock(monkeypatch):
    """It moves only when told to."""
    now = [1000.0]
    monkeypatch.setattr(budget, "monotonic", lambda: now[0])
    monkeypatch.setattr("nestseg.workflows.train.monotonic", lambda: now[0])
    return now


def test_resume_counts_the_time_spent_but_not_the_pause(data, tmp_path, clock):
    saved = []

    def five_seconds_a_step(progress):
        saved.extend(read_progress(file).seconds for file in tmp_path.glob("checkpoint*"))
        clock[0] += 5
        signal_at(12)(progress)

    with pytest.raises(KeyboardInterrupt):
        train(data, tmp_path, steps=None, time="100s", callback=five_seconds_a_step)
    assert sorted(set(saved)) == [20, 40]
    assert read_checkpoint(tmp_path / "checkpoint.safetensors").progress.seconds == 60
    clock[0] += 86_400
    nestseg.train(data, tmp_path, resume=True, callback=five_seconds_a_step)
    assert 85 <= json.loads((tmp_path / "history.json").read_text())["seconds"] <= 100


@pytest.mark.parametrize(("seconds", "steps"), [(7200, None), (None, 1440)])
def test_slow_checkpoints_cost_a_long_run_under_two_per_cent(clock, seconds, steps):
    spending, progress, saves = budget.Budget(clock[0], seconds, steps, None, 1, 2, 1), Progress(), 0
    while progress.done < 1:
        clock[0] += 5
        progress.step += 1
        progress.done = spending.advance(progress)
        if spending.checkpoint_is_due(progress.done, before_check=False):
            with spending.saving():
                clock[0] += 8
                saves += 1
    assert 0 < 8 * saves < 0.02 * spending.spent


def test_a_pessimistic_guess_at_the_validation_time_does_not_cut_training_short(tmp_path, clock):
    def two_seconds_a_step(progress):
        clock[0] += 2

    write_synthetic(data := tmp_path / "data", cases=16, seed=0, size=24)
    train(
        data, tmp_path, steps=None, time="100s", checks=4, validation_share=0.5, callback=two_seconds_a_step
    )
    history = json.loads((tmp_path / "history.json").read_text())
    assert 92 <= history["seconds"] <= 100
    assert len(history["dice"]) == 4


def test_a_long_check_brings_the_checkpoint_forward(clock):
    spending = budget.Budget(clock[0], None, 100, None, 1, 2, 1)
    with spending.checking():
        clock[0] += 15
    assert spending.checkpoint_is_due(0.5, before_check=True)
    assert not spending.checkpoint_is_due(0.5, before_check=False)


def test_resume_refuses_other_data_or_options_and_loses_nothing(data, other_data, stopped, finished):
    for run in (stopped, finished):
        before = contents(run)
        with pytest.raises(InputError, match="has changed since"):
            train(other_data, run, resume=True)
        with pytest.raises(InputError, match="was begun with batch 2, not 3"):
            train(data, run, resume=True, batch=3)
        assert contents(run) == before


def test_resume_follows_data_that_has_moved(data, stopped, unbroken, tmp_path):
    train(moved := shutil.copytree(data, tmp_path / "moved"), stopped, resume=True)
    assert same_weights(stopped, unbroken)
    assert json.loads((stopped / "data.json").read_text())["path"] == str(moved.resolve())


def test_resuming_a_finished_run_changes_nothing(data, finished, unbroken):
    assert nestseg.train(data, finished, resume=True).plan.steps == 8
    assert contents(finished) == contents(unbroken)


def test_a_damaged_checkpoint_is_refused_with_a_remedy_that_works(data, stopped, unbroken):
    checkpoint = stopped / "checkpoint.safetensors"
    checkpoint.write_bytes(checkpoint.read_bytes()[:-100])
    with pytest.raises(InputError, match=r"is damaged\. Delete it"):
        train(data, stopped, resume=True)
    checkpoint.unlink()
    assert same_weights(train(data, stopped, resume=True).path, unbroken)
