"""Masks that say which images they are for: COCO by file names, a DICOM SEG or structure set by UIDs."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path, PurePosixPath

from nestseg.datasets.layouts.listing import CaseFiles, Listing, some, split_in
from nestseg.datasets.options import folded
from nestseg.errors import InputError
from nestseg.formats import ScanSource, is_outline_file, read_outlines
from nestseg.formats.names import format_of
from nestseg.outlines import Outlines


def is_coco(path: Path) -> bool:
    """Or any other file that lists the outlines of many pictures."""
    is_json = path.suffix.lower() == ".json" and is_outline_file(path)
    return is_json and all(outlines.lists_images for outlines in read_outlines(path))


def pair_coco(files: Sequence[Path], sources: Sequence[ScanSource], listing: Listing) -> list[CaseFiles]:
    """A case for each picture that the files list."""
    by_name = defaultdict(list)
    for source in sources:
        by_name[folded(source.paths[0].name)].append(source)
    cases: dict[ScanSource, CaseFiles] = {}
    for file in files:
        absent, split = [], split_in(file.stem) or split_in(file.parent.name)
        for at, outlines in enumerate(read_outlines(file)):
            named = PurePosixPath(outlines.image or "")
            if not (found := _nearest(by_name[folded(named.name)], named, file, split)):
                absent.append(named.name)
            elif len(found) > 1:
                cause = f"lists {named}, which could be {found[0].paths[0]} or {found[1].paths[0]}"
                listing.refuse(file, cause, "Move one of them away")
            elif other := cases.get(source := found[0]):
                cause = f"is listed twice, in {other.masks[0].name} and in {file.name}"
                listing.refuse(source.paths[0], cause, "Give the COCO file that is meant as the data")
            else:
                cases[source] = CaseFiles(source.name, source.paths, (file,), split=split, coco_image=at)
        if absent:
            listing.refuse(file, f"lists pictures that are not there: {some(absent)}", "Add them")
    folders = {source.paths[0].parent for source in cases}
    if rest := [
        each.paths[0].name for each in sources if each not in cases and each.paths[0].parent in folders
    ]:
        listing.notes.append(f"Pictures that no COCO file lists are not used: {some(rest)}.")
    return list(cases.values())


def _nearest(
    sources: list[ScanSource], named: PurePosixPath, file: Path, split: str | None
) -> list[ScanSource]:
    """Of pictures with one name, those in the stated folder, then in the same split, then by the file."""

    def likeness(source: ScanSource) -> tuple[int, ...]:
        parts = source.paths[0].absolute().parts
        return (
            _shared_start(parts[::-1], named.parts[::-1]),
            bool(split) and split == (split_in(parts[-2]) or split_in("".join(parts[-3:-2]))),
            _shared_start(parts, file.absolute().parts),
            any("image" in folded(part) for part in parts[-2:-1]),
        )

    best = max(map(likeness, sources), default=None)
    return [source for source in sources if likeness(source) == best]


def _shared_start(one: Sequence[str], other: Sequence[str]) -> int:
    return len(list(takewhile(lambda parts: parts[0] == parts[1], zip(one, other, strict=False))))


def dicom_labels(files: Iterable[Path]) -> list[Path]:
    """The SEGs and structure sets among DICOM files."""
    from nestseg.formats.dicom.series import labelled_series

    return [file for file in files if is_outline_file(file) or labelled_series(file)]


def pair_dicom(files: Sequence[Path], sources: Sequence[ScanSource], listing: Listing) -> list[CaseFiles]:
    """In an archive's export names say nothing."""
    from nestseg.formats.dicom.series import identify, labelled_series

    studies, by_series = {}, defaultdict(list)
    for source in sources:
        if format_of(source.paths[0]) == "dicom":
            try:
                studies[source], series = identify(source.paths[0])
                by_series[series].append(source)
            except InputError as error:
                listing.problems.append(error)
    masks = defaultdict(list)
    for file in files:
        if is_outline_file(file):
            [outlines] = read_outlines(file)
            found = by_series.get(outlines.series or "") or _drawn_on(outlines, list(studies), listing)
        else:
            found = [s for uid in labelled_series(file) for s in by_series[uid]]
        for source in found:
            masks[source].append(file)
    cases, labelled = [], {studies[source] for source in masks}
    for source, study in studies.items():
        path, own = source.paths[0], masks[source]
        if len(own) == 1:
            cases.append(CaseFiles(source.name, source.paths, tuple(own)))
        elif own:
            cause = f"has more than one SEG or structure set: {own[0]} and {own[1]}"
            listing.refuse(path, cause, "Keep only one of them, or list the cases in a CSV file")
        elif study in labelled:
            listing.notes.append(f"{source.name} is not used, as its study's mask labels another series.")
        elif listing.needs_every_mask:
            remedy = "Add one, or remove the series"
            listing.refuse(path, "has no SEG or structure set that refers to it", remedy)
    return cases


def _drawn_on(outlines: Outlines, sources: list[ScanSource], listing: Listing) -> list[ScanSource]:
    """Anonymisers change UIDs. Then the series is the one in the same frame of reference, or the nearest."""
    found = [source for source in sources if outlines.refers_to(source.paths[0])] or sources
    place = outlines.path.absolute().parts
    shared = {source: _shared_start(source.paths[0].absolute().parts, place) for source in found}
    found = [source for source in found if shared[source] == max(shared.values())]
    if len(found) != 1:
        cause = f"refers to no series here by its UID, and could be for {len(found)} of them"
        listing.refuse(
            outlines.path, cause, "Put it in a folder with its series alone, or list the cases in a CSV file"
        )
    return found if len(found) == 1 else []


def split_by_folders(cases: list[CaseFiles], root: Path) -> list[CaseFiles]:
    """Cases that were paired by reference may still lie in `train/` and `test/`."""

    def stated(case: CaseFiles) -> str | None:
        trail = case.images[0].absolute().parts[len(root.absolute().parts) :]
        return next(filter(None, map(split_in, trail if case.images[0].is_dir() else trail[:-1])), None)

    return [replace(case, split=case.split or stated(case)) for case in cases]
