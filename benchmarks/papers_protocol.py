"""One SEU²-Net, scored as its paper seems to score and then ever more as it would be used.

python benchmarks/papers_protocol.py DATA --out DIR
"""

import argparse
import csv
from pathlib import Path

import numpy as np
from measuring import print_table
from papers_slices import TUMOUR, axial_slices
from PIL import Image

import nestseg
from nestseg.datasets import copies
from nestseg.files import replacing, write_csv
from nestseg.metrics.overlap import Counts, count_classes


def tumour_masks(folder):
    return [(images, (labels == TUMOUR).astype(np.uint8)) for images, labels in axial_slices(folder)]


def write_leaky_slices(volumes, folder):
    """Tumour-bearing slices, split 8:1:1 at random. Their names hide the patient, or nestseg would refuse."""
    slices = [pair for volume in tumour_masks(volumes) for pair in zip(*volume, strict=True) if pair[1].any()]
    sides = [*["train"] * 8, "validation", "test"]
    rows = []
    for place, number in enumerate(np.random.default_rng(0).permutation(len(slices))):
        rows.append([f"images/{place}.png", f"masks/{place}.png", sides[place % len(sides)]])
        for name, array in zip(rows[-1], slices[number], strict=False):
            with replacing(folder / name) as partial:
                Image.fromarray(array).save(partial)
    write_csv(folder / "cases.csv", ["image", "mask", "split"], rows)
    return folder / "cases.csv"


def dice(counts):
    return Counts(*np.sum(counts, axis=0).tolist()).scores()["dice"]


def protocol(data, out, budget):
    copies.LEAST_CORRELATION = np.inf  # or nestseg would know neighbouring slices, and close the leak
    slices = write_leaky_slices(data / "liver" / "train", out / "slices")
    recipe = {"network": "seu2net", "loss": "0.7ce+0.3dice", "window": (0, 255)}
    model = nestseg.load(nestseg.train(slices, out / "run", resume=True, **recipe, **budget))

    def counted(image, mask):
        return count_classes(model.analyse(image).labels, mask, 2)[0]

    with slices.open() as file:
        held_out = [row[:2] for row in csv.reader(file) if row[2] == "test"]
    leaky = [counted(*(np.array(Image.open(slices.parent / name)) for name in row)) for row in held_out]
    patients = [list(map(counted, *volume)) for volume in tumour_masks(data / "liver" / "test")]
    every_slice = [counts for patient in patients for counts in patient]
    with_tumour = [counts for counts in every_slice if counts.hits or counts.missed]
    per_patient = [dice(patient) for patient in patients if any(any(counts[:3]) for counts in patient)]
    rows = [
        ("tumour-bearing slices of the same patients", "pooled", dice(leaky)),
        ("tumour-bearing slices of new patients", "pooled", dice(with_tumour)),
        ("whole volumes of new patients", "pooled", dice(every_slice)),
        ("whole volumes of new patients", "per patient", np.mean(per_patient)),
    ]
    print_table(["Scored on", "Averaged", "Dice"], [(*row[:2], f"{row[2]:.3f}") for row in rows])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--steps", type=int, help="at width 8, in place of two minutes")
    options = parser.parse_args()
    protocol(
        options.data, options.out, {"steps": options.steps, "width": 8} if options.steps else {"time": "2m"}
    )
