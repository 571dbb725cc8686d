"""Test Dice after a fixed training time, for nestseg and its peers.

    python benchmarks/accuracy.py DATA/nuclei DATA/skin --out runs [--time 1m 5m] [--seeds 3] [--network NAME]
        [--peers PYTHON] [--nnunet] [--plot FILE]

Each task folder holds `train/` and `test/`, each with `images/` and `masks/`. Runs and predictions stay in
--out, and the same command goes on where it stopped. A class's Dice is the mean over the test cases whose
reference holds that class. --peers is the interpreter of an environment with peers/requirements.txt, and
--nnunet adds that slower peer. The last --time gets --seeds runs of nestseg and one of each peer, and the
others one run of nestseg.
"""

import argparse
import json
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
from measuring import NESTSEG, hardware, print_table, run

from nestseg.datasets import DataOptions, open_predictions
from nestseg.metrics.overlap import whole_dice
from nestseg.planning.choices import parse_duration

PEERS = {"nnU-Net": "nn_unet", "segmentation_models.pytorch": "smp_unet"}


class Trial(NamedTuple):
    task: str
    tool: str
    time: str
    dice: list[float]
    seconds: float
    peak_gigabytes: float


def dice_by_class(predicted, reference):
    found, scores = open_predictions(predicted, reference, DataOptions()), []
    for case in found.dataset.cases:
        _, guess, truth = found.read(case)
        scores.append(np.where(case.class_counts[1:], whole_dice(guess, truth), np.nan))
    return np.nanmean(scores, 0).tolist()


def scored(folder, task, tool, time, training, *later):
    """Run the commands, which leave masks in `folder/predicted`, unless that has been done."""
    if not (result := folder / "result.json").exists():
        cost = run(*training)
        for command in later:
            run(*command)
        result.write_text(json.dumps([dice_by_class(folder / "predicted", task / "test" / "masks"), *cost]))
    return Trial(task.name, tool, time, *json.loads(result.read_bytes()))


def ours(task, time, seed, options):
    folder = options.out / f"{task.name}-{options.network or 'default'}-{time}-{seed}"
    choices = ["--time", time, "--seed", seed, *(["--network", options.network] if options.network else [])]
    training = *NESTSEG, "train", task / "train", "--out", folder / "run", *choices, "--overwrite"
    predicting = *NESTSEG, "predict", folder / "run", task / "test/images", "--out", folder / "predicted"
    return scored(folder, task, options.network or "nestseg", time, training, [*predicting, "--overwrite"])


def peer(task, time, tool, options):
    folder, script = options.out / f"{task.name}-{PEERS[tool]}-{time}", f"peers/{PEERS[tool]}.py"
    command = options.peers, Path(__file__).parent / script, task, parse_duration(time), folder / "predicted"
    return scored(folder, task, tool, time, command)


def row(seeds):
    dice = np.array([trial.dice for trial in seeds])
    each = ", ".join("; ".join(f"{score:.3f}" for score in scores) for scores in dice)
    mean = "; ".join(f"{score:.3f}" for score in dice.mean(0))
    mean = f"{dice.mean():.3f} ({mean})" if dice.shape[1] > 1 else mean
    seconds, peak = np.max([trial[-2:] for trial in seeds], 0)
    return [*seeds[0][:3], mean, each if len(seeds) > 1 else "", f"{seconds:.0f}", f"{peak:.2f}"]


def plot(trials, file):
    from matplotlib.figure import Figure

    panels = list(dict.fromkeys((trial.task, n) for trial in trials for n in range(len(trial.dice))))
    figure = Figure((10, 2.7 * -(-len(panels) // 4)), layout="constrained")
    for place, (task, index) in enumerate(panels, 1):
        axes = figure.add_subplot(-(-len(panels) // 4), 4, place)
        for tool in dict.fromkeys(trial.tool for trial in trials):
            own = [trial for trial in trials if trial[:2] == (task, tool)]
            minutes, dice = np.array([(parse_duration(t.time) / 60, t.dice[index]) for t in own]).T
            means = [dice[minutes == budget].mean() for budget in np.unique(minutes)]
            axes.plot(np.unique(minutes), means, "o-", label=tool)
        title = f"{task}, class {index + 1}" if (task, 1) in panels else task
        axes.set(title=title, xlabel="Minutes of training", ylabel="Test Dice", xlim=(0, None))
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(file, dpi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tasks", nargs="+", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--time", nargs="+", default=["5m"])
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--network")
    parser.add_argument("--peers", type=Path, metavar="PYTHON")
    parser.add_argument("--nnunet", action="store_true")
    parser.add_argument("--plot", type=Path, metavar="FILE")
    options, trials = parser.parse_args(), []
    *earlier, last = options.time
    peers = [tool for tool in PEERS if options.peers and (options.nnunet or tool != "nnU-Net")]
    for task in options.tasks:
        trials += [ours(task, time, 0, options) for time in earlier]
        trials += [ours(task, last, seed, options) for seed in range(options.seeds)]
        trials += [peer(task, last, tool, options) for tool in peers]
    print(hardware())
    header = ["Task", "Tool", "Budget", "Test Dice", "By seed", "Seconds", "Peak GB"]
    print_table(header, (row(list(seeds)) for _, seeds in groupby(trials, lambda trial: trial[:3])))
    if options.plot:
        plot(trials, options.plot)


if __name__ == "__main__":
    main()
