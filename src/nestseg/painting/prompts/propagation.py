"""Carrying a change from the clicked slice through those beside it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from nestseg.painting.prompts.appearance import Appearance, Group
from nestseg.painting.prompts.first_mask import MOST_SLICES
from nestseg.painting.prompts.prompt import Said
from nestseg.painting.prompts.shapes import deepest, dice, radius, signed_distance, specks, touching
from nestseg.painting.prompts.slices import Window, resized, zoomed
from nestseg.painting.prompts.views import View, Viewer

MOST_STEPS = 24
"""In each direction."""
CONTEXT = 2.2
FADED, SWOLLEN, SWOLLEN_CORRECTION = 0.15, 2.5, 1.3
"""It stops where the change has this many times its area on the clicked slice."""
CORRECTION_REACH = 2.0
"""In radii of the change. A new object is followed to its end."""
GROWTH, WAIST, LEAST_LIKENESS = 0.3, 0.65, 0.25


@dataclass(frozen=True)
class Propagation:
    viewer: Viewer
    labels: np.ndarray
    """The stack of slices as it is shown."""
    classes: tuple[int, ...]
    """The object's own, and those that it encloses."""
    index: int
    before: np.ndarray
    after: np.ndarray
    """The object on slice `index`."""
    takes: int | None
    """The class that it gains from, beside the background. None where it loses."""
    said: Sequence[Said] = ()

    def changes(self, span: range) -> Iterator[tuple[int, np.ndarray]]:
        """The other slices, each with the pixels that the object gains or loses there."""
        if not self._change.any():
            return
        slices = self.viewer.slices
        size = radius(self._change) / slices.thickness
        stride = int(np.clip(size / 3, 1, max(slices.count / MOST_SLICES, 1)))
        steps = MOST_STEPS if self._is_new else min(int(CORRECTION_REACH * size / stride) + 1, MOST_STEPS)
        for end, step in ((span.stop, stride), (span.start - 1, -stride)):
            yield from self._walk(range(self.index + step, end, step)[:steps])

    @cached_property
    def _change(self) -> np.ndarray:
        return self._moved(self.before, self.after)

    @cached_property
    def _is_new(self) -> bool:
        return bool(self._change.sum() > 2 * np.sum(self.before & self.after))

    @cached_property
    def _start(self) -> View:
        """In a window that the next slice has been seen in, if one will do."""
        slices, bounds = self.viewer.slices, Window.around(self.before | self.after)
        wanted = zoomed(bounds, slices.whole, CONTEXT)
        needed = bounds.grown(0.2 * max(bounds.shape), slices.whole)
        return self.viewer.view(self.index, slices.seen_window(self.index + 1, needed, wanted))

    @cached_property
    def _appearance(self) -> Appearance:
        views, own = [self._start], [self._start.cells(self.after)]
        if self.takes is None:  # little of the object may be left on this slice
            fullest = int((self.labels[:, *self._start.window.box] == self.classes[0]).sum((1, 2)).argmax())
            if fullest != self.index:
                views.append(self.viewer.view(fullest, self._start.window))
                own.append(self._start.cells(np.isin(self.labels[fullest], self.classes)))
        mask, changed = np.array(own), np.zeros(np.shape(own), bool)
        changed[0] = self._start.cells(self._change)
        near = np.array(
            [ndimage.maximum_filter(each, 2 * int(radius(each) / 2) + 5) for each in mask | changed]
        )
        groups = [Group(mask, 1), Group(near & ~mask, -1), Group(~near, -1, 0.3)]
        return Appearance(views, [*groups, Group(changed, -1 if self.takes is None else 1, 0.5)])

    def _moved(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        return before & ~after if self.takes is None else after & ~before

    def _movable(self, index: int) -> np.ndarray:
        plane = self.labels[index]
        return plane == self.classes[0] if self.takes is None else (plane == 0) | (plane == self.takes)

    def _walk(self, indices: range) -> Iterator[tuple[int, np.ndarray]]:
        start, window = self._start, self._start.window
        previous, last = start.cells(self.after), start.cells(self._change)
        area = widest = last.sum()
        swollen = SWOLLEN if self._is_new else SWOLLEN_CORRECTION
        gap = abs(indices.step) * self.viewer.slices.thickness * max(start.grid) / max(window.shape)
        for index in indices if area else ():
            view = self.viewer.view(index, window)
            own = view.cells(np.isin(self.labels[index], self.classes))
            moved = self._moved(
                own,
                self._followed(
                    view, previous, own | view.cells(self._movable(index) | (self.labels[index] == 0))
                ),
            )
            # Slivers along the rest of the outline are no part of this change.
            moved &= ndimage.maximum_filter(touching(ndimage.binary_opening(moved), last), 3)
            moved &= signed_distance(last) > -GROWTH * radius(last) - gap / 2
            # What swells again after a waist is a neighbour.
            is_past_waist = last.sum() < WAIST * widest and moved.sum() > 1.15 * last.sum()
            widest = max(widest, moved.sum())
            if (
                is_past_waist
                or not FADED * area < moved.sum() < swollen * area
                or self._is_denied(view, moved)
            ):
                moved[:] = False
            yield from self._between(index, indices.step, last, moved)
            if not moved.any():
                return
            previous = (
                touching(own & ~moved, previous) if self.takes is None else touching(own | moved, moved)
            )
            last = moved

    def _is_denied(self, view: View, moved: np.ndarray) -> bool:
        return any(
            moved[view.cell(place)] and (label in self.classes) == (self.takes is None)
            for index, place, label in self.said
            if index == view.index and view.window.holds(Window.at(place))
        )

    def _between(
        self, index: int, step: int, last: np.ndarray, moved: np.ndarray
    ) -> Iterator[tuple[int, np.ndarray]]:
        """The slices since the last step, this one included, by interpolating distances."""
        window, first = self._start.window, signed_distance(last)
        second = signed_distance(moved) if moved.any() else np.full_like(first, -radius(last))
        for back in range(0, step, 1 if step > 0 else -1):
            pixels = np.zeros(self.labels.shape[1:], bool)
            pixels[window.box] = resized(second + back / step * (first - second), window.shape) > 0
            yield index - back, pixels & self._movable(index - back)

    def _followed(self, view: View, previous: np.ndarray, free: np.ndarray) -> np.ndarray:
        """The object on this slice, given its outline on the last. SAM sharpens what its appearance finds."""
        likeness = np.clip(self._appearance.field(view), -1, 1)
        if not previous.any():
            return likeness > 0
        field = likeness + np.clip(signed_distance(previous) / radius(previous), -3, 0.3) / 2
        if (learned := view.learned_classes(self.classes)) is not None:
            field += np.tanh(learned / 4) / 2
        expected = touching((field > 0) & free, previous)
        if np.count_nonzero(expected & previous) <= FADED * np.count_nonzero(previous):
            return np.zeros_like(previous)
        expected &= ~specks(expected, 0.1)
        logits = view.ask([(deepest(expected), True)], Window.around(expected))[0][0]
        found = touching((field + dice(logits > 0, expected) * np.tanh(logits / 3) > 0) & free, expected)
        return found if found.any() and likeness[found].mean() > LEAST_LIKENESS else np.zeros_like(previous)
