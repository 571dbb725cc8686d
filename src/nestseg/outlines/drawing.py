"""Outlines to a segmentation on a scan's grid."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from nestseg.errors import InputError
from nestseg.labels import Segmentation
from nestseg.labels.assembling import Part, from_parts
from nestseg.labels.legend import Legend
from nestseg.outlines.limits import check_limit
from nestseg.outlines.outline import Outline
from nestseg.outlines.rasterising import ON_EDGE, Polygon, fill
from nestseg.outlines.slices import acquired, nearest, page_order, size_of
from nestseg.scans import Scan
from nestseg.scans.damage import refusing_damage
from nestseg.scans.orientation import EXIF_TURNS
from nestseg.scans.values import describe

log = logging.getLogger(__name__)

MARGIN = 16
"""Pixels. A shape may have been dragged just off its picture; one farther out was drawn on another."""
Pages = dict[int | None, list[int]]
"""The slices of the grid that each page stands for."""
Remark = Callable[[str], None]
CHECK_PAIRING = "Check that the two belong together, and that the image was not cropped or resized since"


@dataclass(frozen=True, eq=False)
class Outlines:
    """The outlines of one image, in pixels from its upper left corner."""

    path: Path
    format: str
    outlines: tuple[Outline, ...]
    left_out: tuple[str, ...] = ()
    """The shapes that are not drawn, such as points and lines."""
    image: str | None = None
    """The picture as the file names it."""
    size: tuple[int, ...] | None = None
    """Its columns, rows and perhaps pages, where the file says."""
    are_objects: bool = True
    """Each outline is one object, rather than a structure or a part of one."""
    declares_absence: bool = False
    """A class without outlines is absent, rather than not drawn."""
    lists_images: bool = False
    """The file is for many pictures, and `image` says which."""
    series: str | None = None
    searched: tuple[Outline, ...] = ()
    """Regions that only say where the others were looked for. On a slide, the rest is unlabelled."""

    @cached_property
    def legend(self) -> Legend:
        return Legend.of([outline.label for outline in self.outlines])

    @property
    def names(self) -> tuple[str, ...]:
        """The structures or classes."""
        return tuple(entry.name for entry in self.legend.classes if entry.name)

    @property
    def numbered_names(self) -> tuple[str, ...]:
        """The names whose numbers were taken for serial numbers."""
        labels = () if self.legend.is_noted else (outline.label for outline in self.outlines)
        return tuple(label.numbered_name for label in labels if label.numbered_name)

    def with_numbered_names(self) -> "Outlines":
        """The other reading, in which `layer 1` and `layer 2` are two classes."""
        kept = (
            Outline(label._replace(name=label.numbered_name or label.name, numbered_name=None), polygons)
            for label, polygons in self.outlines
        )
        return replace(self, outlines=tuple(kept))

    def refers_to(self, image: Path) -> bool:
        """Whether the file names this DICOM series by its UIDs."""
        return False

    def segmentation(self, scan: Scan, remark: Remark | None = None) -> Segmentation:
        """The shapes on the scan's grid, each whole. What does not fit it goes to `remark`, or the log."""
        remark = remark or partial(log.warning, "%s: %s.", self.path)
        if len(scan.shape) > 3:
            raise InputError(
                self.path, f"cannot outline {scan.source}, a volume in time", "Give masks instead"
            )
        with refusing_damage(self.path):
            return from_parts(scan, self.legend, self._parts(scan, remark), self.are_objects)

    def _parts(self, scan: Scan, remark: Remark) -> Iterator[Part]:
        size = size_of(scan)
        # Some annotation tools pay no heed to EXIF, and then state the size of the stored pixels.
        is_stored = scan.exif_orientation > 4 and self.size == size[1::-1] != size[:2]
        if self.size and not is_stored and self.size != size[: len(self.size)]:
            raise self.mismatch(scan, f"it was drawn on {describe(self.size)} pixels")
        objects = self._joined(
            [_upright(each, scan) for each in self.outlines] if is_stored else self.outlines
        )
        polygons = [polygon for own in objects.values() for polygon in own]
        if polygons and not self.size:
            self._check_near(polygons, scan)
        pages = self._pages(polygons, scan, remark)
        boxes, missed = pixel_boxes(self.path, list(objects.values()), size, pages), 0
        for at, own in objects.items():
            box, inside = join((pages[each.page], boxes[each], fill(each, boxes[each])) for each in own)
            if not inside.size:
                missed += 1
            elif scan.is_volume:
                yield Part(at, box[::-1], inside.T, self.legend.numbers[at])
            else:
                yield Part(at, box[1:], inside[0], self.legend.numbers[at])
        if missed:
            remark(f"left out {missed} shape(s) that cover no pixel of the image")

    def _joined(self, outlines: Sequence[Outline]) -> dict[int, list[Polygon]]:
        """The polygons of each object, by its first outline. Notes say which slices belong together."""
        objects: dict[int, list[Polygon]] = {}
        firsts: dict[tuple[int, int], int] = {}
        for at, (_, polygons) in enumerate(outlines):
            number = self.legend.numbers[at]
            first = firsts.setdefault((self.legend.indices[at], number), at) if number and polygons else at
            is_copy = first != at and any(each.page == polygons[0].page for each in objects[first])
            if polygons:
                objects.setdefault(at if is_copy else first, []).extend(polygons)
        return objects

    def mismatch(self, scan: Scan, cause: str) -> InputError:
        size = size_of(scan)[: len(scan.shape)]
        image = f"{scan.source or 'its image'} ({describe(size)})"
        return InputError(self.path, f"does not fit {image}: {cause}", CHECK_PAIRING)

    def _check_near(self, polygons: Sequence[Polygon], scan: Scan) -> None:
        (lows, highs), size = extents(polygons), np.array(size_of(scan)[:2])
        is_off = (lows > size + MARGIN) | (highs < -MARGIN)
        is_too_large = (highs > 2 * size + MARGIN) | (lows < -size - MARGIN)
        if count := (is_off | is_too_large).any(axis=1).sum():
            raise self.mismatch(scan, f"{count:,} of its {len(polygons):,} shapes reach far outside")

    def _pages(self, polygons: Sequence[Polygon], scan: Scan, remark: Remark) -> Pages:
        used = {polygon.page for polygon in polygons}
        # On one picture, ImageJ's pages are channels, or frames that have since been averaged.
        if not scan.is_volume and self.format == "imagej":
            return {page: [0] for page in used}
        order = page_order(scan)
        if beyond := [page for page in used if page is not None and not 0 <= page < len(order)]:
            cause = f"it has outlines on slice {max(beyond) + 1}"
            is_movie = scan.is_stack and scan.has_nominal_spacing
            if self.format != "imagej" or not is_movie or len(beyond) < len(used):
                raise self.mismatch(scan, cause)
            # One set of ROIs often serves several recordings, and ImageJ then ignores its positions.
            remark("it names only frames that the image lacks, so it holds for every frame")
            return {page: list(range(len(order))) for page in used}
        owners = nearest(acquired(scan), np.arange(scan.shape[2] if scan.is_volume else 1))
        return {
            page: np.flatnonzero(owners >= 0 if page is None else owners == order[page]).tolist()
            for page in used
        }


def extents(polygons: Sequence[Polygon]) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and the highest (x, y) of each polygon."""
    points = np.concatenate([polygon.starts for polygon in polygons])
    firsts = np.cumsum([0, *(len(polygon.starts) for polygon in polygons[:-1])])
    return np.minimum.reduceat(points, firsts), np.maximum.reduceat(points, firsts)


def pixel_boxes(
    path: Path, outlines: Sequence[Sequence[Polygon]], size: Sequence[int], pages: Pages | None = None
) -> dict[Polygon, list[int]]:
    """The (left, top, right, bottom) that each polygon may cover. Too much work is refused at once."""
    polygons = [polygon for outline in outlines for polygon in outline]
    if not polygons:
        return {}
    lows, highs = extents(polygons)
    corners = np.hstack([np.ceil(lows - 0.5 - ON_EDGE), np.floor(highs + 0.5 + ON_EDGE)])
    boxes = corners.clip(0, [*size[:2]] * 2)
    slices = [pages[each.page] if pages else [each.page or 0] for each in polygons]
    spans = np.array([(each[0], each[-1] + 1) for each in slices])
    lows, highs = np.c_[boxes[:, :2], spans[:, 0]], np.c_[boxes[:, 2:], spans[:, 1]]
    firsts = np.cumsum([0, *filter(None, map(len, outlines))])[:-1]
    for sides in (highs - lows, np.maximum.reduceat(highs, firsts) - np.minimum.reduceat(lows, firsts)):
        check_limit(path, sides.prod(axis=1).sum(), "pixels in its shapes' boxes")
    steps = np.concatenate([each.ends - each.starts for each in polygons])
    check_limit(path, np.minimum(np.abs(steps), size[:2]).sum(), "pixels of outline")
    return dict(zip(polygons, boxes.astype(int).tolist(), strict=True))


def join(
    patches: Iterable[tuple[Sequence[int], Sequence[int], np.ndarray]],
) -> tuple[tuple[slice, ...], np.ndarray]:
    """The union of (slices, box, pixels), on its own box of (slices, rows, columns)."""
    patches = [(pages, box, inside) for pages, box, inside in patches if pages and inside.any()]
    if not patches:
        return (slice(0, 0),) * 3, np.zeros((0, 0, 0), bool)
    corners = [(pages[0], box[1], box[0], pages[-1] + 1, box[3], box[2]) for pages, box, _ in patches]
    sides = list(zip(*corners, strict=True))
    (front, top, left), (back, bottom, right) = map(min, sides[:3]), map(max, sides[3:])
    joined = np.zeros((back - front, bottom - top, right - left), bool)
    for (k, y, x, k_stop, y_stop, x_stop), (_, _, inside) in zip(corners, patches, strict=True):
        joined[k - front : k_stop - front, y - top : y_stop - top, x - left : x_stop - left] |= inside
    return (slice(front, back), slice(top, bottom), slice(left, right)), joined


def _upright(outline: Outline, scan: Scan) -> Outline:
    """From the stored pixels of a picture on its side to the picture as viewers show it."""
    steps = np.array(EXIF_TURNS[scan.exif_orientation][:0:-1])
    origin = (steps < 0) * size_of(scan)[:2]
    turned = [
        Polygon(*(origin + steps * ends[:, ::-1] for ends in (p.starts, p.ends))) for p in outline.polygons
    ]
    return outline._replace(polygons=tuple(turned))
