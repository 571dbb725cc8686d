"""Laying a structure set's contours on the slices of a scan."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
from pydicom import Dataset

from nestseg.errors import InputError
from nestseg.formats.dicom.frames import read_header
from nestseg.formats.dicom.series import frames_at
from nestseg.formats.names import dicom_files, format_of
from nestseg.formats.rtstruct.regridding import contour_grid, resampled
from nestseg.labels.assembling import Part
from nestseg.outlines.drawing import Outlines, Remark, join, pixel_boxes
from nestseg.outlines.rasterising import Polygon, fill, mark_edges
from nestseg.outlines.slices import acquired, nearest
from nestseg.scans import Scan
from nestseg.scans.scan import LPS_TO_RAS

OFF_SLICE = 0.2
"""Of a slice step: how far rounding may have moved a contour from its slice."""
MOST_STRAYS = 0.25
"""The share of contours that may lie on no slice, before the slices are taken for another series'."""


@dataclass(frozen=True, eq=False)
class StructureSet(Outlines):
    contours: tuple[tuple[np.ndarray, ...], ...] = ()
    """For each outline, rings of LPS millimetres. They become polygons only on a scan."""
    xor: frozenset[int] = frozenset()
    """The outlines whose contours are CLOSEDPLANAR_XOR."""
    slices: frozenset[str] = frozenset()
    """The UIDs of the images that it was drawn on."""
    frame_of_reference: str | None = None

    def refers_to(self, image: Path) -> bool:
        try:
            return bool(self._kinship(image)[0])
        except InputError:
            return False

    def _parts(self, scan: Scan, remark: Remark) -> Iterator[Part]:
        is_series, is_space = self._kinship(scan.source)
        if is_space is False or (is_series is False and not is_space):
            raise InputError(
                self.path,
                f"was drawn on another series than {scan.source}, and shares no frame of reference with it",
                "Give it the series that it was drawn on, or register the two and export the outlines again",
            )
        is_own, shares_space = bool(is_series), bool(is_series or is_space)
        to_grid = np.linalg.inv(self._affine(scan)) @ LPS_TO_RAS
        rings = [ring @ to_grid[:3, :3].T + to_grid[:3, 3] for each in self.contours for ring in each]
        is_off = _strays(scan, rings)[-1].sum() > MOST_STRAYS * len(rings)
        is_own |= scan.slice_positions is not None and not is_off  # no other series has just these slices
        own = None if is_own or not scan.is_volume else contour_grid(self.contours, scan)
        # Without UIDs, contours that are one slice apart and miss the slices are merely shifted.
        if own is None or not (own.is_finer_or_coarser or (is_off and shares_space)):
            yield from self._on_slices(scan, rings, shares_space, remark)
            return
        if not own.is_even:
            raise self.mismatch(scan, "its contours were drawn on other slices, at uneven steps")
        centres = np.array([ring.mean(axis=0) for ring in rings])
        is_outside = ((centres < -0.5) | (centres > np.array(scan.shape) - 0.5)).any(axis=1)
        if is_outside.mean() >= (1 if shares_space else 0.5):
            raise self.mismatch(scan, f"{is_outside.sum()} of its {len(rings)} contours lie outside the scan")
        remark("it was drawn on other slices than the scan's, and is resampled")
        to_own = np.linalg.inv(own.to_scan)
        rings = [ring @ to_own[:3, :3].T + to_own[:3, 3] for ring in rings]
        for part in self._on_slices(own.grid, rings, True, remark):
            if (moved := resampled(part, own.to_scan, scan.shape)).inside.any():
                yield moved
            else:
                remark(f"{self.outlines[part.at].label.name} covers no voxel of the scan")

    def _on_slices(
        self, scan: Scan, rings: list[np.ndarray], shares_space: bool, remark: Remark
    ) -> Iterator[Part]:
        """`rings` are the contours in the scan's indices."""
        normal, pages, owners, is_stray = _strays(scan, rings)
        axes = [axis for axis in range(3) if axis != normal]
        size = [(*scan.shape, 1)[axis] for axis in axes]
        if is_stray.sum() > MOST_STRAYS * len(rings):
            is_tilted = max(np.ptp(ring[:, normal]) for ring in rings) > 2 * OFF_SLICE
            cause = "are tilted against the slices" if is_tilted else "lie between the slices"
            raise self.mismatch(scan, f"its contours {cause}")
        polygons = [Polygon.of([ring[:, axes] + 0.5], page) for ring, page in zip(rings, pages, strict=True)]
        strays, each = {polygons[at] for at in np.flatnonzero(is_stray)}, iter(polygons)
        structures = [list(islice(each, len(own))) for own in self.contours]
        boxes = pixel_boxes(self.path, structures, size)
        # The scan may be a part of the series that they were drawn on.
        outside = {
            polygon
            for polygon, (left, top, right, bottom) in boxes.items()
            if polygon.page == -1 or 0 in (right, bottom) or left == size[0] or top == size[1]
        }
        if outside and (scan.is_volume or not shares_space):
            cause = f"{len(outside)} of its {len(boxes)} contours lie outside the scan"
            if len(outside) >= len(boxes) / (1 if shares_space else 2):
                raise self.mismatch(scan, cause)
            remark(cause)
        order = np.argsort([normal, *axes[::-1]])
        for at, structure in enumerate(structures):
            if count := len(strays.intersection(structure)):
                name = self.outlines[at].label.name
                remark(f"left out {count} stray contour(s) of {name}, which lie on no slice")
            slices = defaultdict(list)
            for polygon in structure:
                if polygon not in outside and polygon not in strays:
                    slices[polygon.page].append(polygon)
            box, inside = join(
                (np.flatnonzero(owners == page).tolist(), *_combine(own, boxes, at in self.xor))
                for page, own in slices.items()
            )
            if inside.size:
                box, inside = tuple(box[axis] for axis in order), inside.transpose(order)
                inside = inside if scan.is_volume else inside[:, :, 0]
                yield Part(at, box[: inside.ndim], inside, self.legend.numbers[at])

    def _kinship(self, image: Path | None) -> tuple[bool | None, ...]:
        """Whether it was drawn on the image, and in its space. None where no UIDs say."""
        # One header nearly always settles it, and a series has hundreds.
        files = dicom_files(image)[:1] if image and image.is_dir() else []
        if any(read_header(file).get("SOPInstanceUID") in self.slices for file in files):
            return True, True
        frames = frames_at(image) if image and image.exists() and format_of(image) == "dicom" else []
        if any(frame.header.get("SOPInstanceUID") in self.slices for frame in frames):
            return True, True
        header = frames[0].header if frames else Dataset()
        uids = {"SeriesInstanceUID": self.series, "FrameOfReferenceUID": self.frame_of_reference}
        return tuple(
            ours == header.get(key) if ours and header.get(key) else None for key, ours in uids.items()
        )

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


def _strays(scan: Scan, rings: Sequence[np.ndarray]) -> tuple[int, list[int], np.ndarray, np.ndarray]:
    """The axis that counts the slices, the page of each contour or -1 beyond the scan, the page that each
    slice of the grid shows, and which contours lie on no slice."""
    # A NIfTI that was made from the series may have its slices along any axis.
    spreads = np.array([np.ptp(ring, axis=0) for ring in rings]).reshape(-1, 3)
    normal = 2 - int(spreads.sum(axis=0)[::-1].argmin())
    positions = acquired(scan) if normal == 2 else np.arange(scan.shape[normal], dtype=float)
    heights = np.array([ring[:, normal].mean() for ring in rings])
    is_within = (heights > -0.5) & (heights < positions[-1] + 0.5)
    is_off = is_within & (np.abs(positions[nearest(positions, heights)] - heights) > OFF_SLICE)
    if is_off.any() and scan.slice_positions is not None:  # drawn on slices whose files are missing
        positions = np.union1d(
            positions, np.rint(heights[is_off & (np.abs(heights - np.rint(heights)) <= OFF_SLICE)])
        )
    pages = nearest(positions, heights)
    is_stray = (is_within & (np.abs(positions[pages] - heights) > OFF_SLICE)) | (
        spreads[:, normal] > 2 * OFF_SLICE
    )
    owners = nearest(positions, np.arange(round(positions[-1]) + 1))
    return normal, np.where(is_within, pages, -1).tolist(), owners, is_stray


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
