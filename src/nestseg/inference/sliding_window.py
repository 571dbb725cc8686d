"""Running an engine over a working image of any size, in overlapping tiles and a slab at a time."""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from nestseg.inference.engine import Engine
from nestseg.model.description import ModelDescription
from nestseg.model.preprocessing import content_box

BATCH_VOXELS = 2**17
"""Small tiles go to the engine in batches of about this size, which still fits the processor's caches."""
SLAB_BATCHES = 4
"""A volume's slices go in larger ones, which an engine can share among its streams."""
EVERY_PLANE = np.s_[:, :]
MOST_OVERLAP = 64
LEAST_FITTED_TILE = {2: 256, 3: 64}
"""Tiles are never shrunk below this side, so that they keep their context."""
BLANK_MARGIN, BLANK_LOGIT = 4, 20.0


def logit_planes(
    image: np.ndarray, engine: Engine, model: ModelDescription, *, flips: bool = False
) -> Iterator[np.ndarray]:
    """Yield the logits (outputs, height, width) of each plane of a working image in turn."""
    if flips or model.tiling.averages_flips:
        engine = _flip_averaged(engine, model.tiling.mirror_axes)
    if not model.tiling.skips_blank:
        yield from _planes(image, engine, model)
        return
    planes, *within = (
        slice(max(s.start - BLANK_MARGIN, 0), s.stop + BLANK_MARGIN) for s in content_box(image)
    )
    seen = _planes(image[:, planes, *within], engine, model)
    for index in range(image.shape[1]):
        plane = np.zeros((model.outputs, *image.shape[2:]), np.float32)
        plane[0] = BLANK_LOGIT
        if planes.start <= index < planes.stop:
            plane[:, *within] = next(seen)
        yield plane


def _planes(image: np.ndarray, engine: Engine, model: ModelDescription) -> Iterator[np.ndarray]:
    depth, height, width = image.shape[1:]
    if model.preprocessing.dims == 2:
        slab_depth = max(SLAB_BATCHES * BATCH_VOXELS // (height * width), 1)
        for start in range(0, depth, slab_depth):
            slab = _slab(image, start, min(start + slab_depth, depth), model.preprocessing.neighbours)
            yield from _tiled(slab, engine, model)
        return
    slabs = _spans(depth, 0, model)
    carried = np.zeros((model.outputs, 0, height, width), np.float32)
    for (span, weights), finished in zip(slabs, [span.start for span, _ in slabs[1:]] + [depth], strict=True):
        slab = _tiled(image[None, :, span], engine, model)[0] * weights[: depth - span.start, None, None]
        slab[:, : carried.shape[1]] += carried
        yield from slab[:, : finished - span.start].swapaxes(0, 1)
        carried = slab[:, finished - span.start :]


def _slab(image: np.ndarray, start: int, stop: int, neighbours: int) -> np.ndarray:
    if not neighbours:
        return image[:, start:stop].swapaxes(0, 1)
    # Widening float16 is slow, so it is done before each slice is repeated.
    first = max(start - neighbours, 0)
    near = image[:, first : stop + neighbours].astype(np.float32)
    return with_neighbours(near, np.arange(start, stop) - first, neighbours)


def with_neighbours(image: np.ndarray, slices: np.ndarray, neighbours: int) -> np.ndarray:
    """(slices, channels, height, width), with each slice's neighbours as more channels."""
    near = (slices[:, None] + np.arange(-neighbours, neighbours + 1)).clip(0, image.shape[1] - 1)
    return image[:, near].swapaxes(0, 1).reshape(len(slices), -1, *image.shape[2:])


def blended_spans(length: int, largest: int, least: int, multiple: int) -> list[tuple[slice, np.ndarray]]:
    """Overlapping spans that cover an axis, with weights that fade at their ends and sum to 1.

    They are as few as `largest` allows, and then as short: 520 takes two of 304, not two of 512.
    """
    if length <= largest:
        return [(slice(0, length), np.ones(length, np.float32))]
    overlap = min(largest // 4, MOST_OVERLAP)
    count = math.ceil((length - overlap) / (largest - overlap))
    needed = max(overlap + math.ceil((length - overlap) / count), least)
    tile = min(needed + -needed % multiple, largest)
    step = math.gcd(_stride(largest, multiple), length - tile)
    starts = np.linspace(0, (length - tile) / step, count).round() * step
    spans = [slice(start, start + tile) for start in starts.astype(int).tolist()]
    fade = np.minimum(np.arange(tile), np.arange(tile)[::-1]).clip(max=overlap).astype(np.float32) + 0.5
    total = np.zeros(length, np.float32)
    for span in spans:
        total[span] += fade
    return [(span, fade / total[span]) for span in spans]


def _stride(largest: int, multiple: int) -> int:
    """Tiles start on the coarsest level's grid, so that a mask hardly depends on how its image was cut."""
    return multiple if multiple <= min(largest // 4, MOST_OVERLAP) else 1


def _spans(length: int, axis: int, model: ModelDescription) -> list[tuple[slice, np.ndarray]]:
    least = LEAST_FITTED_TILE[model.preprocessing.dims]
    largest, multiple = model.tiling.size[axis], model.tiling.multiple[axis]
    return blended_spans(length + -length % _stride(largest, multiple), largest, least, multiple)


def _tiled(images: np.ndarray, engine: Engine, model: ModelDescription) -> np.ndarray:
    grid = images.shape[2:]
    axes = [_spans(length, axis, model) for axis, length in enumerate(grid)]
    tiles = list(itertools.product(*axes))
    if len(tiles) == 1:
        return _padded(images, engine, model.tiling.multiple)
    beyond = [(0, spans[-1][0].stop - length) for spans, length in zip(axes, grid, strict=True)]
    images = np.pad(images, [(0, 0), (0, 0), *beyond], "symmetric")
    logits = np.zeros((len(images), model.outputs, *images.shape[2:]), np.float32)
    together = max(BATCH_VOXELS // (len(images) * math.prod(len(weights) for _, weights in tiles[0])), 1)
    for first in range(0, len(tiles), together):
        batch = tiles[first : first + together]
        places = [(*EVERY_PLANE, *(span for span, _ in tile)) for tile in batch]
        results = _padded(np.concatenate([images[place] for place in places]), engine, model.tiling.multiple)
        for tile, place, result in zip(batch, places, np.split(results, len(batch)), strict=True):
            logits[place] += result * math.prod(np.ix_(*(weights for _, weights in tile)))
    return logits[:, :, *map(slice, grid)]


def _padded(images: np.ndarray, engine: Engine, multiple: Sequence[int]) -> np.ndarray:
    grid = images.shape[2:]
    padding = [(0, -length % step) for length, step in zip(grid, multiple, strict=True)]
    logits = engine(np.pad(images.astype(np.float32, copy=False), [(0, 0), (0, 0), *padding], "symmetric"))
    return logits[:, :, *map(slice, grid)]


def _flip_averaged(engine: Engine, mirror_axes: Sequence[int]) -> Engine:
    flips = [
        tuple(axis + 2 for axis in axes)
        for count in range(len(mirror_axes) + 1)
        for axes in itertools.combinations(mirror_axes, count)
    ]
    return lambda images: np.mean([np.flip(engine(np.flip(images, axes).copy()), axes) for axes in flips], 0)
