"""Which of a folder's DICOM files make up its scan."""

import logging
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from pydicom import Dataset

from nestseg.errors import InputError, raise_together
from nestseg.formats.dicom.frames import Frame, frame_count, frames_in, is_segmentation, read_header
from nestseg.formats.dicom.geometry import SAME_PLACE, same_plane
from nestseg.formats.names import dicom_files
from nestseg.scans.damage import DamageError, refusing_damage

log = logging.getLogger(__name__)

PROJECTIONS = ("CR", "DX", "MG", "RF", "XA", "IO", "PX")


def frames_at(path: Path) -> list[Frame]:
    """The frames of a file, or of the one scan in a folder, in no particular order."""
    if not path.is_dir():
        header = _checked_header(path)
        if "Rows" not in header:
            raise InputError(path, "is a DICOM object without an image", "Name the scan's own files")
        return frames_in(path, header)
    headers, errors = {}, []
    for file in dicom_files(path):
        try:
            headers[file] = _checked_header(file)
        except InputError as error:
            errors.append(error)
    raise_together(errors)
    images = [Frame(file, header) for file, header in headers.items() if "Rows" in header]
    scans = _group(frame for frame in images if not is_segmentation(frame.header)) or [[f] for f in images]
    volumes = [frames for frames in scans if _spans_space(frames) or frame_count(frames[0].header) > 1]
    candidates = volumes or [[frame] for frames in scans for frame in frames]
    if not candidates:
        raise InputError(path, "holds no DICOM images", "Name a file, or the folder of one series")
    if len(candidates) > 1:
        kind = "DICOM series" if volumes else "separate DICOM images"
        raise InputError(
            path, f"holds {len(candidates)} {kind}, not one scan", "Give each a folder of its own"
        )
    if others := len(images) - len(candidates[0]):
        log.info("%s: left out %d files that are not slices of the series", path, others)
    return [frame for file in candidates[0] for frame in frames_in(file.path, file.header)]


def holds_volume(files: list[Path]) -> bool:
    """Whether some of the files are slices of one volume. Reads no more headers than it must."""
    groups: dict[tuple, list[list[Frame]]] = {}
    for file in files:
        try:
            with refusing_damage(file):
                frame = Frame(file, read_header(file))
                if _is_slice(frame) and _spans_space(_join(groups, frame)):
                    return True
        except InputError:
            continue
    return False


def may_be_image(path: Path) -> bool:
    """False for a sound file that holds a report, a plan or a segmentation."""
    try:
        header = _checked_header(path)
    except InputError:
        return True
    return "Rows" in header and not is_segmentation(header)


def identify(path: Path) -> tuple[str, str]:
    """The UIDs of the study and the series that a file or a folder holds."""
    header = frames_at(path)[0].header
    return str(header.get("StudyInstanceUID")), str(header.get("SeriesInstanceUID"))


def labelled_series(path: Path) -> list[str]:
    """The UIDs of the series that a SEG refers to. Any other file gives none."""
    try:
        header = _checked_header(path)
    except InputError:
        return []
    references = header.get("ReferencedSeriesSequence", []) if is_segmentation(header) else []
    return [str(reference.get("SeriesInstanceUID")) for reference in references]


def _checked_header(path: Path) -> Dataset:
    with refusing_damage(path):
        header = read_header(path)
        kind = header.get("SOPClassUID") or header.file_meta.get("MediaStorageSOPClassUID")
        is_other_object = (
            kind and kind.type == "SOP Class" and "Image" not in kind.name and "Rows" not in header
        )
        if not is_other_object and not all(header.get(name) for name in ("Rows", "Columns", "BitsAllocated")):
            raise DamageError("the header describes no pixels")
        return header


def _is_slice(frame: Frame) -> bool:
    header = frame.header
    if is_segmentation(header) or frame_count(header) > 1 or header.get("Modality") in PROJECTIONS:
        return False
    return frame.origin is not None and "LOCALIZER" not in (header.get("ImageType") or ())


def _group(frames: Iterable[Frame]) -> list[list[Frame]]:
    """Slices go together by series and plane. Any other file stands alone."""
    groups: dict[tuple, list[list[Frame]]] = {}
    alone, seen = [], set()
    for frame in frames:
        if not _is_slice(frame):
            alone.append([frame])
        elif (
            not (instance := frame.header.get("SOPInstanceUID")) or (instance, str(frame.origin)) not in seen
        ):
            seen.add((instance, str(frame.origin)))  # a second copy of a file adds nothing
            _join(groups, frame)
    return [*(group for planes in groups.values() for group in planes), *alone]


def _join(groups: dict[tuple, list[list[Frame]]], frame: Frame) -> list[Frame]:
    """Add a slice to the group that it belongs to, and return that group."""
    series = frame.header.get("SeriesInstanceUID") or frame.header.get("SeriesNumber")
    planes = groups.setdefault((frame.patient, str(series)), [])
    for group in planes:
        if same_plane(group[0], frame):
            group.append(frame)
            return group
    planes.append([frame])
    return planes[-1]


def _spans_space(frames: list[Frame]) -> bool:
    origins = [frame.origin for frame in frames if frame.origin is not None]
    return len(origins) > 1 and np.ptp(origins, axis=0).max() > SAME_PLACE
