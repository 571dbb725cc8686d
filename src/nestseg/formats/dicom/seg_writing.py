"""A segmentation to a DICOM SEG that refers to the source images."""

from collections.abc import Iterator
from pathlib import Path

import highdicom
import numpy as np
from pydicom import Dataset, uid

from nestseg.errors import InputError
from nestseg.formats.dicom.describing import NO_CODE, add_code, name_and_note
from nestseg.formats.dicom.frames import MAX_FRAMES, Frame
from nestseg.formats.dicom.geometry import arrange
from nestseg.formats.dicom.referring import dataset, personal_details, source_headers
from nestseg.formats.dicom.seg_reading import ORIGINS, PRIVATE_BLOCK, TYPE
from nestseg.formats.dicom.series import frames_at
from nestseg.labels import Segmentation
from nestseg.labels.assembling import boxes_in
from nestseg.labels.legend import IGNORED, Label, class_labels, segments_in
from nestseg.outlines.slices import acquired, picture_at
from nestseg.scans.damage import refusing_damage
from nestseg.scans.values import MAX_VALUES
from nestseg.version import __version__

TISSUE = highdicom.sr.CodedConcept("85756007", "SCT", "Tissue")
ARTIFICIAL_INTELLIGENCE = highdicom.sr.CodedConcept("123110", "DCM", "Artificial Intelligence")
MOST_SEGMENTS = 2**16 - 1


def write(target: Path, segmentation: Segmentation) -> None:
    source, positions = segmentation.grid.source, acquired(segmentation.grid)
    assert source is not None
    if segmentation.grid.has_time:
        raise InputError(source, "is a time series, which a DICOM SEG cannot hold", "Choose another --format")
    # A frame for each class or object on each slice that the scanner acquired.
    drawn = sorted(
        (value, page, at)
        for at, layer in enumerate(segmentation.layers)
        for page, position in enumerate(positions)
        for value in boxes_in(picture_at(layer, position))
    )
    listed = segments_in(segmentation, sorted({value for value, *_ in drawn}))
    numbers = {index if number is None else number: count for count, (index, number) in enumerate(listed, 1)}
    drawn.sort(key=lambda each: numbers[each[0]])
    size = picture_at(segmentation.layers[0], 0).size
    if len(listed) > MOST_SEGMENTS or len(drawn) > min(MAX_FRAMES, 8 * MAX_VALUES // size):
        cause = f"its mask would need {len(drawn):,} frames in a DICOM SEG, more than can be read back"
        raise InputError(source, cause, "Choose another --format, such as slicer")
    labels = class_labels(segmentation)
    described = [(labels[index], number) for index, number in listed] or [(Label(IGNORED), None)]
    with refusing_damage(source):
        frames, grid = arrange(source, frames_at(source))
        # A SEG needs a frame, even if it is empty.
        shown = [(numbers[value], page) for value, page, _ in drawn] or [(1, 0)]
        made = _header(source, frames, shown)
    made.SegmentSequence = [_describe(count, *each) for count, each in enumerate(described, 1)]
    made.SegmentsOverlap = "YES" if len(segmentation.layers) > 1 and segmentation.has_overlaps else "NO"
    if grid:
        origins = np.ravel([frame.origin for frame in frames if frame.origin is not None])
        made.private_block(*PRIVATE_BLOCK, create=True).add_new(
            ORIGINS, "OB", " ".join(map(str, origins)).encode()
        )

    def packed() -> Iterator[bytes]:
        for start in range(0, len(drawn), 8):  # frames are not padded, and eight end on a whole byte
            planes = [
                picture_at(segmentation.layers[at], positions[page]) == value
                for value, page, at in drawn[start : start + 8]
            ]
            yield np.packbits(planes, bitorder="little").tobytes()

    made.PixelData = b"".join(packed()) or bytes(-(-size // 8))
    made.save_as(target)


def _header(source: Path, frames: list[Frame], shown: list[tuple[int, int]]) -> Dataset:
    """With a frame for each (segment number, page).

    highdicom takes overlaps only as a whole volume for each segment. So it is given one, with a pixel on each
    page, and its frames are then repeated.
    """
    first = frames[0].header
    # These go round highdicom, which refuses or quotes in a warning whatever it finds oddly formed.
    personal = personal_details(first)
    is_one_file = frames[0].path == frames[-1].path
    pixels = np.zeros((len(frames), *frames[0].size[::-1]), np.uint8)
    pixels[[frames[page].index if is_one_file else page for _, page in shown], 0, 0] = 1
    made = highdicom.seg.Segmentation(
        source_images=source_headers(source, frames),
        pixel_array=pixels,
        segmentation_type="BINARY",
        segment_descriptions=[highdicom.seg.SegmentDescription(1, "all", TISSUE, TISSUE, "MANUAL")],
        series_instance_uid=uid.generate_uid(),
        series_number=900,
        sop_instance_uid=uid.generate_uid(),
        instance_number=1,
        manufacturer="nestseg",
        manufacturer_model_name="nestseg",
        software_versions=__version__,
        device_serial_number="none",
        series_description="nestseg segmentation",
        specific_character_set="ISO_IR 192",
    )
    made.SharedFunctionalGroupsSequence[0].pop("SegmentIdentificationSequence", None)
    templates = {}
    for groups in made.PerFrameFunctionalGroupsSequence:
        image = groups.DerivationImageSequence[0].SourceImageSequence[0]
        templates[image.ReferencedSOPInstanceUID, int(image.get("ReferencedFrameNumber", 1)) - 1] = groups
    made.PerFrameFunctionalGroupsSequence = [
        _of_segment(templates[frames[page].header.SOPInstanceUID, frames[page].index], number)
        for number, page in shown
    ]
    if frames[0].origin is None:
        made.PatientOrientation = first.get("PatientOrientation", "")
    if made.get("PatientIdentityRemoved") == "YES" and not made.get("DeidentificationMethod"):
        made.DeidentificationMethod = "Not stated"
    made.NumberOfFrames = len(shown)
    for element in personal:
        made.add(element)
    return made


def _of_segment(template: Dataset, number: int) -> Dataset:
    indices = np.ravel(template.FrameContentSequence[0].DimensionIndexValues).tolist()
    own = dataset(
        FrameContentSequence=[dataset(DimensionIndexValues=[number, *indices[1:]])],
        SegmentIdentificationSequence=[dataset(ReferencedSegmentNumber=number)],
    )
    return Dataset({element.tag: element for element in (*template, *own)})


def _describe(count: int, label: Label, number: int | None) -> Dataset:
    name, note = name_and_note(label, number)
    described = dataset(
        SegmentNumber=count,
        SegmentLabel=name,
        SegmentDescription=note,
        RecommendedDisplayCIELabValue=list(
            highdicom.color.CIELabColor.from_rgb(*label.colour or (0, 0, 0)).value
        ),
        SegmentAlgorithmType="AUTOMATIC",
        SegmentAlgorithmName="nestseg",
        SegmentationAlgorithmIdentificationSequence=highdicom.AlgorithmIdentificationSequence(
            "nestseg", ARTIFICIAL_INTELLIGENCE, __version__
        ),
    )
    for code in (NO_CODE, label.code or ""):
        add_code(described, TYPE, code)
    return described
