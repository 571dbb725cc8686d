"""What the networks see in a window of a slice."""

import hashlib
import threading
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import ndimage
from werkzeug.utils import cached_property  # that of Python 3.11 has one lock for all threads and views

from nestseg.painting.prompts.slices import Slices, Window, resized

if TYPE_CHECKING:
    from nestseg.painting.prompts.decoder_copy import Learned
    from nestseg.painting.prompts.sam import Features, Sam

CACHED_BYTES = 500_000_000
GREY, GREY_SHARE = 12, 0.25
"""Greys that differ by less than the first, plus a share of their own, pass for one tissue."""
GREYS = np.linspace(0, 255, 12, dtype=np.float32)
CELLS = 96
"""Outlines are worked out on a grid with this many cells along the window's longer side."""
Click = tuple[tuple[int, int], bool]
"""A place, and whether it lies in the object."""


def digest(*arrays: np.ndarray) -> bytes:
    return hashlib.sha256(b"".join(each.tobytes() for each in arrays)).digest()


class Encoder:
    """Keeps the features that were last used."""

    def __init__(self, sam: "Sam") -> None:
        self.sam, self._lock, self._bytes = sam, threading.Lock(), 0
        self._held: dict[bytes, Features] = {}

    def features(self, picture: np.ndarray) -> "Features":
        key = digest(picture)
        features = self._held.get(key) or self.sam.encode(picture)
        with self._lock:
            if self._held.pop(key, None) is None:
                self._bytes += features.nbytes
            self._held[key] = features
            while self._bytes > CACHED_BYTES:
                self._bytes -= self._held.pop(next(iter(self._held))).nbytes
        return features


@dataclass(frozen=True)
class Viewer:
    """One scan, with the networks that look at it."""

    slices: Slices
    encoder: Encoder
    learned: "Learned | None"

    def view(self, index: int, window: Window) -> "View":
        windows = self.slices.seen.setdefault(index, [])
        if window not in windows:
            windows.append(window)
        return View(self, index, window)


@dataclass(frozen=True)
class View:
    viewer: Viewer
    index: int
    window: Window

    @cached_property
    def picture(self) -> np.ndarray:
        return self.viewer.slices.picture(self.index, self.window)

    @cached_property
    def features(self) -> "Features":
        return self.viewer.encoder.features(self.picture)

    @cached_property
    def semantics(self) -> np.ndarray:
        """A third of DINOv2's features, which is enough to tell tissues apart."""
        return self.features.semantics[..., 1::3].float().cpu().numpy()

    @cached_property
    def maps(self) -> list[np.ndarray]:
        """The features and the grey value: each square, with its channels last and of about unit length."""
        fine = [each[0].permute(1, 2, 0).float().cpu().numpy() for each in self.features.embeddings[:2]]
        grey = resized(self.picture.mean(2), fine[0].shape)
        greys = np.exp(-np.minimum(((grey[..., None] - GREYS) / GREYS[1]) ** 2, 20))
        return [*(each / np.sqrt((each**2).sum(2).mean() + 1e-9) for each in (*fine, self.semantics)), greys]

    @cached_property
    def grid(self) -> tuple[int, ...]:
        return tuple(max(round(CELLS * side / max(self.window.shape)), 1) for side in self.window.shape)

    @cached_property
    def learned(self) -> np.ndarray | None:
        """The logits of the background and of each class."""
        slices, learned = self.viewer.slices, self.viewer.learned
        if learned is None:
            return None
        return learned.logits(self.features, self.window != slices.whole, slices.height(self.index))

    def learned_classes(self, classes: tuple[int, ...]) -> np.ndarray | None:
        """Their logits against all the others, on the grid."""
        if self.learned is None or max(classes) >= len(self.learned):
            return None
        own, others = self.learned[list(classes)], np.delete(self.learned, classes, 0)
        return resized(own.max(0) - others.max(0), self.grid)

    @cached_property
    def rim(self) -> np.ndarray:
        """The cells at which the window cuts through the slice."""
        rim = np.zeros(self.grid, bool)
        for side, own, whole in zip(
            (rim[0], rim[:, 0], rim[-1], rim[:, -1]), self.window, self.viewer.slices.whole, strict=True
        ):
            side |= own != whole
        return rim

    def likeness(self, cell: tuple[int, int]) -> np.ndarray:
        """How close each cell's grey is to this one's, from 0 to 1."""
        grey = ndimage.gaussian_filter(resized(self.picture.mean(2), self.grid), 0.7)
        there = np.median(grey[Window.at(cell).grown(1, Window(0, 0, *self.grid)).box])
        return 1 / (1 + ((grey - there) / (GREY + GREY_SHARE * there)) ** 4)

    def cell(self, point: tuple[int, ...]) -> tuple[int, int]:
        row, column = self.window.share(*point)
        return int(row * self.grid[0]), int(column * self.grid[1])

    def cells(self, mask: np.ndarray) -> np.ndarray:
        """A mask of the slice, on the grid."""
        return resized(mask[self.window.box], self.grid) > 0.5

    def ask(
        self,
        clicks: list[Click],
        box: Window | None = None,
        mask: np.ndarray | None = None,
        several: bool = False,
    ) -> list[tuple[np.ndarray, float]]:
        """SAM's logits, each with the IoU that it expects. The prompts and the logits are on the grid."""
        marks = [
            ((row + 0.5) / self.grid[0], (column + 0.5) / self.grid[1], int(sign))
            for (row, column), sign in clicks
        ]
        if box:
            marks = [
                (box[2 * k] / self.grid[0], box[2 * k + 1] / self.grid[1], 2 + k) for k in (0, 1)
            ] + marks
        if mask is not None:
            mask = resized(mask, self.features.embeddings[0].shape[2:])
        logits, quality = self.viewer.encoder.sam.decode(self.features, marks, mask, several)
        return [(resized(each, self.grid), float(iou)) for each, iou in zip(logits, quality, strict=True)]
