"""How far a click that corrects a volume reaches: each voxel's odds of sharing the clicked one's mistake.

The odds are a logistic model of a few cues. It changes only what is more likely wrong than right, so a
correction seldom spoils another slice. benchmarks/click_cues.py fits the weights, to synthetic clicks.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import ndimage

from nestseg.painting.prompts.appearance import Appearance, Group
from nestseg.painting.prompts.prompt import Said
from nestseg.painting.prompts.shapes import radius, specks, spot, touching
from nestseg.painting.prompts.slices import resized
from nestseg.painting.prompts.surroundings import CELLS, Surroundings
from nestseg.painting.prompts.views import GREY, GREY_SHARE, Viewer

WEIGHTS = {
    "constant": 0.3, "takes_away": 0.17, "earlier_clicks": -0.11, "slices_away": -0.05, "from_class": -1.77,
    "click_from_class": 0.89, "gap_at_click": -0.3, "depth": -0.33, "grey_barrier": -0.52,
    "same_tissue": 0.39, "looks": 0.69, "looks_less": 1.07, "learned": 0.23, "learned_less": 0.25,
    "sam_part": 1.06, "sam_object": 0.57, "near_agreeing": 0.28, "near_opposing": -1.34,
}  # fmt: skip
CRUMB = 0.05
"""A piece below this share of the smaller class's area is neither left behind nor made."""
ISLAND, MIDDLE = 0.6, 0.4
"""An island's radius is under the first share of its class's, and the click as deep as the second of that."""
Cues = dict[str, np.ndarray | float]


class Correction:
    def __init__(self, viewer: Viewer, around: Surroundings, earlier: Sequence[Said]) -> None:
        self.around, self.click = around, around.click
        self._earlier = [each for each in earlier if each.label in (around.click.label, around.was)]
        self._near = [each for each in self._earlier if around.holds(each)]
        self._views = [viewer.view(index, around.window) for index in around.keys]
        self._at = around.cell(self.click)
        self._is_open, self._has_class = around.shown == around.was, around.shown == self.click.label
        self._slices_away = abs(np.arange(len(around.keys)) - self._at[0])[:, None, None]

    def changes(self) -> dict[int, np.ndarray]:
        """The pixels of each slice that take the clicked class."""
        around, island = self.around, self._island()
        changes = {index: np.zeros(around.labels.shape[1:], bool) for index in around.indices}
        for (index, pixels), moved in zip(
            changes.items(), self._likely() if island is None else island, strict=True
        ):
            pixels[around.box.box] = moved & (around.labels[index][around.box.box] == around.was)
            self._tidy(pixels, index)
        return changes

    @cached_property
    def cues(self) -> dict[str, np.ndarray]:
        cues = self._of_shape() | self._of_image() | self._of_clicks()
        return {name: np.broadcast_to(np.float32(cue), self._is_open.shape) for name, cue in cues.items()}

    def _likely(self) -> np.ndarray:
        around, odds = self.around, np.sum([WEIGHTS[name] * cue for name, cue in self.cues.items()], 0)
        # Where the cues mean nothing, the neighbours' odds stand in, so that smoothing leaves no seam.
        beside = ndimage.maximum_filter(np.where(self._is_open, odds, -9), (1, 3, 3))
        field = ndimage.gaussian_filter(np.tanh(np.where(self._is_open, odds, beside) / 2), (0, 1, 1))
        places = np.interp(around.indices, around.keys, range(len(around.keys)))
        planes = (field[int(at)] + at % 1 * (field[int(np.ceil(at))] - field[int(at)]) for at in places)
        return np.stack([resized(plane, around.box.shape) > 0 for plane in planes])

    def _island(self) -> np.ndarray | None:
        """A small piece apart from the rest of its class goes whole, unless a click has asked for it."""
        around = self.around
        if not around.was:
            return None
        is_open = around.labels[around.indices.start : around.indices.stop, *around.box.box] == around.was
        first = around.indices.start, *around.box[:2]
        own, *others = (
            tuple(np.subtract((each.index, *each.place), first)) for each in (self.click, *self._near)
        )
        piece = touching(is_open, spot(is_open.shape, own))
        size = max(map(radius, piece))
        is_island = size < ISLAND * around.radius_of(around.was) and around.depth > MIDDLE * size
        return piece if is_island and not any(piece[each] for each in others) else None

    def _tidy(self, pixels: np.ndarray, index: int) -> None:
        plane, area = self.around.labels[index], np.pi * self.around.size**2
        clicked = spot(plane.shape, self.click.place) & (index == self.click.index)
        if pixels.any():
            left = specks((plane == self.around.was) & ~pixels, CRUMB, area)
            pixels |= touching(left, ndimage.maximum_filter(pixels, 3))
            stray = specks((plane == self.click.label) | pixels, CRUMB, area)
            pixels &= ~stray | touching(stray, clicked)
        pixels |= clicked

    def _of_shape(self) -> Cues:
        around = self.around
        from_class = np.log((around.distance_to(self._has_class, around.gap / 2) + 1) / around.size)
        return {
            "constant": 1,
            "takes_away": not self.click.label,
            "slices_away": self._slices_away,
            "from_class": from_class,
            "click_from_class": from_class[self._at],
            "gap_at_click": np.log1p(around.distance_to(self._has_class)[self._at]),
            "depth": np.log((around.distance_to(~self._is_open) + 1) / (around.depth + 1)),
        }

    def _of_image(self) -> Cues:
        view, looks, learned = self._views[self._at[0]], self._looks(), self._learned()
        found = [logits for logits, _ in view.ask([(view.cell(self.click.place), True)], several=True)]
        part, whole, _ = np.tanh(self.around.on_grid(sorted(found, key=lambda each: np.sum(each > 0))) / 3)
        return {
            "grey_barrier": np.log1p(self._grey_barrier()),
            "same_tissue": self._same_tissue(),
            "looks": looks,
            "looks_less": np.minimum(looks - looks[self._at], 0),
            "learned": learned,
            "learned_less": np.minimum(learned - learned[self._at], 0),
            "sam_part": part / (1 + self._slices_away),
            "sam_object": whole / (1 + self._slices_away),
        }

    def _of_clicks(self) -> Cues:
        own = self.around.distance_from(self.click)

        def nearness(label: int) -> np.ndarray | float:
            others = [self.around.distance_from(each) for each in self._near if each.label == label]
            return own / (own + np.min(others, 0) + 1e-3) if others else 0

        return {
            "earlier_clicks": np.log1p(len(self._earlier)),
            "near_agreeing": nearness(self.click.label),
            "near_opposing": nearness(self.around.was),
        }

    def _learned(self) -> np.ndarray:
        """By how much the learned decoder prefers the clicked class to the one that is shown."""
        label, was = self.click.label, self.around.was
        logits = [each for view in self._views if (each := view.learned) is not None]
        if not logits or max(label, was) >= len(logits[0]):
            return np.zeros(self._is_open.shape)
        return np.arcsinh(self.around.on_grid([each[label] - each[was] for each in logits]) / 2)

    def _same_tissue(self) -> np.ndarray:
        tissue = np.stack([view.semantics for view in self._views])
        tissue -= tissue.mean((0, 1, 2))
        tissue /= np.linalg.norm(tissue, axis=-1, keepdims=True) + 1e-9
        token = np.multiply(self.around.window.share(*self.click.place), tissue.shape[1]).astype(int)
        return self.around.on_grid(list(tissue @ tissue[self._at[0], *token]))

    def _looks(self) -> np.ndarray:
        """Like the clicked class and the click, or like the rest of what is shown there."""
        around, has_class, is_open = self.around, self._has_class, self._is_open
        far = around.distance_from(self.click)
        is_clicked = (far <= max(0.7 * around.depth, around.cell_side)) & (self._slices_away == 0)
        groups = [
            Group(has_class & (around.distance_to(~has_class) < around.size), 1),
            Group(is_open & (far > 2 * around.depth) & (around.distance_to(has_class) < around.size), -1),
            Group(is_open & is_clicked, 1, 0.5),
        ]
        for each in self._near:
            sign = -1 if each.label == around.was else 1
            groups.append(Group(around.distance_from(each) < 1.5 * around.cell_side, sign, 0.15))
        appearance = Appearance(self._views, groups, around.part)
        return np.stack([appearance.field(view) for view in self._views])

    def _grey_barrier(self) -> np.ndarray:
        """The greatest difference from the click's grey, on the straight way from it."""
        around, at = self.around, self._at
        pictures = (around.slices.picture(index, around.box, CELLS).mean(2) for index in around.keys)
        grey = ndimage.gaussian_filter([resized(each, around.grid) for each in pictures], (0, 0.7, 0.7))
        difference = abs(grey - grey[at]) / (GREY + GREY_SHARE * grey[at])

        def on_the_way(share: float) -> np.ndarray:
            along = zip(at, grey.shape, strict=True)
            return difference[np.ix_(*((a + share * (np.arange(n) - a) + 0.5).astype(int) for a, n in along))]

        return np.max([on_the_way(step / 6) for step in range(1, 7)], 0)
