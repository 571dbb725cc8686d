"""Joining the objects of neighbouring blocks, so that one on a seam is counted once and whole.

Each block gives the pixels of its core. Two objects are one where they mostly agree along the seam.
"""

import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from nestseg.labels.numbering import shared_pixels, sizes_of
from nestseg.scans.slide import Box, around, shape_of, shared, within
from nestseg.slides.blocks import Block, Labels

STRIP = 8
"""Pixels on each side of a seam."""
Key = tuple[tuple[int, ...], int]
"""A block's place, and a number in its labels."""


class Piece(NamedTuple):
    box: Box
    packed: bytes
    """A tumour has pieces in hundreds of blocks."""
    size: int
    class_index: int

    @property
    def inside(self) -> np.ndarray:
        return np.frombuffer(zlib.decompress(self.packed), bool).reshape(shape_of(self.box))


@dataclass(eq=False)
class Joined:
    keys: list[Key]
    pieces: list[Piece]
    layer: int
    largest_view: int
    """The most pixels that any one block saw of it."""
    last_place: tuple[int, ...]
    """That of the last block that can add to it."""

    @property
    def size(self) -> int:
        return sum(piece.size for piece in self.pieces)

    @property
    def box(self) -> Box:
        return around(*(piece.box for piece in self.pieces))

    @property
    def class_index(self) -> int:
        votes = Counter[int]()
        for piece in self.pieces:
            votes[piece.class_index] += piece.size
        return votes.most_common(1)[0][0]

    def draw(self, canvas: np.ndarray, box: Box, number: int, step: int = 1) -> None:
        """On a canvas that covers `box`, which counts rows and columns at a further `step`."""
        steps = (1, step, step)[-len(box) :]
        for piece in self.pieces:
            inside = piece.inside[
                tuple(slice(-s.start % by, None, by) for s, by in zip(piece.box, steps, strict=True))
            ]
            own = tuple(
                slice(-(-s.start // by), -(-s.stop // by)) for s, by in zip(piece.box, steps, strict=True)
            )
            canvas[within(own, box)][inside] = number


class Stitcher:
    """Takes the blocks in order. Without `has_objects` it joins the connected pieces of each class."""

    def __init__(self, blocks: Sequence[Block], has_objects: bool) -> None:
        self._blocks, self._has_objects = {block.place: block for block in blocks}, has_objects
        self._open: dict[Key, Joined] = {}
        self._strips: dict[tuple[tuple[int, ...], int], tuple[np.ndarray, np.ndarray]] = {}

    def add(self, block: Block, labels: Labels) -> tuple[np.ndarray, list[Joined]]:
        """Which numbers lie wholly in the block's core, and the objects on seams that are now whole."""
        is_inner, strips = np.zeros(len(labels.classes), bool), list(self._seams(block, labels))
        last_places: dict[int, tuple[int, ...]] = {}
        for _, other, strip in strips:
            for number in np.flatnonzero(sizes_of(strip)).tolist():
                last_places[number] = max(last_places.get(number, block.place), other)
        core = within(block.core, block.window)
        for at, layer in enumerate(labels.layers):
            for number, box in enumerate(ndimage.find_objects(layer), 1):
                if box and (number in last_places or (own := shared(box, core)) != box):
                    if number not in last_places and 0 in shape_of(own):
                        continue
                    pieces = _pieces(
                        layer, number, shared(box, core), block.window, int(labels.classes[number])
                    )
                    key, seen = (block.place, number), int(np.count_nonzero(layer[box] == number))
                    self._open[key] = Joined([key], pieces, at, seen, last_places.get(number, block.place))
                elif box:
                    is_inner[number] = True
        for axis, other, strip in strips:
            if other > block.place:
                self._strips[block.place, axis] = strip.copy(), labels.classes
            else:
                self._link(other, *self._strips.pop((other, axis)), block.place, strip, labels.classes)
        return is_inner, self._closed(block.place)

    def _seams(self, block: Block, labels: Labels) -> Iterator[tuple[int, tuple[int, ...], np.ndarray]]:
        """For each neighbour: the axis, its place, and this block's labels on the strip between them."""
        for axis, span in enumerate(block.core):
            for step, edge in ((-1, span.start), (1, span.stop)):
                place = (*block.place[:axis], block.place[axis] + step, *block.place[axis + 1 :])
                if other := self._blocks.get(place):
                    seam = (*block.core[:axis], slice(edge, edge), *block.core[axis + 1 :])
                    strip = shared(around(seam, margin=STRIP), block.window, other.window)
                    yield axis, place, labels.layers[:, *within(strip, block.window)]

    def _link(
        self,
        their_place: tuple[int, ...],
        theirs: np.ndarray,
        their_classes: np.ndarray,
        place: tuple[int, ...],
        ours: np.ndarray,
        classes: np.ndarray,
    ) -> None:
        first, second, counts = shared_pixels(theirs, ours)
        agree = 2 * counts > np.minimum(sizes_of(theirs)[first], sizes_of(ours)[second])
        is_one = agree if self._has_objects else their_classes[first] == classes[second]
        for one, other in zip(first[is_one].tolist(), second[is_one].tolist(), strict=True):
            pair = self._open[their_place, one], self._open[place, other]
            small, large = sorted(pair, key=lambda each: len(each.keys))
            if small is not large:
                large.keys += small.keys
                large.pieces += small.pieces
                large.largest_view = max(large.largest_view, small.largest_view)
                large.last_place = max(large.last_place, small.last_place)
                self._open |= dict.fromkeys(small.keys, large)

    def _closed(self, place: tuple[int, ...]) -> list[Joined]:
        closed = dict.fromkeys(each for each in self._open.values() if each.last_place <= place)
        self._open = {key: each for key, each in self._open.items() if each not in closed}
        # The block that holds most of an object says whether there is one.
        return [each for each in closed if 2 * each.size > each.largest_view * self._has_objects]


def _pieces(layer: np.ndarray, number: int, box: Box, window: Box, class_index: int) -> list[Piece]:
    if not (size := int(np.count_nonzero(inside := layer[box] == number))):
        return []
    placed = tuple(slice(s.start + w.start, s.stop + w.start) for s, w in zip(box, window, strict=True))
    return [Piece(placed, zlib.compress(inside.tobytes(), 1), size, class_index)]
