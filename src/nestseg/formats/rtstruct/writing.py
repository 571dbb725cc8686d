"""A segmentation to a DICOM structure set that refers to the source images."""

import struct
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

import numpy as np
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.charset import convert_encodings
from pydicom.datadict import keyword_dict
from pydicom.dataelem import RawDataElement
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_dataset
from pydicom.tag import Tag

from nestseg.errors import InputError
from nestseg.formats.dicom.describing import add_code, name_and_note
from nestseg.formats.dicom.frames import Frame, frame_count
from nestseg.formats.dicom.geometry import arrange
from nestseg.formats.dicom.referring import PERSONAL, dataset, personal_details, source_headers
from nestseg.formats.dicom.series import frames_at
from nestseg.formats.rtstruct.reading import TYPE
from nestseg.labels import Segmentation
from nestseg.labels.legend import class_labels, segments_in
from nestseg.outlines.shapes import shapes_of
from nestseg.scans.damage import refusing_damage
from nestseg.version import __version__

STUDY_CLASS = "1.2.840.10008.3.1.2.3.1"


def write(target: Path, segmentation: Segmentation) -> None:
    source = segmentation.grid.source
    assert source is not None
    with refusing_damage(source):
        frames, _ = arrange(source, frames_at(source))
        if segmentation.grid.is_stack:
            raise InputError(source, "has several frames in one place", "Choose another --format")
        made = _header(source, frames)
    contours: dict[tuple[int, int], list[bytes]] = defaultdict(list)
    images = [_image_sequence(frame) for frame in frames]
    # Keyholes, because every program reads them as holes; not all take a contour within another for one.
    for shape in shapes_of(segmentation, for_dicom=True):
        contours[shape.class_index, shape.number] += [
            _contour(ring, frames[shape.page], images[shape.page]) for (ring,) in shape.pieces
        ]
    labels, drawn = class_labels(segmentation), []
    for count, (index, number) in enumerate(segments_in(segmentation, [number for _, number in contours]), 1):
        name, note = name_and_note(labels[index], number)
        made.StructureSetROISequence.append(
            dataset(
                ROINumber=count,
                ReferencedFrameOfReferenceUID=made.FrameOfReferenceUID,
                ROIName=name,
                ROIDescription=note,
                ROIGenerationAlgorithm="AUTOMATIC",
            )
        )
        drawn.append(_roi_contours(count, labels[index].colour or (), contours[index, number or 0]))
        seen = dataset(
            ObservationNumber=count, ReferencedROINumber=count, RTROIInterpretedType="", ROIInterpreter=""
        )
        add_code(seen, TYPE, labels[index].code or "")
        made.RTROIObservationsSequence.append(seen)
    tag, value = Tag("ROIContourSequence"), b"".join(drawn)
    made[tag] = RawDataElement(tag, "SQ", len(value), value, 0, True, True)
    made.set_original_encoding(True, True, convert_encodings(made.SpecificCharacterSet))  # or it is reparsed
    made.save_as(target, enforce_file_format=True)


def _header(source: Path, frames: list[Frame]) -> Dataset:
    personal = personal_details(frames[0].header)
    first, now = source_headers(source, frames)[0], datetime.now()
    series = dataset(
        SeriesInstanceUID=first.SeriesInstanceUID,
        ContourImageSequence=[_reference(frame) for frame in frames],
    )
    study = dataset(
        ReferencedSOPClassUID=STUDY_CLASS,
        ReferencedSOPInstanceUID=first.StudyInstanceUID,
        RTReferencedSeriesSequence=[series],
    )
    made = dataset(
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
            dataset(FrameOfReferenceUID=first.FrameOfReferenceUID, RTReferencedStudySequence=[study])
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
    return dataset(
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
    write_dataset(stream, dataset(ContourImageSequence=[_reference(frame)]))
    return stream.getvalue()


def _roi_contours(number: int, colour: Sequence[int], contours: Sequence[bytes]) -> bytes:
    shown = _encoded("ROIDisplayColor", b"%d\\%d\\%d" % tuple(colour))
    drawn = _encoded("ContourSequence", b"".join(contours)) if contours else b""
    return _encoded("Item", shown + drawn + _encoded("ReferencedROINumber", b"%d" % number))
