"""Scores that count objects, so that a small lesion weighs as much as a large one."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nestseg.metrics.geometry import objects_in
from nestseg.metrics.overlap import ratio
from nestseg.metrics.yardstick import Yardstick

FOUND_IOU = 0.1
MATCH_IOU = 0.5
SIZES = ("all", "small", "medium", "large")


@dataclass(frozen=True)
class Detection:
    """How many reference objects were found, and how many predicted objects were right."""

    reference: int = 0
    found: int = 0
    predicted: int = 0
    correct: int = 0

    @property
    def recall(self) -> float | None:
        return self.found / self.reference if self.reference else None

    @property
    def precision(self) -> float | None:
        return self.correct / self.predicted if self.predicted else None

    @property
    def f1(self) -> float | None:
        if not self.reference and not self.predicted:
            return None
        recall, precision = self.recall or 0, self.precision or 0
        return ratio(2 * recall * precision, recall + precision)

    def to_json(self) -> dict[str, float | None]:
        return vars(self) | {"precision": self.precision, "recall": self.recall, "f1": self.f1}

    @classmethod
    def total(cls, parts: Sequence["Detection"]) -> "Detection":
        return cls(*np.sum([list(vars(part).values()) for part in parts], axis=0).tolist())


def detect(
    predicted: np.ndarray,
    reference: np.ndarray,
    voxel_size: float,
    predicted_objects: np.ndarray | None = None,
    reference_objects: np.ndarray | None = None,
    size_limits: tuple[float, float] = Yardstick.lesion_sizes,
) -> tuple[dict[str, Detection], Detection]:
    """Return lesions, under "all" and by size, and objects matched one to one.

    A lesion's size is the diameter of a disc or ball as large.
    """
    shared = predicted & reference
    guess_sizes, guess_at = _objects(predicted, predicted_objects, shared)
    truth_sizes, truth_at = _objects(reference, reference_objects, shared)
    pairs, overlaps = np.unique(truth_at * len(guess_sizes) + guess_at, return_counts=True)
    truths, guesses = np.divmod(pairs, len(guess_sizes))
    iou = overlaps / (truth_sizes[truths] + guess_sizes[guesses] - overlaps)

    found = np.isin(np.arange(len(truth_sizes)), truths[iou >= FOUND_IOU])
    correct = np.isin(np.arange(len(guess_sizes)), guesses[iou >= FOUND_IOU])
    truth_widths, guess_widths = (
        _diameter(sizes * voxel_size, reference.ndim) for sizes in (truth_sizes, guess_sizes)
    )
    lesions = {}
    medium, large = size_limits
    ranges = (0, np.inf), (0, medium), (medium, large), (large, np.inf)
    for size, (least, limit) in zip(SIZES, ranges, strict=True):
        sought = found[(least <= truth_widths) & (truth_widths < limit)]
        claimed = correct[(least <= guess_widths) & (guess_widths < limit)]
        lesions[size] = Detection(len(sought), int(sought.sum()), len(claimed), int(claimed.sum()))

    close = iou >= MATCH_IOU
    # An object cut into exact halves reaches the threshold twice, and must count once.
    matches = len(set(truths[close])) + len(set(guesses[close])) - int(close.sum())
    return lesions, Detection(len(truth_sizes), matches, len(guess_sizes), matches)


def _objects(mask: np.ndarray, numbered: np.ndarray | None, at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each object's voxel count, and for each voxel of `at` the index of its object."""
    objects = objects_in(mask, numbered)
    numbers, sizes = np.unique(objects[mask], return_counts=True)
    return sizes, np.searchsorted(numbers, objects[at])


def _diameter(size: np.ndarray, dimensions: int) -> np.ndarray:
    return np.sqrt(4 * size / np.pi) if dimensions == 2 else np.cbrt(6 * size / np.pi)
