"""Labels to a DICOM structure set that refers to the source images."""

import re
import struct
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.charset import convert_encodings
from pydicom.datadict import keyword_dict
from pydicom.dataelem import RawDataElement
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_dataset
from pydicom.tag import Tag

from nestseg.errors import InputError
from nestseg.formats.dicom.frames import Frame, frame_count
from nestseg.formats.dicom.geometry import arrange
from nestseg.formats.dicom.referring import PERSONAL, source_headers
from nestseg.formats.rtstruct.reading import NOTE
from nestseg.formats.writing import check_referable
from nestseg.labels import MaskClass, class_colours
from nestseg.outlines.notes import class_title, shape_note
from nestseg.outlines.shapes import shapes_of
from nestseg.outlines.slices import acquired, dicom_frames
from nestseg.scans import Scan
from nestseg.scans.damage import refusing_damage
from nestseg.version import __version__

STUDY_CLASS = "1.2.840.10008.3.1.2.3.1"


def check_placed(path: Path | None) -> None:
    """Refuse a scan that has no place in a patient. A damaged one is reported when it is read."""
    check_referable(path, "--format rtstruct")
    assert path is not None
    origins = []
    with suppress(InputError), refusing_damage(path):
        origins = [frame.origin for frame in dicom_frames(path)] if path.is_file() else []
    if any(origin is None for origin in origins):
        raise InputError(
            path, "has no position in the patient, which a structure set needs", "Use --format dicom-seg"
        )


def write(
    target: Path, labels: np.ndarray, like: Scan, classes: Sequence[MaskClass], objects: np.ndarray | None
) -> None:
    check_placed(like.source)
    assert like.source is not None
    with refusing_damage(like.source):
        frames, _ = arrange(like.source, dicom_frames(like.source))
        if like.is_stack:
            raise InputError(like.source, "has several frames in one place", "Choose another --format")
        made = _header(like.source, frames)
    contours: dict[tuple[int, int], list[bytes]] = defaultdict(list)
    images = [_image_sequence(frame) for frame in frames]
    # Keyholes, because every program reads them as holes; not all take a contour within another for one.
    for shape in shapes_of(labels, objects, like, acquired(like), keyholes=True):
        contours[shape.class_index, shape.number] += [
            _contour(ring, frames[shape.page], images[shape.page]) for (ring,) in shape.pieces
        ]
    absent = set(range(1, len(classes))) - {index for index, _ in contours}
    colours, drawn = class_colours(classes), []
    for number, (index, serial) in enumerate(sorted([*contours, *((index, 0) for index in absent)]), 1):
        suffix = f" {serial}" if serial else ""
        title = re.sub(r"[\\\x00-\x1f]", "/", class_title(classes[index]))
        name = title.encode()[: 64 - len(suffix)].decode(errors="ignore").strip() + suffix
        made.StructureSetROISequence.append(
            _dataset(
                ROINumber=number,
                ReferencedFrameOfReferenceUID=made.FrameOfReferenceUID,
                ROIName=name,
                ROIDescription=NOTE + shape_note(classes, index, name, serial or None),
                ROIGenerationAlgorithm="AUTOMATIC",
            )
        )
        drawn.append(_roi_contours(number, colours[index], contours[index, serial]))
        made.RTROIObservationsSequence.append(
            _dataset(
                ObservationNumber=number,
                ReferencedROINumber=number,
                RTROIInterpretedType="",
                ROIInterpreter="",
            )
        )
    tag, value = Tag("ROIContourSequence"), b"".join(drawn)
    made[tag] = RawDataElement(tag, "SQ", len(value), value, 0, True, True)
    made.set_original_encoding(
        True, True, convert_encodings(made.SpecificCharacterSet)
    )  # or it is parsed again
    made.save_as(target, enforce_file_format=True)


def _header(source: Path, frames: list[Frame]) -> Dataset:
    frames[0].header.decode()
    personal = [copy(frames[0].header[keyword]) for keyword in PERSONAL if frames[0].header.get(keyword)]
    first, now = source_headers(source, frames)[0], datetime.now()
    series = _dataset(
        SeriesInstanceUID=first.SeriesInstanceUID,
        ContourImageSequence=[_reference(frame) for frame in frames],
    )
    study = _dataset(
        ReferencedSOPClassUID=STUDY_CLASS,
        ReferencedSOPInstanceUID=first.StudyInstanceUID,
        RTReferencedSeriesSequence=[series],
    )
    made = _dataset(
        **dict.fromkeys((*PERSONAL, "OperatorsName", "PositionReferenceIndicator"), ""),
        SpecificCharacterSet="ISO_IR 192",
        SOPClassUID=uid.RTStructureSetStorage,
        SOPInstanceUID=uid.generate_uid(),
        StudyInstanceUID=first.StudyInstanceUID,
        SeriesInstanceUID=uid.generate_uid(),
        FrameOfReferenceUID=first.FrameOfReferenceUID,
        Modality="RTSTRUCT",
        SeriesNumber=901,
        InstanceNumber=1,
        SeriesDescription="nestseg structures",
        Manufacturer="nestseg",
        ManufacturerModelName="nestseg",
        SoftwareVersions=__version__,
        StructureSetLabel="nestseg",
        StructureSetDate=f"{now:%Y%m%d}",
        StructureSetTime=f"{now:%H%M%S}",
        ApprovalStatus="UNAPPROVED",
        ReferencedFrameOfReferenceSequence=[
            _dataset(FrameOfReferenceUID=first.FrameOfReferenceUID, RTReferencedStudySequence=[study])
        ],
        StructureSetROISequence=[],
        RTROIObservationsSequence=[],
    )
    for element in personal:
        made.add(element)
    made.file_meta = FileMetaDataset()
    made.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian  # the others limit a contour to 64 kB
    return made


def _reference(frame: Frame) -> Dataset:
    header = frame.header
    number = {"ReferencedFrameNumber": frame.index + 1} if frame_count(header) > 1 else {}
    return _dataset(
        ReferencedSOPClassUID=header.SOPClassUID, ReferencedSOPInstanceUID=header.SOPInstanceUID, **number
    )


def _contour(ring: np.ndarray, frame: Frame, image: bytes) -> bytes:
    """An item of a Contour Sequence, already encoded: pydicom would make an object of every number."""
    assert frame.directions is not None
    steps = frame.directions * np.array(frame.pixel_spacing or (1, 1))[::-1, None]
    numbers = (frame.origin + (ring - 0.5) @ steps).round(6).ravel().tolist()
    elements = (
        _encoded("ContourGeometricType", b"CLOSED_PLANAR"),
        _encoded("NumberOfContourPoints", b"%d" % len(ring)),
        _encoded("ContourData", (b"%.9g\\" * len(numbers) % tuple(numbers))[:-1]),
    )
    return _encoded("Item", image + b"".join(elements))


def _encoded(keyword: str, value: bytes) -> bytes:
    """An element in implicit VR little endian: its tag, its length, which must be even, and its value."""
    value += b" " * (len(value) % 2)
    return struct.pack("<HHI", *divmod(keyword_dict[keyword], 2**16), len(value)) + value


def _image_sequence(frame: Frame) -> bytes:
    stream = DicomBytesIO()
    stream.is_implicit_VR = stream.is_little_endian = True
    write_dataset(stream, _dataset(ContourImageSequence=[_reference(frame)]))
    return stream.getvalue()


def _roi_contours(number: int, colour: Sequence[int], contours: Sequence[bytes]) -> bytes:
    shown = _encoded("ROIDisplayColor", b"%d\\%d\\%d" % tuple(colour))
    drawn = _encoded("ContourSequence", b"".join(contours)) if contours else b""
    return _encoded("Item", shown + drawn + _encoded("ReferencedROINumber", b"%d" % number))


def _dataset(**attributes: Any) -> Dataset:
    made = Dataset()
    for keyword, value in attributes.items():
        setattr(made, keyword, value)
    return made
