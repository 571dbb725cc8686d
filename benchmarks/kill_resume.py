"""A cross-validation that is killed at 20 random moments must end with an unbroken one's weights.

    python benchmarks/kill_resume.py

The data is synthetic. Checkpoints are closer than in real runs, so that most kills have one behind them.
The unbroken run has an interpreter of its own. The others are forked from one that has done the imports,
during which nothing is written.
"""

import argparse
import importlib
import multiprocessing
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from measuring import hardware, print_table

from nestseg.datasets.synthetic import write_synthetic
from nestseg.files import PARTIAL_PREFIX

STAGES = ("start-up", "training", "saving", "finish")
PLAN = {"network": "ra-unet++", "width": 8, "depth": 2, "stride": 2, "dropout": 0.2, "patch": (32, 32)}
IMPORTS = ["nestseg.workflows.train", "nestseg.datasets.synthetic", "torch._dynamo"]
FOLDS = 2
CHECKPOINT_STEPS = 4
STEPS_PER_KILL = 6


def train(data, out, steps, pipe, is_doomed):
    """The process that is killed. It tells its stages, and each step."""
    workflow, *_ = map(importlib.import_module, IMPORTS)
    from nestseg.training.budget import Budget
    from nestseg.training.run import Fit
    from nestseg.workflows import run_results

    def announced(fit, train=Fit.train):
        pipe.send("training")
        train(fit)
        if not fit.budget.later_fits:
            pipe.send("finish")

    Fit.train = announced
    Budget.checkpoint_is_due = lambda _, done, *__: round(done * steps / FOLDS) % CHECKPOINT_STEPS == 0
    if is_doomed:  # it waits before the file that marks a finished run, so that no kill comes too late
        run_results.write_text = lambda *_: pipe.recv()
    pipe.send("start-up")
    workflow.train(
        data, out, resume=True, steps=steps, folds=FOLDS, callback=lambda _: pipe.send("step"), **PLAN
    )
    pipe.send("end")


class Attempt:
    def __init__(self, method, data, out, steps, is_doomed=False):
        self.pipe, theirs = multiprocessing.Pipe()
        self.process = multiprocessing.get_context(method).Process(
            target=train, args=(data, out, steps, theirs, is_doomed), daemon=True
        )
        self.process.start()
        theirs.close()
        self.said = Counter()
        self.wait_for("start-up")

    def wait_for(self, word, times=1):
        """The seconds until it has said the word so many times, or has gone past saying it."""
        began = time.monotonic()
        while self.said[word] < times and not (word == "step" and self.said["finish"]):
            try:
                self.said[self.pipe.recv()] += 1
            except EOFError:
                sys.exit("The run ended by itself.")
        return time.monotonic() - began

    def kill(self):
        self.process.kill()
        self.process.join()
        if self.process.exitcode != -signal.SIGKILL:
            sys.exit(f"The run ended by itself, with status {self.process.exitcode}.")


def unbroken(data, out, steps):
    """The seconds of its start-up, a step and its finish."""
    attempt = Attempt("spawn", data, out, steps)
    start_up, training, finish = map(attempt.wait_for, ("training", "finish", "end"))
    attempt.process.join()
    return {"start-up": start_up, "training": training / steps, "finish": finish}


def wait_for_a_moment(stage, attempt, out, seconds, chance):
    if stage == "finish":
        attempt.wait_for("finish")
    elif stage != "start-up":
        attempt.wait_for("step", CHECKPOINT_STEPS + chance.randrange(CHECKPOINT_STEPS))
    if stage != "saving":
        time.sleep(chance.uniform(0, seconds[stage]))
        return
    pattern = f"{PARTIAL_PREFIX}*-{chance.choice(['checkpoint', 'weights'])}*.safetensors"
    latest = time.monotonic() + 2 * CHECKPOINT_STEPS * seconds["training"]
    while time.monotonic() < latest and not any(out.glob(pattern)):
        time.sleep(1e-4)


def main(kills, seed):
    multiprocessing.set_forkserver_preload(IMPORTS)
    chance, steps, each = random.Random(seed), kills * STEPS_PER_KILL, kills // len(STAGES)
    stages = chance.sample(STAGES[:-1] * each, 3 * each) + ["finish"] * (kills - 3 * each)
    counts = {stage: Counter(kills=0, behind=0, half_written=0) for stage in STAGES}
    with tempfile.TemporaryDirectory() as folder:
        data, whole, broken = (Path(folder) / name for name in ("data", "whole", "broken"))
        write_synthetic(data, 12, seed=0, size=48)
        seconds = unbroken(data, whole, steps)
        for stage in stages:
            attempt = Attempt("forkserver", data, broken, steps, is_doomed=True)
            wait_for_a_moment(stage, attempt, broken, seconds, chance)
            attempt.kill()
            behind = (broken / "checkpoint.safetensors").exists()
            half_written = any(broken.glob(f"{PARTIAL_PREFIX}{attempt.process.pid}-*"))
            counts[stage].update(kills=1, behind=behind, half_written=half_written)
        Attempt("forkserver", data, broken, steps).wait_for("end")
        files = ("weights.safetensors", "model.json", "validation.json")
        equal = all((whole / name).read_bytes() == (broken / name).read_bytes() for name in files)
    print(f"{hardware()}; {steps} steps on synthetic data\n")
    header = ["Aimed at", "Kills", "With a checkpoint behind", "Left a half-written file"]
    print_table(header, ([stage, *count.values()] for stage, count in counts.items()))
    print(f"\nWeights, model and scores equal the unbroken run's, byte for byte: {'yes' if equal else 'NO'}")
    sys.exit(not equal)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    main(options.kills, options.seed)
