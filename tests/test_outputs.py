"""What `--overwrite` may replace, and the advice when nothing can be written."""

import errno
import json
import os
from itertools import count
from pathlib import Path

import pytest

from nestseg import transaction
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


def test_files_from_before_the_record_can_be_adopted(tmp_path):
    for name in ("old", "mine"):
        (tmp_path / name).write_text(name)
    outputs = OutputFolder(tmp_path, "train")
    outputs.adopt([tmp_path / "old"])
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


class Killed(BaseException):
    pass


def write_together(folder, text):
    with OutputFolder(folder, "measure").together() as staging:
        for name in ("a.csv", "b.csv", "deep/c.png"):
            write_text(staging / name, text)


def shown(folder):
    return [file.read_text() for name in ("a.csv", "b.csv", "deep/c.png") if (file := folder / name).exists()]


def dying_after(calls, patch):
    """As after a kill, nothing more is renamed or deleted."""
    made = count()

    def dying(work):
        def call(*arguments, **options):
            if next(made) >= calls:
                raise Killed
            return work(*arguments, **options)

        return call

    for name in ("replace", "unlink", "rmdir", "symlink", "link"):
        patch.setattr(os, name, dying(getattr(os, name)))


@pytest.mark.parametrize("has_links", [os.name == "posix", False])
@pytest.mark.parametrize("before", [[], ["old"] * 3])
def test_killed_at_any_moment_a_set_of_files_is_all_old_or_all_new(tmp_path, monkeypatch, before, has_links):
    if not has_links:
        monkeypatch.setattr(transaction, "_can_link", lambda work: False)
    for calls in count():
        folder = tmp_path / str(calls)
        if before:
            write_together(folder, "old")
        with monkeypatch.context() as patch:
            dying_after(calls, patch)
            try:
                write_together(folder, "new")
                break
            except Killed:
                assert shown(folder) in (before, ["new"] * 3) if has_links else len(set(shown(folder))) < 2
        OutputFolder(folder, "measure").check([folder / "a.csv", folder / "b.csv"], overwrite=True)
        assert shown(folder) in (before, ["new"] * 3)
        assert not [
            f for f in folder.rglob("*") if f.is_symlink() or f.name.startswith((".partial", "staged"))
        ]
    assert calls > 10 and shown(folder) == ["new"] * 3


@pytest.mark.parametrize("has_links", [os.name == "posix", False])
def test_one_file_that_is_open_elsewhere_leaves_all_as_they_were(tmp_path, monkeypatch, has_links):
    def refuse(source, target, replace=os.replace):
        if tmp_path / "a.csv" in (Path(source), Path(target)):
            raise PermissionError(errno.EACCES, "In use")
        replace(source, target)

    write_together(tmp_path, "old")
    monkeypatch.setattr(os, "replace", refuse)
    if not has_links:
        monkeypatch.setattr(transaction, "_can_link", lambda work: False)
    with pytest.raises(InputError, match="has it open"):
        write_together(tmp_path, "new")
    assert shown(tmp_path) == ["old"] * 3 and not (tmp_path / "b.csv").is_symlink()


def test_a_new_set_replaces_all_of_the_last_one(tmp_path):
    write_together(tmp_path, "old")
    with OutputFolder(tmp_path, "measure").together() as staging:
        write_text(staging / "a.csv", "new")
    assert shown(tmp_path) == ["new"] and visible(tmp_path) == {"a.csv"}


def test_partial_files_that_a_kill_left_go_with_the_next_write(tmp_path):
    for name in (".partial-123-a.csv", ".partial-ab-probe", ".partial-123-theirs.csv"):
        (tmp_path / name).touch()
    write_together(tmp_path, "new")
    assert [file.name for file in tmp_path.glob(".partial-*")] == [".partial-123-theirs.csv"]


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
