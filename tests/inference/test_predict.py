"""The `predict` command: its batch, its folder and its models."""

import subprocess
import sys

import numpy as np
import onnx
import pytest
from inference.toy_models import save, square, toy_file
from PIL import Image
from predicting.folders import TABLES, contents, table

import nestseg
from nestseg.inference import loading
from nestseg.model.description import Familiar


def test_only_masks_and_tables_lie_at_the_top(cli, model, pictures, out):
    result = cli("predict", model, pictures, "--out", out, "--probabilities", "--overlays", "--flips")
    assert (result.status, result.out) == (0, "")
    pictured = {f"{folder}{name}.png" for folder in ("", "overlays/", "probabilities/255/") for name in "abc"}
    assert contents(out).keys() == pictured | TABLES
    np.testing.assert_array_equal(Image.open(out / "probabilities/255/c.png"), np.where(square(), 255, 0))
    assert [(row["case"], float(row["area"]), float(row["x"])) for row in table(out / "objects.csv")] == [
        ("a", 9, 7),
        ("b", 16, 7.5),
        ("c", 25, 8),
    ]


def test_the_most_doubtful_case_comes_first(model, pictures, out):
    save(pictures / "faint.png", np.where(square(), 101, 0).astype(np.uint8))
    nestseg.predict(model, pictures, out)
    first, *others = table(out / "doubt.csv")
    assert first["case"] == "faint" and float(first["doubt"]) > 0.1
    assert {float(row["doubt"]) for row in others} == {0}


def test_scans_unlike_the_training_data_are_named(cli, tmp_path, pictures, out):
    model = toy_file(tmp_path / "m.onnx", familiar=Familiar(low=[-4] * 5, high=[4, 0, 4, 4, 4]))
    save(pictures / "negative.png", 200 - square())
    for _ in ("predicted", "found done"):
        said = cli("predict", model, pictures, "--out", out).err
        assert "check their masks: negative" in said and "negative: its intensities" in said
    for name in ("doubt.csv", "cases.csv"):
        flags = {row["case"]: row["unlike_training_data"] for row in table(out / name)}
        assert flags == {"a": "no", "b": "no", "c": "no", "negative": "yes"}


def test_bad_files_are_all_named_and_do_not_stop_the_others(cli, model, pictures, out):
    (pictures / "b.png").write_bytes((pictures / "b.png").read_bytes()[:50])
    (pictures / "d.nii").write_text("no scan")
    result = cli("predict", model, pictures, "--out", out)
    assert result.status == 2 and "b.png" in result.err and "d.nii" in result.err
    assert contents(out).keys() == {"a.png", "c.png", *TABLES}


def test_names_survive_and_stay_text_in_the_tables(model, tmp_path, out):
    for name in ("=1+1", "007", "Müller v1.2"):
        nestseg.predict(model, save(tmp_path / "in" / f"{name}.png", square()), out)
        assert (out / f"{name}.png").exists()
    for file in TABLES:
        assert [row["case"] for row in table(out / file)] == ["007", "'=1+1", "Müller v1.2"]


def test_inputs_and_foreign_tables_are_not_overwritten_even_when_asked(cli, tmp_path, model, pictures, out):
    out.mkdir()
    (out / "objects.csv").write_text("my,own\n")
    before = contents(tmp_path)
    for folder in (pictures, out):
        assert cli("predict", model, pictures, "--out", folder, "--overwrite").status == 2
    assert contents(tmp_path) == before


def test_two_inputs_with_one_output_name_are_refused(cli, model, pictures, out):
    save(pictures / "a.bmp", square())
    assert "same output name" in cli("predict", model, pictures, "--out", out).err and not out.exists()


@pytest.mark.parametrize(("stored", "given"), [("2", None), (None, 2)])
def test_a_chosen_channel_is_found_among_the_files_of_a_case(tmp_path, out, stored, given):
    for number, side in enumerate((3, 4, 5)):
        save(tmp_path / f"imagesTs/x_000{number}.png", square(side=side))
    model = toy_file(tmp_path / "m.onnx", recipe={"channel_choice": stored})
    nestseg.predict(model, tmp_path / "imagesTs", out, channels=given)
    assert [(row["case"], row["area"]) for row in table(out / "cases.csv")] == [("x", "16.0")]


def test_an_ensemble_averages_logits(tmp_path, model):
    strict = toy_file(tmp_path / "strict.onnx", lines=((0, 0), (10, -30)))
    ramp = np.array([[90, 120, 180]], np.uint8)
    assert nestseg.load(model, strict).predict(ramp).tolist() == [[0, 0, 255]]
    with pytest.raises(nestseg.InputError, match="differs from"):
        nestseg.load(model, toy_file(tmp_path / "other.onnx", (0, 1)))


@pytest.mark.parametrize("fault", ["truncated", "empty", "foreign"])
def test_a_file_that_is_no_model_is_refused(cli, model, pictures, out, fault):
    foreign = onnx.load(model)
    del foreign.metadata_props[:]
    model.write_bytes(foreign.SerializeToString()[: {"truncated": 60, "empty": 0, "foreign": None}[fault]])
    result = cli("predict", model, pictures, "--out", out)
    assert result.status == 2 and model.name in result.err and not out.exists()


@pytest.fixture
def ready_made(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(loading, "READY_MADE", tmp_path / "packaged")
    for name in ("nuclei", "skin"):
        toy_file(tmp_path / "packaged" / f"{name}.onnx")


def test_a_folder_of_data_does_not_hide_the_ready_made_model_of_its_name(cli, ready_made, pictures, out):
    pictures.rename("nuclei")
    assert cli("predict", "nuclei", "nuclei", "--out", out).status == 0 and (out / "a.png").exists()


def test_the_users_own_model_wins_over_a_ready_made_one(ready_made, tmp_path):
    toy_file(tmp_path / "skin", (0, 7))
    assert nestseg.load("skin").predict(square()).max() == 7


def test_an_unknown_name_lists_the_ready_made_models(cli, ready_made, pictures, out):
    result = cli("predict", "liver", pictures, "--out", out)
    assert result.status == 2 and "nuclei, skin" in result.err


def test_ready_made_models_are_small_and_run():
    assert list(loading.ready_made()) == ["nuclei", "skin"]
    for name, file in loading.ready_made().items():
        assert file.stat().st_size <= 5e6
        assert nestseg.load(name).predict(square()).shape == square().shape


def test_under_torchrun_cases_are_shared_and_the_tables_end_up_whole(model, pictures, out):
    (pictures / "d.png").write_text("no picture")  # the second process's
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command = [*torchrun, "--nproc-per-node=2", "-m", "nestseg", "predict", model, pictures, "--out", out]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.returncode and result.stderr.count("d.png: ") == 1, result.stderr
    assert "Wrote 3 of 4 masks" in result.stderr
    for file in TABLES:
        assert [row["case"] for row in table(out / file)] == ["a", "b", "c"]
