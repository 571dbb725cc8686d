"""What a DICOM object that we write takes from the images that it refers to."""

import logging
from pathlib import Path

from pydicom import Dataset, uid

from nestseg.formats.dicom.frames import Frame

log = logging.getLogger(__name__)

PERSONAL = (
    *("PatientName", "PatientID", "PatientBirthDate", "PatientSex", "ReferringPhysicianName"),
    *("AccessionNumber", "StudyID", "StudyDate", "StudyTime"),
)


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
