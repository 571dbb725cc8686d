"""Cases at the model's working resolution, which can be added and replaced while it trains."""

import math
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nestseg.datasets import Case, Dataset
from nestseg.inference.out_of_distribution import learn_distribution
from nestseg.labels import UNLABELLED, Segmentation
from nestseg.model.description import Familiar, ModelDescription
from nestseg.model.preprocessing import content_box, working_image, working_labels, working_segmentation
from nestseg.planning.profile import CASES_AT_ONCE
from nestseg.scans import Scan
from nestseg.store import ArrayStore

SPOTS = 512
FAMILIAR_CASES = 300


class PreparedCase(NamedTuple):
    image: np.ndarray
    """float16 (channels, depth, height, width)"""
    labels: np.ndarray
    """uint8 (depth, height, width): the class on top, or `UNLABELLED`"""
    encoded: np.ndarray
    """uint8 (maps, depth, height, width), as `Target.encode` gives them"""
    objects: np.ndarray | None
    """Where the target finds objects, each layer's, to score against."""
    spots: dict[int, np.ndarray]
    """For each foreground class that the case holds, evenly spread flat indices of its voxels."""
    labelled_spots: np.ndarray | None
    """The same for all that is labelled, where not everything is."""
    undrawn: tuple[int, ...] = ()
    """Classes that were not outlined here, and so may lie in the background."""
    pseudo_labels: np.ndarray | None = None
    """A model's prediction of `encoded`. It counts for little, and only where that is `UNLABELLED`."""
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

    def put(self, name: str, scan: Scan, labels: Segmentation, outlined: np.ndarray | None = None) -> None:
        """Add or replace a case. Where its objects are not `outlined`, they are strokes and show no shape."""
        self.by_name = self.by_name | {name: self._prepared(scan, labels, outlined)}

    def relabel(
        self, name: str, scan: Scan, labels: Segmentation, outlined: np.ndarray | None = None
    ) -> None:
        """Likewise, where the scan is as it was. Its pseudo-labels are dropped."""
        self.by_name = self.by_name | {name: self._prepared(scan, labels, outlined, self.by_name[name].image)}

    def put_pseudo_labels(self, name: str, predicted: Segmentation) -> None:
        """For a case that is there. They may be `unlabelled` in places."""
        working = working_segmentation(predicted, self.description.preprocessing)
        encoded = self._arrays.put(self.description.target.encode(working))
        self.by_name = self.by_name | {name: self.by_name[name]._replace(pseudo_labels=encoded)}

    def remove(self, name: str) -> None:
        self.by_name = {other: case for other, case in self.by_name.items() if other != name}

    def select(self, dataset: Dataset, cases: Iterable[Case]) -> "CaseStore":
        """A store of just these cases. This one keeps them too, so that each is prepared once."""

        def prepared(case: Case) -> PreparedCase:
            return self.by_name.get(case.name) or self._prepared(*dataset.read(case))

        cases, selection = list(cases), CaseStore(self.description, self._arrays)
        with ThreadPoolExecutor(CASES_AT_ONCE) as pool:
            selection.by_name = dict(zip((c.name for c in cases), pool.map(prepared, cases), strict=True))
        self.by_name = self.by_name | selection.by_name
        return selection

    def familiar(self, dataset: Dataset, cases: Sequence[Case]) -> Familiar:
        """What these cases are like."""
        sample = cases[:: math.ceil(len(cases) / FAMILIAR_CASES)]
        prepared = self.select(dataset, sample).by_name
        seen = ((dataset.read(case)[0], prepared[case.name].image) for case in sample)
        return learn_distribution(seen, self.description.preprocessing)

    def _prepared(
        self,
        scan: Scan,
        labels: Segmentation,
        outlined: np.ndarray | None = None,
        image: np.ndarray | None = None,
    ) -> PreparedCase:
        recipe, target, put = self.description.preprocessing, self.description.target, self._arrays.put
        working = working_segmentation(replace(labels, grid=scan), recipe)
        working = working.numbered() if target.finds_objects else working
        encoded = put(
            target.encode(working, None if outlined is None else working_labels(outlined, scan, recipe))
        )
        spots: dict[int, np.ndarray] = {}
        for layer, places in zip(target.layers, target.places_in(encoded), strict=True):
            foreground = np.flatnonzero((places > 0) & (places != UNLABELLED))
            own = places.ravel()[foreground]
            spots |= {layer[place]: spread(foreground[own == place]) for place in np.unique(own).tolist()}
        image = put(working_image(scan, recipe)) if image is None else image
        is_partial = working.unlabelled is not None and working.unlabelled.any()
        return PreparedCase(
            image,
            put(working.partial_labels()) if target.overlapping else target.places_in(encoded)[0],
            encoded,
            put(np.stack(list(target.objects_in(working)))) if target.finds_objects else None,
            spots,
            spread(np.flatnonzero(encoded[0] != UNLABELLED)) if is_partial else None,
            labels.undrawn,
            content=content_box(image) if self.description.tiling.skips_blank else None,
        )


def spread(indices: np.ndarray) -> np.ndarray:
    return indices[np.arange(SPOTS if len(indices) else 0) * len(indices) // SPOTS].astype(np.int32)
