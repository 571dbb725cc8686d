"""From the files and folders that a user names to the scans in them."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from nestseg.errors import InputError, raise_together
from nestseg.scans.affixes import companions
from nestseg.scans.names import (
    UNREAD_ENDINGS,
    dicom_files,
    entries,
    format_module,
    format_of,
    is_in_nnunet_folder,
    is_scan_file,
    scan_name,
)
from nestseg.scans.reading import KNOWN_FORMATS, read

log = logging.getLogger(__name__)

CHANNEL_NAME = re.compile(r"(.+)_(\d{4})")
MASK_FOLDER = re.compile(r"(masks|labels|labelled)(_dicom)?", re.IGNORECASE)
MAX_DEPTH = 4  # patient, study and series, with one to spare


@dataclass(frozen=True)
class ScanSource:
    """One scan on disk: a file, a DICOM folder, or a file for each channel."""

    name: str
    paths: tuple[Path, ...]


def is_dicom_folder(path: Path) -> bool:
    """Whether the folder's own files are the slices of a DICOM volume, rather than separate images."""
    files = dicom_files(path) if path.is_dir() else []
    return len(files) > 1 and format_module("dicom.series").holds_volume(files)


def find_scans(inputs: Sequence[Path], channels: int = 1) -> list[ScanSource]:
    """List the scans in files and folders, for a model that takes `channels` channels."""
    found: dict[Path, ScanSource] = {}
    errors = []
    for path in map(Path, inputs):
        sources = (
            _without_masks(path, list(_in_folder(path)))
            if path.is_dir()
            else [ScanSource(scan_name(path), (path,))]
        )
        if not path.exists():
            errors.append(InputError(path, "does not exist", "Check the path"))
        elif not sources:
            errors.append(InputError(path, "holds no scans", f"Name a folder of {KNOWN_FORMATS} files"))
        else:
            found |= {source.paths[0].absolute(): source for source in sources}
    scans = list(_join_channels(list(found.values()), channels))
    named: dict[str, ScanSource] = {}
    for scan in scans:
        first = named.setdefault(scan.name.casefold(), scan)
        if first is not scan:
            cause = f"would get the same output name as {first.paths[0]}"
            errors.append(InputError(scan.paths[0], cause, "Rename one, or give them in separate runs"))
    raise_together(errors)
    return scans


def _without_masks(folder: Path, sources: list[ScanSource]) -> list[ScanSource]:
    if masks := companions([source.name for source in sources]):
        log.info("%s: passed over %d mask(s) of other files, such as %s.", folder, len(masks), min(masks))
    return [source for source in sources if source.name not in masks]


def _in_folder(folder: Path, trail: tuple[str, ...] = ()) -> Iterator[ScanSource]:
    """Every scan in the folder, and the DICOM below it, named for the `trail` of folders that leads there."""
    if is_dicom_folder(folder):
        yield ScanSource("_".join(trail) or scan_name(folder), (folder,))
    else:
        images = [file for file in dicom_files(folder) if format_module("dicom.series").may_be_image(file)]
        for file in images:
            parts = trail if trail and len(images) == 1 else (*trail, scan_name(file))
            yield ScanSource("_".join(parts), (file,))
    for entry in entries(folder):
        if MASK_FOLDER.fullmatch(entry.name):
            continue
        if entry.is_dir() and not os.access(entry, os.R_OK | os.X_OK):
            yield ScanSource("_".join((*trail, entry.name)), (entry,))  # reading it will say why not
        elif entry.is_dir() and len(trail) < MAX_DEPTH:
            yield from _in_folder(entry, (*trail, entry.name))
        elif not trail and is_scan_file(entry) and format_of(entry) != "dicom":
            yield ScanSource(scan_name(entry), (entry,))
        elif not trail and entry.suffix.lower() in UNREAD_ENDINGS:
            log.warning("%s is passed over, as it is in no format that nestseg reads.", entry)


def _join_channels(sources: list[ScanSource], channels: int) -> Iterator[ScanSource]:
    cases = defaultdict(list)
    for source in sources:
        match = CHANNEL_NAME.fullmatch(source.name)
        cases[source.paths[0].parent, match[1] if match else source.name, bool(match)].append(source)
    for (_, case, is_numbered), members in cases.items():
        members.sort(key=lambda member: member.name)
        if is_numbered and _are_channels(members, channels):
            yield ScanSource(case, tuple(member.paths[0] for member in members))
        else:
            yield from members


def _are_channels(members: list[ScanSource], channels: int) -> bool:
    """Tell x_0000 and x_0001 of one case from numbered frames and from names like ISIC_0000."""
    if [int(member.name[-4:]) for member in members] != list(range(len(members))):
        return False
    first = members[0].paths[0]
    if is_in_nnunet_folder(first):
        return len(members) <= channels
    if not len(members) == channels > 1:
        return False
    try:
        return format_of(first) not in ("picture", "tiff", "dicom") or read(first).channels == 1
    except InputError:
        return False
