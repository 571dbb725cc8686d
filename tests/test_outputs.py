"""What `--overwrite` may replace, and the advice when nothing can be written."""

import errno
import json
from pathlib import Path

import pytest

from nestseg.errors import InputError
from nestseg.files import write_text
from nestseg.outputs import OutputFolder


def write(outputs, *names):
    with outputs.writing(outputs.path / name for name in names):
        for name in names:
            write_text(outputs.path / name, name)


def visible(folder):
    return {path.name for path in folder.iterdir() if not path.name.startswith(".")}


def test_a_command_clears_all_its_own_files_and_no_others(tmp_path):
    scores = OutputFolder(tmp_path, "evaluate")
    write(scores, "report.html", "figures/deep/a.png", "cases.csv")
    write(OutputFolder(tmp_path, "inspect"), "sheet.png")
    (tmp_path / "notes.txt").write_text("mine")
    (tmp_path / "cases.csv").write_text("with my remarks")
    scores.clear()
    assert visible(tmp_path) == {"sheet.png", "notes.txt", "cases.csv"}


@pytest.mark.parametrize(
    ("name", "cause"), [("mine", "did not write it"), ("theirs", "nestseg train"), ("edited", "changed")]
)
def test_not_even_overwrite_replaces_what_is_not_the_commands_own(tmp_path, name, cause):
    outputs = OutputFolder(tmp_path, "evaluate")
    write(outputs, "own", "edited")
    write(OutputFolder(tmp_path, "train"), "theirs")
    for each in ("mine", "edited"):
        (tmp_path / each).write_text("by the user")
    outputs.check([tmp_path / "own"], overwrite=True)
    with pytest.raises(InputError, match="pass --overwrite"):
        outputs.check([tmp_path / "own"], overwrite=False)
    with pytest.raises(InputError, match=cause):
        outputs.check([tmp_path / name], overwrite=True)


def test_files_from_before_the_record_are_known_by_their_content(tmp_path):
    for name in ("old", "mine"):
        (tmp_path / name).write_text(name)
    outputs = OutputFolder(tmp_path, "train", unrecorded=lambda: [tmp_path / "old"])
    write(outputs, "new")
    outputs.clear()
    assert visible(tmp_path) == {"mine"}


@pytest.mark.parametrize("record", [{"../mine": ["evaluate"]}, {"a": 3}, [1]])
def test_a_damaged_record_deletes_nothing(tmp_path, record):
    (tmp_path / "mine").touch()
    write_text(tmp_path / "out/.nestseg/outputs.json", json.dumps(record))
    with pytest.raises(InputError, match="damaged"):
        OutputFolder(tmp_path / "out", "evaluate").clear()
    assert (tmp_path / "mine").exists()


def test_staging_folders_of_the_dead_are_swept_and_those_of_the_living_are_not(tmp_path):
    write_text(dead := tmp_path / ".nestseg/staged-dead/a.png", "")
    with OutputFolder(tmp_path, "predict").staging() as first, OutputFolder(tmp_path, "predict").staging():
        assert first.exists() and not dead.parent.exists()
    assert not first.exists()


@pytest.mark.parametrize(("code", "advice"), [(errno.EACCES, "has it open"), (errno.ENOSPC, "disk space")])
def test_the_advice_fits_the_cause(tmp_path, monkeypatch, code, advice):
    def refuse(self, target):
        raise OSError(code, "Refused")

    write_text(table := tmp_path / "objects.csv", "old")
    monkeypatch.setattr(Path, "replace", refuse)
    with pytest.raises(InputError, match=advice) as refusal:
        write_text(table, "new")
    assert ("disk" in str(refusal.value)) == (code == errno.ENOSPC)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
