import csv
import re
import shlex
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture
def commands(tmp_path, monkeypatch):
    """The commands of a page as it prints them, except that training takes steps instead of time."""
    monkeypatch.chdir(tmp_path)

    def of(page, *training):
        blocks = re.findall(r"```bash\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)
        lines = "".join(blocks).splitlines()
        assert all(line.startswith("nestseg ") for line in lines)
        return [shlex.split(re.sub(r"--time \w+", shlex.join(training), line))[1:] for line in lines]

    return of


@pytest.fixture
def table():
    return lambda path: list(csv.DictReader(Path(path).read_text("utf-8-sig").splitlines()))
