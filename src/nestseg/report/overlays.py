"""Masks drawn as outlines on their images, and sheets of such pictures."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from nestseg.scans import Scan, to_canonical

SIDE = 512
TILE, CAPTION, GAP = 256, 20, 6
CLASS_COLOURS = np.array(
    [(255, 200, 0), (255, 70, 130), (60, 220, 90), (255, 120, 20), (190, 120, 255), (255, 255, 255)], np.uint8
)
REFERENCE_COLOUR = (0, 200, 255)


def overlay(image: Scan, labels: np.ndarray, reference: np.ndarray | None = None) -> Image.Image:
    """Outline each class of `labels` in its own colour, and those of `reference` in blue.

    Both hold class indices on the image's grid. A volume is shown by its most-labelled axial slice,
    as radiologists view it: the front at the top and the patient's right on the left.
    """
    planes = [image.array, labels, *([] if reference is None else [reference])]
    spacing = image.spacing or (1.0, 1.0)
    if image.is_volume:
        upright = [to_canonical(replace(image, array=array)) for array in planes]
        labelled = sum(np.count_nonzero(mask.array, axis=(0, 1)) for mask in upright[1:])
        level = np.argmax(labelled) if np.any(labelled) else upright[0].shape[2] // 2
        planes = [scan.array[::-1, ::-1, level].swapaxes(0, 1) for scan in upright]
        spacing = (upright[0].spacing or spacing)[1::-1]
    height, width = np.multiply(planes[0].shape[:2], spacing)
    size = (
        max(1, round(SIDE * width / max(height, width))),
        max(1, round(SIDE * height / max(height, width))),
    )
    canvas = np.array(
        _visible(planes[0], image.is_volume).resize(size, Image.Resampling.BILINEAR).convert("RGB")
    )
    masks = [
        np.asarray(Image.fromarray(plane.astype(np.uint8)).resize(size, Image.Resampling.NEAREST))
        for plane in planes[1:]
    ]
    if reference is not None:
        canvas[_outline(masks[1])] = REFERENCE_COLOUR
    edge = _outline(masks[0])
    canvas[edge] = CLASS_COLOURS[(masks[0][edge] - 1) % len(CLASS_COLOURS)]
    return Image.fromarray(canvas)


def _visible(plane: np.ndarray, is_volume: bool) -> Image.Image:
    """Eight bits that show the picture: colour as it is, CT in a soft-tissue window, the rest stretched."""
    if plane.ndim == 3:
        if plane.shape[-1] == 3 and plane.dtype == np.uint8 and not is_volume:
            return Image.fromarray(plane)
        plane = plane[..., 0]
    step = 1 + max(plane.shape) // (2 * SIDE)
    plane = plane[::step, ::step].astype(np.float32)
    finite = plane[np.isfinite(plane)]
    low, high = np.percentile(finite, (0.5, 99.8)) if finite.size else (0, 1)
    if is_volume and low < -800 and high > 100:
        low, high = -160, 240
    scaled = np.nan_to_num((plane - low) / ((high - low) or 1)).clip(0, 1)
    return Image.fromarray((255 * scaled).astype(np.uint8))


def _outline(labels: np.ndarray) -> np.ndarray:
    """The two outermost pixels of each region."""
    padded = np.pad(labels, 2, mode="edge")
    neighbours = (padded[4:, 2:-2], padded[:-4, 2:-2], padded[2:-2, 4:], padded[2:-2, :-4])
    return (labels > 0) & np.any([neighbour != labels for neighbour in neighbours], axis=0)


def contact_sheet(tiles: Sequence[tuple[str, Image.Image]]) -> Image.Image:
    """Lay out captioned pictures in a grid."""
    columns = max(1, min(len(tiles), math.ceil(math.sqrt(1.5 * len(tiles)))))
    rows = math.ceil(len(tiles) / columns)
    across, down = TILE + GAP, TILE + CAPTION + GAP
    sheet = Image.new("RGB", (columns * across + GAP, rows * down + GAP), (24, 24, 28))
    font = ImageFont.load_default(13)
    for at, (caption, picture) in enumerate(tiles):
        cell = Image.new("RGB", (TILE, TILE + CAPTION), (24, 24, 28))
        small = picture.copy()
        small.thumbnail((TILE, TILE))
        cell.paste(small, ((TILE - small.width) // 2, (TILE - small.height) // 2))
        ImageDraw.Draw(cell).text((2, TILE + 3), caption, (230, 230, 230), font)
        sheet.paste(cell, (GAP + at % columns * across, GAP + at // columns * down))
    return sheet
