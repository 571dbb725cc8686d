"""The runs behind docs/papers.md, and how one is trained and counted."""

import json

import numpy as np

import nestseg
from nestseg.datasets import DataOptions, open_dataset
from nestseg.files import write_text
from nestseg.inference.sliding_window import logit_planes
from nestseg.metrics.overlap import count_classes
from nestseg.model.preprocessing import working_image, working_labels
from nestseg.model.run_folder import RunFolder
from nestseg.networks import default_settings

GRIDS = ["unet++", "attention-unet++", "ra-unet++"]
# Spelt out, so that the experiments stay the same when the planner changes its mind.
SHORT = {
    "patch": (96, 96), "batch": 4, "foreground_share": 0.67, "transpose": False, "elastic": 0,
    "bias_field": 0, "optimiser": "muon", "learning_rate": 3e-3, "weight_decay": 0.01, "schedule": "linear",
    "checks": 1, "tune_finish": False,
}  # fmt: skip
ANGIOGRAMS = SHORT | {"flips": (0,), "warp_share": 0.5, "rotation": 20, "zoom": 1.2, "contrast": 0.2}
LIVER = SHORT | {
    "network": "seu2net", "labels": "2", "loss": "0.7ce+0.3dice", "neighbours": 1, "flips": (),
    "rotation": 12, "zoom": 1.12, "contrast": 0.1, "tone": 0.5,
}  # fmt: skip
# The papers' whole tables, as large as two cores allow.
SKIN = {
    "preset": "paper-skin", "size": (64, 64), "patch": (64, 64), "steps": 1000, "learning_rate": 1e-3,
    "schedule": "linear", "warmup": 30, "checks": 1,
}  # fmt: skip
SLICES = SHORT | {
    "network": "seu2net", "loss": "0.7ce+0.3dice", "size": (64, 64), "patch": (64, 64), "window": (0, 255),
    "group": "^[^_]+", "steps": 800, "optimiser": "adamw", "learning_rate": 2e-3, "foreground_share": 0,
    "flips": (0, 1), "warp_share": 0.5, "rotation": 20, "zoom": 1.2, "contrast": 0.1, "tone": 0.5,
    "learn_validation": False,
}  # fmt: skip
SEVEN = ["fcn", "segnet", "unet", "attention-unet", *GRIDS]
NINE = ["unet", "attention-unet", "unet3+", "unet++", "u2net", "seu2net", "ddrnet23", "dnlnet", "gscnn"]
SMALL, LONGER = {"steps": 700, "width": 8}, {"steps": 2000, "width": 16}


def seeds(fields):
    return [fields | {"seed": seed} for seed in range(3)]


def folds(fields):
    return [fields | {"seed": fold, "fold": fold, "folds": 3} for fold in range(3)]


def narrow(network):
    return {"network": network, "width": default_settings(network)["width"] // 4}


PARTS = {
    "seven": ("skin", {name: seeds(SKIN | narrow(name)) for name in SEVEN}),
    "nine": (
        "liver",
        {name: folds(SLICES | narrow(name)) for name in NINE}
        | {kind: folds(SLICES | narrow("seu2net") | {"attention": kind}) for kind in ("cbam", "bam")},
    ),
    "nuclei": ("nuclei", {name: [{"preset": "paper-nuclei", "network": name}] for name in GRIDS[::2]}),
    "angiograms": ("angiograms", {"ra-unet++": [{"preset": "paper-angiograms"}]}),
    "grids": (
        "angiograms",
        {name: seeds(ANGIOGRAMS | LONGER | {"network": name, "loss": "bce+dice"}) for name in GRIDS},
    ),
    "liver": (
        "liver",
        {
            "seu2net": folds(LIVER | LONGER),
            "u2net": folds(LIVER | LONGER | {"attention": "none"}),
            "ce": folds(LIVER | LONGER | {"loss": "ce"}),
            "dice": folds(LIVER | LONGER | {"loss": "dice"}),
        },
    ),
    "small-grids": (
        "angiograms",
        {name: seeds(ANGIOGRAMS | SMALL | {"network": name}) for name in GRIDS[::2]},
    ),
}
"""For each part, its task and the plan fields of each variant's runs."""


def counts_of(task, out, fields):
    """For each way of scoring, each case's hits, false alarms and misses. A run that was begun goes on."""
    record = out / "counts.json"
    if not record.exists():
        run = nestseg.train(task / "train", out / "run", resume=True, **fields)
        train, test = (
            open_dataset(task / side, DataOptions(labels=run.plan.labels)) for side in ("train", "test")
        )
        model, held_out = nestseg.load(run), RunFolder(run.path).read_data().validation
        counts = {
            "validation": on_own_grid(
                model, train, [case for case in train.cases if case.name in held_out], "group" in fields
            ),
            "test": on_own_grid(model, test, test.cases, "group" in fields),
        }
        if run.plan.size and "steps" not in fields:  # a recipe at full length
            counts["working"] = {case.name: on_working_grid(model, *test.read(case)) for case in test.cases}
            for level in 1, 2, 3:
                counts[f"level {level}"] = on_own_grid(nestseg.load(run, level=level), test, test.cases)
        write_text(record, json.dumps(counts))
    return json.loads(record.read_bytes())


def on_own_grid(model, dataset, cases, patients=False):
    """With `patients`, the slices of each are pooled."""
    counts = {}
    for case, (scan, mask) in zip(cases, map(dataset.read, cases), strict=True):
        name = case.name.split("_")[0] if patients else case.name
        found = counted(model.analyse(scan).labels, mask.labels)
        counts[name] = np.add(counts.get(name, 0), found).tolist()
    return counts


def on_working_grid(model, scan, mask):
    recipe = model.description.preprocessing
    (logits,) = logit_planes(working_image(scan, recipe), model.predictors[0], model.description)
    return counted(logits.argmax(0), working_labels(mask.labels, scan, recipe)[0])


def counted(predicted, labels):
    return [int(count) for count in count_classes(predicted.astype(np.uint8), labels, 2)[0][:3]]
