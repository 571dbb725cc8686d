import os
import signal
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest

from nestseg.cli.app import main

# Tests neither use nor change the weights that the user has downloaded.
MODEL_CACHE = tempfile.TemporaryDirectory(prefix="nestseg-models-")
os.environ |= {"HF_HUB_OFFLINE": "1", "HF_HOME": MODEL_CACHE.name, "HF_HUB_CACHE": MODEL_CACHE.name}
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored


@dataclass
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run a nestseg command in this process: `cli("inspect", folder, "--json")`."""

    def run(*arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["nestseg", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return Outcome(stopped.value.code, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def real_data():
    """The public benchmark data, where it lies beside the checkout."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public benchmark data is not here")
    return folder
