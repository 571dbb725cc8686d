"""Labels to a DICOM SEG that refers to the source images."""

from collections.abc import Sequence
from copy import copy
from pathlib import Path

import highdicom
import numpy as np
from pydicom import Dataset, uid

from nestseg.formats.dicom.geometry import arrange
from nestseg.formats.dicom.referring import PERSONAL, source_headers
from nestseg.formats.dicom.seg_reading import BACKGROUND, ORIGINS, PRIVATE_BLOCK, VALUE_NOTE
from nestseg.formats.dicom.series import frames_at
from nestseg.labels.classes import MaskClass, class_colours
from nestseg.scans.damage import refusing_damage
from nestseg.scans.scan import Scan
from nestseg.version import __version__

TISSUE = highdicom.sr.CodedConcept("85756007", "SCT", "Tissue")
ARTIFICIAL_INTELLIGENCE = highdicom.sr.CodedConcept("123110", "DCM", "Artificial Intelligence")


def write(target: Path, labels: np.ndarray, like: Scan, classes: Sequence[MaskClass]) -> None:
    assert like.source is not None
    with refusing_damage(like.source):
        segmentation = _build(like.source, labels.T if like.is_volume else labels[None], classes)
    segmentation.save_as(target)


def _build(source: Path, planes: np.ndarray, classes: Sequence[MaskClass]) -> Dataset:
    frames, grid = arrange(source, frames_at(source))
    # Only the slices that the scanner acquired can be referred to.
    indices = np.rint(grid.positions).astype(int) if grid else np.arange(len(frames))
    if frames[0].path == frames[-1].path:
        indices = indices[np.argsort([frame.index for frame in frames])]
    first = frames[0].header
    first.decode()
    # These go round highdicom, which refuses or quotes in a warning whatever it finds oddly formed.
    personal = [copy(first[keyword]) for keyword in PERSONAL if first.get(keyword)]
    pixels = np.ascontiguousarray(planes[indices])
    # A SEG needs a frame, and highdicom would give an empty one every frame of every segment.
    if is_empty := not pixels.any():
        pixels[0, 0, 0] = 1
    colours = class_colours(classes)
    background = classes[0].value if all(isinstance(entry.value, int) for entry in classes) else 0
    segmentation = highdicom.seg.Segmentation(
        source_images=source_headers(source, frames),
        pixel_array=pixels,
        segmentation_type="BINARY",
        segment_descriptions=[
            _describe(n, classes[n], colours[n], background) for n in range(1, len(classes))
        ],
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
    if is_empty:
        segmentation.PixelData = bytes(len(segmentation.PixelData))
    block = segmentation.private_block(*PRIVATE_BLOCK, create=True)
    block.add_new(BACKGROUND, "OB", str(background).encode())
    if grid:
        origins = np.ravel([frame.origin for frame in frames if frame.origin is not None])
        block.add_new(ORIGINS, "OB", " ".join(map(str, origins)).encode())
    for element in personal:
        segmentation.add(element)
    return segmentation


def _describe(
    number: int, entry: MaskClass, colour: tuple[int, int, int], background: object
) -> highdicom.seg.SegmentDescription:
    description = highdicom.seg.SegmentDescription(
        segment_number=number,
        segment_label=" ".join(entry.title.replace("\\", "/").split())[:64],
        display_color=highdicom.color.CIELabColor.from_rgb(*colour),
        segmented_property_category=TISSUE,
        segmented_property_type=TISSUE,
        algorithm_type="AUTOMATIC",
        algorithm_identification=highdicom.AlgorithmIdentificationSequence(
            "nestseg", ARTIFICIAL_INTELLIGENCE, __version__
        ),
    )
    if isinstance(entry.value, int):
        description.SegmentDescription = f"{VALUE_NOTE}{entry.value or background}"
    return description
