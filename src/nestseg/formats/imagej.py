"""ImageJ's .roi files, and ROI sets: ZIPs of them. (0, 0) is the first pixel's corner."""

import json
import re
import struct
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from math import comb
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from roifile import ROI_COLOR_NONE, ROI_OPTIONS, ROI_SUBTYPE, ROI_TYPE, ImagejRoi

from nestseg.errors import InputError
from nestseg.formats.format import MaskFormat, OutlineFormat
from nestseg.labels import Segmentation
from nestseg.labels.legend import Label, class_labels, name_of
from nestseg.outlines.drawing import Outlines
from nestseg.outlines.limits import check_limit
from nestseg.outlines.outline import Outline, colour_of, left_out, without_serial_numbers
from nestseg.outlines.rasterising import Polygon, ellipse, rectangle
from nestseg.outlines.shapes import Shape, file_note, shapes_of, with_file_note
from nestseg.scans.damage import DamageError

AREAS = (ROI_TYPE.POLYGON, ROI_TYPE.FREEHAND, ROI_TYPE.TRACED, ROI_TYPE.RECT, ROI_TYPE.OVAL)
MOVE, LINE, QUADRATIC, CUBIC, CLOSE = range(5)
"""The steps of a composite ROI's path, as Java numbers them."""
AUTOMATIC_NAME = re.compile(r"[-\d_ ]*|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
"""The ROI Manager names a ROI by its place, and scripts by a number or a UUID."""
SLICE_IN_NAME = re.compile(r"(\d{4,})-\d{4,}-\d{4,}(-\d+)?")
NOTE = re.compile(r"^nestseg: *(\S+)", re.MULTILINE)
COMMENT, LONG_NOTE = b"nestseg ", "nestseg.json"


def read(path: Path) -> list[Outlines]:
    of_file = None
    if path.suffix.lower() == ".roi":
        roi = _decode(path.read_bytes())
        # A file that is named for its image would make each image a class.
        rois = [replace(roi, name="") if roi.name == path.stem else roi]
    else:
        with zipfile.ZipFile(path) as archive:
            rois = list(_members(path, archive))
            if archive.comment.startswith(COMMENT):
                of_file = json.loads(archive.comment.removeprefix(COMMENT))
            elif LONG_NOTE in archive.namelist():
                of_file = json.loads(archive.read(LONG_NOTE))
    if any(roi.z_position > 1 for roi in rois) and any(roi.t_position > 1 for roi in rois):
        raise InputError(path, "has outlines on several slices and at several times", "Save each time alone")
    outlines, others, points = [], [], 0
    names = [None if AUTOMATIC_NAME.fullmatch(roi.name) else name_of(roi.name) for roi in rois]
    for roi, full, short in zip(rois, names, without_serial_numbers(names), strict=True):
        name = short or (f"group {roi.group}" if roi.group else None)
        is_overlay = roi.subtype in (ROI_SUBTYPE.TEXT, ROI_SUBTYPE.IMAGE, ROI_SUBTYPE.ARROW)
        if is_overlay or roi.roitype not in AREAS:
            others.append(left_out(roi.name, (roi.subtype if is_overlay else roi.roitype).name.lower()))
        elif (polygon := Polygon.of(_rings(roi), _page(roi))).has_area:
            check_limit(path, points := points + len(polygon.starts), "points")
            argb = roi.fill_color if roi.stroke_color == ROI_COLOR_NONE else roi.stroke_color
            colour = None if argb == ROI_COLOR_NONE else colour_of(list(argb[1:]))
            note = match[1] if (match := NOTE.search(roi.props)) else None
            numbered = name_of(roi.name) if note or full != short else None
            outlines.append(Outline(Label(name, colour, note=note, numbered_name=numbered), (polygon,)))
        else:
            others.append(left_out(roi.name, "no area"))
    return [with_file_note(Outlines(path, "imagej", tuple(outlines), tuple(others)), of_file)]


def _members(path: Path, archive: zipfile.ZipFile) -> Iterator[ImagejRoi]:
    check_limit(path, len(archive.filelist), "ROIs")
    check_limit(path, sum(member.file_size for member in archive.filelist), "bytes")
    points = 0
    for member in archive.filelist:
        name = PurePosixPath(member.filename)
        if name.suffix.lower() == ".roi" and not name.name.startswith("."):
            with archive.open(member) as stream:
                roi = _decode(stream.read(member.file_size))
            check_limit(path, points := points + roi.n_coordinates + roi.shape_roi_size // 3, "points")
            roi.name = roi.name or name.stem
            yield roi


def _decode(content: bytes) -> ImagejRoi:
    if not content.startswith(b"Iout"):
        raise DamageError("it is no ImageJ ROI")
    # roifile passes over a second header, a name and properties that have been cut off.
    version, second = struct.unpack_from(">4xh54xi", content)
    if version >= 218 and second > 0:
        name, name_length, props, props_length = struct.unpack_from(">16x2i16x2i", content, second)
        if max(name + 2 * name_length, props + 2 * props_length) > len(content):
            raise DamageError("a ROI ends early")
    return ImagejRoi.frombytes(content)


def _page(roi: ImagejRoi) -> int | None:
    named = SLICE_IN_NAME.fullmatch(roi.name)
    stated = roi.z_position if roi.z_position > 1 else roi.t_position or roi.z_position
    number = stated or roi.position or (int(named[1]) if named else 0)
    return number - 1 if number > 0 else None


def _rings(roi: ImagejRoi) -> list[Any]:
    low, high = np.array([roi.left, roi.top]), np.array([roi.right, roi.bottom])
    if roi.multi_coordinates is not None:
        return _path_rings(roi.multi_coordinates.tolist())
    if roi.roitype == ROI_TYPE.OVAL:
        return [ellipse((low + high) / 2, ((high - low) / 2).tolist())]
    if roi.roitype == ROI_TYPE.RECT and roi.rounded_rect_arc_size > 0:
        radii = np.minimum(roi.rounded_rect_arc_size, high - low) / 2
        corners = ellipse((0, 0), radii.tolist())
        return [corners + np.where(corners > 0, high - radii, low + radii)]
    if roi.roitype == ROI_TYPE.RECT:
        return [rectangle(*low, *high)]
    points = np.asarray(roi.coordinates(), float)
    return [_spline(points) if roi.options & ROI_OPTIONS.SPLINE_FIT and len(points) > 2 else points]


def _path_rings(path: list[float]) -> list[Any]:
    rings: list[list[Any]] = [[]]
    at = 0
    while at < len(path):
        step = path[at]
        if step not in (MOVE, LINE, QUADRATIC, CUBIC, CLOSE):
            raise DamageError("a composite ROI's path is garbled")
        count = (1, 1, 2, 3, 0)[int(step)]
        points = [(path[at + 2 * n + 1], path[at + 2 * n + 2]) for n in range(count)]
        if step == MOVE:
            rings.append([])
        if count > 1:
            t = np.linspace(0, 1, 33)[1:, None]
            weights = np.hstack([comb(count, n) * t**n * (1 - t) ** (count - n) for n in range(count + 1)])
            points = (weights @ [rings[-1][-1], *points]).tolist()
        rings[-1] += points
        at += 1 + 2 * count
    return rings


def _spline(points: np.ndarray) -> np.ndarray:
    """Only the handles are saved. ImageJ spaces them by the square roots of their distances."""
    from scipy.interpolate import CubicSpline

    closed = np.vstack([points, points[:1]])
    distances = np.linalg.norm(np.diff(closed, axis=0), axis=1)
    knots = np.concatenate([[0], np.sqrt(distances).clip(0.001).cumsum()])
    count = int(np.clip(distances.sum() / 2, 100, 100_000))
    return CubicSpline(knots, closed, bc_type="periodic")(np.linspace(0, knots[-1], count))


def write(target: Path, segmentation: Segmentation) -> None:
    grid, labels = segmentation.grid, class_labels(segmentation)
    # A ROI's name is also that of a file, and roifile miscounts characters beyond the first 65,536.
    titles = [
        re.sub(r'[\x00-\x1f/\\:*?"<>|\U00010000-\U0010ffff]|^\.', "_", str(each.name))[:100]
        for each in labels
    ]
    with zipfile.ZipFile(target, "w") as archive:
        for shape in shapes_of(segmentation.numbered()):
            roi, label = _roi(shape), labels[shape.class_index]
            roi.name = f"{titles[shape.class_index]}-{shape.number}"
            if grid.is_volume:
                roi.name += f"-{shape.page + 1}"
                roi.position = shape.page + 1
                if grid.channels > 1:
                    roi.z_position, roi.t_position = (0, roi.position) if grid.has_time else (roi.position, 0)
            roi.stroke_color = bytes((255, *(label.colour or ())))
            roi.props = f"nestseg: {label.note_for(roi.name, shape.number)}\n"
            archive.writestr(zipfile.ZipInfo(f"{roi.name}.roi"), roi.tobytes(), zipfile.ZIP_DEFLATED)
        # A ZIP's comment holds 64 kB, and is preferred because some readers take every file for a ROI.
        note = json.dumps(file_note(segmentation)).encode()
        if len(COMMENT + note) < 2**16:
            archive.comment = COMMENT + note
        else:
            archive.writestr(zipfile.ZipInfo(LONG_NOTE), note, zipfile.ZIP_DEFLATED)


def _roi(shape: Shape) -> ImagejRoi:
    rings = [ring for piece in shape.pieces for ring in piece]
    points = np.concatenate(rings)
    (left, top), (right, bottom) = points.min(axis=0).tolist(), points.max(axis=0).tolist()
    roi = ImagejRoi(version=228, left=left, top=top, right=right, bottom=bottom)
    if len(rings) == 1 and max(right, bottom) < 2**15:
        roi.roitype, roi.n_coordinates = ROI_TYPE.TRACED, len(points)
        roi.integer_coordinates = points - (left, top)
        return roi
    path = []
    for ring in rings:
        steps = np.hstack([np.full((len(ring), 1), LINE), ring])
        steps[0, 0] = MOVE
        path += [steps.ravel(), np.array([CLOSE])]
    roi.roitype, roi.multi_coordinates = ROI_TYPE.RECT, np.concatenate(path).astype(np.float32)
    roi.shape_roi_size = len(roi.multi_coordinates)
    return roi


SIGNATURE = re.compile(rb"\A(PK\x05\x06|PK\x03\x04.*?(\.roi|\.ROI|nestseg\.json))", re.DOTALL)
FORMATS = (
    OutlineFormat("ImageJ ROIs", read, ".zip", SIGNATURE, (".roi",)),
    MaskFormat("imagej", "ImageJ ROI set", ".zip", write),
)
