"""A run that is killed at 20 random moments must resume each time, and end with an unbroken run's weights.

    python benchmarks/kill_resume.py

The data is synthetic. Checkpoints are brought closer than in real runs, so that most kills have one behind them.
"""

import argparse
import itertools
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from measuring import hardware, print_table

from nestseg.datasets.synthetic import write_synthetic
from nestseg.files import PARTIAL_PREFIX

STAGES = ("start-up", "training", "saving", "finish")
PLAN = {"network": "ra-unet++", "width": 8, "depth": 2, "stride": 2, "dropout": 0.2, "patch": (32, 32), "batch": 4}
CHECKPOINT_STEPS = 10
STEPS_PER_KILL = 16


def train(data, out, steps):
    """The process that is killed. It prints each step, from the one that it starts at."""
    import nestseg
    from nestseg.training.budget import Budget
    from nestseg.training.loop import Training

    def announced(training, watch, until_done=Training.until_done):
        print(training.progress.step, flush=True)
        until_done(training, watch)
        print("finish", flush=True)

    Training.until_done = announced
    Budget.checkpoint_is_due = lambda _, done, *__: round(done * steps) % CHECKPOINT_STEPS == 0
    nestseg.train(data, out, resume=True, steps=steps, watch=lambda at: print(at.step, flush=True), **PLAN)
    print("end", flush=True)


class Attempt(subprocess.Popen):
    def __init__(self, data, out, steps):
        command = [sys.executable, __file__, "--train", data, out, str(steps)]
        super().__init__(command, stdout=subprocess.PIPE, text=True)

    def wait_for(self, word=None, lines=1):
        """The seconds until it has printed so many lines, or that word."""
        began = time.monotonic()
        said = (line for line in self.stdout if word in (None, line.strip()))
        if len(list(itertools.islice(said, lines))) < lines:
            sys.exit(f"The run ended by itself, with status {self.wait()}.")
        return time.monotonic() - began


def unbroken(data, out, steps):
    """The seconds of its start-up, a step and its finish."""
    with Attempt(data, out, steps) as attempt:
        return attempt.wait_for(), attempt.wait_for("finish") / steps, attempt.wait_for("end")


def kill_in(stage, attempt, out, seconds, chance):
    start_up, step, finish = seconds
    if stage == "start-up":  # towards its end, since nothing is written during the imports
        time.sleep(start_up * chance.triangular(0.3, 1, 1))
    elif stage == "finish":
        attempt.wait_for("finish")
        time.sleep(finish * chance.uniform(0, 0.7))
    else:
        attempt.wait_for(lines=1 + CHECKPOINT_STEPS + chance.randrange(CHECKPOINT_STEPS // 2))
        time.sleep(chance.uniform(0, step))
    if stage == "saving":
        name = chance.choice(["checkpoint", "weights"])
        while attempt.poll() is None and not any(out.glob(f"{PARTIAL_PREFIX}*-{name}.safetensors")):
            time.sleep(1e-4)
    attempt.kill()
    if attempt.wait() != -signal.SIGKILL:
        sys.exit(f"The run ended by itself, with status {attempt.returncode}.")


def main(kills, seed):
    chance, steps, each = random.Random(seed), kills * STEPS_PER_KILL, kills // len(STAGES)
    stages = chance.sample(STAGES[:-1] * each, 3 * each) + ["finish"] * (kills - 3 * each)
    counts = {stage: Counter() for stage in STAGES}
    with tempfile.TemporaryDirectory() as folder:
        data, whole, broken = (Path(folder) / name for name in ("data", "whole", "broken"))
        write_synthetic(data, 40, seed=0)
        seconds = unbroken(data, whole, steps)
        for stage in stages:
            with Attempt(data, broken, steps) as attempt:
                kill_in(stage, attempt, broken, seconds, chance)
            behind = (broken / "checkpoint.safetensors").exists()
            half_written = any(broken.glob(f"{PARTIAL_PREFIX}{attempt.pid}-*"))
            counts[stage].update(kills=1, behind=behind, half_written=half_written)
        with Attempt(data, broken, steps) as attempt:
            attempt.wait_for("end")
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
    parser.add_argument("--train", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.train:
        train(*options.train[:2], int(options.train[2]))
    else:
        main(options.kills, options.seed)
