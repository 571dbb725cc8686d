"""Instance segmentation scores: objects matched one to one, and what became of the others."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product, starmap
from typing import NamedTuple

import numpy as np

from nestseg.labels.components import memory_order
from nestseg.labels.numbering import shared_pixels
from nestseg.metrics.overlap import ratio

MATCH_IOU = 0.5
"""A match needs more than this, as in panoptic quality (Kirillov et al., CVPR 2019)."""


@dataclass(frozen=True)
class Matches:
    """Each reference object is `found`, `merged`, `split` or `missed`."""

    reference: int = 0
    found: int = 0
    predicted: int = 0
    merged: int = 0
    split: int = 0
    missed: int = 0
    false: int = 0
    summed_iou: float = 0.0
    """Of the matches."""

    def scores(self) -> dict[str, float]:
        """None is defined where there is no object at all."""
        if not (total := self.reference + self.predicted):
            return {}
        return {
            "object_f1": 2 * self.found / total,
            "average_precision": self.found / (total - self.found),
            "panoptic_quality": 2 * self.summed_iou / total,
            "count_error": abs(self.predicted - self.reference) / max(self.reference, 1),
        }

    @property
    def f1(self) -> float | None:
        return self.scores().get("object_f1")

    def to_json(self) -> dict[str, float | None]:
        precision, recall = (ratio(self.found, n) if n else None for n in (self.predicted, self.reference))
        return vars(self) | {"correct": self.found, "precision": precision, "recall": recall, "f1": self.f1}

    @classmethod
    def total(cls, parts: Sequence["Matches"]) -> "Matches":
        return cls(*map(sum, zip(*(vars(part).values() for part in parts), strict=True)))


class ObjectErrors(NamedTuple):
    """The numbers of the objects that have no match."""

    merged: np.ndarray
    """In the reference: mostly within one predicted object, as another one is."""
    split: np.ndarray
    """In the reference: holding most of each of several predicted objects."""
    missed: np.ndarray
    """The rest of the reference's."""
    false: np.ndarray
    """Predicted, and part of no merge or split."""


class Objects(NamedTuple):
    numbers: np.ndarray
    sizes: np.ndarray


@dataclass(frozen=True)
class Matching:
    """The objects of two masks, and each pair of them that shares pixels."""

    predicted: Objects
    reference: Objects
    guesses: np.ndarray
    """For each pair, an index into `predicted`."""
    truths: np.ndarray
    shared: np.ndarray

    @cached_property
    def iou(self) -> np.ndarray:
        sizes = self.predicted.sizes[self.guesses] + self.reference.sizes[self.truths]
        return self.shared / (sizes - self.shared)

    @cached_property
    def matched(self) -> np.ndarray:
        """The pairs that match. Only objects that overlap can have two candidates, and the closer wins."""
        pairs = np.flatnonzero(self.iou > MATCH_IOU)
        for side in (self.guesses, self.truths):
            pairs = pairs[np.argsort(-self.iou[pairs], kind="stable")]
            pairs = pairs[np.unique(side[pairs], return_index=True)[1]]
        return pairs

    def errors(self) -> ObjectErrors:
        guesses, truths = self.guesses, self.truths
        is_open = ~np.isin(truths, truths[self.matched])
        merges = is_open & _repeated(guesses, 2 * self.shared > self.reference.sizes[truths])
        is_open &= ~np.isin(truths, truths[merges])
        splits = is_open & _repeated(truths, 2 * self.shared > self.predicted.sizes[guesses])
        explained = merges | splits
        explained[self.matched] = True
        return ObjectErrors(
            np.unique(self.reference.numbers[truths[merges]]),
            np.unique(self.reference.numbers[truths[splits]]),
            np.delete(self.reference.numbers, truths[explained]),
            np.delete(self.predicted.numbers, guesses[explained]),
        )

    def counts(self) -> Matches:
        totals = len(self.reference.numbers), len(self.matched), len(self.predicted.numbers)
        merged, split, missed, false = map(len, self.errors())
        return Matches(*totals, merged, split, missed, false, float(self.iou[self.matched].sum()))


def match_objects(predicted: Sequence[np.ndarray], reference: Sequence[np.ndarray]) -> Matching:
    """Each side is label maps of object numbers, such as a `Segmentation`'s layers."""
    axes = memory_order(reference[0])
    sides = [[layer.transpose(axes) for layer in side] for side in (predicted, reference)]
    guessed, true = map(_objects, sides)
    guesses, truths, shared = map(np.concatenate, zip(*starmap(shared_pixels, product(*sides)), strict=True))
    return Matching(
        guessed, true, guessed.numbers.searchsorted(guesses), true.numbers.searchsorted(truths), shared
    )


def object_f1(predicted: np.ndarray, reference: np.ndarray) -> float:
    """Of two arrays of object numbers. NaN where neither holds an object."""
    matching = match_objects([predicted], [reference])
    total = len(matching.predicted.numbers) + len(matching.reference.numbers)
    return 2 * len(matching.matched) / total if total else np.nan


def _objects(layers: Sequence[np.ndarray]) -> Objects:
    return Objects(*np.unique(np.concatenate([layer[layer > 0] for layer in layers]), return_counts=True))


def _repeated(owners: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """The `chosen` pairs that share their owner with another such pair."""
    return chosen & (np.bincount(owners, chosen)[owners] > 1)
