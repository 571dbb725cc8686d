"""Scores that come from counting voxels. Unlabelled voxels count in none."""

from collections.abc import Collection
from functools import reduce
from typing import NamedTuple

import numpy as np

from nestseg.labels import UNLABELLED, Segmentation
from nestseg.metrics.geometry import class_boxes

BLOCK = 1 << 20  # voxels counted at a time: bincount widens its input to 64 bits


class Counts(NamedTuple):
    """One class against everything else."""

    hits: int
    extra: int
    missed: int
    rest: int

    def scores(self) -> dict[str, float]:
        """Those that are defined: none for a class in neither mask, no sensitivity with nothing to find."""
        hits, extra, missed, rest = self
        if not hits + extra + missed:
            return {}
        disagreement_by_chance = (hits + extra) * (extra + rest) + (hits + missed) * (missed + rest)
        return {
            "dice": ratio(2 * hits, 2 * hits + extra + missed),
            "iou": ratio(hits, hits + extra + missed),
            **({"sensitivity": hits / (hits + missed)} if hits + missed else {}),
            **({"precision": hits / (hits + extra)} if hits + extra else {}),
            "accuracy": ratio(hits + rest, sum(self)),
            "kappa": ratio(2 * (hits * rest - extra * missed), disagreement_by_chance)
            if extra or missed
            else 1.0,
        }


def ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else 0.0


def count_classes(
    predicted: np.ndarray, reference: np.ndarray, class_count: int, undrawn: Collection[int] = ()
) -> list[Counts]:
    """Counts for each foreground class. Masks hold class indices; `class_count` includes the background.

    No voxel counts for the `undrawn` classes, which nobody outlined in this case.
    """
    if predicted.shape != reference.shape:
        raise ValueError(f"masks of shapes {predicted.shape} and {reference.shape} cannot be compared")
    matrix = np.zeros((UNLABELLED + 1, class_count), np.int64)
    if predicted.max() == UNLABELLED:
        predicted = np.where(predicted == UNLABELLED, 0, predicted)
    blocks = np.nditer(
        [reference, predicted],
        flags=["external_loop", "buffered"],
        op_dtypes=[np.intp, np.intp],
        casting="same_kind",
        buffersize=min(BLOCK, reference.size),
    )
    for truth, guess in blocks:
        matrix += np.bincount(truth * class_count + guess, minlength=matrix.size).reshape(matrix.shape)
    matrix = matrix[:class_count]
    hits = matrix.diagonal()
    extra, missed = matrix.sum(0) - hits, matrix.sum(1) - hits
    table = np.stack([hits, extra, missed, matrix.sum() - hits - extra - missed], axis=1)
    table[list(undrawn)] = 0
    return [Counts(*row) for row in table[1:].tolist()]


def count_whole_classes(predicted: Segmentation, reference: Segmentation) -> list[Counts]:
    """As `count_classes`, with each class whole where another lies on top of it."""
    unlabelled, found = reference.unlabelled, []
    total = reference.layers[0].size - (0 if unlabelled is None else np.count_nonzero(unlabelled))
    for index, box in enumerate(class_boxes(predicted, reference), 1):
        hits = guessed = true = 0
        if box:
            guess, truth = (
                reduce(np.logical_or, (each.classes_in(layer[box]) == index for layer in each.layers))
                for each in (predicted, reference)
            )
            guess = guess if unlabelled is None else guess & ~unlabelled[box]
            hits, guessed, true = (int(np.count_nonzero(mask)) for mask in (guess & truth, guess, truth))
        counts = Counts(hits, guessed - hits, true - hits, int(total) - guessed - true + hits)
        found.append(Counts(0, 0, 0, 0) if index in reference.undrawn else counts)
    return found


def whole_dice(predicted: Segmentation, reference: Segmentation) -> np.ndarray:
    """As `dice_per_class`, with each class whole."""
    return np.array([each.scores().get("dice", np.nan) for each in count_whole_classes(predicted, reference)])


def dice_per_class(
    predicted: np.ndarray, reference: np.ndarray, class_count: int, undrawn: Collection[int] = ()
) -> np.ndarray:
    """Dice of each foreground class, so `class_count - 1` values. NaN where neither mask holds the class."""
    counts = count_classes(predicted, reference, class_count, undrawn)
    return np.array([each.scores().get("dice", np.nan) for each in counts])


def mean_dice(dice: np.ndarray) -> float:
    """The mean of the classes' mean Dice, from a row of `dice_per_class` for each case.

    It is 1 where no mask holds any class, since nothing was missed or made up.
    """
    means = [np.nanmean(column) for column in np.transpose(dice) if not np.isnan(column).all()]
    return float(np.mean(means)) if means else 1.0
