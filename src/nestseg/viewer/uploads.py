"""The files that are dropped on the page, kept in a private temporary folder."""

import re
import shutil
import threading
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import IO

from nestseg.errors import InputError
from nestseg.formats import ScanSource, find_scans, is_dicom_folder, is_scan_file, itk
from nestseg.formats.names import entries, format_of, unread_refusal
from nestseg.formats.reading import KNOWN_FORMATS
from nestseg.scans.damage import refusing_damage

MOST_BYTES = 4 * 2**30
MOST_FILES = 20_000
NAMED = 5
LOOSE, FOLDERS = "scan", "folders"
"""An upload's two parts. The first is also the name of a DICOM series that came without its folder."""


@dataclass
class Upload:
    folder: Path
    files: int = 0
    size: int = 0


class Uploads:
    """One upload is what was dropped at once. The limits hold for all of them together."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.held: dict[int, Upload] = {}
        self._numbers = count(1)
        self._counting = threading.Lock()

    def begin(self) -> int:
        with self._counting:
            number = next(self._numbers)
            self.held[number] = Upload(self.folder / str(number))
        return number

    def room(self) -> tuple[int, int]:
        """The files and bytes that may still be added."""
        held = list(self.held.values())
        return MOST_FILES - sum(each.files for each in held), MOST_BYTES - sum(each.size for each in held)

    def check_room(self, name: str, files: int, size: int) -> None:
        if any(asked > left for asked, left in zip((files, size), self.room(), strict=True)):
            raise InputError(
                name,
                f"would pass the limit of {MOST_BYTES / 2**30:g} GiB or {MOST_FILES:,} files at a time",
                "Close some scans, or name it on the command line: nestseg view [MODEL] INPUT",
            )

    def add(self, upload: Upload, name: str, content: IO[bytes], size: int) -> None:
        """Store a file under `name`, its path within what was dropped."""
        parts = name.split("/")
        target = upload.folder.joinpath(FOLDERS if parts[1:] else LOOSE, *parts)
        if {"", ".", ".."} & set(parts) or re.search(r"[\\\0]", name) or upload.folder not in target.parents:
            raise InputError(name, "is no plain file name", "Rename it")
        with self._counting:
            self.check_room(name, 1, size)
            upload.files, upload.size = upload.files + 1, upload.size + size
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            with target.open("xb") as stream:
                shutil.copyfileobj(content, stream)
        except OSError as error:
            raise InputError(
                name, f"cannot be stored ({error.strerror})", "Name it on the command line instead"
            ) from error

    def discard(self, number: int) -> None:
        if upload := self.held.pop(number, None):
            shutil.rmtree(upload.folder, ignore_errors=True)

    def as_dropped(self, message: str) -> str:
        """A message with the temporary paths in it turned back into those that the user knows."""
        inside = re.escape(str(self.folder)) + r"[/\\]\d+[/\\]"
        message = re.sub(rf"{inside}({LOOSE}|{FOLDERS})[/\\]", "", message)
        return re.sub(inside + LOOSE, "What you dropped", message)


def scans_in(upload: Upload, channels: int) -> tuple[list[ScanSource], list[InputError]]:
    """The scans that can be opened, and the problems with the rest."""
    problems = []
    for file in sorted(upload.folder.rglob("*")):
        try:
            _refuse_outside_data(file)
        except InputError as error:
            problems.append(error)
            file.unlink()
    loose = list((upload.folder / LOOSE).glob("*"))
    dropped = [
        *([upload.folder / LOOSE] if loose[1:] else loose),
        *sorted(upload.folder.glob(f"{FOLDERS}/*")),
    ]
    sources = []
    for path in dropped:
        try:
            sources += (found := _with_namesakes(path, channels))
            problems += _left_out(path, found, is_loose=path.name == LOOSE and path.parent == upload.folder)
        except InputError as error:
            problems.append(error)
    return sources, problems


def _left_out(folder: Path, sources: list[ScanSource], is_loose: bool) -> list[InputError]:
    """What the search passes over in silence. In a folder, a file without an ending is taken for a note."""
    used = {path for source in sources for path in source.paths}
    used |= {path.with_name(name) for path in used if (name := _data_file(path))}
    files = [file for file in sorted(folder.rglob("*")) if file.is_file() and (is_loose or file.suffix)]
    unused = [
        file
        for file in files
        if file not in used and not (file.parent in used and format_of(file) == "dicom")
    ]
    errors = [
        InputError(file, "looks like a mask, and was left out", "Drop it alone to see it")
        if is_scan_file(file)
        else unread_refusal(file)
        or InputError(file, "is in no format that nestseg reads", f"Drop {KNOWN_FORMATS} files")
        for file in unused[:NAMED]
    ]
    more = InputError(
        folder, f"holds {len(unused) - NAMED:,} more files that were left out", "Drop one to see why"
    )
    return [*errors, more] if unused[NAMED:] else errors


def _with_namesakes(path: Path, channels: int) -> list[ScanSource]:
    """`find_scans` refuses scans whose masks would share a name, which does no harm here."""
    try:
        return find_scans([path], channels)
    except InputError:
        if not path.is_dir():
            raise
        is_series = is_dicom_folder(path)
        sources = [ScanSource(path.name, (path,))] if is_series else []
        for entry in entries(path):
            if entry.is_dir():
                with suppress(InputError):
                    sources += _with_namesakes(entry, channels)
            elif is_scan_file(entry) and not (is_series and format_of(entry) == "dicom"):
                sources.append(ScanSource(entry.name, (entry,)))
        if not sources:
            raise
        return sources


def _data_file(header: Path) -> str | None:
    if not (header.is_file() and format_of(header) == "itk" and header.stat().st_size):
        return None
    with refusing_damage(header):
        return itk.data_file(header)


def _refuse_outside_data(header: Path) -> None:
    """A NRRD or MetaImage header may name any file on the machine as its voxels."""
    name = _data_file(header)
    if name is not None and name not in {entry.name for entry in header.parent.iterdir()}:
        raise InputError(
            header,
            "keeps its voxels in a file that was not dropped beside it",
            "Drop both files together, or name the header on the command line",
        )
