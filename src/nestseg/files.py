"""Writing files so that a crash or a full disk never leaves half of one."""

import csv
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from nestseg.errors import InputError

PARTIAL_PREFIX = ".partial-"
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a path beside `target`, with the same ending, and rename it into place on success."""
    partial = target.with_name(f"{PARTIAL_PREFIX}{os.getpid()}-{target.name}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            target,
            f"cannot be written ({error.strerror or error})",
            "Free some disk space, or choose a folder that you may write to",
        ) from error


def write_bytes(target: Path, content: bytes) -> None:
    with replacing(target) as partial:
        partial.write_bytes(content)


def write_text(target: Path, text: str) -> None:
    write_bytes(target, text.encode())


def write_csv(target: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a table in which no text can be taken for a formula by a spreadsheet."""
    with replacing(target) as partial, partial.open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows([_as_text(cell) for cell in row] for row in (header, *rows))


def _as_text(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_STARTS) else cell


def refuse_to_overwrite(targets: Iterable[Path]) -> None:
    """Refuse when any of the files that a command is about to write is already there."""
    existing = [target for target in targets if target.exists()]
    if existing:
        others = f", as do {len(existing) - 1} more of the outputs" if len(existing) > 1 else ""
        raise InputError(existing[0], f"already exists{others}", "Choose another --out, or pass --overwrite")
