"""Which parts of which cases make up a batch."""

import math
from typing import NamedTuple

import numpy as np

from nestseg.inference.sliding_window import with_neighbours
from nestseg.labels import UNLABELLED
from nestseg.planning.plan import Plan
from nestseg.training.cases import CaseStore, PreparedCase

FOCUS_SHARE, PSEUDO_LABELLED_SHARE = 0.5, 0.4

Sample = tuple[PreparedCase, np.ndarray]
"""A case, and the centre of a patch in it."""


class Windows(NamedTuple):
    images: np.ndarray
    """(batch, channels, *window)"""
    encoded: np.ndarray
    """(batch, maps, *window)"""
    pseudo_labels: np.ndarray | None
    undrawn: list[tuple[int, ...]]


class Sampler:
    """Cuts windows around random places. A window is larger than a patch, to leave room for warping."""

    def __init__(self, store: CaseStore, plan: Plan) -> None:
        self.store, self.plan = store, plan
        self.patch = np.array(plan.patch)
        turn = math.sin(math.radians(min(plan.rotation, 45)))
        side = self.patch.max() if plan.transpose else self.patch
        wanted = np.minimum(side + self.patch.max() * turn, 1.5 * side) * plan.zoom
        self.window = self.patch + 2 * np.ceil((wanted - self.patch) / 2).astype(int)
        self._indexed: dict[str, PreparedCase] | None = None
        self.focus: tuple[PreparedCase, np.ndarray] | None = None
        """A case, and spots in it that get a large share of the samples."""

    def places(self, count: int, random: np.random.Generator) -> list[Sample]:
        if self._indexed is not self.store.by_name:
            self._index()
        return [self._place(random) for _ in range(count)]

    def cut(self, places: list[Sample]) -> Windows:
        images, encoded, pseudo_labels = zip(*(self._cut(*place) for place in places), strict=True)
        undrawn = [case.undrawn for case, _ in places]
        predicted = np.stack(pseudo_labels) if self.plan.partial_labels else None
        return Windows(np.stack(images), np.stack(encoded), predicted, undrawn)

    def _index(self) -> None:
        self._indexed = self.store.by_name
        self._pseudo_labelled = [case for case in self._indexed.values() if case.pseudo_labels is not None]
        self._cases = [case for case in self._indexed.values() if case.is_labelled] or self._pseudo_labelled
        classes = sorted({index for case in self._cases for index in case.spots})
        self._holders = {index: [case for case in self._cases if index in case.spots] for index in classes}

    def _place(self, random: np.random.Generator) -> Sample:
        dims = self.plan.dims
        spots: np.ndarray | None
        if self.focus and random.random() < FOCUS_SHARE:
            case, spots = self.focus
        elif self._pseudo_labelled and not self.focus and random.random() < PSEUDO_LABELLED_SHARE:
            case, spots = self._pseudo_labelled[random.integers(len(self._pseudo_labelled))], None
        elif self._holders and random.random() < self.plan.foreground_share:
            # Each class is as likely as any other, which oversamples the rare ones.
            index = random.choice(list(self._holders))
            case = self._holders[index][random.integers(len(self._holders[index]))]
            spots = case.spots[index]
        else:
            case = self._cases[random.integers(len(self._cases))]
            spots = case.labelled_spots
        if spots is not None and len(spots):
            centre = np.array(np.unravel_index(random.choice(spots), case.labels.shape), float)
            centre[-dims:] += random.uniform(-0.4, 0.4, dims) * self.patch
        else:
            box = case.content or [slice(0, side) for side in case.labels.shape]
            centre = np.array([random.uniform(side.start, side.stop) for side in box])
        shape = np.array(case.labels.shape[-dims:])
        # Patches may overhang a little, so that the edges of a case are seen as often as its middle.
        overhang = 0.1 * self.patch if self.plan.warp_share else 0
        margin = np.minimum(self.patch, shape) / 2 - np.minimum(overhang, 0.1 * shape)
        centre[-dims:] = centre[-dims:].clip(margin, shape - margin)
        return case, centre.astype(int)

    def _cut(self, case: PreparedCase, centre: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        dims = self.plan.dims
        start = centre[-dims:] - self.window // 2
        stop = start + self.window
        inside = tuple(map(slice, start.clip(min=0), stop))
        padding = np.stack([-start, stop - case.labels.shape[-dims:]], 1).clip(min=0).tolist()

        def window(maps: np.ndarray) -> np.ndarray:
            return np.pad(maps[:, *centre[:-dims], *inside], [[0, 0], *padding], "symmetric")

        image, encoded = case.image[(slice(None),) * (4 - dims) + inside], window(case.encoded)
        if dims == 2:
            image = with_neighbours(image, centre[:1], self.plan.neighbours)[0]
        predicted = (
            np.full_like(encoded, UNLABELLED) if case.pseudo_labels is None else window(case.pseudo_labels)
        )
        return np.pad(image, [[0, 0], *padding], "symmetric"), encoded, predicted
