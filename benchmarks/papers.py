"""The experiments of both papers, at equal small budgets and from scratch.

    python benchmarks/papers.py DATA --out DIR [--parts skin,losses] [--time 2m] [--recipe paper]

DATA holds TASK/train and TASK/test. The same command again goes on where it stopped, and tables share
the runs that they have in common.
"""

import argparse
import logging
from pathlib import Path

import numpy as np
from measuring import hardware, print_table
from PIL import Image
from scipy.stats import spearmanr

import nestseg
from nestseg.datasets import DataOptions, open_dataset
from nestseg.files import replacing, write_csv
from nestseg.metrics.overlap import Counts, count_classes
from nestseg.report.comparison import caveats
from nestseg.report.sections import cell_text
from nestseg.scans import Scan, to_canonical
from nestseg.workflows.compare import compare

SEVEN = "fcn,segnet,unet,attention-unet,unet++,attention-unet++,ra-unet++"
NINE = "unet,attention-unet,unet3+,unet++,u2net,seu2net,ddrnet23,dnlnet,gscnn"
MIXED_LOSS = "0.7ce+0.3dice"
TABLES = {
    "skin": ("skin", {"networks": SEVEN}),
    "nuclei": ("nuclei", {"networks": SEVEN}),
    "angiograms": ("angiograms", {"networks": SEVEN}),
    "seeds": ("angiograms", {"networks": "unet++,attention-unet++,ra-unet++", "seeds": 3}),
    "liver": ("liver", {"networks": NINE}),
    "losses": ("liver", {"networks": "seu2net", "vary": {"loss": [MIXED_LOSS, "ce", "dice", "bce"]}}),
    "attention": ("liver", {"networks": "seu2net", "vary": {"attention": ["none", "se", "cbam", "bam"]}}),
}
PARTS = [*TABLES, "protocol"]
PUBLISHED_DICE = {
    "skin": [86.58, 87.81, 87.79, 87.81, 87.93, 88.54, 88.59],
    "nuclei": [62.65, 81.26, 82.17, 76.49, 73.51, 81.17, 85.91],
    "angiograms": [68.34, 69.40, 69.17, 69.84, 70.02, 70.47, 72.48],
    "seeds": [70.02, 70.47, 72.48],
    "liver": [86.08, 86.35, 77.49, 84.70, 89.30, 90.93, 85.63, 78.58, 81.91],
}
"""In per cent, in the order of each table's networks. The liver's is pooled."""


def recipe(task, arguments):
    """The planner's choices, or the paper's preset, with the paper's loss and labels in either case."""
    fields = {"steps": arguments.steps} if arguments.steps else {"time": arguments.time}
    fields |= {"width": arguments.width, "preset": f"paper-{task}" if arguments.recipe == "paper" else None}
    return fields | ({"labels": "2", "loss": MIXED_LOSS} if task == "liver" else {"loss": "bce+dice"})


def compared(name, task, grid, arguments):
    shared = {
        field: value for field, value in recipe(task, arguments).items() if field not in grid.get("vary", {})
    }
    data, out = arguments.data / task, arguments.out
    return compare(data / "train", out / name, test=data / "test", runs=out / "runs", **grid, **shared)


def print_beside_paper(part, comparison):
    (key,), published = comparison.classes, PUBLISHED_DICE.get(part)
    columns = {
        "Variant": [f"`{variant}`" for variant in comparison.runs],
        "Dice (95% interval)": [comparison.score(variant, key) for variant in comparison.runs],
        "SD over seeds": [comparison.deviation(variant, key) for variant in comparison.runs],
        "IoU": [comparison.score(variant, key, "iou").mean for variant in comparison.runs],
        "Pooled Dice": [comparison.pooled(variant, key)["dice"] for variant in comparison.runs],
        "The paper's Dice": [dice / 100 for dice in published or []],
        "Width": [runs[0].width for runs in comparison.runs.values()],
        "Steps": [runs[0].steps for runs in comparison.runs.values()],
    }
    columns = {name: cells for name, cells in columns.items() if set(cells) - {None}}
    print_table(list(columns), (map(cell_text, row) for row in zip(*columns.values(), strict=True)))
    print()
    if published:
        ours = columns["Pooled Dice"] if part == "liver" else [d.mean for d in columns["Dice (95% interval)"]]
        print(f"Spearman's correlation with the paper's ranking: {spearmanr(ours, published).statistic:.2f}.")
    real = [f"`{d.test.first}` over `{d.test.second}`" for d in comparison.differences if d.is_significant]
    print(f"Significant, of {len(comparison.differences)} differences: {'; '.join(real) or 'none'}.")
    print(*caveats(comparison), sep="\n", flush=True)


def axial_slices(folder):
    """For each patient, the volume's slices as 8-bit pictures, and their tumour masks."""
    dataset = open_dataset(folder, DataOptions(labels="2"))
    for case in dataset.cases:
        scan, labels = dataset.load(case)
        image, labels = (to_canonical(Scan(array, scan.affine)).array.T for array in (scan.array, labels))
        if image.min() < -64:  # Hounsfield units
            image = np.interp(image, (-200, 250), (0, 255))
        yield image.clip(0, 255).round().astype(np.uint8), labels


def write_leaky_slices(volumes, folder):
    """Tumour-bearing slices, split 8:1:1 at random. Their names hide the patient, or nestseg would refuse."""
    slices = [pair for volume in axial_slices(volumes) for pair in zip(*volume, strict=True) if pair[1].any()]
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


def protocol(arguments):
    """One model, scored as the second paper seems to and then ever more as it would be used."""
    fields = recipe("liver", arguments) | {"labels": "1", "window": (0, 255)}
    slices = write_leaky_slices(arguments.data / "liver" / "train", arguments.out / "slices")
    leaky = compare(
        slices, arguments.out / "protocol", runs=arguments.out / "runs", networks="seu2net", **fields
    )
    model, patients = nestseg.load(leaky.first_run.folder), []
    for images, masks in axial_slices(arguments.data / "liver" / "test"):
        predicted = (model.analyse(image).labels for image in images)
        patients.append([count_classes(*pair, 2)[0] for pair in zip(predicted, masks, strict=True)])
    every_slice = [counts for patient in patients for counts in patient]
    with_tumour = [counts for counts in every_slice if counts.hits or counts.missed]
    per_patient = [dice(patient) for patient in patients if any(any(counts[:3]) for counts in patient)]
    honest = compared("whole-volumes", "liver", {"networks": "seu2net"}, arguments)
    rows = [
        (
            "slices",
            "tumour-bearing slices of the same patients",
            "pooled",
            leaky.pooled("seu2net", "1")["dice"],
        ),
        ("slices", "tumour-bearing slices of new patients", "pooled", dice(with_tumour)),
        ("slices", "whole volumes of new patients", "pooled", dice(every_slice)),
        ("slices", "whole volumes of new patients", "per patient", np.mean(per_patient)),
        ("patients", "whole volumes of new patients", "pooled", honest.pooled("seu2net", "2")["dice"]),
        ("patients", "whole volumes of new patients", "per patient", honest.score("seu2net", "2").mean),
    ]
    print_table(["Split by", "Scored on", "Averaged", "Dice"], [(*row[:3], f"{row[3]:.3f}") for row in rows])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--parts", default=",".join(PARTS), help="the default is %(default)s")
    parser.add_argument("--time", default="2m", help="for each run")
    parser.add_argument("--steps", type=int, help="in place of --time")
    parser.add_argument("--width", type=int, help="in place of one that is fitted to the time")
    parser.add_argument("--recipe", choices=["planner", "paper"], default="planner")
    arguments = parser.parse_args()
    parts = arguments.parts.split(",")
    if unknown := set(parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)}; choose from {', '.join(PARTS)}")

    logging.basicConfig(format="%(message)s")
    logging.getLogger("nestseg").setLevel(logging.INFO)
    failed = False
    for part in parts:
        print(f"\n# {part}, on {hardware()}\n", flush=True)
        try:
            if part == "protocol":
                protocol(arguments)
            else:
                print_beside_paper(part, compared(part, *TABLES[part], arguments))
        except (nestseg.InputError, RuntimeError) as error:  # one failed run must not cost the later parts
            print(f"{error}\nThe tables of any runs that finished are in {arguments.out / part}.", flush=True)
            failed = True
    raise SystemExit(failed)


if __name__ == "__main__":
    main()
