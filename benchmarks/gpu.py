"""All that needs a GPU. The same command again goes on where it stopped.

    python benchmarks/gpu.py [DATA --out DIR [--tasks liver skin nuclei]]

Alone, it times a step of each paper's network on that paper's batch, beside plain float32 PyTorch.
DATA holds TASK/train and TASK/test. With it, the test suite runs too, and these are trained and tested: the
defaults for two minutes, the papers' skin and liver recipes at full length, and on the first task efforts 3
and 4. Each effort gets the steps from which it is chosen, and the effort below it as much time.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

from measuring import NESTSEG, print_table, run
from step_speed import report

from nestseg.planning.effort import EFFORTS

TESTS = Path(__file__).parents[1] / "tests"


def trained(task, name, out, *choices):
    """A row of the table."""
    folder = out / f"{task.name}-{name}"
    if not (result := folder / "result.json").exists():
        cost = run(*NESTSEG, "train", task, "--out", folder / "run", "--overwrite", *choices)
        plan, test = (json.loads((folder / "run" / file).read_bytes()) for file in ("plan.json", "test.json"))
        result.write_text(json.dumps([plan["effort"], round(test["mean_dice"], 3), round(cost.seconds)]))
    return task.name, name, *json.loads(result.read_bytes())


def rows(data, tasks, out):
    for task in tasks:
        yield trained(data / task, "defaults", out, "--time=2m")
    for task in ("skin", "liver"):
        yield trained(data / task, "paper", out, f"--preset=paper-{task}")
    for effort in range(3, len(EFFORTS)):
        task, steps = data / tasks[0], EFFORTS[effort].steps
        yield (row := trained(task, f"effort-{effort}", out, f"--set=effort={effort}", f"--steps={steps}"))
        yield trained(task, f"below-{effort}", out, f"--set=effort={effort - 1}", f"--time={row[-1]}s")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", nargs="?", type=Path)
    parser.add_argument("--out", type=Path, default=Path("runs"))
    parser.add_argument("--tasks", nargs="+", default=["liver", "skin", "nuclei"])
    options = parser.parse_args()
    report({"ra-unet++": (4, 3, 96, 96), "seu2net": (4, 1, 512, 512)})
    if options.data:
        failed = subprocess.call([sys.executable, "-m", "pytest", "-q", TESTS])
        header = ["Task", "Run", "Effort", "Test Dice", "Seconds"]
        print_table(header, list(rows(options.data, options.tasks, options.out)))
        sys.exit("The test suite failed." if failed else 0)


if __name__ == "__main__":
    main()
