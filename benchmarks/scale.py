"""Memory and time on synthetic data: the largest scans, ten times the cases, and headers past the limits.

python benchmarks/scale.py [--ct-run RUN] [--picture-run RUN] [--only PART...] [--shrink N]

Without a run, the planner's default model is trained for a few steps. The picture's objects are small, so
that model works at full resolution, which costs most. A CT run must have learned from Hounsfield units.
Needs Linux, 4 GB of memory to write the CT, and 4 GB in the temporary folder.
"""

import argparse
import math
import os
import re
import resource
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import nibabel
import numpy as np
from measuring import NESTSEG, hardware, print_table, run
from PIL import Image

import nestseg

STEPS = 40
CT, PICTURE = (512, 512, 1026), (4499, 6748)
TRAINING_CT, TRAINING_PICTURE = (256, 256, 64), (256, 256)
ATLAS, BLOCKS = (240, 240, 150), (5, 5, 4)
MEMORY_CAP = 1 << 30


def apart(function, *arguments):
    """Call in a fresh process, since a child's peak memory starts from its parent's."""
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        return pool.submit(function, *arguments).result()


def write_cases(folder, shape, count, spacing=1.4):
    """CT in Hounsfield units with organs and tumours, or RGB pictures of spots about 25 pixels across."""
    is_ct = len(shape) == 3
    for side in ("images", "masks"):
        (folder / side).mkdir(parents=True)
    for number in range(count):
        chance = np.random.default_rng(number)
        period = 180 / spacing if is_ct else 64
        waves = (np.cos(2 * np.pi * (np.arange(n) - n / 2) / period + chance.normal(0, 0.3)) for n in shape)
        field = sum(np.ix_(*(wave.astype(np.float32) for wave in waves)))
        labels = (field > 1.3).astype(np.uint8) + (field > 2.7)
        if is_ct:
            image = np.int16([-1000, 100, 30])[labels] + chance.integers(-20, 20, shape, np.int16)
            for side, array in (("images", image), ("masks", labels)):
                nibabel.save(
                    nibabel.Nifti1Image(array, np.diag([*[spacing] * 3, 1])), folder / side / f"{number}.nii"
                )
        else:
            image = 120 * labels[..., None] + chance.integers(0, 60, (*shape, 3), np.uint8)
            Image.fromarray(image).save(folder / f"images/{number}.jpg")
            Image.fromarray(255 * labels).save(folder / f"masks/{number}.png")
    return folder


def predict_largest(work, model, shape, training_shape, target):
    if model is None:
        data = apart(write_cases, work / "data", training_shape, 4)
        run(*NESTSEG, "train", data, "--out", model := work / "run", "--steps", STEPS)
    large = apart(write_cases, work / "large", shape, 1, 0.7)
    cost = run(*NESTSEG, "predict", model, large / "images", "--out", work / "out")
    size = "×".join(map(str, shape if len(shape) == 3 else shape[::-1]))
    return [(f"Predict {size}", f"{cost.peak_gigabytes:.2f} GB, {cost.seconds:.0f} s", target)]


def training_cost(data, out):
    """Seconds from the call to the end of the first step, and the most gigabytes that no file backs."""
    train, stepped, private = nestseg.train, [], [0]

    def sample():
        while True:
            private.append(int(re.search(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[1]))
            time.sleep(0.01)

    threading.Thread(target=sample, daemon=True).start()
    began = time.monotonic()
    train(data, out, steps=2, callback=lambda *_: stepped.append(time.monotonic()))
    return stepped[0] - began, max(private) * 1024 / 1e9


def ten_times_the_cases(work, shape):
    few, many = (
        apart(training_cost, apart(write_cases, work / f"data{count}", shape, count), work / f"run{count}")
        for count in (10, 100)
    )
    return [
        (f"{name}, 10 and 100 CT cases", f"{a:.2f} and {b:.2f} {unit}: {b / a:.1f}×", f"at most {most}×")
        for name, unit, most, a, b in zip(
            ("Preparation", "Private memory"), ("s", "GB"), (11, 1.5), few, many, strict=True
        )
    ]


def write_atlas(folder, shape):
    """Six volumes of 5 × 5 × 4 blocks, each a class with an intensity of its own."""
    blocks = np.ix_(*(np.arange(n) * (parts + 2) // n - 1 for n, parts in zip(shape, BLOCKS, strict=True)))
    inside = math.prod((at >= 0) & (at < parts) for at, parts in zip(blocks, BLOCKS, strict=True))
    labels = np.uint8(inside * (1 + np.ravel_multi_index(blocks, BLOCKS, mode="clip")))
    for side in ("images", "masks"):
        (folder / side).mkdir(parents=True)
    for number in range(6):
        image = 10 * np.int16(labels) + np.random.default_rng(number).integers(0, 20, shape, np.int16)
        for side, array in (("images", image), ("masks", labels)):
            nibabel.save(nibabel.Nifti1Image(array, np.eye(4)), folder / side / f"{number}.nii")
    return folder


def many_classes(work, shape):
    data = apart(write_atlas, work / "data", shape)
    cost = run(
        *NESTSEG, "train", data, "--out", work / "run", "--steps", 10, "--no-instances", "--set=checks=1"
    )
    size = "×".join(map(str, shape))
    return [
        (
            f"Train on 100 classes in {size}",
            f"{cost.peak_gigabytes:.2f} GB, {cost.seconds:.0f} s",
            "under 3 GB",
        )
    ]


def refuse_headers(work):
    header = nibabel.Nifti1Header()
    header.set_data_shape((4000, 4000, 4000))
    claims = {
        "nii": header.binaryblock + bytes(4),
        "pgm": b"P5 60000 60000 255\n",
        "nrrd": b"NRRD0004\ntype: uchar\ndimension: 3\nsizes: 4000 4000 4000\nencoding: raw\n\n",
    }
    for ending, content in claims.items():
        (folder := work / ending).mkdir(parents=True)
        for name in ("a", "a_mask"):
            (folder / f"{name}.{ending}").write_bytes(content + bytes(1024))
        began = time.monotonic()
        outcome = subprocess.run(
            [*NESTSEG, "inspect", folder],
            capture_output=True,
            text=True,
            env=os.environ | {"OMP_NUM_THREADS": "1"},  # each thread's buffers would count against the cap
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP)),
        )
        if outcome.returncode != 2 or "past the limit" not in outcome.stderr:
            raise SystemExit(f"The .{ending} header was not refused for its size:\n{outcome.stderr}")
        yield f"Refuse a .{ending} header within 1 GiB", f"{time.monotonic() - began:.1f} s", "under 2 s"


def main():
    def shrunk(shape):
        return tuple(length // options.shrink for length in shape)

    parts = {
        "ct": lambda work: predict_largest(
            work, options.ct_run, shrunk(CT), shrunk(TRAINING_CT), "under 4 GB"
        ),
        "picture": lambda work: predict_largest(
            work, options.picture_run, shrunk(PICTURE), TRAINING_PICTURE, "under 2 GB"
        ),
        "cases": lambda work: ten_times_the_cases(work, shrunk(TRAINING_CT)),
        "classes": lambda work: many_classes(work, shrunk(ATLAS)),
        "headers": refuse_headers,
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--ct-run", type=Path)
    parser.add_argument("--picture-run", type=Path)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--shrink", type=int, default=1, help="divide every side by this, for a quick trial")
    options = parser.parse_args()
    rows = []
    for name in options.only:
        with tempfile.TemporaryDirectory() as work:
            for row in parts[name](Path(work)):
                print(*row, sep=": ", file=sys.stderr)  # a later part that fails loses nothing
                rows.append(row)
    print(f"Synthetic data, on {hardware()}\n")
    print_table(("", "Measured", "Target"), rows)


if __name__ == "__main__":
    main()
