"""Writing files so that a crash or a full disk never leaves half of one."""

import csv
import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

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
    write_bytes(target, text.encode(errors="replace"))


def write_csv(target: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a table in which no text can be taken for a formula by a spreadsheet."""
    with (
        replacing(target) as partial,
        partial.open("w", newline="", encoding="utf-8", errors="replace") as stream,
    ):
        csv.writer(stream).writerows([_as_text(cell) for cell in row] for row in (header, *rows))


def _as_text(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_STARTS) else cell


def read_own_csv(source: Path, header: Sequence[str]) -> list[list[Any]]:
    """The rows of a table as `write_csv` was given them: a name, then numbers or text. No file has none."""
    if not source.exists():
        return []
    with source.open(newline="", encoding="utf-8-sig", errors="replace") as stream:
        rows = list(csv.reader(stream))
    if rows[:1] != [list(header)] or any(len(row) != len(header) for row in rows):
        raise InputError(source, "is not as nestseg wrote it", "Move it away, or choose another --out")
    return [[_as_given(name), *map(_as_number, rest)] for name, *rest in rows[1:]]


def _as_given(cell: str) -> str:
    return cell[1:] if _as_text(cell[1:]) == cell else cell


def _as_number(cell: str) -> object:
    return json.loads(cell) if re.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?(e[-+]\d+)?", cell) else cell


def refuse_to_overwrite(targets: Iterable[Path]) -> None:
    """Refuse when any of the files that a command is about to write is already there."""
    existing = [target for target in targets if target.exists()]
    if existing:
        others = f", as do {len(existing) - 1} more of the outputs" if len(existing) > 1 else ""
        raise InputError(existing[0], f"already exists{others}", "Choose another --out, or pass --overwrite")
