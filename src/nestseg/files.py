"""Writing files so that a crash or a full disk never leaves half of one."""

import csv
import errno
import hashlib
import os
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path, PureWindowsPath

from nestseg.errors import InputError

PARTIAL_PREFIX, PROBE = ".partial-", "probe"
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


class DiskFullError(InputError):
    """Unlike a fault in one file, this stops a batch."""


@contextmanager
def refusing_unwritable(target: Path) -> Iterator[None]:
    """Turn the system's refusal to write into advice that fits its cause."""
    try:
        yield
    except OSError as error:
        cause = f"cannot be written ({error.strerror or error})"
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise DiskFullError(target, cause, "Free some disk space, and run this again") from error
        remedy = "Choose a place that you may write to"
        # Windows lets no file be replaced while another program, such as a spreadsheet, has it open.
        if isinstance(error, PermissionError) and os.path.isfile(target):  # noqa: PTH113 (never raises)
            remedy = "Close any program that has it open, or choose a place that you may write to"
        raise InputError(target, cause, remedy) from error


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a path beside `target`, with the same ending, and rename it into place on success."""
    partial = target.with_name(f"{PARTIAL_PREFIX}{os.getpid()}-{target.name}")
    with refusing_unwritable(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)


def check_writable(folder: Path) -> None:
    """Refuse, before any work, a folder that cannot be made or written to. Nothing is left behind."""
    with refusing_unwritable(folder):
        nearest = next(each for each in (folder, *folder.absolute().parents) if os.path.lexists(each))
        if not nearest.is_dir():
            raise InputError(nearest, "is a file", "Give --out a folder")
        # Permissions do not tell of network shares, and `tempfile` retries without end on Windows.
        probe = nearest / f"{PARTIAL_PREFIX}{uuid.uuid4().hex}-{PROBE}"
        probe.touch()
        probe.unlink(missing_ok=True)


def delete_partial_files(targets: Iterable[Path]) -> None:
    """Those that a kill has left of these files, or of a test whether their folders can be written to."""
    wanted = set(targets)
    for folder in {target.parent for target in wanted}:
        for left in folder.glob(f"{PARTIAL_PREFIX}*-*"):
            if (name := left.name.split("-", 2)[2]) == PROBE or folder / name in wanted:
                left.unlink(missing_ok=True)


def is_within(name: str) -> bool:
    """Whether a stored path stays inside the folder that it starts from."""
    return not PureWindowsPath(name).anchor and ".." not in PureWindowsPath(name).parts


def file_digest(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:32]


def write_bytes(target: Path, content: bytes) -> None:
    with replacing(target) as partial:
        partial.write_bytes(content)


def write_text(target: Path, text: str) -> None:
    write_bytes(target, text.encode(errors="replace"))


def write_csv(target: Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Write a table in which no text can be taken for a formula by a spreadsheet."""
    with (
        replacing(target) as partial,
        partial.open("w", newline="", encoding="utf-8", errors="replace") as stream,
    ):
        csv.writer(stream).writerows(map(_as_text, row) for row in chain([header], rows))


def _as_text(cell: object) -> object:
    """Text that looks escaped already is escaped too, so that it comes back as it was."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip("'").startswith(FORMULA_STARTS) else cell


def as_given(cell: str) -> str:
    """A cell of text as `write_csv` was given it."""
    return cell.removeprefix("'") if cell.lstrip("'").startswith(FORMULA_STARTS) else cell
