import subprocess
import sys

import pytest
from PIL import Image

from nestseg import InputError
from nestseg.cli.app import COMMANDS
from nestseg.workflows import demo

HELP = """
import sys
from nestseg.cli.app import COMMANDS, app

for command in ([], *([name] for name in COMMANDS)):
    app([*command, "--help"], standalone_mode=False)
assert "torch" not in sys.modules
"""


def test_help_needs_no_torch():
    done = subprocess.run([sys.executable, "-c", HELP], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Usage") == 1 + len(COMMANDS)


def test_the_demo_scores_and_draws_every_test_case_and_spares_a_used_folder(tmp_path, monkeypatch):
    train = demo.train
    monkeypatch.setattr(demo, "TRAINING_CASES", 6)
    monkeypatch.setattr(demo, "train", lambda *paths, time, **options: train(*paths, steps=2, **options))
    result = demo.demo(tmp_path / "demo")
    assert len(result.evaluation.cases) == demo.TEST_CASES
    assert Image.open(result.picture).mode == "RGB"
    assert result.report.exists()
    with pytest.raises(InputError, match="not an empty folder"):
        demo.demo(tmp_path / "demo")
