"""DICOM: single images, cines, series and SEG objects."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from nestseg.formats.dicom import seg_reading
from nestseg.formats.dicom.frames import Frame, is_segmentation
from nestseg.formats.dicom.geometry import Grid, arrange, lay_out
from nestseg.formats.dicom.pixels import decode, padding_value
from nestseg.formats.dicom.series import frames_at, holds_volume
from nestseg.formats.names import dicom_files
from nestseg.scans.orientation import is_sheared, without_shear
from nestseg.scans.scan import Plane, Scan, from_frames, placed
from nestseg.scans.values import gather


def read(path: Path, as_mask: bool) -> Scan:
    frames = frames_at(path)
    first = frames[0]
    if is_segmentation(first.header):
        return replace(seg_reading.read(frames), patient=first.patient)
    frames, grid = arrange(path, frames)
    if grid:
        scan = _volume(frames, grid, as_mask)
    else:
        scan = from_frames(
            gather(decode(frames, as_mask), len(frames)), first.pixel_spacing, first.stated_step
        )
        scan = replace(scan, plane=_plane(first) if len(frames) == 1 else None)
    return replace(
        scan,
        patient=first.patient,
        lossy=first.is_lossy,
        modality=str(first.header.get("Modality") or "") or None,
        padding=None if as_mask else padding_value(first),
    )


def _plane(frame: Frame) -> Plane | None:
    """Where a lone slice lies. Radiographs are sometimes given a position, with directions of zero."""
    if frame.origin is None or frame.directions is None or not np.cross(*frame.directions).any():
        return None
    return Plane(lay_out(frame.path, frame, frame.origin[None]).affine, (1, 0, 2))


def is_volume(path: Path) -> bool:
    return (path.is_dir() and holds_volume(dicom_files(path))) or len(frames_at(path)) > 1


def is_cine(path: Path) -> bool:
    """Whether a file has several frames and no place in the patient."""
    frames = frames_at(path) if path.is_file() else []
    return len(frames) > 1 and frames[0].origin is None


def _volume(frames: list[Frame], grid: Grid, as_mask: bool) -> Scan:
    slices = decode(frames, as_mask)
    if not grid.is_even:
        slices = grid.resample(slices, nearest=as_mask)
    array = gather(slices, grid.count).swapaxes(0, 2)
    return replace(
        placed(array, grid.affine, 3 if frames[0].pixel_spacing else 0),
        slice_positions=None if grid.is_even else grid.positions,
        other_affines=(without_shear(grid.affine),) if is_sheared(grid.affine) else (),
    )
