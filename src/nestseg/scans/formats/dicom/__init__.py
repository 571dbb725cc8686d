"""DICOM: single images, cines, series and SEG objects."""

from dataclasses import replace
from pathlib import Path

from nestseg.scans.formats.dicom import seg_reading
from nestseg.scans.formats.dicom.frames import Frame, is_segmentation
from nestseg.scans.formats.dicom.geometry import Grid, arrange
from nestseg.scans.formats.dicom.pixels import decode
from nestseg.scans.formats.dicom.series import frames_at, holds_volume
from nestseg.scans.names import dicom_files
from nestseg.scans.scan import Scan, stack_affine
from nestseg.scans.values import gather


def read(path: Path, as_mask: bool) -> Scan:
    frames = frames_at(path)
    first = frames[0]
    if is_segmentation(first.header):
        return replace(seg_reading.read(frames), patient=first.patient)
    frames, grid = arrange(path, frames)
    if grid:
        scan = _volume(frames, grid, as_mask)
    elif len(frames) == 1:
        scan = Scan(next(decode(frames, as_mask)), pixel_spacing=first.pixel_spacing)
    else:
        array = gather(decode(frames, as_mask), len(frames)).swapaxes(0, 2)
        scan = Scan(array, stack_affine(first.pixel_spacing, first.slice_step), is_stack=True)
    return replace(scan, patient=first.patient, lossy=first.is_lossy)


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
    return Scan(array, grid.affine, slice_positions=None if grid.is_even else grid.positions)
