import csv
import json

import nibabel
import numpy as np
import pytest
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
    assert (outcome.status, "no image for the case =1+1" in outcome.err) == (2, True)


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
