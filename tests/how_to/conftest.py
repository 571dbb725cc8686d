import csv
import re
import shlex
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"
TINY = "--set width=8 --set depth=1 --set encoder=none --set batch=2"


@pytest.fixture
def commands(tmp_path, monkeypatch):
    """The commands of a page as it prints them, except that a tiny network trains for a few steps."""
    monkeypatch.chdir(tmp_path)

    def of(page, steps):
        blocks = re.findall(r"```bash\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)
        lines = "".join(blocks).splitlines()
        assert all(line.startswith("nestseg ") for line in lines)
        return [shlex.split(re.sub(r"--time \w+", f"--steps {steps} {TINY}", line))[1:] for line in lines]

    return of


@pytest.fixture
def table():
    return lambda path: list(csv.DictReader(Path(path).read_text("utf-8-sig").splitlines()))
