"""A slide on the page: its tiles, and a model's outlines for what is on the screen."""

import io
from functools import cached_property
from math import ceil, log2, prod
from typing import Any

import numpy as np
from PIL import Image

from nestseg.outlines.tracing import trace
from nestseg.scans.slide import Box, Slide, shape_of, shared, whole
from nestseg.slides.blocks import Block
from nestseg.slides.segmenting import SlideSegmenter

TILE, SAMPLED_SIDE = 512, 1024
MOST_PREDICTED = 2**22
"""Pixels at the model's level."""


class SlideDisplay:
    def __init__(self, slide: Slide) -> None:
        self.slide = slide

    def describe(self) -> dict[str, Any]:
        names = self.slide.channel_names or [str(at + 1) for at in range(self.slide.channels)]
        spacing = self.slide.pixel_spacing
        return {
            "slide": {"shape": self.slide.shape, "tile": TILE, "pixel": spacing and spacing[1] * 1e3},
            "channels": [] if self._is_colour else names,
        }

    def tile(self, step: int, row: int, column: int, channel: int) -> bytes | None:
        """As JPEG, or None outside the slide."""
        place = tuple(slice(at * TILE, (at + 1) * TILE) for at in (row, column))
        if 0 in shape_of(box := shared(place, whole(self.slide.shape_at(step)))):
            return None
        pixels = self.slide.pixels(box, step)[0]
        if not self._is_colour:
            shown = np.interp(np.nan_to_num(pixels[..., channel]), self._windows[channel], (0, 255))
            pixels = shown.astype(np.uint8)
        Image.fromarray(pixels).save(content := io.BytesIO(), "JPEG", quality=90)
        return content.getvalue()

    @cached_property
    def _is_colour(self) -> bool:
        return self.slide.channels == 3 and self.slide.pixels(whole((1, 1))).dtype == np.uint8

    @cached_property
    def _windows(self) -> list[tuple[float, float]]:
        overview = self.slide.pixels(whole(self.slide.shape_at(step := _overview_step(self.slide))), step)
        lows, highs = np.nanpercentile(overview, (0.5, 99.9), (0, 1, 2))
        # An overview's pixels are means, and so dimmer than the brightest objects.
        return [(low, low + 2 * (high - low) or 1) for low, high in zip(lows, highs, strict=True)]


def _overview_step(slide: Slide) -> int:
    return 2 ** max(ceil(log2(max(slide.shape) / SAMPLED_SIDE)), 0)


def rectangle_of(box: Box, step: int) -> list[int]:
    """Left, top, width and height, in the slide's own pixels."""
    return [each * step for each in (box[1].start, box[0].start, *shape_of(box)[::-1])]


def outlines_in(segmenter: SlideSegmenter, screen: Box) -> list[dict[str, Any]] | None:
    """Each object's class and rings, in the slide's own pixels. None where the screen shows too much."""
    slide, step = segmenter.slide, segmenter.step
    wanted = tuple(slice(span.start // step, ceil(span.stop / step)) for span in screen)
    box = shared(wanted, whole(slide.shape_at(step)))
    if not 0 < prod(shape_of(box)) <= MOST_PREDICTED:
        return None
    labels, corner = (
        segmenter.labels(Block((), box, box), slide.region(box, step), box),
        (box[1].start, box[0].start),
    )
    return [
        {
            "index": int(labels.classes[number]),
            "rings": [((ring + corner) * step).ravel().tolist() for rings in pieces for ring in rings],
        }
        for layer in labels.layers
        for number, pieces in trace(layer).items()
    ]
