"""The ready-made models on their test sets, as they are and as another lab might have made them.

    python benchmarks/ready_made.py DATA [--picture FILE]

DATA holds nuclei/test, with `instances/` beside `masks/`, and skin/test. The changed pictures are synthetic
stand-ins for other labs' pictures. --picture draws the cases at three quantiles of each model's Dice.
"""

import argparse
from pathlib import Path

import numpy as np
from measuring import print_table
from PIL import Image
from scipy.stats import spearmanr

import nestseg
from nestseg.datasets import DataOptions, open_dataset
from nestseg.metrics.case import match_segmentations
from nestseg.metrics.overlap import dice_per_class
from nestseg.report.contact_sheet import contact_sheet
from nestseg.report.overlays import overlay


def resized(picture, factor):
    return picture.resize([round(side * factor) for side in picture.size], Image.BILINEAR)


CHANGES = {
    "half the size": lambda picture: resized(picture, 0.5),
    "twice the size": lambda picture: resized(picture, 2),
    "a blue cast": lambda picture: np.uint8(np.asarray(picture.convert("RGB")) * [0.75, 0.9, 1]),
    "a gamma of 0.6": lambda picture: np.uint8(255 * (np.asarray(picture) / 255) ** 0.6),
}


def dice(predicted, labels):
    predicted = np.array(Image.fromarray(predicted).resize(labels.shape[::-1], Image.NEAREST))
    return dice_per_class(predicted, labels, 2)[0]


def matches(dataset, predictions, *, separated=True):
    for case, prediction in zip(dataset.cases, predictions, strict=True):
        found = prediction.segmentation if separated else prediction.segmentation.unnumbered()
        yield match_segmentations(found, dataset.read(case)[1]).counts()


def object_f1(matched):
    return np.mean([each.f1 for each in matched])


def measure(name, data, tiles):
    model, dataset = nestseg.load(name), open_dataset(data / name / "test")
    cases = [(scan, mask.labels) for scan, mask in map(dataset.read, dataset.cases)]
    predictions = [model.analyse(scan) for scan, _ in cases]
    scores = np.array(
        [dice(each.segmentation.labels, case[1]) for each, case in zip(predictions, cases, strict=True)]
    )
    yield "Mean Dice", scores.mean()
    for change, changed in CHANGES.items():
        pictures = ((np.array(changed(Image.fromarray(scan.array))), labels) for scan, labels in cases)
        yield (
            f"With {change}",
            np.mean([dice(model.analyse(new).segmentation.labels, old) for new, old in pictures]),
        )
    yield "Share flagged as unlike the training data", np.mean([each.unfamiliar for each in predictions])
    yield "Spearman correlation of doubt and error", spearmanr([p.doubt for p in predictions], -scores)[0]
    if predictions[0].segmentation.has_objects:
        numbered = open_dataset(data / name / "test", DataOptions(instances=True))
        matched = list(matches(numbered, predictions))
        yield "Median error of the count", np.median([abs(m.predicted / m.reference - 1) for m in matched])
        yield "Mean object F1 at IoU 0.5", object_f1(matched)
        plain = matches(numbered, predictions, separated=False)
        yield "The same with plain connected components", object_f1(plain)
    for quantile in (0.2, 0.5, 0.8):
        at = np.argsort(scores)[int(quantile * len(scores))]
        tiles.append((f"{name}: Dice {scores[at]:.2f}", overlay(cases[at][0], predictions[at].segmentation)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--picture", type=Path, metavar="FILE")
    options, tiles = parser.parse_args(), []
    rows = [(name, *row) for name in ("nuclei", "skin") for row in measure(name, options.data, tiles)]
    print_table(["Model", "On the test set", ""], [(*row[:2], f"{row[2]:.4f}") for row in rows])
    if options.picture:
        contact_sheet(tiles).save(options.picture, quality=88)
