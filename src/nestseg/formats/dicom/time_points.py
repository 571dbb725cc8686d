"""Which frames of a DICOM scan were taken at which time, and which differ in something else."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nestseg.errors import InputError
from nestseg.formats.dicom.frames import Frame
from nestseg.formats.dicom.geometry import SAME_PLACE, heights

# Attributes, each with its functional group. Times that are milliseconds come with a factor to seconds.
TIMES = {
    ("CardiacSynchronizationSequence", "NominalCardiacTriggerDelayTime"): 1e-3,
    ("FrameContentSequence", "TemporalPositionIndex"): 0,
    ("", "FrameReferenceTime"): 1e-3,
    ("", "TemporalPositionIdentifier"): 0,
    ("", "TriggerTime"): 1e-3,
    ("", "TimeSlotVector"): 0,
    ("CardiacSynchronizationSequence", "NominalPercentageOfCardiacPhase"): 0,
    ("RespiratorySynchronizationSequence", "NominalPercentageOfRespiratoryPhase"): 0,
}
CLOCKS = (
    ("FrameContentSequence", "FrameAcquisitionDateTime"),
    ("", "AcquisitionDate"),
    ("", "AcquisitionTime"),
)
CONTRASTS = {
    ("", "EchoTime"): "echoes",
    ("MREchoSequence", "EffectiveEchoTime"): "echoes",
    ("MRDiffusionSequence", "DiffusionBValue"): "diffusion weightings",
    ("", "SequenceName"): "sequences",
    ("", "InversionTime"): "inversion times",
    ("", "FlipAngle"): "flip angles",
    ("MRImageFrameTypeSequence", "ComplexImageComponent"): "complex components",
    ("", "ImageType"): "kinds of image",
    ("", "KVP"): "tube voltages",
    ("", "EnergyWindowVector"): "energy windows",
    ("", "DetectorVector"): "detectors' views",
    ("", "AngularViewVector"): "projections",
}
CINE_FIELDS = ("FrameTime", "FrameTimeVector", "CineRate", "TimeSliceVector")
CINE_MODALITIES = ("XA", "RF", "US", "ES")


def time_points(path: Path, frames: list[Frame]) -> tuple[list[list[Frame]], float | None]:
    """The frames of each time point, in order of time, and the seconds between them if they are even."""
    along = heights(path, frames) if len(frames) > 1 else None
    places = [frames] if along is None else _by_place(frames, along)
    if max(map(len, places)) == 1 or (along is not None and any(map(_lie_side_by_side, places))):
        return [frames], None
    for key, kind in CONTRASTS.items():
        if any(len({str(_value(frame, key)) for frame in place}) > 1 for place in places):
            raise InputError(path, f"has several {kind} at one position", "Export one of them alone")
    for key, unit in TIMES.items():
        if moments := _moments(
            places, [[_value(frame, key) for frame in place] for place in places], along is None
        ):
            times = np.array([float(_value(moment[0], key)) for moment in moments])
            return moments, _even_step(np.diff(times) * unit)
    header = frames[0].header
    is_cine = any(map(header.get, CINE_FIELDS)) or (
        header.get("Modality") in CINE_MODALITIES and not frames[0].stated_step
    )
    if len(places) == 1 and is_cine:
        steps = np.ravel(header.get("FrameTime") or np.ravel(header.get("FrameTimeVector") or 0)[1:])
        return [[frame] for frame in frames], _even_step(steps.astype(float) / 1000)
    # Frames with no position of their own are the pages of a stack.
    if along is None or (len(places) == 1 and "PerFrameFunctionalGroupsSequence" not in header):
        return [frames], None
    clocks = [
        ["".join(str(_value(frame, key) or "") for key in CLOCKS) for frame in place] for place in places
    ]
    if moments := _moments(places, clocks, may_repeat=False):
        return moments, None
    raise InputError(
        path,
        "has several images at one position, which are not the same time points at every position",
        "Export one phase alone, or copy the missing images",
    )


def _by_place(frames: list[Frame], along: np.ndarray) -> list[list[Frame]]:
    order = along.argsort(kind="stable")
    starts = np.flatnonzero(np.diff(along[order]) > SAME_PLACE) + 1
    return [[frames[index] for index in sorted(group)] for group in np.split(order, starts)]


def _lie_side_by_side(frames: list[Frame]) -> bool:
    return bool(np.ptp(np.array([frame.origin for frame in frames]), axis=0).max() > 0.1)


def _value(frame: Frame, key: tuple[str, str]) -> Any:
    value = frame.get(*key) if key[0] else frame.header.get(key[1])
    return value[frame.index] if key[1].endswith("Vector") and isinstance(value, Sequence) else value


def _moments(places: list[list[Frame]], times: list[list[Any]], may_repeat: bool) -> list[list[Frame]]:
    """The frames by the rank of their time within their place. Only frames without a place may share one."""
    if any(time in (None, "") for each in times for time in each):
        return []
    moments: dict[int, list[Frame]] = {}
    for place, own in zip(places, times, strict=True):
        ranks = np.unique(own, return_inverse=True)[1].tolist()
        if len(set(ranks)) < len(place) and not may_repeat:
            return []
        for rank, frame in zip(ranks, place, strict=True):
            moments.setdefault(rank, []).append(frame)
    is_whole = len(moments) > 1 and len(set(map(len, moments.values()))) == 1
    return [moments[rank] for rank in sorted(moments)] if is_whole else []


def _even_step(steps: np.ndarray) -> float | None:
    return float(steps.mean()) if len(steps) and np.ptp(steps) < 0.1 * steps.mean() else None
