"""DICOM structure sets: contours in millimetres. A slice's position is its first pixel's centre."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydicom import Dataset
from pydicom.dataelem import RawDataElement

from nestseg.errors import InputError
from nestseg.outlines.drawing import Outlines, join, pixel_boxes
from nestseg.outlines.limits import check_limit
from nestseg.outlines.notes import with_notes
from nestseg.outlines.outline import Outline, colour_of, left_out
from nestseg.outlines.rasterising import FARTHEST, Polygon, fill, mark_edges
from nestseg.outlines.slices import acquired, dicom_frames, nearest
from nestseg.scans import Scan, Segment
from nestseg.scans.formats.dicom.frames import Frame, read_header
from nestseg.scans.scan import LPS_TO_RAS

log = logging.getLogger(__name__)

NOTE = "nestseg "
OFF_SLICE = 0.2
"""Of a slice step: how far rounding may have moved a contour from its slice."""
UNDEFINED_LENGTH = 0xFFFFFFFF


@dataclass(frozen=True, eq=False)
class StructureSet(Outlines):
    contours: tuple[tuple[np.ndarray, ...], ...] = ()
    """For each outline, rings of LPS millimetres. They become polygons only on a scan."""
    xor: frozenset[int] = frozenset()
    """The outlines whose contours are CLOSEDPLANAR_XOR."""
    references: frozenset[str] = frozenset()
    """The UIDs of the series and the slices that it was drawn on."""

    def refers_to(self, image: Path) -> bool:
        try:
            return self._names_any(dicom_frames(image))
        except InputError:
            return False

    def draw(self, scan: Scan) -> list[Segment]:
        frames = dicom_frames(scan.source)
        is_own = self._check_series(scan, frames)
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
        pages, owners = self._pages(scan, heights, positions, is_own)
        polygons = [Polygon.of([ring[:, axes] + 0.5], page) for ring, page in zip(rings, pages, strict=True)]
        boxes = pixel_boxes(self.path, polygons, size)
        outside = {
            each for each, (x0, y0, x1, y1) in boxes.items() if _is_outside(each, x0, y0, x1, y1, size)
        }
        if not is_own and len(outside) > len(polygons) / 2:
            raise self.mismatch(scan, "most of its contours lie outside the scan")
        if outside and scan.is_volume:
            log.warning(
                "%s: %d of its %d contours lie outside the scan.", self.path, len(outside), len(rings)
            )

        segments, remaining = [], iter(polygons)
        order = np.argsort([normal, *axes[::-1]])
        for index, (outline, contours) in enumerate(zip(self.outlines, self.contours, strict=True)):
            slices = defaultdict(list)
            for polygon in (next(remaining) for _ in contours):
                if polygon not in outside:
                    slices[polygon.page].append(polygon)
            patches = [
                (np.flatnonzero(owners == page).tolist(), *_combine(each, boxes, index in self.xor))
                for page, each in slices.items()
            ]
            box, inside = join(self.path, patches)
            box, inside = tuple(box[axis] for axis in order), inside.transpose(order)
            if not scan.is_volume:
                box, inside = box[:2], inside.any(axis=2)
            segments.append(Segment(outline.name, box, inside, outline.colour, outline.value))
        return segments

    def _names_any(self, frames: Sequence[Frame]) -> bool:
        keywords = "SeriesInstanceUID", "SOPInstanceUID"
        return any(
            str(frame.header.get(keyword)) in self.references for frame in frames for keyword in keywords
        )

    def _check_series(self, scan: Scan, frames: Sequence[Frame]) -> bool:
        """Whether UIDs vouch for the scan. Where either side has none, only positions can tell."""
        if self._names_any(frames):
            return True
        header = frames[0].header if frames else Dataset()
        pairs = (self.series, "SeriesInstanceUID"), (self.frame_of_reference, "FrameOfReferenceUID")
        same = [ours == header.get(keyword) for ours, keyword in pairs if ours and header.get(keyword)]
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

    def _pages(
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


def _is_outside(polygon: Polygon, left: int, top: int, right: int, bottom: int, size: Sequence[int]) -> bool:
    return polygon.page == -1 or 0 in (right, bottom) or left == size[0] or top == size[1]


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


def read(path: Path) -> StructureSet:
    check_limit(path, path.read_bytes().count(b"\\") / 3, "points")
    header = read_header(path)
    _check_whole(header)
    drawn = defaultdict(list)
    for item in header.ROIContourSequence:
        drawn[int(item.ReferencedROINumber)].append(item)
    outlines, contours, xor, others = [], [], set(), []
    for roi in header.StructureSetROISequence:
        items = drawn[int(roi.ROINumber)]
        name = _text(roi.get("ROIName")) or f"ROI {roi.ROINumber}"
        description = _text(roi.get("ROIDescription"))
        note = description.removeprefix(NOTE) if description.startswith(f"{NOTE}class=") else None
        every = [contour for item in items for contour in item.get("ContourSequence") or ()]
        kinds = [str(contour.ContourGeometricType).upper() for contour in every]
        rings = [_ring(each) for each, kind in zip(every, kinds, strict=True) if kind.startswith("CLOSED")]
        open_kinds = {
            "point" if kind == "POINT" else "line" for kind in kinds if not kind.startswith("CLOSED")
        }
        others += [left_out(name, kind) for kind in sorted(open_kinds)]
        if not any(len(ring) > 2 for ring in rings) and not note:
            others += [] if open_kinds else [left_out(name, "no area" if rings else "no contours")]
            continue
        if "CLOSEDPLANAR_XOR" in kinds:
            xor.add(len(outlines))
        colour = colour_of(list(items[0].get("ROIDisplayColor") or ())) if items else None
        outlines.append(Outline(name, (), colour, note=note))
        contours.append(tuple(ring for ring in rings if len(ring)))
    spaces = header.get("ReferencedFrameOfReferenceSequence") or ()
    series = [
        each
        for space in spaces
        for study in space.get("RTReferencedStudySequence") or ()
        for each in study.get("RTReferencedSeriesSequence") or ()
    ]
    slices = [image for each in series for image in each.get("ContourImageSequence") or ()]
    uids = [str(each.SeriesInstanceUID) for each in series if each.get("SeriesInstanceUID")]
    stated = [roi.get("ReferencedFrameOfReferenceUID") for roi in header.StructureSetROISequence]
    stated += [space.get("FrameOfReferenceUID") for space in spaces]
    found = StructureSet(
        path,
        "rtstruct",
        tuple(outlines),
        tuple(others),
        are_objects=False,
        series=uids[0] if uids else None,
        frame_of_reference=next((str(each) for each in stated if each), None),
        contours=tuple(contours),
        xor=frozenset(xor),
        references=frozenset(uids)
        | {str(each.get("ReferencedSOPInstanceUID") or "") for each in slices} - {""},
    )
    return with_notes(found)


def _check_whole(header: Dataset) -> None:
    """pydicom gives what is left of a file that was cut short."""
    elements = [header.get_item(tag) for tag in header.keys()]  # noqa: SIM118 (iterating converts them)
    raw = [each for each in elements if isinstance(each, RawDataElement) and each.length != UNDEFINED_LENGTH]
    if "ROIContourSequence" not in header or any(len(each.value or b"") < each.length for each in raw):
        raise EOFError("it ends early")


def _ring(contour: Dataset) -> np.ndarray:
    # From the bytes, because pydicom would make an object of every number.
    element = contour.get_item("ContourData")
    text = (element.value if element else None) or b""
    numbers = np.array(text.rstrip(b"\0 ").split(b"\\") if text else [], float)
    stated = int(contour.get("NumberOfContourPoints") or 0)
    if len(numbers) % 3 or len(numbers) < 3 * stated or not (np.abs(numbers) < FARTHEST).all():
        raise ValueError("a contour's points are incomplete")
    return numbers.reshape(-1, 3)


def _text(value: object) -> str:
    """A backslash parts a DICOM text into several."""
    return (value if isinstance(value, str) else "\\".join(value or ())).strip()
