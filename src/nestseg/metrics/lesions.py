"""Scores that count objects, so that a small lesion weighs as much as a large one."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nestseg.metrics.matching import Matching
from nestseg.metrics.overlap import ratio

FOUND_IOU = 0.1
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

    def scores(self) -> dict[str, float]:
        scores = {"lesion_precision": self.precision, "lesion_recall": self.recall, "lesion_f1": self.f1}
        return {key: score for key, score in scores.items() if score is not None}

    def to_json(self) -> dict[str, float | None]:
        return vars(self) | {"precision": self.precision, "recall": self.recall, "f1": self.f1}

    @classmethod
    def total(cls, parts: Sequence["Detection"]) -> "Detection":
        return cls(*np.sum([list(vars(part).values()) for part in parts], axis=0).tolist())


def detect_lesions(
    matching: Matching, steps: np.ndarray, size_limits: tuple[float, float]
) -> dict[str, Detection]:
    """Under "all" and by size, which is the diameter of a disc or ball as large."""
    close, voxel_size = matching.iou >= FOUND_IOU, abs(np.linalg.det(steps))
    truth_widths, guess_widths = (
        _diameter(side.sizes * voxel_size, len(steps)) for side in (matching.reference, matching.predicted)
    )
    found = np.isin(np.arange(len(truth_widths)), matching.truths[close])
    correct = np.isin(np.arange(len(guess_widths)), matching.guesses[close])
    lesions = {}
    medium, large = size_limits
    ranges = (0, np.inf), (0, medium), (medium, large), (large, np.inf)
    for size, (least, limit) in zip(SIZES, ranges, strict=True):
        sought = found[(least <= truth_widths) & (truth_widths < limit)]
        claimed = correct[(least <= guess_widths) & (guess_widths < limit)]
        lesions[size] = Detection(len(sought), int(sought.sum()), len(claimed), int(claimed.sum()))
    return lesions


def _diameter(size: np.ndarray, dimensions: int) -> np.ndarray:
    return np.sqrt(4 * size / np.pi) if dimensions == 2 else np.cbrt(6 * size / np.pi)
