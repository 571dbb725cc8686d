"""What pruning, export and INT8 gain and lose, on runs that are already trained.

python benchmarks/deployment.py DATA --run TASK=RUN... --nested-skin RUN [--only PART...]

DATA holds TASK/test/images and TASK/test/masks. Each --run is a default run on that task's training set, and
--nested-skin is a run on skin with the paper's four levels.

  networks  the papers' networks at full size, untrained: PyTorch, ONNX Runtime and OpenVINO
  pruning   time and test Dice of the levels of --nested-skin
  int8      test Dice of each --run, in float32 and INT8, and how well its doubt follows its error
  command   the whole `predict` command, for each --run that has a time of nnU-Net's
  install   the size of the base install, in a fresh environment (needs PyPI)
"""

import argparse
import statistics
import sys
import tempfile
import time
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from measuring import NESTSEG, hardware, print_table, run
from scipy.stats import spearmanr

import nestseg
from nestseg.datasets import open_dataset
from nestseg.deployment.graphs import Graph
from nestseg.deployment.quantising import quantised
from nestseg.inference.onnx_engine import OnnxRuntimeEngine
from nestseg.inference.openvino_engine import OpenVinoEngine
from nestseg.labels import MaskClass
from nestseg.metrics.overlap import whole_dice
from nestseg.model.description import ModelDescription, Preprocessing, Tiling
from nestseg.workflows.export import export
from nestseg.workflows.prune import prune

FULL_SIZE = (("seu2net", 512, {None: 10}), ("ra-unet++", 256, {None: 7, 2: 20}))
"""A network, its input's side, and each level's wanted speed-up over the whole network in PyTorch."""
NNUNET_SECONDS = {"nuclei": 133.0, "liver": 50.0}
"""nnU-Net 2-D without mirroring, measured earlier on two cores. --nnunet replaces these."""
ROUNDS = 3
CACHING_BYTE_CODE = ("env", "-u", "PYTHONDONTWRITEBYTECODE")
"""As for users. Otherwise every start may compile each library from its source."""


def median_milliseconds(engines, images):
    """They take turns, after a round that warms them up."""

    def once(engine):
        began = time.perf_counter()
        engine(images)
        return 1000 * (time.perf_counter() - began)

    return np.median([list(map(once, engines)) for _ in range(1 + ROUNDS)][1:], 0)


def untrained(name, images):
    """With batch norm's statistics set, since vanishing activations would slow float32 down unfairly."""
    network = nestseg.build_network(name)
    torch.optim.swa_utils.update_bn([torch.from_numpy(images)], network)
    return network.eval()


def in_int8(name, network, images):
    model = ModelDescription(
        network=name,
        settings={},
        classes=[MaskClass(value=0), MaskClass(value=1)],
        preprocessing=Preprocessing(volume=False, channels=3, windows=[None] * 3),
        tiling=Tiling(size=(512, 512), multiple=(32, 32)),
    )
    graph = Graph.of(network, model)
    return graph.in_int8(quantised(graph.proto, [images]))


def networks(options):
    random = np.random.default_rng(0)
    crops = random.standard_normal((2, 3, 64, 64), np.float32)
    for name, side, targets in FULL_SIZE:
        side //= options.shrink
        whole, images = untrained(name, crops), random.standard_normal((1, 3, side, side), np.float32)
        graphs = [
            in_int8(name, untrained(name, crops).prune(level).eval() if level else whole, crops)
            for level in targets
        ]
        files = [graph.proto.SerializeToString() for graph in graphs]
        engines = [kind(file) for file in files for kind in (OnnxRuntimeEngine, OpenVinoEngine)]
        with torch.no_grad():
            plain, *times = median_milliseconds([in_pytorch(whole), *engines], images)
        for (level, target), graph, (runtime, vino) in zip(
            targets.items(), graphs, np.reshape(times, (-1, 2)), strict=True
        ):
            title = f"`{name}`{f' at level {level}' if level else ''}, {side}×{side}, INT8"
            chosen = vino if isinstance(graph.engine, OpenVinoEngine) else runtime
            yield f"{title}, against float32 PyTorch", speed_up(chosen, plain, "ms"), f"≥ {target}×"
            yield f"{title}, OpenVINO against ONNX Runtime", speed_up(vino, runtime, "ms"), "≥ 1.3×"


def in_pytorch(network):
    return lambda images: network(torch.from_numpy(images))


def speed_up(ours, theirs, unit):
    digits = 0 if unit == "ms" else 1
    return f"{theirs / ours:.1f}× ({ours:,.{digits}f} against {theirs:,.{digits}f} {unit})"


class Tested(NamedTuple):
    dice: float
    """The mean over classes of the mean over cases."""
    doubt_correlation: float


def tested(models, folder, shrink):
    dataset = open_dataset(folder)
    for model in models:
        scores, doubts = [], []
        for scan, reference in map(dataset.read, dataset.cases[::shrink]):
            prediction = model.analyse(scan)
            scores.append(whole_dice(prediction.segmentation, reference))
            doubts.append(prediction.doubt)
        errors = np.nan_to_num(1 - np.nanmean(scores, 1))
        yield Tested(np.nanmean(np.nanmean(scores, 0)), spearmanr(doubts, errors).statistic)


def pruning(options):
    levels = prune(options.nested_skin).levels
    whole = levels[-1].milliseconds
    for level, target in ((3, 30), (1, 80)):
        own = levels[level - 1].milliseconds
        measured = f"{1 - own / whole:.0%} ({own:.1f} against {whole:.1f} ms)"
        yield f"Time saved by level {level} on `skin`", measured, f"≥ {target}%"
    models = [nestseg.load(options.nested_skin, level=level) for level in (3, None)]
    third, deepest = (each.dice for each in tested(models, options.data / "skin/test", options.shrink))
    measured = f"{1 - third / deepest:.2%} ({third:.4f} against {deepest:.4f})"
    yield "Test Dice lost by level 3 on `skin`, relative", measured, "< 1%"


@cache
def exported(trained, work):
    """The run's float32 and INT8 files."""
    folder = Path(tempfile.mkdtemp(dir=work))
    return [export(trained, folder / f"{int8}.onnx", int8=int8) for int8 in (False, True)]


def int8(options):
    for task, trained in options.run:
        models = [nestseg.load(file) for file in exported(trained, options.work)]
        exact, rounded = tested(models, options.data / task / "test", options.shrink)
        measured = f"{exact.dice - rounded.dice:.4f} ({rounded.dice:.4f} against {exact.dice:.4f})"
        yield f"Test Dice lost by INT8 on `{task}`", measured, "≤ 0.005"
        title = f"Spearman correlation of doubt and error on `{task}`"
        yield title, f"{exact.doubt_correlation:.2f}", "≥ 0.6" if task == "skin" else ""


def command(options):
    peer = NNUNET_SECONDS | {task: float(seconds) for task, seconds in options.nnunet}
    for task, trained in options.run:
        for file in exported(trained, options.work) if task in peer else ():
            arguments = file.path, options.data / task / "test/images", "--out"
            seconds = statistics.median(
                run(
                    *CACHING_BYTE_CODE, *NESTSEG, "predict", *arguments, tempfile.mkdtemp(dir=options.work)
                ).seconds
                for _ in range(ROUNDS)
            )
            title = f"Whole `predict` on `{task}`, {file.precision}, against nnU-Net's earlier time"
            yield title, speed_up(seconds, peer[task], "s"), "≥ 20×"


def install(options):
    environment = options.work / "base"
    run(sys.executable, "-m", "venv", environment)
    pip = *CACHING_BYTE_CODE, "-u", "PYTHONPYCACHEPREFIX", "-u", "PYTHONPATH", environment / "bin/pip"
    run(*pip, "install", "--quiet", Path(__file__).parents[1])
    size = sum(file.lstat().st_blocks * 512 for file in (environment / "lib").rglob("*"))
    yield "Base install on disk, with pip", f"{size / 1e6:.0f} MB", "< 700 MB"


def pair(text):
    task, value = text.split("=", 1)
    return task, value


def main():
    parts = {part.__name__: part for part in (networks, pruning, int8, command, install)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--run", type=pair, nargs="+", action="extend", default=[], metavar="TASK=RUN")
    parser.add_argument("--nested-skin", type=Path, metavar="RUN")
    parser.add_argument("--nnunet", type=pair, nargs="+", default=[], metavar="TASK=SECONDS")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--shrink", type=int, default=1, help="divide sides and test sets, for a quick trial")
    options = parser.parse_args()
    if "pruning" in options.only and not options.nested_skin:
        parser.error("pruning needs --nested-skin")
    if {"int8", "command"} & set(options.only) and not options.run:
        parser.error("int8 and command need --run")
    print(f"On {hardware()}\n")
    with tempfile.TemporaryDirectory() as work:
        options.work, rows = Path(work), []
        try:
            for name in options.only:
                rows.extend(parts[name](options))
        finally:  # a part that fails does not cost the earlier ones
            print_table(("", "Measured", "Target"), rows)


if __name__ == "__main__":
    main()
