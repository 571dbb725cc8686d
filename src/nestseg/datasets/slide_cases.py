"""A slide with outlines, as one case for each of its annotated regions. Nothing else of it is read."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, pairwise, product
from math import ceil, prod
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from nestseg.datasets.layouts.listing import CaseFiles, Listing
from nestseg.errors import InputError
from nestseg.formats import is_outline_file, read_outlines, scan_name
from nestseg.formats.reading import open_slide
from nestseg.labels.legend import LABELLED
from nestseg.outlines import Outlines
from nestseg.outlines.drawing import MARGIN
from nestseg.outlines.outline import Outline
from nestseg.outlines.regions import bounds, covered, labelled_regions
from nestseg.scans.slide import Box, Slide, shape_of
from nestseg.scans.values import describe

LONGEST_SIDE, COARSE_SIDE = 2048, 2048
MOST_PIXELS, SMALLEST_SHAPE = 2**28, 32
"""Regions of more pixels in all are read at a coarser level, while the usual shape stays this wide."""


class Annotated(NamedTuple):
    slide: Slide
    outlines: Outlines


def outline_file(mask: Path) -> Path:
    """Beside a slide's pyramidal mask, `predict` writes its outlines."""
    beside = mask.with_name(f"{scan_name(mask)}.geojson")
    return beside if mask.name.endswith(".ome.tif") and beside.is_file() else mask


def annotated(case: CaseFiles, pixel_size: str | None) -> Annotated | None:
    """A TIFF or Zarr picture that fits in memory is labelled all over, as any picture is."""
    if len(case.images) != 1 or len(case.masks) != 1 or case.project or case.coco_image is not None:
        return None
    if not is_outline_file(file := outline_file(case.masks[0])):
        return None
    slide = open_slide(case.images[0], case.image)
    if not slide or slide.is_volume or not (slide.is_large or slide.format in ("scanners", "dicom")):
        return None
    return Annotated(slide.calibrated(pixel_size), fitting(read_outlines(file)[0], slide))


def fitting(outlines: Outlines, slide: Slide) -> Outlines:
    """Those of another slide are refused."""
    size, boxes = slide.shape[::-1], bounds(outlines.outlines)
    if outlines.size and outlines.size[:2] != size:
        raise outlines.mismatch(slide.grid, f"it was drawn on {describe(outlines.size)} pixels")
    if count := np.count_nonzero(((boxes[:, :2] > np.add(size, MARGIN)) | (boxes[:, 2:] < -MARGIN)).any(1)):
        raise outlines.mismatch(slide.grid, f"{count:,} of its shapes lie outside")
    return outlines


def split_slides(listing: Listing) -> None:
    """Put each slide's regions in its place."""
    slides, kept = dict[str, tuple[CaseFiles, Slide, list[Outline], np.ndarray]](), []
    for case in listing.cases:
        try:
            if case.region or not (found := annotated(case, listing.options.pixel_size)):
                kept.append(case)
                continue
            shapes = bounds([each for each in found.outlines.outlines if each.polygons]).reshape(-1, 4)
            widths = (shapes[:, 2:] - shapes[:, :2]).min(1)
            slides[case.name] = case, found.slide, _regions(found.outlines), widths
        except InputError as error:
            listing.problems.append(error)
    step = 1
    if slides and not kept and all(slide.pixel_spacing for _, slide, _, _ in slides.values()):
        pixels = sum(prod(shape_of(b)) for _, slide, own, _ in slides.values() for b in _boxes(own, slide, 1))
        widths = np.concatenate([each[-1] for each in slides.values()])
        usual = np.median(widths) if len(widths) else 0
        while pixels > MOST_PIXELS * step**2 and usual >= 2 * step * SMALLEST_SHAPE:
            step *= 2
    for case, slide, regions, _ in slides.values():
        polygons = [polygon for each in regions for polygon in each.polygons]
        for box in chain.from_iterable(map(_tiles, _boxes(regions, slide, step))):
            if covered(polygons, box, step).any():
                name = f"{case.name}_x{box[1].start * step}_y{box[0].start * step}"
                masks = (outline_file(case.masks[0]),)
                kept.append(
                    replace(
                        case, name=name, masks=masks, companions=None, region=(box, step), slide=case.name
                    )
                )
    if slides:
        level = f", at 1/{step} of their resolution" * (step > 1)
        listing.notes.append(f"Only the annotated regions of {len(slides)} slide(s) are read{level}.")
    listing.cases = kept


def _regions(outlines: Outlines) -> list[Outline]:
    regions = labelled_regions(outlines)
    is_marked = outlines.searched or outlines.size or any(each.label.name == LABELLED for each in regions)
    if not is_marked and len(outlines.legend.classes) <= 2:
        raise InputError(
            outlines.path,
            "does not say where on the slide everything was outlined, so nothing is known to be background",
            f"In QuPath, draw round each finished part and give that the class {LABELLED}",
        )
    return regions


def _boxes(regions: list[Outline], slide: Slide, step: int) -> list[Box]:
    """Round the regions, at a step. No two of them meet."""
    shape = slide.shape_at(step)
    corners = (bounds(regions) / step).clip(0, shape[::-1] * 2)
    corners = np.c_[np.floor(corners[:, :2]), np.ceil(corners[:, 2:])].astype(int)
    corners, cell = corners[(corners[:, 2:] > corners[:, :2]).all(1)], ceil(max(shape) / COARSE_SIDE)
    while True:
        painted = np.zeros([length // cell + 1 for length in shape], bool)
        for left, top, right, bottom in (corners // cell).tolist():
            painted[top : bottom + 1, left : right + 1] = True
        groups, count = ndimage.label(painted)
        if count == len(corners):
            return [np.s_[top:bottom, left:right] for left, top, right, bottom in corners.tolist()]
        owners = groups[corners[:, 1] // cell, corners[:, 0] // cell]
        ends = (ndimage.minimum, ndimage.minimum, ndimage.maximum, ndimage.maximum)
        corners = np.transpose(
            [end(corners[:, at], owners, range(1, count + 1)) for at, end in enumerate(ends)]
        )


def _tiles(box: Box) -> Iterator[Box]:
    cuts = (
        np.linspace(s.start, s.stop, ceil((s.stop - s.start) / LONGEST_SIDE) + 1).astype(int) for s in box
    )
    return product(*([slice(*pair) for pair in pairwise(each.tolist())] for each in cuts))
