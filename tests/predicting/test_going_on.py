"""`predict` loses nothing: when it is stopped, beside another, and with `--overwrite`."""

import errno
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from pathlib import Path

import nibabel
import numpy as np
import pytest
from filelock import FileLock, Timeout
from inference.toy_models import save, square, toy_file
from predicting.folders import TABLES, contents, table

import nestseg
from nestseg.outputs import OutputFolder
from nestseg.workflows.case_files import CaseWriter
from nestseg.workflows.load import Model
from nestseg.workflows.mask_folder import MaskFolder


class Killed(BaseException):
    pass


@pytest.fixture
def other_model(tmp_path):
    return toy_file(tmp_path / "other.onnx", (0, 7))


@pytest.fixture
def analysed(monkeypatch):
    """The names of the files that have gone through a network."""
    names, analyse = [], Model.analyse

    def noting(self, scan, **options):
        names.append(scan.source.stem)
        return analyse(self, scan, **options)

    monkeypatch.setattr(Model, "analyse", noting)
    return names


def failing_from(first, error):
    """`Path.replace`, through which every file appears, working only so many times."""
    calls, replace = count(), Path.replace

    def failing(self, target):
        if next(calls) >= first:
            raise error
        return replace(self, target)

    return failing


def assert_tables_cover_masks(folder):
    for mask in folder.glob("*.png"):
        value = str(nestseg.read(mask).array.max())
        for name in TABLES:
            (row,) = (row for row in table(folder / name) if row["case"] == mask.stem)
            assert row.get("class", value) == value


@pytest.mark.parametrize("overwrite", [False, True])
def test_stopped_at_any_write_it_ends_as_an_unbroken_run(
    model, other_model, pictures, out, tmp_path, monkeypatch, overwrite
):
    inputs, start = [pictures / "a.png", pictures / "b.png"], tmp_path / "start"
    start.mkdir()
    if overwrite:
        nestseg.predict(other_model, inputs, start, probabilities=True)
    nestseg.predict(model, inputs, tmp_path / "whole")
    for first in count():
        folder = shutil.copytree(start, out / str(first))
        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", failing_from(first, Killed()))
            try:
                nestseg.predict(model, inputs, folder, overwrite=overwrite)
                break
            except Killed:
                assert_tables_cover_masks(folder)
        nestseg.predict(model, inputs, folder, overwrite=overwrite)
        assert contents(folder) == contents(tmp_path / "whole")
    assert first > 10


def test_a_full_disk_stops_the_batch_and_the_same_command_goes_on(
    cli, model, tmp_path, out, monkeypatch, analysed
):
    for number in range(60):
        save(tmp_path / "in" / f"{number}.png", square())
    nestseg.predict(model, tmp_path / "in/0.png", out)
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", failing_from(0, OSError(errno.ENOSPC, "No space left on device")))
        result = cli("predict", model, tmp_path / "in", "--out", out)
    assert result.status == 2 and result.err.count("disk space") == 1 and ".nestseg" not in result.err
    assert cli("predict", model, tmp_path / "in", "--out", out).status == 0
    assert analysed.count("0") == 1 and len(table(out / "cases.csv")) == 60


def test_an_interrupt_keeps_what_is_done_and_only_the_rest_is_predicted_again(model, tmp_path, out, analysed):
    for number in range(60):
        save(tmp_path / "in" / f"{number}.png", square())

    def interrupt(done, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        nestseg.predict(model, tmp_path / "in", out, watch=interrupt)
    assert 0 < len(list(out.glob("*.png"))) < 60
    assert_tables_cover_masks(out)
    assert len(nestseg.predict(model, tmp_path / "in", out)) == len(analysed) == 60


def test_two_calls_at_once_share_a_folder(model, tmp_path, out):
    for number in range(30):
        save(tmp_path / f"in{number % 2}" / f"{number}.png", square())
    with ThreadPoolExecutor() as calls:
        list(calls.map(lambda name: nestseg.predict(model, tmp_path / name, out), ("in0", "in1")))
    assert len(list(out.glob("*.png"))) == 30
    assert_tables_cover_masks(out)


def test_files_are_never_compared_with_the_record_during_anothers_commit(model, pictures, out, monkeypatch):
    nestseg.predict(model, pictures / "a.png", out)
    refuse_others, unguarded = OutputFolder.refuse_others, []

    def noting(self, *arguments):
        with suppress(Timeout), FileLock(out / ".nestseg/lock", blocking=False):
            unguarded.append(arguments)
        refuse_others(self, *arguments)

    monkeypatch.setattr(OutputFolder, "refuse_others", noting)
    nestseg.predict(model, pictures / "b.png", out)
    assert not unguarded


def test_a_call_beside_this_one_keeps_its_mask_of_the_same_name(
    model, other_model, pictures, out, monkeypatch
):
    analyse = Model.analyse

    def overtaken(self, scan, **options):
        monkeypatch.setattr(Model, "analyse", analyse)
        nestseg.predict(other_model, pictures / "a.png", out)
        return analyse(self, scan, **options)

    monkeypatch.setattr(Model, "analyse", overtaken)
    with pytest.raises(nestseg.InputError, match="beside this one"):
        nestseg.predict(model, pictures / "a.png", out)
    assert nestseg.read(out / "a.png").array.max() == 7


@pytest.mark.parametrize("change", ["model", "option", "scan"])
def test_a_mask_of_another_origin_is_neither_kept_nor_replaced_unasked(cli, model, pictures, out, change):
    command = ["predict", model, pictures, "--out", out]
    save(picture := pictures / "d.bmp", square())
    cli(*command)
    before, dates = contents(out), picture.stat()
    if change == "model":
        toy_file(model, lines=((0, 0), (10, 1)))
    elif change == "option":
        command.append("--flips")
    else:  # with the same name, size and date
        os.utime(save(picture, square(side=9)), ns=(dates.st_atime_ns, dates.st_mtime_ns))
    result = cli(*command)
    assert result.status == 2 and "--overwrite" in result.err and contents(out) == before
    assert cli(*command, "--overwrite").status == 0
    assert [row["case"] for row in table(out / "objects.csv")] == list("abcd")


def test_overwrite_replaces_all_files_of_its_cases_and_nothing_else(cli, model, other_model, pictures, out):
    nestseg.predict(other_model, pictures, out, overlays=True, probabilities=True)
    (out / "overlays/notes.txt").write_text("mine")
    result = cli("predict", model, pictures / "a.png", pictures / "b.png", "--out", out, "--overwrite")
    left = {"overlays/c.png", "probabilities/7/c.png", "overlays/notes.txt"}
    assert contents(out).keys() == {"a.png", "b.png", "c.png"} | left | TABLES
    assert "1 case(s) from another model" in result.err
    assert_tables_cover_masks(out)


def test_overwrite_does_a_finished_batch_again(model, pictures, out, analysed):
    for overwrite, calls in ((False, 3), (False, 3), (True, 6)):
        nestseg.predict(model, pictures, out, overwrite=overwrite)
        assert len(analysed) == calls


@pytest.mark.parametrize("predicted_first", [False, True])
def test_not_even_overwrite_replaces_a_drawn_or_corrected_mask(cli, model, pictures, out, predicted_first):
    if predicted_first:
        nestseg.predict(model, pictures, out)
    save(out / "b.png", square(side=11))
    before = contents(out)
    result = cli("predict", model, pictures, "--out", out, "--overwrite")
    assert result.status == 2 and "b.png" in result.err and contents(out) == before


@pytest.mark.parametrize("deleted", ["b.png", "overlays/a.png", *sorted(TABLES)])
def test_a_deleted_file_is_written_again(model, pictures, out, deleted):
    nestseg.predict(model, pictures, out, overlays=True)
    before = contents(out)
    (out / deleted).unlink()
    nestseg.predict(model, pictures, out, overlays=True)
    assert contents(out) == before


def test_a_mask_that_a_power_cut_left_empty_is_written_again(model, pictures, out):
    nestseg.predict(model, pictures, out)
    before = contents(out)
    (out / "b.png").write_bytes(b"")
    nestseg.predict(model, pictures, out)
    assert contents(out) == before


def test_rows_are_the_same_whether_written_at_once_or_added_to(tmp_path, out):
    model = toy_file(tmp_path / "volumes.onnx", volume=True)
    affine = np.diag([-0.001, -0.001, 0.002, 1])  # negative and tiny numbers, which must not become text
    scans = [tmp_path / name for name in ("-1.nii", "'quoted.nii")]
    for file in scans:
        nibabel.save(nibabel.Nifti1Image(np.dstack([square()] * 3), affine), file)
        nestseg.predict(model, file, out)
    nestseg.predict(model, scans, tmp_path / "once")
    assert all(contents(out)[name] == contents(tmp_path / "once")[name] for name in TABLES)
    assert [float(row["x"]) for row in table(out / "objects.csv")] == [-6, -6]


@pytest.mark.parametrize("name", ["a", "new"])
def test_a_folder_without_a_record_is_left_as_it_is(cli, model, other_model, pictures, out, name):
    nestseg.predict(other_model, pictures, out, overlays=True)
    shutil.rmtree(out / ".nestseg")
    save(out / "a.png", square(side=11))
    before = contents(out)
    result = cli("predict", model, save(pictures / f"{name}.png", square()), "--out", out, "--overwrite")
    assert result.status == 2 and "no record" in " ".join(result.err.split()) and contents(out) == before


@pytest.mark.parametrize("name", ["=2", "'=2", "''-2", "'2"])
def test_a_case_that_looks_like_a_formula_has_its_rows_once(model, pictures, out, name):
    for _ in range(2):
        nestseg.predict(model, save(pictures / f"{name}.png", square()), out, overwrite=True)
    assert [len(table(out / each)) for each in TABLES] == [1, 1, 1]


def test_a_folder_can_be_cut_down_to_todays_scans(model, pictures, out, tmp_path):
    nestseg.predict(model, pictures, out, overlays=True)
    nestseg.predict(model, pictures / "b.png", tmp_path / "one", overlays=True)
    MaskFolder(out, CaseWriter(nestseg.load(model).description), overwrite=True).keep_only({"b"})
    assert contents(out) == contents(tmp_path / "one")


def test_an_out_folder_among_the_inputs_is_no_input(model, pictures):
    for _ in range(2):
        assert len(nestseg.predict(model, pictures, pictures / "results", overlays=True)) == 3


def test_an_unwritable_folder_is_found_before_the_model_is_opened(cli, pictures, out, monkeypatch):
    def refuse(self):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(Path, "touch", refuse)
    result = cli("predict", "no-such-model", pictures, "--out", out)
    assert result.status == 2 and "Read-only" in result.err


def test_a_batch_without_a_good_scan_leaves_nothing(cli, model, tmp_path, out):
    (tmp_path / "cut.png").write_text("no picture")
    assert cli("predict", model, tmp_path / "cut.png", "--out", out).status == 2 and not out.exists()
