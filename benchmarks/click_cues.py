"""Fits the weights that say how far a click reaches when it corrects a volume.

    python benchmarks/click_cues.py TASK... --notes DIR

Synthetic clicks label some training volumes of each task, under the present weights, while the cues and the
truth are noted in DIR. The new weights are fitted to all notes there, and printed. Put them in
painting/prompts/correcting.py, and run it again with another --first, since the clicks depend on the weights.
"""

import argparse
from pathlib import Path

import nibabel
import numpy as np
from clicks import next_click, spaced
from scipy import optimize, special

from nestseg.painting.prompts import Prompt, Prompter, correcting
from nestseg.painting.prompts.shapes import dice
from nestseg.scans import Scan

SAMPLES, MOST_CLICKS, GOOD_ENOUGH = 600, 25, 0.85
LARGE_MISTAKE = 0.02
"""Of its class. Larger ones count for less than their size, or the first few clicks would decide all."""


def noted(correction, truth, random):
    """Some voxels' cues, then whether the click was meant for each, and its weight."""
    around, label = correction.around, correction.click.label
    truth, was, is_open = around.slices.stacked(truth), around.was, around.shown == around.was
    cues = np.stack([correction.cues[name][is_open] for name in correcting.WEIGHTS], 1)
    right = around.sampled(truth)[is_open]
    chances = np.exp(-correction.cues["from_class"][is_open] - correction.cues["slices_away"][is_open] / 4)
    chances = chances * (1 + (right == label)) * np.isin(right, (label, was)) + 1e-9
    drawn = random.choice(
        len(right), SAMPLES, p=(chances := chances.astype(float) / chances.sum(dtype=float))
    )
    voxels = np.prod(around.box.shape) / is_open[0].size * np.diff(around.keys).max(initial=1)
    size = min(np.sum(truth == k) + 1 for k in {label, was} - {0})
    weights = voxels / size / SAMPLES / chances[drawn]
    is_meant = right[drawn] == label
    return np.c_[cues[drawn], is_meant, weights / np.sqrt(max(weights[is_meant].sum() / LARGE_MISTAKE, 1))]


def label(task, first, count):
    """Every third volume is begun from nothing, though the others have taught the decoder."""
    taught, untaught, notes, random = Prompter(), Prompter(), [], np.random.default_rng(first)
    untaught._encoder, changes = taught._loaded(), correcting.Correction.changes
    measured = spaced(task / "train/images", 8)
    paths = [path for path in sorted((task / "train/images").iterdir()) if path not in measured]
    for number, path in enumerate(np.roll(paths, -first)[:: max(len(paths) // count, 1)][:count]):
        image, prompter = nibabel.load(path), taught if number % 3 else untaught
        scan = Scan(np.asarray(image.dataobj), image.affine)
        truth = np.asarray(nibabel.load(task / "train/masks" / path.name).dataobj).astype(np.uint8)
        correcting.Correction.changes = lambda own, t=truth: (
            notes.append(noted(own, t, random)) or changes(own)
        )
        shown, clicks, scores = prompter.predict(scan), [], []
        shown = np.zeros_like(truth) if shown is None else shown
        while True:
            scores.append(np.mean([dice(shown == k, truth == k) for k in range(1, truth.max() + 1)]))
            if scores[-1] >= GOOD_ENOUGH or len(clicks) == MOST_CLICKS:
                break
            clicks.append(Prompt(*next_click(shown, truth)))
            answer = prompter.answer(scan, shown, clicks[-1], clicks[:-1])
            shown[answer.box][answer.where] = answer.labels[answer.where]
        print(path.name, f"{len(clicks)} clicks, Dice", np.round([*scores[::4], scores[-1]], 2), flush=True)
        if number < count - 1:
            taught.set_case(path.name, scan, shown)
            taught.learn(60)
    correcting.Correction.changes = changes
    return np.vstack(notes).astype(np.float32)


def fitted(notes):
    cues, is_meant, weights = notes[:, :-2].astype(float), notes[:, -2], notes[:, -1]
    weights = 0.005 * weights / weights.mean()

    def loss(values):
        odds = cues @ values
        slope = cues.T @ (weights * (special.expit(odds) - is_meant)) + values
        return weights @ (np.logaddexp(0, odds) - is_meant * odds) + values @ values / 2, slope

    found = optimize.minimize(loss, np.zeros(cues.shape[1]), jac=True, method="L-BFGS-B").x
    return dict(zip(correcting.WEIGHTS, found.round(2).tolist(), strict=True))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tasks", type=Path, nargs="*")
    parser.add_argument("--notes", type=Path, required=True)
    parser.add_argument("--first", type=int, default=0, help="the volume to begin with")
    parser.add_argument("--count", type=int, default=6, help="volumes of each task")
    given = parser.parse_args()
    given.notes.mkdir(parents=True, exist_ok=True)
    for task in given.tasks:
        np.save(given.notes / f"{task.name}-{given.first}.npy", label(task, given.first, given.count))
    print(fitted(np.vstack([np.load(path) for path in given.notes.glob("*.npy")])))
