"""From the files and folders that a user names to the scans in them."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from nestseg.errors import InputError, raise_together
from nestseg.formats.affixes import MASK_WORDS, companions
from nestseg.formats.names import (
    SLICER_ENDING,
    UNREAD_ENDINGS,
    dicom_files,
    ending,
    entries,
    format_module,
    format_of,
    is_in_nnunet_folder,
    is_scan_file,
    scan_name,
)
from nestseg.formats.reading import KNOWN_FORMATS, read, read_channels
from nestseg.scans.damage import refusing_damage
from nestseg.scans.scan import Scan

log = logging.getLogger(__name__)

CHANNEL_NAME = re.compile(r"(.+)_(\d{4})")
SEQUENCE_NAME = re.compile(r"(?:(.*)[-_. ])?[^\W\d_][^\W_]*")
MASKS = re.compile(rf"({MASK_WORDS}|labelled|ground|instances)(_dicom|tr|ts|val)?", re.IGNORECASE)
OWN_FOLDER_MARKS = (".nestseg/outputs.json", "doubt.csv")
"""Either lies in a folder that nestseg wrote."""
SEVERAL_IMAGES = (".nd2", ".czi", ".lif", ".ome.tif", ".ome.tiff")
MAX_DEPTH = 4  # patient, study and series, with one to spare
NAMED = 5
MASK_FILES, OWN_FOLDERS = "mask(s) or folder(s) of masks", "folder(s) that nestseg wrote"


@dataclass(frozen=True)
class ScanSource:
    """One scan on disk: a file, a DICOM folder, or a file for each channel."""

    name: str
    paths: tuple[Path, ...]
    image: int | None = None
    """Which image it is, from 0, in a microscope's file that holds several."""

    def read(self, channels: str | None = None, pixel_size: str | None = None) -> Scan:
        return read_channels(self.paths, channels=channels, pixel_size=pixel_size, image=self.image)


def is_dicom_folder(path: Path) -> bool:
    """Whether the folder's own files are the slices of a DICOM volume, rather than separate images."""
    files = dicom_files(path) if path.is_dir() else []
    return len(files) > 1 and format_module("dicom.series").holds_volume(files)


def find_scans(inputs: Sequence[Path], channels: int = 1) -> list[ScanSource]:
    """List the scans in files and folders, for a model that takes `channels` channels."""
    found: dict[Path, ScanSource] = {}
    errors = []
    for path in map(Path, inputs):
        left_out: dict[str, list[Path]] = defaultdict(list)
        sources = (
            list(_in_folder(path, (), left_out)) if path.is_dir() else [ScanSource(scan_name(path), (path,))]
        )
        for reason, paths in left_out.items():
            level = logging.INFO if reason in (MASK_FILES, OWN_FOLDERS) else logging.WARNING
            shown = ", ".join(str(each.relative_to(path)) for each in paths[:NAMED]) + (
                ", …" if paths[NAMED:] else ""
            )
            log.log(level, "%s: left out %d %s: %s", path, len(paths), reason, shown)
        if not path.exists():
            errors.append(InputError(path, "does not exist", "Check the path"))
        elif not sources:
            errors.append(InputError(path, "holds no scans", f"Name a folder of {KNOWN_FORMATS} files"))
        else:
            found |= {source.paths[0].absolute(): source for source in sources}
    joined = list(_join_sequences(list(found.values()), channels))
    scans = [scan for source in _join_channels(joined, channels) for scan in _images_in(source)]
    named: dict[str, ScanSource] = {}
    for scan in scans:
        first = named.setdefault(scan.name.casefold(), scan)
        if first is not scan:
            cause = f"would get the same output name as {first.paths[0]}"
            errors.append(InputError(scan.paths[0], cause, "Rename one, or give them in separate runs"))
    raise_together(errors)
    return scans


def _in_folder(folder: Path, trail: tuple[str, ...], left_out: dict[str, list[Path]]) -> Iterator[ScanSource]:
    """Every scan in and below the folder, named for the `trail` of folders that leads there."""
    sources = []
    if is_dicom_folder(folder):
        sources.append(ScanSource("_".join(trail) or scan_name(folder), (folder,)))
    else:
        images = [file for file in dicom_files(folder) if format_module("dicom.series").may_be_image(file)]
        for file in images:
            parts = trail if trail and len(images) == 1 else (*trail, scan_name(file))
            sources.append(ScanSource("_".join(parts), (file,)))
    found = entries(folder)
    scans = {entry: scan_name(entry) for entry in found if is_scan_file(entry)}
    masks = companions([*scans.values(), *(entry.name for entry in found if entry.is_dir())])
    for source in sources:
        if scans.get(source.paths[0]) in masks:
            left_out[MASK_FILES].append(source.paths[0])
        else:
            yield source
    for entry in found:
        if entry in scans and format_of(entry) != "dicom":
            name = scans[entry]
            is_lone_mask = bool(trail or sources) and MASKS.fullmatch(name)
            if name in masks or is_lone_mask or entry.name.lower().endswith(SLICER_ENDING):
                left_out[MASK_FILES].append(entry)
            else:
                yield ScanSource("_".join((*trail, name)), (entry,))
        elif entry.suffix.lower() in UNREAD_ENDINGS:
            left_out["file(s) in no format that nestseg reads"].append(entry)
        elif not entry.is_dir():
            continue
        elif entry.name in masks or MASKS.fullmatch(entry.name):
            left_out[MASK_FILES].append(entry)
        elif not os.access(entry, os.R_OK | os.X_OK):
            yield ScanSource("_".join((*trail, entry.name)), (entry,))  # reading it will say why not
        elif any((entry / mark).exists() for mark in OWN_FOLDER_MARKS):
            left_out[OWN_FOLDERS].append(entry)
        elif len(trail) >= MAX_DEPTH:
            left_out[f"folder(s) over {MAX_DEPTH} deep"].append(entry)
        elif not folder.resolve().is_relative_to(entry.resolve()):  # a link may lead back up
            yield from _in_folder(entry, (*trail, entry.name), left_out)


def _images_in(source: ScanSource) -> list[ScanSource]:
    """Each position or series in a microscope's file is a scan, numbered from 1."""
    path, count = source.paths[0], 1
    if ending(path) in SEVERAL_IMAGES and path.is_file():
        with suppress(InputError), refusing_damage(path):  # reading it will say what is wrong
            count = format_module(str(format_of(path))).image_count(path)
    numbered = [replace(source, name=f"{source.name}_{image + 1}", image=image) for image in range(count)]
    return numbered if count > 1 else [source]


def _join_sequences(sources: list[ScanSource], channels: int) -> Iterator[ScanSource]:
    """`a_t1` and `a_t2` are the two channels of `a`, and an `a_seg` beside them is its mask."""
    cases = defaultdict(list)
    for source in sources:
        path = source.paths[0]
        may_join = channels > 1 and format_of(path) in ("nifti", "itk")
        match = SEQUENCE_NAME.fullmatch(source.name) if may_join else None
        cases[(path.parent, match[1] or scan_name(path.parent)) if match else (path, "")].append(source)
    for (_, case), members in cases.items():
        images = [each for each in members if not MASKS.fullmatch(re.split("[-_. ]", each.name)[-1])]
        paths = sorted((each.paths[0] for each in images), key=scan_name)
        if len(paths) == channels > 1 and _has_one_channel(paths[0]):
            yield ScanSource(case, tuple(paths))
        else:
            yield from images if len(images) > 1 else members


def _has_one_channel(path: Path) -> bool:
    try:
        return read(path).channels == 1
    except InputError:
        return False


def _join_channels(sources: list[ScanSource], channels: int) -> Iterator[ScanSource]:
    cases = defaultdict(list)
    for source in sources:
        match = CHANNEL_NAME.fullmatch(source.name) if len(source.paths) == 1 else None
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
    return format_of(first) not in ("picture", "tiff", "dicom") or _has_one_channel(first)
