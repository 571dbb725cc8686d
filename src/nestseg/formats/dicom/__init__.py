"""DICOM: single images, cines, series and SEG objects."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

import numpy as np

from nestseg.formats.dicom import seg_reading
from nestseg.formats.dicom.frames import Frame, check_layout, is_segmentation
from nestseg.formats.dicom.geometry import Grid, arrange, lay_out
from nestseg.formats.dicom.pixels import decode, padding_value
from nestseg.formats.dicom.series import frames_at, holds_volume
from nestseg.formats.dicom.time_points import time_points
from nestseg.formats.names import dicom_files
from nestseg.scans.orientation import is_sheared, without_shear
from nestseg.scans.scan import Plane, Scan, from_pages, placed
from nestseg.scans.values import check_size, gather


def read(path: Path, as_mask: bool) -> Scan:
    frames = frames_at(path)
    first = frames[0]
    if is_segmentation(first.header):
        return replace(
            seg_reading.read(frames), patient=first.patient, frame_of_reference=first.frame_of_reference
        )
    check_layout(first)
    moments, interval = time_points(path, frames)
    arranged = [arrange(path, moment) for moment in moments]
    slices = decode([frame for moment, _ in arranged for frame in moment], as_mask)
    if grid := arranged[0][1]:
        check_size(path, (*first.size, grid.count, len(moments)), first.header.get("SamplesPerPixel") or 1)
        scan = _volume(arranged[0][0], slices, grid, len(moments), as_mask)
    else:
        pages = gather(slices, len(frames))
        pages = pages.reshape(len(moments), -1, *pages.shape[1:])
        scan = from_pages(pages, first.pixel_spacing, first.stated_step, interval)
        scan = replace(scan, plane=_plane(first) if len(frames) == 1 else None)
    return replace(
        scan,
        frame_interval=interval,
        frame_of_reference=first.frame_of_reference,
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


def _volume(frames: list[Frame], slices: Iterator[np.ndarray], grid: Grid, times: int, as_mask: bool) -> Scan:
    if not grid.is_even:
        volumes = (islice(slices, len(grid.positions)) for _ in range(times))
        filled = chain.from_iterable(grid.resample(volume, nearest=as_mask) for volume in volumes)
    pages = gather(slices if grid.is_even else filled, times * grid.count)
    array = from_pages(pages.reshape(times, -1, *pages.shape[1:]), None, None, None).array
    numbers = [(int(each.header.get("InstanceNumber") or 0), each.path.name, each.index) for each in frames]
    return replace(
        placed(array, grid.affine, 3 if frames[0].pixel_spacing else 0, has_time=times > 1),
        page_order=np.array(sorted(range(len(frames)), key=numbers.__getitem__)),
        slice_positions=None if grid.is_even else grid.positions,
        other_affines=(without_shear(grid.affine),) if is_sheared(grid.affine) else (),
    )
