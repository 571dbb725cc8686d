"""A DICOM file to a `StructureSet`."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset
from pydicom.dataelem import RawDataElement

from nestseg.formats.dicom.describing import code_in, note_in
from nestseg.formats.dicom.frames import read_header
from nestseg.formats.rtstruct.structure_set import StructureSet
from nestseg.labels.legend import Label, name_of
from nestseg.outlines.drawing import Outlines
from nestseg.outlines.limits import check_limit
from nestseg.outlines.outline import Outline, colour_of, left_out
from nestseg.outlines.rasterising import FARTHEST
from nestseg.scans.damage import DamageError

TYPE = "RTROIIdentificationCodeSequence"
UNDEFINED_LENGTH = 0xFFFFFFFF


def read(path: Path) -> Outlines:
    check_limit(path, path.read_bytes().count(b"\\") / 3, "points")
    header = read_header(path)
    _check_whole(header)
    drawn = defaultdict(list)
    for item in header.ROIContourSequence:
        drawn[int(item.ReferencedROINumber)].append(item)
    observations = header.get("RTROIObservationsSequence") or ()
    codes = {each.get("ReferencedROINumber"): code_in(each, TYPE) for each in observations}
    outlines: list[Outline] = []
    contours, xor, others = [], set(), []
    for roi in header.StructureSetROISequence:
        items = drawn[int(roi.ROINumber)]
        name = name_of(_text(roi.get("ROIName"))) or f"ROI {roi.ROINumber}"
        note = note_in(_text(roi.get("ROIDescription")))
        every = [contour for item in items for contour in item.get("ContourSequence") or ()]
        kinds = [str(contour.ContourGeometricType).upper() for contour in every]
        rings = [_ring(each) for each, kind in zip(every, kinds, strict=True) if kind.startswith("CLOSED")]
        open_kinds = {
            "point" if kind == "POINT" else "line" for kind in kinds if not kind.startswith("CLOSED")
        }
        others += [left_out(name, kind) for kind in sorted(open_kinds)]
        if not any(len(ring) > 2 for ring in rings) and not note:
            others += [] if open_kinds else [left_out(name, "no area" if rings else "no contours")]
            continue
        if "CLOSEDPLANAR_XOR" in kinds:
            xor.add(len(outlines))
        colour = colour_of(list(items[0].get("ROIDisplayColor") or ())) if items else None
        outlines.append(Outline(Label(name, colour, code=codes.get(roi.ROINumber), note=note)))
        contours.append(tuple(ring for ring in rings if len(ring)))
    return StructureSet(
        path,
        "rtstruct",
        tuple(outlines),
        tuple(others),
        are_objects=any("&object=" in (outline.label.note or "") for outline in outlines),
        contours=tuple(contours),
        xor=frozenset(xor),
        **_references(header),
    )


def _references(header: Dataset) -> dict[str, Any]:
    """The UIDs of what it was drawn on."""

    def below(items: Any, keyword: str) -> list[Dataset]:
        return [each for item in items for each in item.get(keyword) or ()]

    def uids(items: Any, keyword: str) -> list[str]:
        return [str(item.get(keyword)) for item in items if item.get(keyword)]

    spaces = below([header], "ReferencedFrameOfReferenceSequence")
    series = below(below(spaces, "RTReferencedStudySequence"), "RTReferencedSeriesSequence")
    space_uids = uids(header.StructureSetROISequence, "ReferencedFrameOfReferenceUID")
    return {
        "series": next(iter(uids(series, "SeriesInstanceUID")), None),
        "frame_of_reference": next(iter(space_uids or uids(spaces, "FrameOfReferenceUID")), None),
        "slices": frozenset(uids(below(series, "ContourImageSequence"), "ReferencedSOPInstanceUID")),
    }


def _check_whole(header: Dataset) -> None:
    """pydicom gives what is left of a file that was cut short."""
    elements = [header.get_item(tag) for tag in header.keys()]  # noqa: SIM118 (iterating converts them)
    is_cut = any(
        isinstance(each, RawDataElement) and len(each.value or b"") < each.length != UNDEFINED_LENGTH
        for each in elements
    )
    if is_cut or "ROIContourSequence" not in header:
        raise DamageError("it ends early")


def _ring(contour: Dataset) -> np.ndarray:
    # From the bytes, because pydicom would make an object of every number.
    element = contour.get_item("ContourData")
    text = (element.value if element else None) or b""
    numbers = np.array(text.rstrip(b"\0 ").split(b"\\") if text else [], float)
    stated = int(contour.get("NumberOfContourPoints") or 0)
    if len(numbers) % 3 or len(numbers) < 3 * stated or not (np.abs(numbers) < FARTHEST).all():
        raise DamageError("a contour's points are incomplete")
    return numbers.reshape(-1, 3)


def _text(value: Any) -> str:
    """A backslash parts a DICOM text into several."""
    return (value if isinstance(value, str) else "\\".join(value or ())).strip()
