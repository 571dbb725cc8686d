"""DICOM's whole slides, which have a file for each level."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from nestseg.errors import InputError
from nestseg.formats.dicom.frames import Frame, read_header
from nestseg.formats.names import dicom_files, is_dicom_slide
from nestseg.formats.slides import missing_extra
from nestseg.scans.damage import DamageError
from nestseg.scans.slide import Level, Slide


def slide(path: Path) -> Slide | None:
    """From the folder of a series, or from any one of its files."""
    files = dicom_files(path) if path.is_dir() else [path]
    if not any(map(is_dicom_slide, files)):
        return None
    headers = {f: read_header(f) for f in dicom_files(files[0].parent) if is_dicom_slide(f)}
    series = {headers[file].get("SeriesInstanceUID") for file in files if file in headers}
    if len(series) > 1:
        raise InputError(path, f"holds {len(series)} DICOM slides", "Give each a folder of its own")
    own = [
        file
        for file, header in headers.items()
        if header.get("SeriesInstanceUID") in series and "VOLUME" in header.get("ImageType", ())
    ]
    if not own:
        raise InputError(path, "holds only a slide's label or overview", "Give the folder of the whole slide")
    try:
        from wsidicom import WsiDicom
    except ModuleNotFoundError as error:
        raise missing_extra(path, error) from error
    opened, header = WsiDicom.open(own), headers[own[0]]
    if opened.size.width < max(headers[file].TotalPixelMatrixColumns for file in own):
        raise DamageError("its finest level is not whole")
    paths, spacing = sorted(opened.levels[0].optical_paths), opened.pixel_spacing
    levels = [
        Level((1, each.size.height, each.size.width), partial(_read, opened, each.level, paths))
        for each in opened.levels
    ]
    names = tuple(paths) if len(paths) > 1 and header.SamplesPerPixel == 1 else ()
    channels, patient = len(paths) * header.SamplesPerPixel, Frame(own[0], header).patient
    return Slide(path, levels, channels, (spacing.height, spacing.width), None, names, patient)


def _read(opened: Any, level: int, paths: list[str], _: slice, rows: slice, columns: slice) -> np.ndarray:
    corner, size = (columns.start, rows.start), (columns.stop - columns.start, rows.stop - rows.start)
    return np.dstack([opened.read_region(corner, level, size, path=p, as_array=True) for p in paths])[None]
