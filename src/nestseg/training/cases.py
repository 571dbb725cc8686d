"""Cases at the model's working resolution, which can be added and replaced while it trains."""

import math
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from nestseg.datasets import Case, Dataset
from nestseg.inference.familiarity import learn_familiar
from nestseg.labels import UNLABELLED
from nestseg.model.description import Familiar, ModelDescription, Preprocessing
from nestseg.model.preprocessing import content_box, orient, working_image, working_labels
from nestseg.planning.profile import CASES_AT_ONCE
from nestseg.scans import Scan
from nestseg.store import ArrayStore

SPOTS = 512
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
    hints: np.ndarray | None = None
    """A model's guess at `labels`, which counts for little, and only where they are `UNLABELLED`."""
    content: tuple[slice, ...] | None = None
    """Where the model skips blank margins, the box within them."""

    @property
    def is_labelled(self) -> bool:
        return self.labelled_spots is None or bool(len(self.labelled_spots))


class CaseStore:
    def __init__(self, description: ModelDescription, arrays: ArrayStore | None = None) -> None:
        self.description = description
        self.by_name: dict[str, PreparedCase] = {}
        """Replaced whole at each change, so that a reader can tell."""
        self._arrays = arrays or ArrayStore()

    def put(self, name: str, scan: Scan, labels: np.ndarray, objects: np.ndarray | None = None) -> None:
        """Add or replace a case. `labels` are class indices or `UNLABELLED`, on the scan's grid."""
        self.by_name = self.by_name | {name: self._prepared(scan, labels, objects)}

    def relabel(self, name: str, scan: Scan, labels: np.ndarray, objects: np.ndarray | None = None) -> None:
        """Likewise, where the scan is as it was. Its hints are dropped."""
        earlier = self.by_name[name]
        self.by_name = self.by_name | {name: self._prepared(scan, labels, objects, earlier.image)}

    def hint(self, name: str, hints: np.ndarray) -> None:
        self.by_name = self.by_name | {name: self.by_name[name]._replace(hints=self._arrays.put(hints))}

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
        with ThreadPoolExecutor(CASES_AT_ONCE) as pool:
            selection.by_name = dict(zip((c.name for c in cases), pool.map(prepared, cases), strict=True))
        self.by_name = self.by_name | selection.by_name
        return selection

    def familiar(self, dataset: Dataset, cases: Sequence[Case]) -> Familiar:
        """What these cases are like."""
        sample = cases[:: math.ceil(len(cases) / FAMILIAR_CASES)]
        prepared = self.select(dataset, sample).by_name
        seen = ((dataset.load(case)[0], prepared[case.name].image) for case in sample)
        return learn_familiar(seen, self.description.preprocessing)

    def _prepared(
        self, scan: Scan, labels: np.ndarray, objects: np.ndarray | None, image: np.ndarray | None = None
    ) -> PreparedCase:
        recipe, target = self.description.preprocessing, self.description.target
        labels = _keeping_strokes(labels, scan, recipe)
        encoded = target.encode(labels, None if objects is None else working_labels(objects, scan, recipe))
        foreground = np.flatnonzero((labels > 0) & (labels != UNLABELLED))
        classes = labels.ravel()[foreground]
        image = self._arrays.put(working_image(scan, recipe)) if image is None else image
        return PreparedCase(
            image,
            self._arrays.put(encoded),
            {index: spread(foreground[classes == index]) for index in np.unique(classes).tolist()},
            spread(np.flatnonzero(labels != UNLABELLED)) if labels.max() == UNLABELLED else None,
            content=content_box(image) if self.description.tiling.skips_blank else None,
        )


def _keeping_strokes(labels: np.ndarray, scan: Scan, recipe: Preprocessing) -> np.ndarray:
    """The working labels. A thin stroke or a lone labelled slice could fall between the voxels kept."""
    working = working_labels(labels, scan, recipe)
    if working.max() != UNLABELLED or working.size >= labels.size:
        return working
    oriented = orient(labels, scan, recipe)
    planes, rows, columns = (
        ((np.arange(old) + 0.5) * new / old).astype(int)
        for old, new in zip(oriented.shape, working.shape, strict=True)
    )
    painted = np.full_like(working, UNLABELLED)
    for index in np.flatnonzero(oriented.min((1, 2)) != UNLABELLED):
        y, x = np.nonzero(oriented[index] != UNLABELLED)
        painted[planes[index], rows[y], columns[x]] = oriented[index, y, x]
    return np.where(working == UNLABELLED, painted, working)


def spread(indices: np.ndarray) -> np.ndarray:
    return indices[np.arange(SPOTS if len(indices) else 0) * len(indices) // SPOTS].astype(np.int32)
