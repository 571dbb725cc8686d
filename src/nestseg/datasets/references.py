"""DICOM as archives export it, where names say nothing and each SEG refers to its series."""

from collections import defaultdict
from pathlib import Path

from nestseg.datasets.folders import contents
from nestseg.datasets.listing import Entry, Listing
from nestseg.errors import InputError
from nestseg.scans import find_scans
from nestseg.scans.names import format_module, format_of
from nestseg.scans.sources import MAX_DEPTH


def pair_by_reference(folder: Path) -> Listing | None:
    """None where the folder holds no SEG or no image. Cases are named as `predict` names them."""
    segs = defaultdict(list)
    for file in _dicom_below(folder, MAX_DEPTH):
        for series in format_module("dicom.series").labelled_series(file):
            segs[series].append(file)
    try:
        sources = find_scans([folder]) if segs else []
    except InputError:  # SEGs alone, as references for `evaluate` may be
        return None
    if not sources:
        return None
    listing = Listing()
    labelled_studies, unlabelled = set(), []
    for source in sources:
        if format_of(path := source.paths[0]) != "dicom":
            continue
        try:
            study, series = format_module("dicom.series").identify(path)
        except InputError as error:
            listing.problems.append(error)
            continue
        if not (masks := segs[series]):
            unlabelled.append((study, path))
            continue
        labelled_studies.add(study)
        if len(masks) > 1:
            listing.refuse(path, f"has more than one SEG: {masks[0]} and {masks[1]}", "Keep only one of them")
        else:
            listing.entries.append(Entry(source.name, (path,), tuple(masks)))
    for study, path in unlabelled:
        if study in labelled_studies:
            listing.notes.append(f"{path} is not used, as its study's SEG labels another series.")
        else:
            listing.refuse(path, "has no SEG that refers to it", "Add one, or remove the series")
    return listing


def _dicom_below(folder: Path, depth: int) -> list[Path]:
    files, folders = contents(folder)
    below = [file for sub in folders for file in _dicom_below(sub, depth - 1)] if depth else []
    return [file for file in files if format_of(file) == "dicom"] + below
