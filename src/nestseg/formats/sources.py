"""From the files and folders that a user names to the scans in them."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from nestseg.errors import InputError, raise_together
from nestseg.formats.affixes import MASKS, SEPARATOR
from nestseg.formats.folder import MAX_DEPTH, Folder
from nestseg.formats.names import (
    ending,
    format_of,
    image_count,
    is_in_nnunet_folder,
    is_outline_file,
    is_unread,
    is_zarr,
    main_file,
    scan_name,
    unread_refusal,
)
from nestseg.formats.reading import KNOWN_FORMATS, open_slide, read, read_channels, read_mask
from nestseg.scans.choices import choose_channels
from nestseg.scans.scan import Scan
from nestseg.scans.slide import Box, Slide, shared, whole

log = logging.getLogger(__name__)

CHANNEL_NAME = re.compile(r"(.+)_(\d{4})")
SEQUENCE_NAME = re.compile(r"(?:(.*)[-_. ])?[^\W\d_][^\W_]*")
PART_NAME = re.compile(r"(.+)_x(\d+)_y(\d+)_w(\d+)_h(\d+)_d([1-9]\d*)")
NAMED = 5
MASK_FILES, OWN_FOLDERS = "mask(s) or folder(s) of masks", "folder(s) that nestseg wrote"


@dataclass(frozen=True)
class ScanSource:
    """One scan on disk: a file, a DICOM folder, or a file for each channel."""

    name: str
    paths: tuple[Path, ...]
    image: int | None = None
    """Which image it is, from 0, in a microscope's file that holds several."""
    slide_endings: tuple[str, ...] = ()
    """Those of the files that `predict` writes, if it takes this scan block by block."""
    region: tuple[Box, int] | None = None
    """The part of a slide that it is: a box, and the step that it is read at."""

    def read(self, channels: str | None = None, pixel_size: str | None = None) -> Scan:
        if not self.region:
            return read_channels(self.paths, channels=channels, pixel_size=pixel_size, image=self.image)
        box, step = self.region
        if not (slide := self.slide()) or shared(box, whole(slide.shape_at(step))) != box:
            raise InputError(self.paths[0], f"has no region {self.name}", "Put the earlier slide back")
        scan = slide.calibrated(pixel_size).region(box, step)
        return scan if channels is None else choose_channels(scan, channels)

    def part(self, box: Box, step: int) -> "ScanSource":
        """Its name says all about it, in the slide's own pixels."""
        (y, height), (x, width) = ((span.start * step, (span.stop - span.start) * step) for span in box)
        return replace(self, name=f"{self.name}_x{x}_y{y}_w{width}_h{height}_d{step}", region=(box, step))

    @property
    def slide_name(self) -> str | None:
        """That of the slide that it is part of."""
        return self.name.rpartition("_x")[0] if self.region else None

    def slide(self) -> Slide | None:
        return open_slide(self.paths[0], self.image) if len(self.paths) == 1 else None

    def large_slide(self) -> Slide | None:
        """A slide that fits in memory is shown and painted as any picture is."""
        slide = self.slide()
        return slide if slide and slide.is_large and not slide.is_volume else None


def named_parts(names: Iterable[str], sources: Mapping[str, ScanSource]) -> dict[str, ScanSource]:
    """For those of the names that `ScanSource.part` gave to a part of one of the sources."""
    parts = []
    for match in filter(None, map(PART_NAME.fullmatch, names)):
        x, y, width, height, step = map(int, match.groups()[1:])
        if match[1] in sources and match[0] not in sources:
            box = np.s_[y // step : (y + height) // step, x // step : (x + width) // step]
            parts.append(sources[match[1]].part(box, step))
    return {part.name: part for part in parts}


def is_dicom_folder(path: Path) -> bool:
    return path.is_dir() and Folder(path).is_series


def find_scans(inputs: Sequence[Path], channels: int = 1, *, names_masks: bool = True) -> list[ScanSource]:
    """List the scans in files and folders, for a model that takes `channels` channels.

    What is left out is logged, and with `names_masks` so are masks.
    """
    found: dict[Path, ScanSource] = {}
    errors = []
    for path in map(Path, inputs):
        left_out: dict[str, list[Path]] = defaultdict(list)
        is_folder = path.is_dir() and not (is_unread(path) or is_zarr(path))
        sources = (
            list(scans_below(Folder(path), left_out)) if is_folder else [ScanSource(scan_name(path), (path,))]
        )
        for reason, paths in left_out.items():
            level = logging.INFO if reason in (MASK_FILES, OWN_FOLDERS) else logging.WARNING
            shown = ", ".join(str(each.relative_to(path)) for each in paths[:NAMED]) + ", …" * (
                len(paths) > NAMED
            )
            level = level if names_masks or reason != MASK_FILES else logging.DEBUG
            log.log(level, "%s: left out %d %s: %s", path, len(paths), reason, shown)
        if not path.exists():
            errors.append(InputError(path, "does not exist", "Check the path"))
        elif not sources:
            unread = (
                refusal for paths in left_out.values() for each in paths if (refusal := unread_refusal(each))
            )
            errors.append(
                next(unread, InputError(path, "holds no scans", f"Name a folder of {KNOWN_FORMATS} files"))
            )
        found |= {source.paths[0].absolute(): source for source in sorted(sources, key=lambda s: s.paths)}
    scans = list(images_in(with_channels_joined(list(found.values()), channels)))
    named: dict[str, ScanSource] = {}
    for scan in scans:
        if (first := named.setdefault(scan.name.casefold(), scan)) is not scan:
            cause = f"would get the same output name as {first.paths[0]}"
            errors.append(InputError(scan.paths[0], cause, "Rename one, or give them in separate runs"))
    raise_together(errors)
    return scans


def scans_below(folder: Folder, left_out: dict[str, list[Path]]) -> Iterator[ScanSource]:
    """Every scan in and below the folder. What is `left_out` is listed by its reason."""
    scans = _without_label_maps(folder.scans)
    yield from (ScanSource(folder.name_of(path), (path,)) for path in scans)
    subfolders = {each.path: each for each in folder.subfolders}
    for path in sorted({*folder.files} - {*scans, *folder.dicom_files}):
        left_out[MASK_FILES].append(path)
    for path in folder.others:
        if is_unread(path):
            left_out["file(s) in no format that nestseg reads"].append(path)
        elif not (each := subfolders.get(path)):
            if path.is_dir() and len(folder.trail) == MAX_DEPTH:
                left_out[f"folder(s) over {MAX_DEPTH} deep"].append(path)
        elif each in folder.mask_folders:
            left_out[MASK_FILES].append(path)
        elif not os.access(path, os.R_OK | os.X_OK):
            yield ScanSource("_".join(each.trail), (path,))  # reading it will say why not
        elif each.is_ours:
            left_out[OWN_FOLDERS].append(path)
        else:
            yield from scans_below(each, left_out)


def looks_like_mask(path: Path) -> bool:
    """Whether the file holds outlines, or flat regions: of a few values, or of numbered objects."""
    if is_outline_file(path):
        return True
    try:
        array = read_mask(path).array
    except InputError:
        return False
    is_flat = array[1:] == array[:-1]
    are_objects = array.min() == 0 < array[1:].max() and is_flat[array[1:] != 0].mean() > 0.7
    return bool(is_flat.mean() > 0.8 and (are_objects or len(np.unique(array[::2, ::2])) <= 32))


def _without_label_maps(scans: list[Path]) -> list[Path]:
    """Other tools add a word of their own to an image's name, as in `a_stardist`. Only the pixels tell."""
    named = {scan_name(path): path for path in scans}
    by_word: dict[str, dict[Path, Path]] = defaultdict(dict)
    for path in scans:
        for cut in SEPARATOR.finditer(name := scan_name(path), 1):
            if (image := named.get(name[: cut.start()])) and not name[cut.end() :].isdecimal():
                by_word[name[cut.end() :]][path] = image
    masks = {
        mask
        for images in by_word.values()
        if all(map(looks_like_mask, images)) and not all(map(looks_like_mask, images.values()))
        for mask in images
    }
    return [path for path in scans if path not in masks]


def images_in(sources: Iterable[ScanSource]) -> Iterator[ScanSource]:
    """Each position or series in a microscope's file is a scan, numbered from 1. Parts of one are none."""
    sources = list(sources)
    given = {source.paths[0] for source in sources}
    for source in sources:
        path = source.paths[0]
        if ending(path) in (".tif", ".tiff"):  # only .ome.tif holds several, and opening thousands is slow
            yield source
        elif (main := main_file(path)) == path or main not in given:
            count = image_count(path)
            numbered = (replace(source, name=f"{source.name}_{at + 1}", image=at) for at in range(count))
            yield from numbered if count > 1 else [source]


def with_channels_joined(sources: list[ScanSource], channels: int) -> Iterator[ScanSource]:
    return _join_channels(list(_join_sequences(sources, channels)), channels)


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
