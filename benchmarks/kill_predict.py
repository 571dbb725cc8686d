"""A `predict` that is killed at 20 random moments must end with the masks and tables of an unbroken one.

    python benchmarks/kill_predict.py

The pictures are synthetic, and the model is the ready-made `nuclei`. Each kill comes a random time after the
command's first new mask or, for one in five, during its start. SIGKILL and SIGTERM take turns.
"""

import argparse
import csv
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measuring import NESTSEG, hardware, print_table

from nestseg.datasets.synthetic import write_synthetic

PICTURES_PER_KILL = 15
PATIENCE = 60


def contents(folder):
    files = (file for file in folder.rglob("*") if file.is_file() and ".nestseg" not in file.parts)
    return {file.relative_to(folder): file.read_bytes() for file in files}


def masks(folder):
    return {file.stem for file in folder.glob("*.png")}


def masks_without_rows(folder):
    lacking, found = set(), masks(folder)
    for name in ("cases.csv", "doubt.csv") if found else ():
        lacking |= found - {row["case"] for row in csv.DictReader((folder / name).read_text().splitlines())}
    return len(lacking)


def started(images, out):
    command = [*NESTSEG, "predict", "nuclei", images, "--out", out, "--overlays", "--probabilities"]
    return subprocess.Popen(command, stderr=subprocess.DEVNULL)


def seconds_to_a_new_mask(process, out):
    began, earlier = time.monotonic(), masks(out)
    while process.poll() is None and masks(out) == earlier:
        if time.monotonic() - began > PATIENCE:
            process.kill()
            sys.exit(f"No mask came in {PATIENCE} s.")
        time.sleep(0.01)
    return time.monotonic() - began


def main(kills, seed):
    chance, rows = random.Random(seed), []
    with tempfile.TemporaryDirectory() as folder:
        data, whole, broken = (Path(folder) / name for name in ("data", "whole", "broken"))
        write_synthetic(data, PICTURES_PER_KILL * kills, seed=0, size=128)
        start_up, began = (
            seconds_to_a_new_mask(process := started(data / "images", whole), whole),
            time.monotonic(),
        )
        if process.wait():
            sys.exit("The unbroken command failed.")
        share = (time.monotonic() - began) / kills
        for number in range(kills):
            process, is_early = started(data / "images", broken), number % 5 == 0
            if not is_early:
                seconds_to_a_new_mask(process, broken)
            time.sleep(chance.uniform(0, start_up if is_early else share / 2))
            process.send_signal(sent := (signal.SIGKILL, signal.SIGTERM)[number % 2])
            rows.append((sent.name, process.wait() == -sent, len(masks(broken)), masks_without_rows(broken)))
        equal = started(data / "images", broken).wait() == 0 and contents(broken) == contents(whole)
    print(f"{hardware()}; {PICTURES_PER_KILL * kills} synthetic pictures\n")
    print_table(("Signal", "Still running", "Masks so far", "Masks without rows"), rows)
    print(f"\nAll files equal the unbroken command's, byte for byte: {'yes' if equal else 'NO'}")
    sys.exit(not equal or any(not was_running or lacking for _, was_running, _, lacking in rows))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    main(options.kills, options.seed)
