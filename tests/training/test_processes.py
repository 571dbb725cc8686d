import json
import multiprocessing
import signal
import socket
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file
from training import rank_jobs
from training.tiny_runs import USUAL, as_options, contents, predicts, same_weights, train

import nestseg
from nestseg import InputError
from nestseg.distributed.ranks import Ranks
from nestseg.training.checkpoint import read_checkpoint

PATIENCE = 120


@pytest.fixture
def launch(tmp_path):
    """Run one job for each rank, as torchrun would, except that no process is ended from outside."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["nestseg.cli.app", "nestseg.workflows.train", "torch._dynamo"])
    processes = []

    def run(*jobs):
        with socket.create_server(("127.0.0.1", 0)) as free:
            shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free.getsockname()[1])}
        shared |= {"TORCHELASTIC_RUN_ID": "test", "WORLD_SIZE": str(len(jobs))}
        shared |= {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1)}
        logs = [tmp_path / f"{rank}.log" for rank in range(len(jobs))]
        for rank, job in enumerate(jobs):
            environment = shared | {"RANK": str(rank), "LOCAL_RANK": str(rank)}
            processes.append(context.Process(target=rank_jobs.as_rank, args=(environment, logs[rank], *job)))
            processes[-1].start()
        for process in processes:
            process.join(PATIENCE)
        return [process.exitcode for process in processes[-len(jobs) :]], [log.read_text() for log in logs]

    yield run
    for process in processes:
        process.kill()


def training(data, out, *flags, signal_at_third_step=None, **fields):
    arguments = ["train", data, "--out", out, *flags, *as_options(**USUAL | fields)]
    return rank_jobs.command, arguments, signal_at_third_step


def assert_in_step(folder):
    for one, other in zip(torch.load(folder / "0.pt"), torch.load(folder / "1.pt"), strict=True):
        assert not torch.equal(one["images"], other["images"])
        assert one["rate"] == other["rate"]
        assert torch.equal(one["weights"], other["weights"])


def test_two_processes_match_one_on_the_joined_batch(launch, tmp_path):
    statuses, _ = launch([rank_jobs.learn_together], [rank_jobs.learn_together])
    assert statuses == [0, 0]
    first, second = (load_file(tmp_path / f"{rank}.safetensors") for rank in range(2))
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    torch.testing.assert_close(first, rank_jobs.learn_from_shares(Ranks()))


def test_processes_agree_on_the_time_draw_different_samples_and_leave_one_run(launch, data, tmp_path):
    leader = training(data, tmp_path / "run", steps=None, time="10m", learn_validation=True, tune_finish=True)
    statuses, logs = launch(leader, training(data, tmp_path / "elsewhere", steps=1, width=16))
    assert statuses == [0, 0]
    assert_in_step(tmp_path)
    assert 3 < json.loads((tmp_path / "run" / "history.json").read_text())["steps"] <= 10
    assert "The model is in" in logs[0]
    assert not logs[1]
    assert predicts(tmp_path / "run", data)
    assert not (tmp_path / "elsewhere").exists()


def test_when_one_process_is_killed_the_others_exit_and_the_run_resumes(launch, data, tmp_path):
    run = tmp_path / "run"
    other = training(data, run, signal_at_third_step=signal.SIGKILL)
    assert launch(training(data, run), other)[0] == [1, -signal.SIGKILL]
    assert read_checkpoint(run / "checkpoint.safetensors").progress.step == 2
    assert launch(*[training(data, run, "--resume")] * 2)[0] == [0, 0]
    assert_in_step(tmp_path)
    assert launch(*[training(data, tmp_path / "whole")] * 2)[0] == [0, 0]
    assert same_weights(run, tmp_path / "whole")


def test_ctrl_c_in_any_process_saves_and_one_process_finishes_the_epochs(launch, data, tmp_path):
    run, budget = tmp_path / "run", {"steps": None, "epochs": 5, "validation_share": 0.2}
    other = training(data, run, signal_at_third_step=signal.SIGINT, **budget)
    assert launch(training(data, run, **budget), other)[0] == [130, 130]
    nestseg.train(data, run, resume=True)
    # Five epochs of four pictures are ten batches, and the first four steps took two each.
    assert json.loads((run / "history.json").read_text())["steps"] == 4 + 2


@pytest.mark.parametrize("fault", ["taken folder", "NaN", "missing data", "other data"])
def test_bad_input_in_any_process_gives_one_message(launch, data, other_data, finished, tmp_path, fault):
    usual = training(data, tmp_path / "run")
    jobs, message = {
        "taken folder": ([training(data, finished), usual], "already holds a run"),
        "NaN": ([training(data, tmp_path / "run", learning_rate=1e30), usual], "NaN or infinite"),
        "missing data": ([usual, training(tmp_path / "missing", tmp_path / "run")], "Process 1, on"),
        "other data": ([usual, training(other_data, tmp_path / "run")], "not the data that process 0 has"),
    }[fault]
    statuses, logs = launch(*jobs)
    assert statuses == [2, 2]
    assert message in logs[0]
    assert "".join(logs).count("Error") == 1
    assert not list(tmp_path.glob("run/*.safetensors"))


def test_two_processes_cannot_write_one_run(launch, data, unbroken, tmp_path):
    run, outcomes = tmp_path / "run", []

    def intrude(progress):
        if progress.step == 2:
            before = contents(run)
            outcomes.extend(launch(training(data, run, flag)) for flag in ("--resume", "--overwrite"))
            assert contents(run) == before

    assert same_weights(train(data, run, callback=intrude).path, unbroken)
    assert [statuses for statuses, _ in outcomes] == [[2], [2]]
    assert all("being written by another" in log for _, (log,) in outcomes)


def test_a_script_without_a_main_guard_trains_on_two_devices(data, unbroken, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import nestseg\n"
        "print('once')\n"
        f"print(nestseg.train({str(data)!r}, 'run', devices=2, **{USUAL!r}).plan.steps)\n"
    )
    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, timeout=3 * PATIENCE)
    assert (done.returncode, done.stdout.split(), done.stderr) == (0, [b"once", b"8"], b"")
    assert not same_weights(tmp_path / "run", unbroken)


def test_a_process_under_torchrun_can_train_alone(data, unbroken, tmp_path, monkeypatch):
    for name, value in {
        "TORCHELASTIC_RUN_ID": "x",
        "RANK": "1",
        "WORLD_SIZE": "2",
        "LOCAL_RANK": "1",
    }.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(InputError, match="torchrun has done already"):
        train(data, tmp_path, devices=3)
    assert same_weights(train(data, tmp_path, ranks=Ranks()).path, unbroken)


def test_the_number_of_gpus_does_not_limit_processes_on_the_processor(data, tmp_path, monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 1)
    with pytest.raises(InputError, match="cannot be had with 1 GPU"):
        train(data, tmp_path, devices=2, device=None)
    with pytest.raises(InputError, match="Give 1 to 64"):
        train(data, tmp_path, devices=65, device="cpu")


@pytest.mark.parametrize("devices", [0, 1000])
def test_an_impossible_number_of_devices_is_refused(data, tmp_path, devices):
    with pytest.raises(InputError, match=f"--devices {devices}"):
        train(data, tmp_path, devices=devices)
