"""What DICOM headers say about each frame, wherever they keep it."""

import hashlib
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom import Dataset, uid

from nestseg.errors import InputError
from nestseg.scans.damage import DamageError
from nestseg.scans.values import check_size

PLACEHOLDER_ID = re.compile(
    r"(anon(ym(ous|i[sz]ed|e)?)?|deidentified|removed|redacted|unknown|none|null|na|no|dummy|test|default)?"
    r"(patient)?(id)?|0+|x+|123456?"
)
MAX_FRAMES = 200_000
CENTIMETRES = 3  # among the codes for an ultrasound region's units
BEST_DEFLATION, FRAGMENT_HEADER = 1032, 8
LOSSY_SYNTAXES = (
    uid.JPEGBaseline8Bit,
    uid.JPEGExtended12Bit,
    uid.JPEGLSNearLossless,
    uid.JPEG2000,
    uid.HTJ2K,
)


def read_header(path: Path, with_pixels: bool = False) -> Dataset:
    header = pydicom.dcmread(path, stop_before_pixels=not with_pixels, force=True)
    if not header.file_meta.get("TransferSyntaxUID"):
        is_implicit = header.original_encoding[0]
        syntax = uid.ImplicitVRLittleEndian if is_implicit else uid.ExplicitVRLittleEndian
        header.file_meta.TransferSyntaxUID = syntax
    return header


def frame_count(header: Dataset) -> int:
    return int(header.get("NumberOfFrames") or 1)


def is_segmentation(header: Dataset) -> bool:
    return "SegmentSequence" in header


@dataclass(eq=False)
class Frame:
    """One picture in a DICOM file."""

    path: Path
    header: Dataset
    index: int = 0

    def groups(self, name: str) -> list[Any]:
        """The sequences of that name: the frame's own, the shared one, and the top level's."""
        own = self.header.get("PerFrameFunctionalGroupsSequence")
        shared = self.header.get("SharedFunctionalGroupsSequence")
        holders = (own and own[self.index], shared and shared[0], self.header)
        return [holder.get(name) for holder in holders if holder and holder.get(name)]

    def get(self, group: str, keyword: str) -> Any:
        """An attribute from a functional `group`, or else from the top level."""
        for items in self.groups(group):
            if keyword in items[0]:
                return items[0].get(keyword)
        if self._is_tomogram and self.header.DetectorInformationSequence[0].get(keyword):
            return self.header.DetectorInformationSequence[0].get(keyword)
        return self.header.get(keyword)

    @property
    def size(self) -> tuple[int, int]:
        """Columns and rows."""
        return self.header.Columns, self.header.Rows

    @cached_property
    def origin(self) -> np.ndarray | None:
        """The first pixel in LPS millimetres, if the frame has a place in the patient."""
        position = self.get("PlanePositionSequence", "ImagePositionPatient")
        if not position or self.directions is None:
            return None
        return np.array(position, float) + self._offset * np.cross(*self.directions)

    @property
    def _offset(self) -> float:
        """SPECT and dose grids state one position, and how far along the normal each frame lies from it."""
        header = self.header
        if offsets := header.get("GridFrameOffsetVector"):
            offsets = np.ravel(offsets) if frame_count(header) == 1 else offsets
            return float(offsets[self.index]) - float(offsets[0])
        if not self._is_tomogram:
            return 0.0
        number = header.SliceVector[self.index] if self.index and "SliceVector" in header else self.index + 1
        return (number - 1) * float(header.get("SpacingBetweenSlices") or self.thickness)

    @cached_property
    def _is_tomogram(self) -> bool:
        """Other nuclear images are views from a detector, in no place."""
        is_reconstructed = any(str(word).startswith("RECON") for word in self.header.get("ImageType") or ())
        return is_reconstructed and bool(self.header.get("DetectorInformationSequence"))

    @cached_property
    def directions(self) -> np.ndarray | None:
        """Unit steps along a row and down a column, 2×3."""
        cosines = self.get("PlaneOrientationSequence", "ImageOrientationPatient")
        return np.array(cosines, float).reshape(2, 3) if cosines else None

    @cached_property
    def pixel_spacing(self) -> tuple[float, float] | None:
        stated = self.get("PixelMeasuresSequence", "PixelSpacing")
        detector = self.get("FramePixelDataPropertiesSequence", "ImagerPixelSpacing")
        if detector and (not stated or stated == detector):  # then it is not yet the size in the patient
            stated = [
                size / (self.header.get("EstimatedRadiographicMagnificationFactor") or 1) for size in detector
            ]
        spacing = (
            stated
            or self.header.get("ImagePlanePixelSpacing")
            or self.header.get("NominalScannedPixelSpacing")
            or _ultrasound_spacing(self.header)
        )
        return (float(spacing[0]), float(spacing[1])) if spacing and min(spacing) > 0 else None

    @property
    def thickness(self) -> float:
        return abs(float(self.get("PixelMeasuresSequence", "SliceThickness") or 0))

    @property
    def stated_step(self) -> float:
        """The step that the header claims, or 0. True positions overrule it."""
        return abs(float(self.get("PixelMeasuresSequence", "SpacingBetweenSlices") or 0)) or self.thickness

    @property
    def slice_step(self) -> float:
        return self.stated_step or 1

    @property
    def is_lossy(self) -> bool:
        was_lossy = self.header.get("LossyImageCompression") == "01"
        return was_lossy or self.header.file_meta.TransferSyntaxUID in LOSSY_SYNTAXES

    @property
    def frame_of_reference(self) -> str | None:
        return str(self.header.get("FrameOfReferenceUID") or "") or None

    @property
    def patient(self) -> str | None:
        """A digest of the ID. Without one, the slices of a series are still known to be one patient's."""
        identifier = str(self.header.get("PatientID") or "").strip()
        if PLACEHOLDER_ID.fullmatch(re.sub(r"[\W_]", "", identifier.lower())):
            identifier = "" if self.origin is None else str(self.header.get("SeriesInstanceUID") or "")
        return hashlib.sha256(identifier.encode(errors="replace")).hexdigest()[:16] if identifier else None


def check_layout(frame: Frame) -> None:
    """Refuse frames that are not each one picture."""
    if "MOSAIC" in (frame.header.get("ImageType") or ()):
        cause = "is a Siemens mosaic, with the slices of a volume side by side in one picture"
        raise InputError(frame.path, cause, "Convert it to NIfTI, with dcm2niix for example")
    if "TotalPixelMatrixColumns" in frame.header and frame_count(frame.header) > 1:
        raise InputError(frame.path, "holds the tiles of a whole slide", "Export a region of it as TIFF")


def _ultrasound_spacing(header: Dataset) -> tuple[float, float] | None:
    """That of the regions which show tissue, if they agree. Others plot speed or depth against time."""
    spacings = [
        (10 * abs(region.get("PhysicalDeltaY") or 0), 10 * abs(region.get("PhysicalDeltaX") or 0))
        for region in header.get("SequenceOfUltrasoundRegions") or ()
        if region.get("PhysicalUnitsXDirection") == region.get("PhysicalUnitsYDirection") == CENTIMETRES
    ]
    return spacings[0] if spacings and np.allclose(spacings, spacings[0], 1e-3, 0) else None


def frames_in(path: Path, header: Dataset) -> list[Frame]:
    count, samples = frame_count(header), header.get("SamplesPerPixel") or 1
    # A SEG has a frame for each segment on each slice, at one bit a pixel.
    planes = -(-count // 8) if header.get("BitsAllocated") == 1 else count
    check_size(path, (header.Columns, header.Rows, planes), samples)
    if count > MAX_FRAMES:
        raise DamageError(f"it claims {count:,} frames, past the limit of {MAX_FRAMES:,}")
    if count > 1 and count * _least_bytes(header) > path.stat().st_size:
        raise DamageError(f"it is too small for the {count:,} frames that it claims")
    return [Frame(path, header, index) for index in range(count)]


def _least_bytes(header: Dataset) -> float:
    """What one frame takes at the very least."""
    syntax, size = header.file_meta.TransferSyntaxUID, header.Rows * header.Columns * header.BitsAllocated / 8
    if syntax in uid.UncompressedTransferSyntaxes:
        return size / BEST_DEFLATION if syntax.is_deflated else size
    return FRAGMENT_HEADER
