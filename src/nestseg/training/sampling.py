"""Which parts of which cases make up a batch."""

import math
from collections.abc import Sequence

import numpy as np

from nestseg.inference.sliding_window import with_neighbours
from nestseg.planning.plan import Plan
from nestseg.training.prepared import Prepared


class Sampler:
    """Cuts windows around random places. A window is larger than a patch, to leave room for warping."""

    def __init__(self, cases: Sequence[Prepared], plan: Plan) -> None:
        self.cases, self.plan = cases, plan
        self.patch = np.array(plan.patch)
        turn = math.sin(math.radians(min(plan.rotation, 45)))
        side = self.patch.max() if plan.transpose else self.patch
        wanted = np.minimum(side + self.patch.max() * turn, 1.5 * side) * plan.zoom
        self.window = self.patch + 2 * np.ceil((wanted - self.patch) / 2).astype(int)
        holders = np.array([case.spots[:, 0] >= 0 for case in cases]).T
        self.cases_by_class = {row: np.flatnonzero(holds) for row, holds in enumerate(holders) if holds.any()}

    def draw(self, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Images (batch, channels, *window) and labels (batch, *window)."""
        images, labels = zip(*(self._cut(*self._place(random)) for _ in range(self.plan.batch)), strict=True)
        return np.stack(images), np.stack(labels)

    def _place(self, random: np.random.Generator) -> tuple[Prepared, np.ndarray]:
        dims = self.plan.dims
        if self.cases_by_class and random.random() < self.plan.foreground_share:
            # Each class is as likely as any other, which oversamples the rare ones.
            row = random.choice(list(self.cases_by_class))
            case = self.cases[random.choice(self.cases_by_class[row])]
            centre = np.array(np.unravel_index(random.choice(case.spots[row]), case.labels.shape), float)
            centre[-dims:] += random.uniform(-0.4, 0.4, dims) * self.patch
        else:
            case = self.cases[int(random.integers(len(self.cases)))]
            centre = random.random(3) * case.labels.shape
        shape = np.array(case.labels.shape[-dims:])
        # Patches may overhang a little, so that the edges of a case are seen as often as its middle.
        overhang = 0.1 * self.patch if self.plan.warp_share else 0
        margin = np.minimum(self.patch, shape) / 2 - np.minimum(overhang, 0.1 * shape)
        centre[-dims:] = centre[-dims:].clip(margin, shape - margin)
        return case, centre.astype(int)

    def _cut(self, case: Prepared, centre: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        dims = self.plan.dims
        start = centre[-dims:] - self.window // 2
        stop = start + self.window
        inside = (slice(None),) * (3 - dims) + tuple(map(slice, start.clip(min=0), stop))
        image, labels = case.image[:, *inside], case.labels[inside]
        if dims == 2:
            image, labels = with_neighbours(image, centre[:1], self.plan.neighbours)[0], labels[centre[0]]
        padding = np.stack([-start, stop - case.labels.shape[-dims:]], 1).clip(min=0).tolist()
        return np.pad(image, [[0, 0], *padding], "symmetric"), np.pad(labels, padding, "symmetric")
