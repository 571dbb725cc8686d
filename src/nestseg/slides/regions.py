"""The regions of `--region`: the parts of a slide that are segmented, each with its own counts."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from nestseg.errors import InputError
from nestseg.formats import outline_name, read_outlines
from nestseg.formats.folder import Folder
from nestseg.labels.legend import IGNORED, LABELLED
from nestseg.outlines.drawing import CHECK_PAIRING, Outlines
from nestseg.outlines.outline import Outline
from nestseg.outlines.rasterising import Polygon
from nestseg.outlines.regions import bounds, covered
from nestseg.scans.slide import Box, Slide, shape_of

TISSUE = "tissue"


@dataclass(frozen=True)
class Regions:
    """Without any, the whole slide counts. What QuPath marks as ignored is cut out of each."""

    names: Sequence[str] = ()
    outlines: Sequence[Outline] = ()
    ignored: Sequence[Polygon] = ()

    @cached_property
    def bounds(self) -> np.ndarray:
        return bounds(self.outlines).reshape(-1, 4)

    def near(self, box: Box, step: int) -> list[int]:
        (rows, columns), boxes = box[-2:], self.bounds / step
        meets = (boxes[:, :2] < (columns.stop, rows.stop)) & (boxes[:, 2:] > (columns.start, rows.start))
        return np.flatnonzero(meets.all(1)).tolist()

    def masks(self, box: Box, step: int) -> dict[int, np.ndarray]:
        """Booleans on the rows and columns of the box, for each region that comes near it."""
        return {at: self.mask(at, box, step) for at in self.near(box, step)}

    def mask(self, at: int, box: Box, step: int) -> np.ndarray:
        return covered(self.outlines[at].polygons, box, step) & ~covered(self.ignored, box, step)

    def union(self, box: Box, step: int) -> np.ndarray:
        inside = np.full(shape_of(box[-2:]), not self.names)
        for at in self.near(box, step):
            inside |= covered(self.outlines[at].polygons, box, step)
        return inside & ~covered(self.ignored, box, step)


def region_file(given: Path, name: str) -> Path:
    """A folder holds a file for each slide, named like it."""
    if not given.is_dir():
        return given
    if not (found := [file for file in Folder(given).outlines if outline_name(file) == name]):
        raise InputError(given, f"holds no outlines for {name}", f"Save them there as {name}.geojson")
    return found[0]


def read_regions(file: Path, slide: Slide) -> Regions:
    if not (found := regions_of(read_outlines(file)[0])).names:
        raise InputError(file, "outlines no region", "Draw one in QuPath, and export it as GeoJSON")
    is_outside = (found.bounds[:, :2] >= slide.shape[:-3:-1]) | (found.bounds[:, 2:] <= 0)
    if outside := np.count_nonzero(is_outside.any(1)):
        raise InputError(file, f"has {outside} region(s) outside {slide.source}", CHECK_PAIRING)
    return found


def regions_of(found: Outlines, only_marked: bool = False) -> Regions:
    """Those that were drawn round other outlines or classed as regions, or else all."""
    drawn = [each for each in found.outlines if each.polygons]
    ignored = [polygon for each in drawn if each.label.name == IGNORED for polygon in each.polygons]
    marked = [*found.searched, *(each for each in drawn if each.label.name == LABELLED)]
    outlines = marked if marked or only_marked else [each for each in drawn if each.label.name != IGNORED]
    titles = [(each.label.numbered_name or each.label.name or LABELLED).rstrip("*") for each in outlines]
    uses, seen, names = Counter([*titles, TISSUE]), Counter[str](), []
    for title in titles:
        seen[title] += 1
        names.append(f"{title} {seen[title]}" if uses[title] > 1 else title)
    return Regions(names, outlines, ignored)
