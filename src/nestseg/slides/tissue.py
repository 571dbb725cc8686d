"""Tissue detection on an overview, and a sample of the tissue that stands for the whole slide."""

from contextlib import suppress
from dataclasses import dataclass, replace
from math import ceil, isqrt, prod

import numpy as np
from scipy import ndimage

from nestseg.errors import InputError
from nestseg.scans.slide import Box, Slide, cells, whole

OVERVIEW_PIXELS, FINEST_STEP = 2**24, 8
BRIGHT, FLAT, WHITE, STAINED = 190, 4, 245, 12
"""Of 255. Glass is bright and flat, and a stain is darker than it in some colour."""
NOISE_REACH, SMALLEST_GAP = 4, 5
PATCH = {2: (256, 256), 3: (16, 128, 128)}
MOST_PATCHES, THINNING, LEAST_SHARE = {2: 1024, 3: 128}, 4, 0.1
MOSAIC_SIDE, MOST_VALUES = 5, 2**16


@dataclass(frozen=True)
class Tissue:
    inside: np.ndarray
    """Booleans on the rows and columns of the slide at `step`."""
    step: int

    def at(self, box: Box, step: int) -> np.ndarray:
        """The part that lies under a box of the slide at another step."""
        ratio = step / self.step
        return self.inside[tuple(slice(int(s.start * ratio), ceil(s.stop * ratio)) for s in box[-2:])]


def find_tissue(slide: Slide) -> Tissue:
    """In doubt it is tissue, which costs only time. So is all of a volume."""
    step = FINEST_STEP
    while prod(slide.shape_at(step)[-2:]) > OVERVIEW_PIXELS:
        step *= 2
    inside = np.ones(slide.shape_at(step)[-2:], bool)
    if slide.is_volume:
        return Tissue(inside, step)
    if not slide.is_large:  # as for the same pixels in a picture, whoever made the pyramid
        slide = replace(slide, levels=slide.levels[:1])
    corner = slide.pixels(whole((1, 1)), step)
    overview, is_read = np.zeros((*inside.shape, slide.channels), corner.dtype), ~inside
    for box in cells(whole(inside.shape), (512, 512)):
        with suppress(InputError):  # a damaged tile is reported where it is needed
            overview[box], is_read[box] = slide.pixels(box, step)[0], True
    is_bright_field = overview.dtype == np.uint8 and slide.channels in (1, 3) and np.median(overview) > 127
    inside = (_stained if is_bright_field else _glowing)(overview) | ~is_read
    inside |= ndimage.minimum_filter(ndimage.maximum_filter(inside, SMALLEST_GAP), SMALLEST_GAP)
    return Tissue(inside, step)


def _stained(overview: np.ndarray) -> np.ndarray:
    darkest = np.minimum.reduce(list(np.moveaxis(overview, 2, 0)))
    is_flat = ndimage.maximum_filter(darkest, 3) - ndimage.minimum_filter(darkest, 3) <= FLAT
    # Pure white is what the scanner did not look at.
    is_glass = is_flat & (darkest > BRIGHT) & (darkest < 255)
    glass = np.median(overview[is_glass][::7], 0) if is_glass.mean() > 0.01 else np.full(3, WHITE)
    return np.logical_or.reduce([overview[..., at] < glass[at] - STAINED for at in range(overview.shape[2])])


def _glowing(overview: np.ndarray) -> np.ndarray:
    """Above the darkest parts by more than their noise, in any channel."""
    found = np.zeros(overview.shape[:2], bool)
    for channel in np.moveaxis(np.nan_to_num(overview), 2, 0):
        darkest, dark = np.quantile(channel[::3, ::3], [0.01, 0.05])
        found |= channel > min(
            dark + NOISE_REACH * (dark - darkest), np.median(channel[::3, ::3]) + dark - darkest
        )
    return found


def sample_tissue(slide: Slide, tissue: Tissue, step: int) -> tuple[np.ndarray, np.ndarray]:
    """Thinned pixels from all over the tissue, and a mosaic of some patches. Both are as `Slide.pixels`."""
    shape, random = slide.shape_at(step), np.random.default_rng(0)
    sides = np.minimum(PATCH[len(shape)], shape).tolist()
    boxes = cells(whole(shape), sides)
    shares = np.array([np.count_nonzero(part := tissue.at(box, step)) / part.size for box in boxes])
    order = random.permutation(np.flatnonzero(shares >= min(LEAST_SHARE, shares.max() / 2)))
    thinned, patches, error = [], list[np.ndarray](), None
    for at in order[: MOST_PATCHES[len(shape)]]:
        try:
            pixels = slide.pixels(boxes[at], step)
        except InputError as damage:
            error = damage
            continue
        thinned.append(pixels[:, ::THINNING, ::THINNING].reshape(-1, slide.channels))
        if pixels.shape[-len(shape) - 1 : -1] == tuple(sides) and (
            slide.is_volume or len(patches) < MOSAIC_SIDE**2
        ):
            patches.append(pixels)
    if error and not thinned:
        raise error
    patches = patches or [slide.pixels(whole(sides), step)]
    if slide.is_volume:  # most of one may be empty
        patches.sort(key=lambda patch: -np.nanstd(patch[:, ::THINNING, ::THINNING]))
    side = min(isqrt(len(patches)), MOSAIC_SIDE)
    mosaic = np.concatenate([np.concatenate(patches[row::side][:side], 2) for row in range(side)], 1)
    values = random.permutation(np.concatenate(thinned))[:MOST_VALUES]
    depth, side = (2, isqrt(len(values) // 2)) if slide.is_volume else (1, isqrt(len(values)))
    return values[: depth * side**2].reshape(depth, side, side, -1), mosaic
