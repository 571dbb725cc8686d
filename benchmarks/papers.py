"""The tables of docs/papers.md: the papers' claims, and the scores that they rest on.

    python benchmarks/papers.py DATA --out DIR [--parts grids,liver]

DATA holds TASK/train and TASK/test. The same command again goes on where it stopped.
"""

import argparse
import logging
from collections import defaultdict
from pathlib import Path

import numpy as np
from measuring import print_table
from papers_runs import PARTS, counts_of
from papers_slices import write_tumour_slices
from scipy.stats import ttest_1samp

from nestseg.metrics.intervals import estimate_mean
from nestseg.metrics.overlap import Counts

# The claim, the part that tests it, the two variants, and the paper's gain in Dice where it is known.
GAINS = [
    ("`ra-unet++` beats `unet++` on nuclei", "nuclei", "ra-unet++", "unet++", 0.1240),
    ("`ra-unet++` beats `unet++` on angiograms", "grids", "ra-unet++", "unet++", 0.0246),
    ("Attention gates help", "grids", "attention-unet++", "unet++", 0.0045),
    ("Residual units help", "grids", "ra-unet++", "attention-unet++", 0.0201),
    ("SE blocks help", "liver", "seu2net", "u2net", 0.0163),
    ("The mixed loss beats cross-entropy", "liver", "seu2net", "ce", None),
    ("The mixed loss beats Dice", "liver", "seu2net", "dice", None),
]
# The papers' Dice in their whole tables, their own network first. The table of attention could not be had.
TABLES = {
    "seven": {
        "ra-unet++": 0.8859, "attention-unet++": 0.8854, "unet++": 0.8793, "attention-unet": 0.8781,
        "unet": 0.8779, "segnet": 0.8781, "fcn": 0.8658,
    },
    "nine": {
        "seu2net": 0.9093, "u2net": 0.8930, "attention-unet": 0.8635, "unet": 0.8608, "ddrnet23": 0.8563,
        "unet++": 0.8470, "gscnn": 0.8191, "dnlnet": 0.7858, "unet3+": 0.7749, "cbam": None, "bam": None,
    },
}  # fmt: skip
PUBLISHED_DICE = {"nuclei": 0.8591, "angiograms": 0.7248}
PRUNING_LOSS = 0.03167


def overlap(counts, score):
    return Counts(*counts, rest=0).scores()[score]


def by_case(runs, *ways, score="dice"):
    """Each case's score, averaged over the runs. Cases with nothing to find are left out."""
    scores = defaultdict(list)
    for name, counts in (case for run in runs for way in ways for case in run[way].items()):
        if counts[0] + counts[2]:
            scores[name].append(overlap(counts, score))
    return np.array([np.mean(scores[name]) for name in sorted(scores)])


def mean_text(scores):
    return "{:.3f} ({:.3f} to {:.3f})".format(*estimate_mean(scores.tolist(), range(len(scores))))


def difference(first, second):
    """Student's interval for paired scores, and its text."""
    low, high = ttest_1samp(first - second, 0).confidence_interval()
    return low, high, f"{np.mean(first - second):+.3f} ({low:+.3f} to {high:+.3f})"


def lead(first, second, ways):
    """Of one variant's runs over another's. The interval holds the luck of the seeds, and of the cases."""
    cases = by_case(first, *ways) - by_case(second, *ways)
    runs = [np.mean(by_case([a], *ways) - by_case([b], *ways)) for a, b in zip(first, second, strict=True)]
    reach = np.hypot(*(np.ptp(ttest_1samp(each, 0).confidence_interval()) / 2 for each in (cases, runs)))
    return cases.mean(), cases.mean() - reach, cases.mean() + reach


def ranking(part, variants):
    ways = ["test", "validation"] if part == "nine" else ["test"]
    own, own_dice = next(iter(TABLES[part].items()))
    for name, published in TABLES[part].items():
        each = ", ".join(f"{by_case([run], *ways).mean():.3f}" for run in variants[name])
        row = [f"`{name}`", f"{by_case(variants[name], *ways).mean():.3f} ({each})", "", "", ""]
        if name != own:
            mean, low, high = lead(variants[own], variants[name], ways)
            claimed = own_dice - published if published else 0
            text = f"{mean:+.3f} ({low:+.3f} to {high:+.3f})"
            row[2:] = f"{claimed:+.3f}" * bool(claimed), text, verdict(low > 0, high < claimed)
        yield row


def verdict(holds, fails):
    return "holds" if holds else "does not hold" if fails else "undecided"


def claims(results):
    for part, published in PUBLISHED_DICE.items():
        if part in results:
            scores = by_case(results[part]["ra-unet++"], "working")
            _, low, high = estimate_mean(scores.tolist(), range(len(scores)))
            decided = verdict(low >= published, high < published)
            yield f"`ra-unet++` reaches this Dice on {part}", f"{published:.3f}", mean_text(scores), decided
    for claim, part, first, second, published in GAINS:
        if part in results:
            # Folds score every training patient once, and seven test patients alone could decide nothing.
            ways = ["test", "validation"] if part == "liver" else ["test"]
            low, high, text = difference(*(by_case(results[part][name], *ways) for name in (first, second)))
            claimed = f"{published:+.3f}" if published else "A gain"
            yield claim, claimed, text, verdict(low > 0, high < (published or 0))
    for part in PUBLISHED_DICE:
        if part in results:
            low, high, text = difference(
                *(by_case(results[part]["ra-unet++"], way) for way in ("level 3", "test"))
            )
            decided = verdict(low > -PRUNING_LOSS, high < -PRUNING_LOSS)
            yield f"Pruning to level 3 costs little on {part}", f"{-PRUNING_LOSS:.3f}", text, decided


def scores(variants):
    for name, runs in variants.items():
        for way in runs[0]:
            each = ", ".join(f"{by_case([run], way).mean():.3f}" for run in runs)
            pooled = overlap(np.sum([c for run in runs for c in run[way].values()], 0).tolist(), "dice")
            iou = by_case(runs, way, score="iou").mean()
            yield f"`{name}`", way, mean_text(by_case(runs, way)), each, f"{iou:.3f}", f"{pooled:.3f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--parts", default=",".join(PARTS), help="the default is %(default)s")
    options = parser.parse_args()
    parts = options.parts.split(",")
    if unknown := set(parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)}; choose from {', '.join(PARTS)}")

    logging.basicConfig(format="%(message)s")
    logging.getLogger("nestseg").setLevel(logging.INFO)
    results = {}
    for part in parts:
        task, variants = PARTS[part]
        folder = options.data / task
        if part == "nine":
            write_tumour_slices(folder, folder := options.out / "tumour-slices")
        results[part] = {
            name: [
                counts_of(folder, options.out / part / f"{name}-{number}", fields)
                for number, fields in enumerate(runs)
            ]
            for name, runs in variants.items()
        }
        print(f"\n# {part}\n")
        header = ["Variant", "Scored on", "Dice (95% interval)", "Each run", "IoU", "Pooled Dice"]
        print_table(header, scores(results[part]))
        if part in TABLES:
            header = ["Network", "Dice (each run)", "The paper's lead", "The lead here", "Verdict"]
            print_table(header, ranking(part, results[part]))
    print("\n# Claims\n")
    print_table(["Claim", "The paper", "nestseg (95% interval)", "Verdict"], claims(results))


if __name__ == "__main__":
    main()
