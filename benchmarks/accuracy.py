"""Test Dice after a fixed training time, with the wall-clock time and memory that training really took.

    python benchmarks/accuracy.py DATA/nuclei DATA/skin --out runs [--time 5m] [--seeds 1] [--network NAME]

Each task folder holds `train/` and `test/`, each with `images/` and `masks/`. Runs and predictions stay in
--out. A class's Dice is the mean over the test cases whose reference holds that class.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from measuring import NESTSEG, hardware, print_table, run

from nestseg.datasets import DataOptions, open_mask_pairs
from nestseg.metrics.overlap import dice_per_class


def dice_by_class(predicted: Path, reference: Path) -> np.ndarray:
    pairs = open_mask_pairs(predicted, reference, DataOptions())
    classes, scores = len(pairs.classes), []
    for name in pairs.names:
        pair = pairs.load(name)
        present = np.isin(np.arange(1, classes), pair.reference)
        scores.append(np.where(present, dice_per_class(pair.predicted, pair.reference, classes), np.nan))
    return np.nanmean(scores, 0)


def trial(task: Path, seed: int, options: argparse.Namespace) -> list[object]:
    network = options.network or "default"
    folder = options.out / f"{task.name}-{network}-{options.time}-{seed}"
    choices = ["--time", options.time, "--seed", seed, *(["--network", network] if options.network else [])]
    cost = run(*NESTSEG, "train", task / "train", "--out", folder / "run", *choices)
    run(*NESTSEG, "predict", folder / "run", task / "test" / "images", "--out", folder / "predicted")
    dice = "; ".join(f"{each:.3f}" for each in dice_by_class(folder / "predicted", task / "test" / "masks"))
    steps = json.loads((folder / "run" / "history.json").read_bytes())["steps"]
    return [task.name, network, seed, dice, steps, f"{cost.seconds:.0f}", f"{cost.peak_gigabytes:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tasks", nargs="+", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--time", default="5m")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--network")
    options = parser.parse_args()
    rows = [trial(task, seed, options) for task in options.tasks for seed in range(options.seeds)]
    print(hardware())
    print_table(["Task", "Network", "Seed", "Test Dice", "Steps", "Seconds", "Peak GB"], rows)


if __name__ == "__main__":
    main()
