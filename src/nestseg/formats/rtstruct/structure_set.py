"""Laying a structure set's contours on the slices of a scan."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from nestseg.errors import InputError
from nestseg.formats.dicom.frames import Frame, read_header
from nestseg.formats.names import dicom_files
from nestseg.labels import Segment
from nestseg.outlines.drawing import Outlines, join, pixel_boxes
from nestseg.outlines.rasterising import Polygon, fill, mark_edges
from nestseg.outlines.slices import acquired, dicom_frames, nearest
from nestseg.scans import Scan
from nestseg.scans.scan import LPS_TO_RAS

log = logging.getLogger(__name__)

OFF_SLICE = 0.2
"""Of a slice step: how far rounding may have moved a contour from its slice."""


@dataclass(frozen=True, eq=False)
class StructureSet(Outlines):
    contours: tuple[tuple[np.ndarray, ...], ...] = ()
    """For each outline, rings of LPS millimetres. They become polygons only on a scan."""
    xor: frozenset[int] = frozenset()
    """The outlines whose contours are CLOSEDPLANAR_XOR."""
    slices: frozenset[str] = frozenset()
    """The UIDs of the images that it was drawn on."""

    def refers_to(self, image: Path) -> bool:
        try:
            frames = dicom_frames(image)
        except InputError:
            return False
        return self._names_slices(frames) or (
            self.series is not None and self.series == _uid(frames, "SeriesInstanceUID")
        )

    def draw(self, scan: Scan) -> list[Segment]:
        is_own = self._check_series(scan)
        to_grid = np.linalg.inv(self._affine(scan)) @ LPS_TO_RAS
        grid = (*scan.shape, 1)[:3]
        rings = [ring @ to_grid[:3, :3].T + to_grid[:3, 3] for each in self.contours for ring in each]
        # A NIfTI that was made from the series may have its slices along any axis.
        spreads = np.array([np.ptp(ring, axis=0) for ring in rings]).reshape(-1, 3)
        normal = 2 - int(spreads.sum(axis=0)[::-1].argmin())
        axes = [axis for axis in range(3) if axis != normal]
        size = [grid[axis] for axis in axes]
        if spreads[:, normal].max(initial=0) > 2 * OFF_SLICE:
            raise self.mismatch(scan, "its contours are tilted against the slices")
        positions = acquired(scan) if normal == 2 else np.arange(grid[normal], dtype=float)
        heights = np.array([ring[:, normal].mean() for ring in rings])
        pages, owners = self._slices_at(scan, heights, positions, is_own)
        polygons = (Polygon.of([ring[:, axes] + 0.5], page) for ring, page in zip(rings, pages, strict=True))
        structures = [list(islice(polygons, len(each))) for each in self.contours]
        boxes = pixel_boxes(self.path, structures, size)
        outside = self._outside(scan, boxes, size, is_own)

        segments, order = [], np.argsort([normal, *axes[::-1]])
        for index, (outline, structure) in enumerate(zip(self.outlines, structures, strict=True)):
            slices = defaultdict(list)
            for polygon in structure:
                if polygon not in outside:
                    slices[polygon.page].append(polygon)
            box, inside = join(
                (np.flatnonzero(owners == page).tolist(), *_combine(each, boxes, index in self.xor))
                for page, each in slices.items()
            )
            box, inside = tuple(box[axis] for axis in order), inside.transpose(order)
            if not scan.is_volume:
                box, inside = box[:2], inside.reshape(inside.shape[:2])
            segments.append(Segment(outline.name, box, inside, outline.colour, outline.value))
        return segments

    def _outside(
        self, scan: Scan, boxes: dict[Polygon, list[int]], size: Sequence[int], is_own: bool
    ) -> set[Polygon]:
        """The contours that miss the scan, which may be a part of the series that they were drawn on."""
        outside = {
            polygon
            for polygon, (left, top, right, bottom) in boxes.items()
            if polygon.page == -1 or 0 in (right, bottom) or left == size[0] or top == size[1]
        }
        if not outside or (is_own and not scan.is_volume):
            return outside
        cause = f"{len(outside)} of its {len(boxes)} contours lie outside the scan"
        if len(outside) >= len(boxes) / (1 if is_own else 2):
            raise self.mismatch(scan, cause)
        log.warning("%s: %s.", self.path, cause)
        return outside

    def _names_slices(self, frames: Sequence[Frame]) -> bool:
        return any(frame.header.get("SOPInstanceUID") in self.slices for frame in frames)

    def _check_series(self, scan: Scan) -> bool:
        """Whether UIDs vouch for the scan. Where either side has none, only positions can tell."""
        # One header nearly always settles it, and a series has hundreds.
        files = dicom_files(scan.source)[:1] if scan.source and scan.source.is_dir() else []
        if any(read_header(file).get("SOPInstanceUID") in self.slices for file in files):
            return True
        frames = dicom_frames(scan.source)
        if self._names_slices(frames):
            return True
        pairs = (
            (self.series, _uid(frames, "SeriesInstanceUID")),
            (self.frame_of_reference, _uid(frames, "FrameOfReferenceUID")),
        )
        same = [ours == theirs for ours, theirs in pairs if ours and theirs]
        if not all(same):
            raise InputError(
                self.path,
                f"was drawn on another series than {scan.source}",
                "Give it the series that it was drawn on, or export both again together",
            )
        return bool(same)

    def _affine(self, scan: Scan) -> np.ndarray:
        """From the grid's indices, with a third for a picture, to RAS millimetres."""
        if scan.affine is not None and not scan.is_stack:
            return scan.affine
        if scan.plane:
            return scan.plane.affine[:, [*scan.plane.axes, 3]]
        raise InputError(
            self.path,
            f"lies in the patient's space, where {scan.source or 'its image'} has no place",
            "Give it the DICOM series that it was drawn on",
        )

    def _slices_at(
        self, scan: Scan, heights: np.ndarray, positions: np.ndarray, is_own: bool
    ) -> tuple[list[int], np.ndarray]:
        """The page of each contour, or -1 beyond the scan, and the page that each slice of the grid shows."""
        is_within = (heights > -0.5) & (heights < positions[-1] + 0.5)
        is_off = is_within & (np.abs(positions[nearest(positions, heights)] - heights) > OFF_SLICE)
        if is_off.any() and scan.slice_positions is not None:  # drawn on slices whose files are missing
            positions = np.union1d(positions, np.rint(heights[is_off]))
        pages = nearest(positions, heights)
        if (np.abs(positions[pages] - heights)[is_within] > OFF_SLICE).any():
            raise self.mismatch(scan, "its contours lie between the slices")
        gaps = np.diff(np.unique(pages[is_within]))
        if not is_own and len(gaps) > 2 and gaps.min() > 1:
            raise self.mismatch(scan, "its contours skip slices, as if the scan had been resampled")
        owners = nearest(positions, np.arange(round(positions[-1]) + 1))
        return np.where(is_within, pages, -1).tolist(), owners


def _uid(frames: Sequence[Frame], keyword: str) -> str | None:
    return frames[0].header.get(keyword) if frames else None


def _combine(
    polygons: Sequence[Polygon], boxes: dict[Polygon, list[int]], is_xor: bool
) -> tuple[list[int], np.ndarray]:
    """One structure on one slice. A contour within another is a hole, and one that crosses it adds to it."""
    sides = list(zip(*(boxes[polygon] for polygon in polygons), strict=True))
    left, top, right, bottom = box = [min(sides[0]), min(sides[1]), max(sides[2]), max(sides[3])]
    combined = np.zeros((bottom - top, right - left), bool)
    distinct = polygons if is_xor else {polygon.starts.tobytes(): polygon for polygon in polygons}.values()
    filled = [(boxes[polygon], fill(polygon, boxes[polygon])) for polygon in distinct]
    for (x0, y0, x1, y1), inside in sorted(filled, key=lambda pair: -np.count_nonzero(pair[1])):
        part = combined[y0 - top : y1 - top, x0 - left : x1 - left]
        if is_xor or np.count_nonzero(part & inside) > 0.9 * np.count_nonzero(inside):
            part ^= inside
        else:
            part |= inside
    # The standard counts a contour's own path as inside, and some programs run it through pixels' centres.
    paths = Polygon(
        np.vstack([each.starts for each in polygons]), np.vstack([each.ends for each in polygons])
    )
    mark_edges(combined, paths, box)
    return box, combined
