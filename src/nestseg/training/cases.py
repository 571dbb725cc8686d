"""Cases at the model's working resolution, which can be added and replaced while it trains."""

import math
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from nestseg.datasets import Case, Dataset
from nestseg.inference.familiarity import learn_familiar
from nestseg.model.description import Familiar, ModelDescription
from nestseg.model.preprocessing import working_image, working_labels
from nestseg.scans import UNLABELLED, Scan
from nestseg.store import ArrayStore

SPOTS = 512
WORKERS = 2
FAMILIAR_CASES = 300


class PreparedCase(NamedTuple):
    image: np.ndarray
    """float16 (channels, depth, height, width)"""
    labels: np.ndarray
    """uint8 (depth, height, width), as `Target.encode` gives them"""
    spots: dict[int, np.ndarray]
    """For each foreground class that the case holds, evenly spread flat indices of its voxels."""
    labelled_spots: np.ndarray | None
    """The same for all that is labelled, where not everything is."""
    undrawn: tuple[int, ...] = ()
    """Classes that were not outlined here, and so may lie in the background."""


class CaseStore:
    def __init__(self, description: ModelDescription, arrays: ArrayStore | None = None) -> None:
        self.description = description
        self.by_name: dict[str, PreparedCase] = {}
        """Replaced whole at each change, so that a reader can tell."""
        self._arrays = arrays or ArrayStore()

    def put(self, name: str, scan: Scan, labels: np.ndarray, objects: np.ndarray | None = None) -> None:
        """Add or replace a case. `labels` are class indices or `UNLABELLED`, on the scan's grid."""
        self.by_name = self.by_name | {name: self._prepared(scan, labels, objects)}

    def remove(self, name: str) -> None:
        self.by_name = {other: case for other, case in self.by_name.items() if other != name}

    def select(self, dataset: Dataset, cases: Iterable[Case]) -> "CaseStore":
        """A store of just these cases. This one keeps them too, so that each is prepared once."""

        def prepared(case: Case) -> PreparedCase:
            if case.name in self.by_name:
                return self.by_name[case.name]
            objects = dataset.load_instances(case) if self.description.separates_objects else None
            return self._prepared(*dataset.load(case), objects)._replace(undrawn=case.undrawn)

        cases, selection = list(cases), CaseStore(self.description, self._arrays)
        with ThreadPoolExecutor(WORKERS) as pool:
            selection.by_name = dict(zip((c.name for c in cases), pool.map(prepared, cases), strict=True))
        self.by_name = self.by_name | selection.by_name
        return selection

    def familiar(self, dataset: Dataset, cases: Sequence[Case]) -> Familiar:
        """What these cases are like."""
        sample = cases[:: math.ceil(len(cases) / FAMILIAR_CASES)]
        prepared = self.select(dataset, sample).by_name
        seen = ((dataset.load(case)[0], prepared[case.name].image) for case in sample)
        return learn_familiar(seen, self.description.preprocessing)

    def _prepared(self, scan: Scan, labels: np.ndarray, objects: np.ndarray | None) -> PreparedCase:
        recipe, target = self.description.preprocessing, self.description.target
        labels = working_labels(labels, scan, recipe)
        encoded = target.encode(labels, None if objects is None else working_labels(objects, scan, recipe))
        foreground = np.flatnonzero((labels > 0) & (labels != UNLABELLED))
        classes = labels.ravel()[foreground]
        return PreparedCase(
            self._arrays.put(working_image(scan, recipe)),
            self._arrays.put(encoded),
            {index: _spread(foreground[classes == index]) for index in np.unique(classes).tolist()},
            _spread(np.flatnonzero(labels != UNLABELLED)) if labels.max() == UNLABELLED else None,
        )


def _spread(indices: np.ndarray) -> np.ndarray:
    return indices[np.arange(SPOTS if len(indices) else 0) * len(indices) // SPOTS].astype(np.int32)
