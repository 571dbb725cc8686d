"""The part of a volume that a correcting click may change, on a grid that is quick to work on."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from nestseg.painting.prompts.first_mask import VOLUME_CONTEXT
from nestseg.painting.prompts.prompt import Said
from nestseg.painting.prompts.shapes import radius
from nestseg.painting.prompts.slices import Slices, Window, resized, zoomed

STEPS, CELLS = 5, 64
"""The grid has so many slices to each side of the click, and cells across."""
SURVEYED = 0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96
"""The slices on each side that the classes' sizes are taken from, since all of a CT would take seconds."""


@dataclass(frozen=True)
class Surroundings:
    """Lengths are in pixels."""

    slices: Slices
    labels: np.ndarray
    """The stack of slices as it is shown."""
    click: Said

    @cached_property
    def was(self) -> int:
        """The class that is shown at the click."""
        return int(self.labels[self.click.index][self.click.place])

    @property
    def is_correction(self) -> bool:
        """Otherwise the clicked class lies far off, and a new object is meant."""
        index, point, label = self.click
        indices, planes = self._surveyed
        if not label or not (own := planes == label).any():
            return not label
        at, rows, columns = np.nonzero(own)
        across = (indices[at] - index) * self.slices.thickness / 2
        distances = np.linalg.norm([across, rows - point[0], columns - point[1]], axis=0)
        return bool(distances.min() <= self.radius_of(label))

    def radius_of(self, label: int) -> float:
        return max(map(radius, self._surveyed[1] == label))

    @cached_property
    def size(self) -> float:
        """The radius of the smaller of the two classes."""
        return min(map(self.radius_of, {self.was, self.click.label} - {0}))

    @cached_property
    def depth(self) -> float:
        """How deep the click lies in what is shown there, which its mistake cannot exceed."""
        others = np.argwhere(self.labels[self.click.index] != self.was)
        return float(np.linalg.norm(others - self.click.place, axis=1).min(initial=self.size))

    @cached_property
    def keys(self) -> list[int]:
        """The grid's slices."""
        index = self.click.index
        stride = max(round(max(3 * self.depth, self.size) / self.slices.thickness / STEPS), 1)
        reach = range(index - STEPS * stride, index + STEPS * stride + 1, stride)
        return [each for each in reach if 0 <= each < self.slices.count]

    @property
    def indices(self) -> range:
        """Those, and the slices between them."""
        return range(self.keys[0], self.keys[-1] + 1)

    @cached_property
    def window(self) -> Window:
        """That in which the decoder has learned, so that its slices are seldom encoded anew."""
        whole, clicked = self.slices.whole, Window.at(self.click.place)
        wanted = zoomed(Window.around(self._surveyed[1].max(0)).joined(clicked), whole, VOLUME_CONTEXT)
        return self.slices.seen_window(self.click.index, clicked.grown(2 * self.depth + 4, whole), wanted)

    @cached_property
    def box(self) -> Window:
        return Window.at(self.click.place).grown(2.2 * self.size + self.depth, self.window)

    @cached_property
    def part(self) -> tuple[float, ...]:
        """The box within the window, from 0 to 1."""
        return Window(*np.subtract(self.box, 2 * self.window[:2]).tolist()).within(self.window)

    @cached_property
    def cell_side(self) -> float:
        return max(max(self.box.shape) / CELLS, 1)

    @cached_property
    def grid(self) -> tuple[int, ...]:
        return tuple(max(round(side / self.cell_side), 1) for side in self.box.shape)

    @cached_property
    def gap(self) -> float:
        """Between two of the `keys`."""
        return float(np.diff(self.keys).max(initial=1)) * self.slices.thickness

    @cached_property
    def shown(self) -> np.ndarray:
        shown = self.sampled(self.labels)
        shown[self.cell(self.click)] = self.was
        return shown

    def sampled(self, stack: np.ndarray) -> np.ndarray:
        along = zip(self.grid, self.box.shape, self.box[:2], strict=True)
        rows, columns = (start + ((np.arange(n) + 0.5) * side / n).astype(int) for n, side, start in along)
        return stack[np.ix_(self.keys, rows, columns)]

    def on_grid(self, maps: Sequence[np.ndarray]) -> np.ndarray:
        """Maps of the window."""
        return np.stack([resized(each, self.grid, self.part) for each in maps])

    def holds(self, click: Said) -> bool:
        return click.index in self.indices and self.box.holds(Window.at(click.place))

    def cell(self, click: Said) -> tuple[int, ...]:
        nearest = int(np.abs(np.subtract(self.keys, click.index)).argmin())
        return nearest, *np.multiply(self.box.share(*click.place), self.grid).astype(int).tolist()

    def distance_from(self, click: Said) -> np.ndarray:
        offsets = np.moveaxis(np.indices(self.shown.shape), 0, -1) - self.cell(click)
        return np.sqrt(offsets**2 @ np.square((self.gap, self.cell_side, self.cell_side)))

    def distance_to(self, cells: np.ndarray, gap: float = 1e4) -> np.ndarray:
        """Up to twice the `size`. Without a `gap` between the slices, it is within each."""
        if not cells.any():
            return np.full(cells.shape, 2 * self.size)
        distances = ndimage.distance_transform_edt(~cells, (gap, self.cell_side, self.cell_side))
        return np.minimum(distances, 2 * self.size)

    @cached_property
    def _surveyed(self) -> tuple[np.ndarray, np.ndarray]:
        indices = np.unique(np.clip(self.click.index + np.outer((1, -1), SURVEYED), 0, len(self.labels) - 1))
        return indices, np.stack([self.labels[index] for index in indices])
