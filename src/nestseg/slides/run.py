"""One slide: its blocks are predicted in threads, and then stitched, measured and traced in order."""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, nullcontext
from math import prod
from pathlib import Path

import numpy as np

from nestseg.files import replacing
from nestseg.formats import geojson
from nestseg.labels import Segmentation
from nestseg.measuring.tables import OBJECTS, Row
from nestseg.outlines.regions import rings_of
from nestseg.outlines.shapes import Shape
from nestseg.outlines.tracing import trace
from nestseg.scans import Scan
from nestseg.scans.slide import Box, around, shape_of, shared, whole, within
from nestseg.slides.blocks import Block, BlockStore, Labels
from nestseg.slides.measuring import SlideTables
from nestseg.slides.segmenting import SlideSegmenter
from nestseg.slides.stitching import Joined, Stitcher

LARGEST_OBJECT = 2**24
"""Pixels in its box. A larger one is traced and measured at a coarser step, but for its size."""
Watch = Callable[[int, int], None]
AddShape = Callable[[Shape], None]


class SlideRun:
    def __init__(self, case: str, segmenter: SlideSegmenter, store: BlockStore, workers: int = 1) -> None:
        self.segmenter, self.store, self._workers = segmenter, store, workers
        self.slide, self.step, model = segmenter.slide, segmenter.step, segmenter.predictors[0].model
        self.shape = self.slide.shape_at(self.step)
        self.tables = SlideTables(
            case, self.slide, model.classes, segmenter.regions, model.target.finds_objects
        )
        every = segmenter.layout.blocks(self.shape)
        self._parts = [(block, part) for block in every if (part := segmenter.wanted(block))]
        self.blocks = [block for block, _ in self._parts]
        self.numbers: dict[tuple[int, ...], np.ndarray] = {}
        """For each block's place, the slide's number for each of its own."""
        self.differences = segmenter.differences
        self._classes = [np.zeros(1, np.uint8)]
        self._doubts: list[tuple[float, int]] = []

    @property
    def object_classes(self) -> np.ndarray:
        return np.concatenate(self._classes)

    @property
    def doubt(self) -> float:
        """That of the blocks, weighed by what each holds."""
        total = sum(size for _, size in self._doubts)
        return sum(doubt * size for doubt, size in self._doubts) / max(total, 1)

    def write(self, outlines: Path | None, table: Path, watch: Watch | None = None) -> None:
        grid, has_objects = self.slide.grid, self.tables.has_objects
        blank, classes = np.broadcast_to(np.uint8(0), grid.shape), tuple(self.tables.classes)
        like = Segmentation(grid, classes, (blank,), np.zeros(1, np.uint8) if has_objects else None)
        with (
            replacing(outlines) if outlines else nullcontext() as partial,
            geojson.writing(partial, like) if partial else nullcontext() as add,
            closing(self._rows(add, watch)) as rows,
        ):
            OBJECTS.stream(table, rows)

    def _rows(self, add: AddShape | None, watch: Watch | None) -> Generator[Row, None, None]:
        stitcher = Stitcher(self.blocks, self.tables.has_objects)
        if add:
            for outline in self.segmenter.regions.outlines:
                add(Shape(0, 0, 0, list(map(rings_of, outline.polygons))))
        with closing(self._predicted()) as predicted:
            for done, (block, scan, labels) in enumerate(predicted, 1):
                yield from self._finished(block, scan, labels, *stitcher.add(block, labels), add)
                if watch:
                    watch(done, len(self.blocks))

    def _predicted(self) -> Generator[tuple[Block, Scan, Labels], None, None]:
        """In order, and only a little ahead."""

        def predict(block: Block, part: Box) -> tuple[Block, Scan, Labels]:
            scan = self.slide.region(block.window, self.step)
            if not (labels := self.store.get(block, stamp := self.segmenter.stamp(scan, part))):
                self.store.put(block, labels := self.segmenter.labels(block, scan, part), stamp)
            return block, scan, labels

        pool, pending = ThreadPoolExecutor(self._workers), deque[Future[tuple[Block, Scan, Labels]]]()
        try:
            for block, part in self._parts:
                pending.append(pool.submit(predict, block, part))
                if len(pending) > self._workers + (not self.slide.is_volume):
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)

    def _finished(
        self,
        block: Block,
        scan: Scan,
        labels: Labels,
        is_inner: np.ndarray,
        joined: list[Joined],
        add: AddShape | None,
    ) -> Iterator[Row]:
        """The block's own objects, and with them those on its seams that lie within its window."""
        self.differences += labels.differences
        self._doubts.append((labels.doubt, int(np.count_nonzero(labels.layers))))
        if self.segmenter.regions.names and not self.tables.has_objects:
            core = labels.layers[:, *within(block.core, block.window)]
            self.tables.add_areas(labels.classes[core], block.core, self.step)
        near = [each for each in joined if shared(box := self._room(each), block.window) == box]
        first = len(is_inner)
        classes = np.append(labels.classes * is_inner, [each.class_index for each in near])
        layers = (np.arange(first) * is_inner).astype(np.min_scalar_type(len(classes)))[labels.layers]
        for number, each in enumerate(near, first):
            each.draw(layers[each.layer], block.window, number)
        numbers, rows = self._measured(scan, layers, classes.astype(int), block.window, self.step, add)
        self.numbers[block.place] = numbers[:first].copy()
        given = dict(zip(near, numbers[first:], strict=True))
        yield from rows
        for each in joined:
            if each not in given:
                (_, given[each]), rows = self._measured_alone(each, add)
                yield from rows
            for place, number in each.keys:
                self.numbers[place][number] = given[each]

    def _room(self, joined: Joined) -> Box:
        return shared(around(joined.box, margin=1), whole(self.shape))

    def _measured_alone(self, joined: Joined, add: AddShape | None) -> tuple[np.ndarray, list[Row]]:
        box, further = self._room(joined), 1
        while prod(shape_of(box)) > LARGEST_OBJECT * further**2:
            further *= 2
        step = self.step * further
        sides = (slice(s.start // further, -(-s.stop // further) + (further > 1)) for s in box[-2:])
        coarse = shared((*box[:-2], *sides), whole(self.slide.shape_at(step)))
        joined.draw((layers := np.zeros((1, *shape_of(coarse)), np.uint8))[0], coarse, 1, further)
        scan, classes = self.slide.region(coarse, step), np.array([0, joined.class_index])
        return self._measured(scan, layers, classes, coarse, step, add, joined.size * self.step**2)

    def _measured(
        self,
        scan: Scan,
        layers: np.ndarray,
        classes: np.ndarray,
        box: Box,
        step: int,
        add: AddShape | None,
        pixels: int | None = None,
    ) -> tuple[np.ndarray, list[Row]]:
        if not classes.any():
            return np.zeros(len(classes), np.uint32), []
        own = tuple(layer.T if scan.is_volume else layer for layer in layers)
        classes = classes.astype(np.min_scalar_type(len(self.tables.classes)))
        mask = Segmentation(scan, tuple(self.tables.classes), own, classes)
        numbers, rows = self.tables.measure(scan, mask, box, step, pixels)
        self._classes.append(classes[np.argsort(numbers)[np.count_nonzero(numbers == 0) :]])
        corner, size = (box[-1].start, box[-2].start), self.slide.shape[::-1]
        for layer in layers if add else ():
            for value, pieces in trace(layer).items():
                if add and numbers[value]:
                    placed = [
                        [np.minimum((ring + corner) * step, size) for ring in rings] for rings in pieces
                    ]
                    add(Shape(0, classes[value], int(numbers[value]), placed))
        return numbers, rows

    def objects_in(self, box: Box, step: int = 1) -> np.ndarray:
        """The slide's numbers, as (layers, rows, columns), on a box of one slice at any step."""
        ys, xs = (np.arange(span.start, span.stop) * step // self.step for span in box[-2:])
        found = np.zeros((len(self.segmenter.predictors[0].model.target.layers), len(ys), len(xs)), np.uint32)
        for block in self.blocks:
            if box[2:] and not block.core[0].start <= box[0].start < block.core[0].stop:
                continue
            rows, columns = (
                slice(*np.searchsorted(at, [s.start, s.stop]))
                for at, s in zip((ys, xs), block.core[-2:], strict=True)
            )
            if rows.stop > rows.start and columns.stop > columns.start:
                plane = self.store.plane(block, box[0].start - block.window[0].start if box[2:] else 0)
                top, left = (span.start for span in block.window[-2:])
                own = plane.take(ys[rows] - top, 1).take(xs[columns] - left, 2)
                found[:, rows, columns] = self.numbers[block.place][own]
        return found
