"""The predictor, settled once for a slide, and run on each of its blocks."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import ceil, prod

import numpy as np
from scipy import ndimage

from nestseg.errors import InputError
from nestseg.inference.frames import predict_stack
from nestseg.inference.out_of_distribution import differences
from nestseg.inference.predictor import Predictor, predict_scan
from nestseg.inference.scale import MOST_ENLARGED_PIXELS
from nestseg.model.description import Preprocessing
from nestseg.model.inputs import check_kind
from nestseg.model.preprocessing import orient_back, working_image, working_shape
from nestseg.scans import Scan
from nestseg.scans.slide import Box, Slide, shape_of, shared, whole, within
from nestseg.scans.values import MAX_PIXELS
from nestseg.slides.blocks import Block, Labels, Layout
from nestseg.slides.regions import Regions
from nestseg.slides.settled import MARGIN, SettledPredictor, tiles_at
from nestseg.slides.tissue import Tissue, find_tissue, sample_tissue

ONE_BLOCK = MAX_PIXELS
"""What could be a picture gives the same objects as that picture."""
LARGE_PICTURE = MOST_ENLARGED_PIXELS
"""A picture with more pixels has its scale and brightness settled as a slide has."""
TILES_IN_BLOCK, LONGEST_STRIDE = 2, 2400
VOLUME_STRIDES, VOLUME_MARGINS = (80, 352, 352), (8, 16, 16)
COARSEST = 1.1
"""A level may be enlarged this much for the network."""
CONTEXT = 64
Choose = Callable[[Scan], Scan]
"""Keeps the channels that the model takes."""


@dataclass(frozen=True)
class SlideSegmenter:
    slide: Slide
    tissue: Tissue
    regions: Regions
    step: int
    """That at which the slide is read."""
    layout: Layout
    predictors: Sequence[Predictor]
    sample: Scan | None
    """Every block is normalised as this is. Without one, the slide is predicted as one picture."""
    differences: tuple[str, ...]
    choose: Choose
    flips: bool
    tiles: Layout
    """The part of a block that is predicted consists of these."""

    def stamp(self, scan: Scan, part: Box) -> str:
        """Equal for equal pixels and settings, so a sound copy goes on where a damaged one stopped."""
        arrays = (
            zlib.crc32(np.ascontiguousarray(each.array.T if each.is_volume else each.array).data)
            for each in (scan, self.sample or scan)
        )
        views = [
            (each.model.preprocessing.scale, getattr(each, "adds_wider_view", False))
            for each in self.predictors
        ]
        return repr((*arrays, scan.in_slide, part, views))

    def wanted(self, block: Block) -> Box | None:
        """The part of a block's window that is worth predicting."""
        if not self.sample:
            return block.window
        tissue, ratio = self.tissue.at(block.window, self.step), self.tissue.step / self.step
        corner = [int(span.start / ratio) for span in block.window[-2:]]
        under = tuple(slice(start, start + side) for start, side in zip(corner, tissue.shape, strict=True))
        if self.regions.names:
            tissue = tissue & self._chosen[under]
        if not (boxes := ndimage.find_objects(tissue.view(np.uint8))):
            return None
        spans = []
        for span, start, stride, margin in zip(boxes[0], corner, *self.tiles, strict=True):
            low, high = (start + span.start) * ratio - CONTEXT, (start + span.stop) * ratio + CONTEXT
            spans.append(slice(int(low // stride) * stride, ceil(high / stride) * stride + 2 * margin))
        return shared(block.window, (*block.window[:-2], *spans))

    @cached_property
    def _chosen(self) -> np.ndarray:
        """On the tissue's grid, with room for the objects on a region's edge."""
        inside = self.regions.union(whole(self.tissue.inside.shape), self.tissue.step)
        for outline in self.regions.outlines:  # one may be smaller than a pixel of the overview
            for polygon in outline.polygons:
                x, y = (polygon.starts // self.tissue.step).clip(0, np.subtract(inside.shape, 1)[::-1]).T
                inside[y.astype(int), x.astype(int)] = True
        return ndimage.maximum_filter(inside, 2 * (MARGIN * self.step // self.tissue.step) + 3)

    def labels(self, block: Block, scan: Scan, part: Box) -> Labels:
        """For the `scan` of a block's window, of which only `part` is predicted."""
        model, inner = self.predictors[0].model, within(part, block.window)
        shown = self.choose(scan.mapped(lambda array: array[inner[::-1] if scan.is_volume else inner]))
        layers = np.zeros((len(model.target.layers), *shape_of(block.window)), np.int32)
        if scan.is_volume and shown.array.min() == shown.array.max():
            return Labels(layers, np.zeros(1, np.uint8))
        predict = partial(
            predict_scan, self.predictors, flips=self.flips, part_of=self.sample, drops_specks=True
        )
        if scan.is_volume and not model.preprocessing.volume:
            stack = replace(shown, has_nominal_spacing=False)
            prediction = predict_stack(stack, model, predict, lambda _: predict)
        else:
            prediction = predict(shown)
        found = prediction.segmentation
        if self.regions.names and not found.has_objects:
            kept = self.regions.union(part, self.step)
            found = found.mapped(
                lambda array: array * (kept.T[..., None] if scan.is_volume else kept), found.grid
            )
        found = found.numbered()
        for canvas, layer in zip(layers, found.layers, strict=False):
            canvas[inner] = layer.T if scan.is_volume else layer
        return Labels(layers, np.asarray(found.object_classes), prediction.doubt, prediction.differences)


def settle(
    slide: Slide, predictors: Sequence[Predictor], choose: Choose, regions: Regions, flips: bool = False
) -> SlideSegmenter:
    """Find the tissue, and on a sample of it the level, the scale and the brightness."""
    recipe, predictors = predictors[0].model.preprocessing, list(map(_of_any_size, predictors))
    if not (slide.is_volume or regions.names) and prod(slide.shape) <= ONE_BLOCK:
        if slide.format != "tiff":
            _check_pixel_size(slide, recipe)
        layout = Layout(slide.shape, (0, 0))
        return SlideSegmenter(
            slide, find_tissue(slide), regions, 1, layout, predictors, None, (), choose, flips, layout
        )
    _check(slide, recipe)
    _check_pixel_size(slide, recipe)

    def shown(pixels: np.ndarray, step: int) -> Scan:
        is_sliced = slide.is_volume and not recipe.volume
        return choose(slide.scan_of(pixels[len(pixels) // 2, None] if is_sliced else pixels, step))

    # Without a pixel size, a model counts the slide's own pixels.
    tissue, step = find_tissue(slide), _step(slide, _enlargement(slide, recipe)[-1])
    predictors = [
        each if step == 1 or own.pixel_size else each.at_scale(own.scale * step)
        for each, own in ((each, each.model.preprocessing) for each in predictors)
    ]
    values, mosaic = (shown(each, step) for each in sample_tissue(slide, tissue, step))
    check_kind(mosaic, recipe)
    fixed = [SettledPredictor.on(each, values, mosaic, flips) for each in predictors]
    model = fixed[0].model
    unlike = differences(mosaic, working_image(mosaic, model.preprocessing), recipe, model.familiar)
    if recipe.object_size and len(fixed) == 1 and (further := _step(slide, model.preprocessing.scale)) > 1:
        step, fixed = step * further, [fixed[0].at_scale(model.preprocessing.scale * further)]
        values = shown(sample_tissue(slide, tissue, step)[0], step)
    factors = _enlargement(slide, fixed[0].model.preprocessing, step)
    layout, tiles = _layout(factors), tiles_at(*factors[-2:])
    return SlideSegmenter(
        slide, tissue, regions, step, layout, fixed, values, tuple(unlike), choose, flips, tiles
    )


def for_picture(
    scan: Scan, predictors: Sequence[Predictor], choose: Choose, flips: bool
) -> Sequence[Predictor]:
    """A search for the scale on all of a large picture would be slow, and could not enlarge it."""
    recipe = predictors[0].model.preprocessing
    if scan.is_volume or prod(scan.shape) <= LARGE_PICTURE or not recipe.object_size:
        return predictors
    slide = Slide.of(scan)
    values, mosaic = (choose(slide.scan_of(each)) for each in sample_tissue(slide, find_tissue(slide), 1))
    check_kind(mosaic, recipe)
    return [SettledPredictor.on(each, values, mosaic, flips) for each in predictors]


def _of_any_size(predictor: Predictor) -> Predictor:
    """That a slide is larger than the training cases does not make it unlike them."""
    if not (known := predictor.model.familiar):
        return predictor
    traits = {name: span for name, span in known.traits.items() if name not in ("width", "depth")}
    known = known.model_copy(update={"traits": traits})
    return replace(predictor, model=predictor.model.model_copy(update={"familiar": known}))


def _check(slide: Slide, recipe: Preprocessing) -> None:
    if recipe.size:
        cause = "is a slide, and the model shrinks each whole picture to one size"
        raise InputError(slide.source, cause, "Use a model that was trained on tiles or on slides")
    if recipe.volume and not slide.is_volume:
        check_kind(slide.grid, recipe)


def _check_pixel_size(slide: Slide, recipe: Preprocessing) -> None:
    if recipe.pixel_size and slide.grid.known_sizes < len(recipe.pixel_size):
        raise InputError(
            slide.source,
            "states no pixel size, so the level that suits the model cannot be chosen",
            f"Give it with --pixel-size, as in {'0.5x0.5x2um' if slide.is_volume else '0.25um'}",
        )


def _enlargement(slide: Slide, recipe: Preprocessing, step: int = 1) -> np.ndarray:
    """How many of the network's pixels one of the slide's becomes, along each of its axes."""
    shape = (64 if recipe.volume else 1, 640, 640)
    probe = slide.scan_of(np.broadcast_to(np.uint8(0), (*shape, slide.channels)), step)
    working = orient_back(np.broadcast_to(False, working_shape(probe, recipe)), probe, recipe)
    sides = working.shape[::-1] if recipe.volume else (1, *working.shape)
    return np.divide(sides, shape)[-len(slide.shape) :]


def _step(slide: Slide, enlargement: float) -> int:
    """A volume is read as it is."""
    return 1 if slide.is_volume else 2 ** max(int(np.log2(COARSEST / enlargement)), 0)


def _layout(factors: np.ndarray) -> Layout:
    if len(factors) == 3:
        strides = np.divide(VOLUME_STRIDES, factors.clip(1)).round().clip(8)
        margins = np.minimum(np.divide(VOLUME_MARGINS, factors).round().clip(2), strides // 4)
        return Layout(strides.astype(int).tolist(), margins.astype(int).tolist())
    strides, margins = tiles_at(*factors)
    return Layout([each * min(TILES_IN_BLOCK, max(LONGEST_STRIDE // each, 1)) for each in strides], margins)
