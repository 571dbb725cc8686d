import csv
import json

import nibabel
import numpy as np
import pytest
import tifffile
from PIL import Image

from nestseg.workflows.evaluate import evaluate


def save(path, left=None):
    mask = np.zeros((32, 32), np.uint8)
    if left is not None:
        mask[4:14, left : left + 10] = 255
    path.parent.mkdir(exist_ok=True)
    Image.fromarray(mask).save(path)


@pytest.fixture
def folders(tmp_path):
    """Three cases, with Dice of 1 and 0.5 and with two empty masks."""
    for name, guess, truth in [("=1+1", 4, 4), ("[b]half", 9, 4), ("none", None, None)]:
        save(tmp_path / "predicted" / f"{name}.png", guess)
        save(tmp_path / "masks" / f"{name}_mask.png", truth)
    return tmp_path / "predicted", tmp_path / "masks"


def test_json_holds_each_class_under_its_mask_value(cli, folders):
    ((key, scores),) = json.loads(cli("evaluate", *folders, "--json").out)["classes"].items()
    assert (key, scores["cases"], scores["empty"]["both"], scores["pooled_dice"]) == ("255", 2, 1, 0.75)
    assert scores["dice"] == {"mean": 0.75, "low": None, "high": None}
    assert scores["dice_by_patient"] == [1, 0.5]
    assert scores["hd95"]["mean"] == 2.5


def test_one_cell_for_a_whole_monolayer_is_no_success(cli, tmp_path):
    cells = np.arange(1, 37, dtype=np.uint8).reshape(6, 6).repeat(8, 0).repeat(8, 1)
    for name, mask in (("predicted", cells.clip(max=1)), ("masks", cells)):
        (tmp_path / name).mkdir()
        Image.fromarray(np.pad(mask, 1)).save(tmp_path / name / "a.png")
    command = "evaluate", tmp_path / "predicted", tmp_path / "masks", "--instances"
    assert cli(*command).out.startswith("Object F1 0.000")
    scores = json.loads(cli(*command, "--json").out)
    assert (scores["mean_dice"], scores["panoptic_quality"]["mean"], scores["objects"]["merged"]) == (
        1,
        0,
        36,
    )
    assert scores["count_error"]["mean"] == pytest.approx(35 / 36)


def test_the_table_fits_eighty_columns(cli, folders, monkeypatch):
    monkeypatch.setattr("nestseg.cli.console.results.width", 200)
    for folder in folders:
        save(folder / "third.png", 4)
    printed = cli("evaluate", *folders).out
    table = printed[printed.index("Score") :]
    assert "0.833 (0." in table
    assert max(map(len, table.splitlines())) <= 80


def test_out_gets_a_table_the_scores_and_a_report_once(cli, folders, tmp_path):
    out = tmp_path / "scores"
    evaluation = evaluate(*map(str, folders), out=str(out), images=folders[0])
    assert json.loads((out / "scores.json").read_text()) == evaluation.to_json()
    rows = csv.DictReader((out / "cases.csv").read_text().splitlines())
    assert {row["case"]: row["dice"] for row in rows} == {"'=1+1": "1.0", "[b]half": "0.5", "none": ""}
    assert "Worst case: [b]half" in (out / "report.html").read_text(encoding="utf-8")
    assert cli("evaluate", *folders, "--out", out).status == 2
    assert cli("evaluate", *folders, "--out", out, "--overwrite").status == 0


def test_a_missing_prediction_is_refused(cli, folders, tmp_path):
    (folders[0] / "[b]half.png").unlink()
    outcome = cli("evaluate", *folders, "--out", tmp_path / "scores")
    assert (outcome.status, "[b]half" in outcome.err, (tmp_path / "scores").exists()) == (2, True, False)


def test_a_missing_image_is_refused(cli, folders, tmp_path):
    save(tmp_path / "pictures" / "none.png")
    outcome = cli("evaluate", *folders, "--images", tmp_path / "pictures")
    assert (outcome.status, "=1+1" in outcome.err) == (2, True)


@pytest.mark.parametrize("tolerance", ["-1", "nan", "inf"])
def test_a_tolerance_must_be_a_distance(cli, folders, tolerance):
    assert cli("evaluate", *folders, "--tolerance", tolerance).status == 2


def test_a_list_of_cases_is_never_replaced_by_the_scores(cli, folders, tmp_path):
    listed = tmp_path / "cases.csv"
    listed.write_text("image,mask\npredicted/none.png,masks/none_mask.png\n")
    assert cli("evaluate", folders[0], listed, "--out", tmp_path, "--overwrite").status == 2
    assert listed.read_text().startswith("image,mask")


def test_volumes_are_scored_in_millimetres_for_the_chosen_label(tmp_path):
    mask = np.zeros((12, 12, 12), np.uint8)
    mask[1:4, 1:4, 1:4], mask[6:10, 6:10, 4] = 1, 2
    files = tmp_path / "guess.nii.gz", tmp_path / "truth.nii.gz"
    for file, array in zip(files, (np.roll(mask, 1, axis=2), mask), strict=True):
        nibabel.save(nibabel.Nifti1Image(array, np.diag([1, 1, 3.0, 1])), file)
    evaluation = evaluate(*files, labels="2", tolerance=3, out=tmp_path / "scores")
    assert (list(evaluation.classes), evaluation.unit) == (["2"], "mm")
    assert [evaluation.classes["2"].metrics[key].mean for key in ("dice", "hd95", "surface_dice")] == [
        0,
        3,
        1,
    ]


def test_slices_rest_on_their_patients_and_the_table_names_them(cli, tmp_path):
    for number in range(30):
        name = f"{'abc'[number // 10]}x{number}.png"
        save(tmp_path / "masks" / name, 4)
        save(tmp_path / "predicted" / name, 4 + number // 10)
    command = ["evaluate", tmp_path / "predicted", tmp_path / "masks", "--out"]
    assert "on 30 cases of 3 patients" in cli(*command, tmp_path / "known", "--group", "^.").out
    assert "with no patients known" in cli(*command, tmp_path / "unknown").out
    known, unknown = (
        json.loads((tmp_path / out / "scores.json").read_text()) for out in ("known", "unknown")
    )
    assert known["classes"]["255"]["dice_by_patient"] == pytest.approx([1, 0.9, 0.8])
    assert known["classes"]["255"]["dice"]["low"] < 0.7 < unknown["classes"]["255"]["dice"]["low"]
    assert (known["notes"], unknown["notes"][0][:21]) == ([], "No patients are known")
    rows = csv.DictReader((tmp_path / "known/cases.csv").read_text().splitlines())
    assert {(row["case"][0], row["patient"]) for row in rows} == {("a", "a"), ("b", "b"), ("c", "c")}


def test_notes_reach_the_terminal_the_page_and_the_json_and_name_no_parent_folder(cli, tmp_path):
    study = tmp_path / "Doe_Jane_MRN4711" / "study"
    mask = np.zeros((32, 32), np.uint8)
    mask[4:14, 4:14], mask[20:30, 20:30] = 1, 2
    for name in ("masks/a", "masks/b", "predicted/a", "predicted/b", "predicted/extra"):
        (study / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(mask).save(study / f"{name}.png")
    said = cli("evaluate", study / "predicted", study / "masks", "--labels", "1+2", "--out", tmp_path).err
    written = [(tmp_path / name).read_text(encoding="utf-8") for name in ("report.html", "scores.json")]
    for text in (" ".join(said.split()), *written):
        assert all(words in text for words in ("without a reference", "merged", "No patients"))
    assert "Doe_Jane" not in "".join(written)


@pytest.fixture
def cell(tmp_path):
    """A square of 5 µm, missed by 3 µm, in pixels of 0.5 µm."""
    mask = np.zeros((32, 32), np.uint8)
    mask[4:14, 4:14] = 255
    files = tmp_path / "guess.tif", tmp_path / "truth.tif"
    for file, array in zip(files, (np.roll(mask, 6, axis=1), mask), strict=True):
        tifffile.imwrite(file, array, imagej=True, resolution=(2, 2), metadata={"unit": "um"})
    return files


def test_a_cell_is_judged_in_micrometres(cli, cell):
    scores = evaluate(*cell).to_json()
    assert (scores["tolerance"], *scores["lesion_sizes"]) == pytest.approx((0.001, 0.005, 0.01))
    assert scores["classes"]["255"]["hd95"]["mean"] == pytest.approx(0.003)
    assert scores["classes"]["255"]["surface_dice"]["mean"] < 0.6
    assert "HD95 (µm) 3.000" in " ".join(cli("evaluate", *cell).out.split())
    assert evaluate(*cell, tolerance="3um").classes["255"].metrics["surface_dice"].mean == 1


def test_a_bare_tolerance_that_would_forgive_a_whole_cell_is_asked_about(cli, cell):
    outcome = cli("evaluate", *cell, "--tolerance", "2")
    assert (outcome.status, "2mm or 2um" in " ".join(outcome.err.split())) == (2, True)


def test_a_stack_that_states_no_slice_step_is_scored_in_pixels(tmp_path):
    mask = np.zeros((6, 32, 32), np.uint8)
    mask[1:5, 4:14, 4:14] = 255
    files = tmp_path / "guess.tif", tmp_path / "truth.tif"
    for file, array in zip(files, (np.roll(mask, 6, axis=2), mask), strict=True):
        tifffile.imwrite(file, array, imagej=True, resolution=(2, 2), metadata={"unit": "um", "axes": "TYX"})
    evaluation = evaluate(*files)
    assert (evaluation.unit, evaluation.classes["255"].metrics["hd95"].mean) == ("px", 6)


def test_the_background_and_the_unlabelled_value_can_be_stated(cli, tmp_path):
    truth = np.full((32, 32), 255, np.uint8)
    truth[2:20, 2:20], truth[4:18, 4:18], truth[8:14, 8:14] = 60, 128, 0
    for folder, mask in (("masks", truth), ("predicted", np.where(truth == 255, 255, 128).astype(np.uint8))):
        (tmp_path / folder).mkdir()
        Image.fromarray(mask).save(tmp_path / folder / "eye.png")
    options = ["--background", 255, "--unlabelled", 60, "--json"]
    classes = json.loads(cli("evaluate", tmp_path / "predicted", tmp_path / "masks", *options).out)["classes"]
    assert {key: own["dice"]["mean"] for key, own in classes.items()} == pytest.approx(
        {"0": 0, "128": 320 / 356}
    )


def test_a_structure_without_a_file_has_no_score_where_nobody_outlined_it(tmp_path):
    labels = np.zeros((32, 32), np.uint8)
    labels[4:14, 4:14], labels[20:30, 20:30] = 1, 2
    for case in "abcd":
        drawn = {f"data/{case}/masks/liver": labels == 1, f"data/{case}/masks/spleen": labels == 2}
        files = {f"data/{case}/images/{case}": labels + ord(case), f"predicted/{case}": labels}
        for name, array in (files | dict(list(drawn.items())[: 1 + (case in "ab")])).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(array).save(tmp_path / f"{name}.png")
    folders = tmp_path / "predicted", tmp_path / "data"
    spleen = evaluate(*folders, unlabelled="missing", out=tmp_path / "out").classes["2"]
    assert (spleen.metrics["dice"].mean, spleen.scored, spleen.unlabelled) == (1, 2, 2)
    assert evaluate(*folders, background="missing").classes["2"].metrics["dice"].mean == 0.5
