import csv
import json
import os
import shutil
import subprocess
import sys

import nibabel
import numpy as np
import pytest
from browser import browser, watched_page  # noqa: F401

import nestseg
from nestseg.model.run_folder import RunFolder
from nestseg.workflows.compare import compare

pytestmark = pytest.mark.usefixtures("no_run_reports")
VARIED = {"networks": "unet,unet++", "seeds": 2}
MARKUP = "<b>$x^$"


@pytest.fixture(scope="module")
def finished(pictures, tiny, tmp_path_factory):
    """The data, the output folder and the comparison. One test case has markup in its name."""
    folder = tmp_path_factory.mktemp("finished")
    data, out = shutil.copytree(pictures, folder / "data"), folder / "out"
    for file in list(data.glob("test/*/synthetic_000.png")):
        file.rename(file.with_stem(MARKUP))
    return data, out, compare(data / "train", out, test=data / "test", **VARIED, **tiny)


@pytest.fixture
def no_pages(monkeypatch):
    monkeypatch.setattr("nestseg.report.comparison._plots", lambda *_: [])
    monkeypatch.setattr("nestseg.report.comparison._masks", lambda *_: [])


def rows(file):
    return list(csv.DictReader(file.read_text().splitlines()))


def options(fields):
    return [f"--set={n}={str(list(v) if isinstance(v, tuple) else v).lower()}" for n, v in fields.items()]


def test_seeds_and_networks_share_one_split_and_budget(finished):
    runs = [run for runs in finished[2].runs.values() for run in runs]
    assert [(run.seed, run.steps) for run in runs] == [(0, 2), (1, 2)] * 2
    assert len({RunFolder(run.folder).read_data() for run in runs}) == 1
    assert runs[0].losses != runs[1].losses


def test_scores_are_those_of_predict_and_evaluate(finished, tmp_path):
    data, out, comparison = finished
    run = comparison.runs["unet++"][1]
    nestseg.predict(run.folder, data / "test" / "images", tmp_path)
    evaluated = nestseg.evaluate(tmp_path, data / "test" / "masks").classes["255"].metrics["dice"].mean
    (listed,) = (row for row in rows(out / "runs.csv") if row["Folder"] == run.folder.name)
    assert float(listed["Dice"]) == pytest.approx(evaluated)


def test_tables_and_figures_are_written(finished):
    _, out, comparison = finished
    assert float(rows(out / "scores.csv")[0]["Dice high"]) == comparison.score("unet", "255").high
    assert int(rows(out / "costs.csv")[0]["Parameters"]) == comparison.first_run.parameters
    assert [row["Patients"] for row in rows(out / "tests.csv")] == ["3"]
    assert len(rows(out / "cases.csv")) == 4 * 3
    assert (out / "tables.md").read_text().count("## ") == 4
    assert (out / "tables.tex").read_text().count(r"\begin{table}") >= 4
    names = ("spread-255", "loss", "validation", "masks")
    assert {file.name for file in out.glob("figures/*")} == {
        f"{n}.{e}" for n in names for e in ("png", "pdf")
    }


def test_the_page_fits_a_phone_loads_nothing_and_ends_with_the_methods(browser, finished):  # noqa: F811
    page, requests, complaints = watched_page(browser, width=360)
    page.goto(address := (finished[1] / "report.html").as_uri())
    assert ({*requests} - {address}, complaints) == (set(), [])  # Firefox lists no file
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.evaluate("[...document.images].filter(image => image.naturalWidth).length") == 3 + 3 * 2
    assert page.locator("b").count() == 0
    assert MARKUP in page.locator("td").all_inner_texts()
    methods = page.locator("main > :last-child").inner_text()
    assert all(words in methods for words in ("2 seeds", "3 test cases", "Holm's correction for 1 "))


@pytest.mark.usefixtures("no_pages")
def test_other_tables_are_replaced_only_when_asked_and_without_training(cli, finished, tiny, tmp_path):
    data, out = finished[0], shutil.copytree(finished[1], tmp_path / "out")
    weights = {file: file.stat().st_mtime_ns for file in out.glob("runs/*/*.safetensors")}
    command = ["compare", data / "train", "--out", out, "--networks", "unet++,unet", *options(tiny)]
    refused = cli(*command)
    assert (refused.status, "--overwrite" in refused.err) == (2, True)
    assert len(rows(out / "runs.csv")) == 4
    replaced = cli(*command, "--overwrite")
    assert (replaced.status, "on the validation cases" in replaced.out) == (0, True)
    assert len(rows(out / "runs.csv")) == 2
    assert {file: file.stat().st_mtime_ns for file in out.glob("runs/*/*.safetensors")} == weights


@pytest.mark.usefixtures("no_pages")
def test_an_interrupted_cross_validation_goes_on_and_scores_every_case(pictures, tiny, tmp_path):
    def stop_in_second_run(done, _):
        if done > 0.5:
            raise KeyboardInterrupt

    varied = {"networks": ["default"], "folds": 2, "encoder": "none", **tiny}
    with pytest.raises(KeyboardInterrupt):
        compare(pictures / "train", tmp_path, watch=stop_in_second_run, **varied)
    steps = []
    comparison = compare(pictures / "train", tmp_path, watch=lambda done, _: steps.append(done), **varied)
    assert steps == [1]  # the second run's second step
    assert len(comparison.cases) == 6
    assert comparison.first_run.plan["encoder"] is None


@pytest.mark.usefixtures("no_pages")
def test_a_failing_run_loses_no_other(pictures, tiny, tmp_path):
    varied = {"networks": "unet", "optimiser": "sgd", "vary": {"learning_rate": [1e38, 0.01]}}
    with pytest.raises(nestseg.InputError, match=r"learning_rate=1e\+38, seed 0: failed.*NaN"):
        compare(pictures / "train", tmp_path, **varied, **tiny)
    assert [row["Variant"] for row in rows(tmp_path / "scores.csv")] == ["learning_rate=0.01"]
    assert "These runs failed" in (tmp_path / "report.html").read_text()


@pytest.mark.usefixtures("no_pages")
def test_volumes_are_scored_by_class_on_the_test_cases_that_a_list_states(tiny, tmp_path):
    mask = np.zeros((16, 16, 6), np.uint8)
    mask[2:14, 2:14, 1:5], mask[5:10, 5:10, 2:4] = 1, 2
    lines = ["image,mask,split"]
    for number, side in enumerate(["train", "train", "validation", "test"]):
        image = np.random.default_rng(number).normal(mask, 0.1).astype(np.float32)
        nibabel.save(nibabel.Nifti1Image(image, np.eye(4)), tmp_path / f"{number}.nii")
        nibabel.save(nibabel.Nifti1Image(mask, np.eye(4)), tmp_path / f"{number}_mask.nii")
        lines.append(f"{number}.nii,{number}_mask.nii,{side}")
    (tmp_path / "cases.csv").write_text("\n".join(lines))
    compare(tmp_path / "cases.csv", tmp_path / "out", networks="unet", **tiny)
    assert [(row["case"], row["class"]) for row in rows(tmp_path / "out/cases.csv")] == [
        ("3", "1"),
        ("3", "2"),
    ]
    assert "HD95 (mm)" in rows(tmp_path / "out/scores.csv")[0]


@pytest.mark.usefixtures("no_pages")
def test_validation_scores_are_the_runs_cross_fitted_ones_by_patient(pictures, tiny, tmp_path):
    data = shutil.copytree(pictures / "train", tmp_path / "Doe_Jane_MRN4711" / "study")
    for file in list(data.glob("*/*.png")):
        file.rename(file.with_stem(f"{'abc'[int(file.stem[-1]) // 2]}-{file.stem[-1]}"))
    fields = tiny | {"tune_finish": True, "group": "^[a-c]", "precision": "float32", "device": "cpu"}
    comparison = compare(data, tmp_path, networks="unet", folds=3, **fields)
    for run in comparison.runs["unet"]:
        own = json.loads(RunFolder(run.folder).scores.read_text())["classes"]["255"]["dice"]["mean"]
        assert (run.dice("255"), run.is_tuned_on_cases) == (pytest.approx(own), False)
        assert "cpu in float32" in RunFolder(run.folder).report.read_text()
    assert sorted(row["patient"] for row in rows(tmp_path / "cases.csv")) == list("aabbcc")
    page = (tmp_path / "report.html").read_text()
    assert "6 validation cases of 3 patients" in page
    assert "Doe_Jane" not in page


@pytest.mark.usefixtures("no_pages")
def test_a_kept_run_that_learned_todays_validation_cases_is_not_scored_on_them(finished, tiny, tmp_path):
    runs = shutil.copytree(finished[1] / "runs", tmp_path / "runs")
    file = RunFolder(runs / finished[2].first_run.folder.name).data
    record = json.loads(file.read_text())
    file.write_text(json.dumps(record | {"train": record["validation"], "validation": record["train"]}))
    with pytest.raises(nestseg.InputError, match="another split"):
        compare(finished[0] / "train", tmp_path, networks="unet", **tiny)


def test_starting_weights_must_not_have_learned_the_scored_cases(finished, tiny, tmp_path):
    data, start = finished[0], finished[2].first_run.folder
    with pytest.raises(nestseg.InputError, match="has learned the test case"):
        compare(data / "test", tmp_path, test=data / "train", init=start, seeds=2, **tiny)
    with pytest.raises(nestseg.InputError, match="learned different cases"):
        compare(data / "train", tmp_path, vary={"init": ["none", start]}, split_seed=1, **tiny)


def test_torchrun_shares_out_the_runs_and_writes_the_tables_once(finished, tiny, tmp_path):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--standalone"]
    command = ["-m", "nestseg", "compare", finished[0] / "train", "--out", tmp_path, "--networks=unet,unet++"]
    done = subprocess.run(
        [*torchrun, "--local-addr=127.0.0.1", *command, *options(tiny)],
        env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    assert (done.stderr.count("Run 1 of 1"), done.stdout.count("Class 255")) == (2, 1)
    folders = [runs[0].folder.name for runs in finished[2].runs.values()]
    assert [row["Folder"] for row in rows(tmp_path / "runs.csv")] == folders


@pytest.mark.parametrize(
    ("rank_by", "metric", "name"),
    [(None, "object_f1", "Object F1"), ("panoptic_quality", "panoptic_quality", "Panoptic quality")],
)
def test_models_of_objects_are_ranked_by_their_objects(pictures, tiny, tmp_path, rank_by, metric, name):
    options = {"networks": "unet,unet++", "test": pictures / "test", "runs": pictures / "object runs"}
    comparison = compare(pictures / "train", tmp_path, instances=True, rank_by=rank_by, **options, **tiny)
    ((key, _),), (difference,) = comparison.classes.items(), comparison.differences
    first, second = (
        comparison.score(v, key, metric).mean for v in (difference.test.first, difference.test.second)
    )
    assert difference.test.difference.mean == pytest.approx(first - second)
    assert f"{name} gain" in (tmp_path / "tests.csv").read_text(encoding="utf-8")
    assert "Count error" in (tmp_path / "scores.csv").read_text(encoding="utf-8")


def test_an_unknown_score_to_rank_by_is_refused_at_once(tmp_path):
    with pytest.raises(nestseg.InputError, match="object_f1"):
        compare(tmp_path / "absent", tmp_path / "out", networks="unet,unet++", rank_by="f1")
