"""What a DICOM object that we write takes from the images that it refers to."""

import logging
from contextlib import suppress
from copy import copy
from pathlib import Path
from typing import Any

from pydicom import DataElement, Dataset, uid

from nestseg.errors import InputError
from nestseg.formats.dicom.frames import Frame
from nestseg.formats.dicom.series import frames_at
from nestseg.formats.names import format_of
from nestseg.scans.damage import refusing_damage

log = logging.getLogger(__name__)

PERSONAL = (
    *("PatientName", "PatientID", "PatientBirthDate", "PatientSex", "ReferringPhysicianName"),
    *("AccessionNumber", "StudyID", "StudyDate", "StudyTime"),
)


def check_referable(path: Path | None, name: str) -> None:
    """Refuse a scan that `--format name` cannot refer to. A damaged one is reported when it is read."""
    remedy, frames = f"Leave out --format {name}", []
    if path is None or format_of(path) != "dicom":
        raise InputError(path or "the scan", "is not DICOM, so a DICOM object cannot refer to it", remedy)
    with suppress(InputError), refusing_damage(path):
        frames = [frame.origin for frame in frames_at(path)] if path.is_file() else []
    if len(frames) > 1 and frames[0] is None:
        raise InputError(path, "is a cine, whose frames have no positions to refer to", remedy)
    if name == "rtstruct" and any(origin is None for origin in frames):
        cause = "has no position in the patient, which a structure set needs"
        raise InputError(path, cause, "Use --format dicom-seg")


def dataset(**attributes: Any) -> Dataset:
    made = Dataset()
    for keyword, value in attributes.items():
        setattr(made, keyword, value)
    return made


def personal_details(header: Dataset) -> list[DataElement]:
    """As they are, since archives match by them. Only an overlong Study ID, a mere label, is cut."""
    header.decode()
    details = {keyword: copy(header[keyword]) for keyword in PERSONAL if header.get(keyword)}
    if "StudyID" in details:
        details["StudyID"].value = str(details["StudyID"].value)[:16]
    return list(details.values())


def source_headers(source: Path, frames: list[Frame]) -> list[Dataset]:
    """The headers of the source files, with whatever anonymisation has removed put back as blanks."""
    headers = {frame.path: frame.header for frame in frames}
    shared = {keyword: uid.generate_uid() for keyword in ("StudyInstanceUID", "SeriesInstanceUID")}
    if not all(header.get(keyword) for header in headers.values() for keyword in (*shared, "SOPInstanceUID")):
        log.warning("%s has lost its UIDs, so viewers can match the outlines to it by position only", source)
    is_placed = frames[0].origin is not None
    if is_placed:
        shared["FrameOfReferenceUID"] = uid.generate_uid()
    first = frames[0].header
    for header in headers.values():
        for keyword in PERSONAL:
            setattr(header, keyword, "")
        for keyword, made in shared.items():
            setattr(header, keyword, first.get(keyword) or made)
        header.SOPInstanceUID = header.get("SOPInstanceUID") or uid.generate_uid()
        header.SOPClassUID = (
            header.get("SOPClassUID")
            or header.file_meta.get("MediaStorageSOPClassUID")
            or uid.SecondaryCaptureImageStorage
        )
        if not is_placed:
            header.pop("FrameOfReferenceUID", None)
        elif "SharedFunctionalGroupsSequence" not in header:
            header.SliceThickness = first.get("SliceThickness") or frames[0].slice_step
            header.PixelSpacing = first.get("PixelSpacing") or [1, 1]
            header.ImageOrientationPatient = first.ImageOrientationPatient  # equal but for rounding
    return list(headers.values())
