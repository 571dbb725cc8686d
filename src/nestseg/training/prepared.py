"""Cases at the model's working resolution, ready to be sampled."""

import itertools
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nestseg.datasets import Case, Dataset
from nestseg.model.description import ModelDescription
from nestseg.model.preprocessing import working_image, working_labels
from nestseg.training.spool import spool

SPOTS = 512
WORKERS = 2


class Prepared(NamedTuple):
    image: np.ndarray
    """float16 (channels, depth, height, width)"""
    labels: np.ndarray
    """uint8 (depth, height, width)"""
    spots: np.ndarray
    """For each foreground class, evenly spread flat indices of its voxels; −1 where the case lacks it."""


def prepare(dataset: Dataset, cases: Sequence[Case], model: ModelDescription, folder: Path) -> list[Prepared]:
    def one(case: Case) -> Prepared:
        scan, labels = dataset.load(case)
        labels = working_labels(labels, scan, model.preprocessing)
        spots = np.stack([_spots(labels == index) for index in range(1, len(model.classes))])
        if model.separates_objects:
            labels = model.target.encode(
                labels, working_labels(dataset.load_instances(case), scan, model.preprocessing)
            )
        return Prepared(working_image(scan, model.preprocessing), labels, spots)

    def arrays() -> Iterator[np.ndarray]:
        # A few at a time, so that finished cases never pile up in memory.
        together = WORKERS if dataset.is_volume else 8 * WORKERS
        with ThreadPoolExecutor(WORKERS) as pool:
            for first in range(0, len(cases), together):
                yield from itertools.chain.from_iterable(pool.map(one, cases[first : first + together]))

    stored = spool(arrays(), folder)
    return [Prepared(*stored[first : first + 3]) for first in range(0, len(stored), 3)]


def _spots(inside: np.ndarray) -> np.ndarray:
    indices = np.flatnonzero(inside)
    if not len(indices):
        return np.full(SPOTS, -1, np.int32)
    return indices[np.arange(SPOTS) * len(indices) // SPOTS].astype(np.int32)
