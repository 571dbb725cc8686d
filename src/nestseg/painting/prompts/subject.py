"""Which object a click is about, and what it may take."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage
from skimage.morphology import convex_hull_image

from nestseg.painting.prompts.shapes import radius, thickness, touching
from nestseg.painting.prompts.slices import Window

THIN = 18
"""An object that is longer than this many times its thickness is corrected only near the click."""
CROWD = 5


@dataclass(frozen=True)
class Subject:
    """The masks cover the slice."""

    label: int
    own: np.ndarray
    """What it holds now; empty for a new object."""
    free: np.ndarray
    """What it may hold: the background and the class that was clicked on, but no other object."""
    is_part: bool = False
    """It goes on beyond `own`, as a vessel does."""
    usual_side: float | None = None
    """That of its class's objects, where there are many or they are told apart."""
    inner: tuple[int, ...] = ()
    """The classes that it encloses. `own` holds them too, since a disc is easier to outline than a ring."""

    @property
    def compactness(self) -> float:
        return 0 if self.is_part or self.inner else thickness(self.own) / radius(self.own)

    @property
    def classes(self) -> tuple[int, ...]:
        return self.label, *self.inner

    @classmethod
    def find(
        cls, labels: np.ndarray, objects: np.ndarray | None, point: tuple[int, int], label: int
    ) -> "Subject":
        """The object that the click extends or, if that is more compact, the one that it takes from."""
        there, gains = int(labels[point]), None
        if label:
            gains = cls._near(labels, objects, point, label, there)
            if there in (0, label) or not gains.own.any():
                return gains
        loses = cls._near(labels, objects, point, there, label)
        return gains if gains and gains.compactness >= loses.compactness else loses

    def another(self) -> "Subject":
        """A new object beside it."""
        return replace(self, own=np.zeros_like(self.own), free=self.free & ~self.own, is_part=False, inner=())

    @classmethod
    def _near(
        cls, labels: np.ndarray, objects: np.ndarray | None, point: tuple[int, int], label: int, rival: int
    ) -> "Subject":
        """The class's nearest object, if the point is within a radius of it. It borders on `rival` there."""
        mask, own, side = labels == label, np.zeros(labels.shape, bool), None
        if mask.any():
            pieces, count = ndimage.label(mask) if objects is None else (objects * mask, CROWD)
            sizes = np.bincount(pieces[mask])
            if count >= CROWD and (usual := np.median(sizes[sizes > 0])) > sizes.max() / 30:
                side = 1.3 * float(np.sqrt(usual))
            rows, columns = np.nonzero(mask)
            squares = (rows - point[0]) ** 2 + (columns - point[1]) ** 2
            nearest = pieces == pieces[rows[squares.argmin()], columns[squares.argmin()]]
            if squares.min() <= (size := radius(nearest & mask)) ** 2:
                own = nearest & mask
                if objects is None and side is None and count > 1:  # with the fragments beside it
                    own = touching(mask, ndimage.maximum_filter(own, 2 * int(0.15 * size) + 1))
        inner = _enclosed(labels, own, {0, label, rival}) if own.any() and objects is None else ()
        if inner:
            own = touching(own | np.isin(labels, inner), own)
        is_part = own.any() and max(Window.around(own).shape) > THIN * thickness(own)
        if is_part:
            near = np.zeros(labels.shape, bool)
            near[Window.at(point).grown(max(6 * thickness(own), 16), Window(0, 0, *labels.shape)).box] = True
            own &= near
        return cls(label, own, own | (labels == 0) | ((labels == rival) & ~mask), bool(is_part), side, inner)


def _enclosed(labels: np.ndarray, own: np.ndarray, ignored: set[int]) -> tuple[int, ...]:
    """The classes that lie largely in the object's convex hull."""
    box = Window.around(own).box
    if not (others := set(np.flatnonzero(np.bincount(labels[box].ravel())).tolist()) - ignored):
        return ()
    within = labels[box][convex_hull_image(own[box])]
    return tuple(k for k in sorted(others) if np.sum(within == k) > 0.4 * np.sum(labels == k))
