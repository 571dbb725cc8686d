"""One DATA or several, as the Python functions take them."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from nestseg.datasets.in_memory import Cases
from nestseg.errors import InputError

GivenData = str | PathLike[str] | Cases | Sequence[str | PathLike[str] | Cases]


def data_list(data: GivenData) -> list[Path | Cases]:
    if not (given := [data] if isinstance(data, str | PathLike | Cases) else data):
        raise InputError("data", "is an empty list", "Give a folder, a CSV list, a project or Cases")
    return [each if isinstance(each, Cases) else Path(each) for each in given]
