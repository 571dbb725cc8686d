"""Measuring a slide's objects part by part, in the slide's own coordinates, and summing them by region."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any

import numpy as np

from nestseg.labels import MaskClass, Segmentation
from nestseg.measuring.objects import ObjectMeasurement, measure_objects, unit_of
from nestseg.measuring.tables import Row, as_cell, object_rows
from nestseg.scans import Scan
from nestseg.scans.slide import Box, Slide, shared, whole
from nestseg.scans.units import MILLIMETRES
from nestseg.slides.regions import TISSUE, Regions
from nestseg.slides.tissue import Tissue

ALL = -1


@dataclass
class SlideTables:
    case: str
    slide: Slide
    classes: Sequence[MaskClass]
    regions: Regions
    has_objects: bool
    """An object counts, whole, in each region that holds its centre. Other pieces are cut to the regions."""
    keeps_numbers: bool = False
    keeps_all: bool = False
    """Whether objects outside the regions count too."""
    highest: int = 0
    _counts: Counter[tuple[int, str]] = field(default_factory=Counter)
    _sizes: Counter[tuple[int, str]] = field(default_factory=Counter)
    """By region and class."""

    def __post_init__(self) -> None:
        self.unit, factor = unit_of(grid := self.slide.grid)
        spacing = (grid.spacing or ())[:: -1 if grid.is_volume else 1]
        self._steps = [each * factor for each in spacing] if self.unit != "px" else [1.0] * len(grid.shape)
        self._size = "volume" if grid.is_volume else "area"

    def measure(
        self, image: Scan, mask: Segmentation, box: Box, step: int, pixels: int | None = None
    ) -> tuple[np.ndarray, list[Row]]:
        """The number that each object gets, or 0 outside the regions, and their rows.

        The image shows `box` at `step`. A lone object may state the `pixels` that it has at a step of 1.
        """
        unit, found = unit_of(image)[0], measure_objects(image, mask)
        factor = step if unit == "px" else MILLIMETRES[unit] / MILLIMETRES[self.unit]
        starts = [span.start for span in box[:-2]] + [span.start * step + (step - 1) / 2 for span in box[-2:]]
        shifts = dict(zip("zyx"[-len(box) :], np.multiply(starts, self._steps).tolist(), strict=True))
        numbers = np.zeros(len(np.asarray(mask.object_classes)), np.uint32)
        masks = self.regions.masks(box, step)
        kept: list[tuple[ObjectMeasurement, list[int]]] = []
        for each in found if factor == 1 else (each.scaled(factor) for each in found):
            centre = round(each.y / self._steps[-2] / step), round(each.x / self._steps[-1] / step)
            regions = [at for at, inside in masks.items() if inside[centre]]
            if regions or self.keeps_all or not (self.regions.names and self.has_objects):
                self.highest += 1
                numbers[each.object] = each.object if self.keeps_numbers else self.highest
                kept.append((each, regions))
        placed, table = [], numbers.tolist()
        for each, regions in kept:
            changes: dict[str, Any] = {axis: getattr(each, axis) + shift for axis, shift in shifts.items()}
            changes |= {self._size: pixels * prod(self._steps)} if pixels else {}
            each = each._replace(
                unit=self.unit, object=table[each.object], parent=table[each.parent or 0] or None, **changes
            )
            for at in (ALL, *regions):
                self._counts[at, each.class_value] += 1
                if at == ALL or self.has_objects:
                    self._sizes[at, each.class_value] += getattr(each, self._size)
            placed.append(each)
        rows = object_rows(self.case, placed)
        for row, (_, regions) in zip(rows, kept if self.regions.names else (), strict=False):
            row["region"] = "; ".join(self.regions.names[at] for at in regions)
        return numbers, rows

    def add_areas(self, class_indices: np.ndarray, box: Box, step: int) -> None:
        """For layers of classes, whose pieces may reach over several regions."""
        for at, inside in self.regions.masks(box, step).items():
            counts = np.bincount(class_indices[..., inside].ravel(), minlength=len(self.classes))
            for entry, count in zip(self.classes, counts.tolist(), strict=True):
                self._sizes[at, entry.key] += count * step**2 * prod(self._steps)

    def totals(self, tissue: Tissue) -> tuple[list[Row], list[Row]]:
        """The rows of cases.csv and of regions.csv. Densities are per mm² or mm³."""
        chosen = tissue.inside & self.regions.union(whole(tissue.inside.shape), tissue.step)
        extents = {ALL: chosen.mean() * prod(self.slide.shape[-2:])} | self._region_pixels()
        rows = []
        for at, pixels in extents.items():
            extent = float(pixels) * prod(self.slide.shape[:-2]) * prod(self._steps)
            millimetres = extent * MILLIMETRES.get(self.unit, 0) ** len(self.slide.shape)
            for entry in self.classes[1:]:
                count, size = self._counts[at, entry.key], float(self._sizes[at, entry.key])
                row = {
                    "case": self.case,
                    "region": TISSUE if at == ALL else self.regions.names[at],
                    "class": entry.key,
                    "class_name": entry.name,
                    "count": count,
                    self._size: size,
                    f"region_{self._size}": extent,
                    "unit": self.unit,
                    "density": count / millimetres if millimetres else None,
                    "share": size / extent if extent else None,
                }
                rows.append({column: as_cell(value) for column, value in row.items()})
        own = ("case", "class", "class_name", "count", self._size, "unit", "density")
        return [{name: row[name] for name in own} for row in rows if row["region"] == TISSUE], rows

    def _region_pixels(self) -> dict[int, float]:
        """Each is counted on a grid of about two thousand pixels a side."""
        counts = dict.fromkeys(range(len(self.regions.names)), 0.0)
        for at, (left, top, right, bottom) in enumerate(self.regions.bounds.tolist()):
            step = int(max(right - left, bottom - top) // 2048) + 1
            box = tuple(
                slice(int(low // step), int(high // step) + 1) for low, high in ((top, bottom), (left, right))
            )
            inside = self.regions.mask(at, shared(box, whole(self.slide.shape_at(step)[-2:])), step)
            counts[at] = float(inside.sum()) * step**2
        return counts
