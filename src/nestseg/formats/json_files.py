"""The JSON of a file of outlines, which may be compressed."""

import gzip
import json
import zipfile
from pathlib import Path
from typing import Any

from nestseg.errors import InputError
from nestseg.outlines.limits import LIMITS, check_limit


def read_json(path: Path) -> Any:
    content = _unpacked(path)
    check_limit(path, len(content), "bytes")
    check_limit(path, content.count(b",") / 2, "points")
    try:
        return json.loads(content)
    except json.JSONDecodeError as error:
        cause = f"is not valid JSON at line {error.lineno:,}, column {error.colno:,} ({error.msg})"
        raise InputError(path, cause, "Correct it there, or export it again") from error


def _unpacked(path: Path) -> bytes:
    if path.suffix.lower() == ".gz":
        with gzip.open(path) as stream:
            return stream.read(LIMITS["bytes"] + 1)
    if path.suffix.lower() != ".zip":
        check_limit(path, path.stat().st_size, "bytes")
        return path.read_bytes()
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.startswith("__MACOSX")]
        if len(names) != 1:
            raise InputError(path, f"holds {len(names)} files", "Unpack it")
        with archive.open(names[0]) as member:
            return member.read(LIMITS["bytes"] + 1)
