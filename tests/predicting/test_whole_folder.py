"""What `predict` writes loses nothing, and the other commands read all of it back."""

import json

import nibabel
import numpy as np
import pytest
import roifile
import tifffile
from inference.toy_models import CORES_AND_RIMS, THREE_BANDS, disc, save, square, toy_file
from PIL import Image
from predicting.folders import contents as files_in
from predicting.folders import table
from random_segmentations import contents, random_segmentation

import nestseg
from nestseg.datasets import open_masks
from nestseg.formats import find_scans
from nestseg.inference.prediction import Prediction
from nestseg.labels import MaskClass
from nestseg.workflows.batch import Batch
from nestseg.workflows.case_files import CaseWriter
from nestseg.workflows.mask_folder import MaskFolder

NESTED = 0, MaskClass(value=1, name="cup"), MaskClass(value=2, name="disc")
CUP_IN_DISC = (0, 0), (10, -15), (10, 15)
"""The disc is what is over 50, and its cup what is over 150."""


def assert_measure_agrees(images, out):
    nestseg.measure(images, out, again := out.with_name("again"))
    assert table(again / "objects.csv") == table(out / "objects.csv")
    assert [row | {"unlike_training_data": "no"} for row in table(again / "cases.csv")] == table(
        out / "cases.csv"
    )


@pytest.mark.parametrize("seed", range(24))
def test_any_segmentation_comes_back_from_the_folder(tmp_path, out, seed):
    (images := tmp_path / "images").mkdir()
    if seed % 2:
        nibabel.save(nibabel.Nifti1Image(np.dstack([square()] * 6), np.diag([-1, 2, 3, 1])), images / "a.nii")
    else:
        save(images / "a.png", square())
    (source,) = find_scans([images])
    mask = random_segmentation(seed, source.read())
    batch = Batch(MaskFolder(out, CaseWriter(None), overwrite=False), lambda *_: Prediction(mask))
    batch.run([source])
    assert not batch.errors and not batch.folder.lost
    dataset = open_masks(images, out)
    assert contents(dataset.read(dataset.cases[0])[1]) == contents(mask)
    assert_measure_agrees(images, out)


@pytest.fixture
def eyes(tmp_path):
    """One disc has a cup, and one has none."""
    whole, cup = disc((40, 40), (20, 20), 12), disc((40, 40), (20, 20), 6)
    for name, inner in (("a", cup), ("b", cup & False)):
        save(tmp_path / f"eyes/images/{name}.png", np.uint8(100 * whole + 100 * inner))
        save(tmp_path / f"eyes/masks/{name}/disc.png", whole)
        save(tmp_path / f"eyes/masks/{name}/cup.png", inner)
    return toy_file(tmp_path / "m.onnx", NESTED, CUP_IN_DISC, overlapping=((2,), (1,))), tmp_path / "eyes"


def test_a_disc_is_written_scored_and_measured_whole(eyes, out):
    model, data = eyes
    nestseg.predict(model, data / "images", out)
    for name in ("a/disc.png", "a/cup.png", "b/disc.png", "b/cup.png"):
        np.testing.assert_array_equal(
            Image.open(out / "classes" / name), Image.open(data / "masks" / name).convert("L")
        )
    cup, whole, alone = table(out / "objects.csv")
    assert (cup["area"], whole["area"], alone["area"]) == ("113.0", "441.0", "441.0")
    assert (cup["parent"], whole["parent"]) == (whole["object"], "")
    assert_measure_agrees(data / "images", out)
    assert nestseg.evaluate(out, data).mean_dice == nestseg.evaluate(out, data, labels="disc").mean_dice == 1


def test_what_a_format_cannot_hold_is_named(cli, eyes, out):
    model, data = eyes
    said = cli("predict", model, data / "images", "--out", out, "--format", "tiff").err
    assert "--format tiff cannot hold what lies under another class" in said
    assert "cannot hold" not in cli("predict", model, data / "images", "--out", out.with_name("plain")).err


def test_another_model_leaves_no_file_of_the_last_one(eyes, model, out):
    nestseg.predict(eyes[0], eyes[1] / "images", out)
    nestseg.predict(model, eyes[1] / "images", out, overwrite=True)
    assert not (out / "classes").exists() and {"a.png", "b.png"} < files_in(out).keys()


def test_an_object_that_spans_classes_has_one_class_and_is_counted_once(tmp_path, out):
    model = toy_file(
        tmp_path / "m.onnx", (0, 4, 9), (*THREE_BANDS, (0, -99), (0, -99)), separates_objects=True
    )
    picture = square(side=8) + square(at=(12, 20), side=6) // 2
    picture[4:6, 6:14] = 100
    nestseg.predict(model, save(tmp_path / "in/a.png", picture), out)
    assert [(row["class"], row["area"]) for row in table(out / "objects.csv")] == [
        ("4", "36.0"),
        ("9", "64.0"),
    ]
    assert np.unique(Image.open(out / "instances/a.png")).tolist() == [0, 1, 2]
    assert_measure_agrees(tmp_path / "in", out)


@pytest.mark.parametrize("layout", ["grey as RGB", "a modality in the name", "another tool's masks"])
def test_predict_and_measure_have_the_same_cases_and_columns(model, tmp_path, out, layout):
    images = tmp_path / "in"
    for name in ("patient-00", "patient-01"):
        picture = np.dstack([square()] * 3) if layout == "grey as RGB" else square()
        save(images / f"{name}{'_CT' * ('modality' in layout)}.png", picture)
        if "masks" in layout:
            save(images / f"{name}_cp_masks.png", square() // 200)
    assert len(nestseg.predict(model, images, out)) == 2
    assert_measure_agrees(images, out)
    if "masks" in layout:
        assert [row["case"] for row in nestseg.measure(images, images).cases] == ["patient-00", "patient-01"]


def test_cells_and_their_nuclei_are_each_counted_and_each_nucleus_has_its_cell(tmp_path):
    cells = np.arange(1, 301, dtype=np.uint16).reshape(15, 20).repeat(6, 0).repeat(6, 1)
    save(tmp_path / "images/a.png", np.uint8(cells % 200))
    save(tmp_path / "masks/a/cell.png", cells)
    save(tmp_path / "masks/a/nucleus.png", (301 - cells) * np.tile(square((6, 6), (2, 2), 2) > 0, (15, 20)))
    found = nestseg.measure(tmp_path / "images", tmp_path / "masks")
    assert [(row["class_name"], row["count"]) for row in found.cases] == [("cell", 300), ("nucleus", 300)]
    places = {row["object"]: (row["x"], row["y"], row["area"]) for row in found.objects}
    assert all(places[row["parent"]] == (row["x"], row["y"], 36) for row in found.objects[300:])


def test_arrays_are_measured_as_files_are(model, pictures):
    found = nestseg.load(model).analyse(square()).segmentation
    for pair in (
        (square(), square() > 0),
        (square(), found),
        (save(pictures / "x.png", square()), found.values),
    ):
        (row,) = nestseg.measure(*pair, pixel_size="2um").objects
        assert (row["area"], row["unit"], row["mean_intensity"]) == (100, "um", 200)
    assert nestseg.measure(square(), 0 * square()).cases[0]["count"] == 0


@pytest.fixture
def film(tmp_path):
    """A cell swells and shrinks, as it would in depth, while another passes it from below."""
    frames = [
        disc((40, 60), (20, 15), radius) | disc((40, 60), (30 - 4 * k, 45), 5)
        for k, radius in enumerate((4, 6, 7, 6, 4))
    ]
    (tmp_path / "in").mkdir()
    return tmp_path / "in/cells.tif", np.uint8(200 * np.array(frames))


@pytest.mark.parametrize("finds_objects", [False, True])
@pytest.mark.parametrize("axes", ["TYX", "TZYX"])
def test_a_time_series_is_predicted_and_measured_frame_by_frame(tmp_path, film, out, axes, finds_objects):
    file, frames = film
    pages = np.stack([frames] * 3, 1) if "Z" in axes else frames
    tifffile.imwrite(
        file, pages, imagej=True, resolution=(1, 1), metadata={"axes": axes, "unit": "um", "spacing": 2}
    )
    kind = {"lines": CORES_AND_RIMS, "separates_objects": True} if finds_objects else {}
    (mask,) = nestseg.predict(
        toy_file(tmp_path / "m.onnx", **kind), file, out, overlays=True, probabilities=True
    )
    assert nestseg.read(mask).axes == axes[::-1]
    assert [(row["frame"], row["count"]) for row in table(out / "cases.csv")] == [(k, "2") for k in "01234"]
    rows = table(out / "objects.csv")
    assert {(row["object"], float(row["x"]) ** 2 > 900) for row in rows} == {("1", False), ("2", True)}
    assert all(bool(row["z"]) == bool(row["volume"]) == ("Z" in axes) for row in rows)
    assert_measure_agrees(file, out)
    assert nestseg.evaluate(out, out, out=tmp_path / "scores", images=file.parent).mean_dice == 1


@pytest.mark.parametrize("finds_objects", [False, True])
def test_pages_that_say_nothing_of_themselves_are_measured_as_they_were_predicted(
    tmp_path, film, out, finds_objects
):
    tifffile.imwrite(*film)
    kind = {"lines": CORES_AND_RIMS, "separates_objects": True} if finds_objects else {}
    nestseg.predict(toy_file(tmp_path / "m.onnx", **kind), film[0], out)
    assert_measure_agrees(film[0], out)


def test_outlines_are_written_at_their_times(tmp_path, film, out):
    file, frames = film
    tifffile.imwrite(file, frames, imagej=True, metadata={"axes": "TYX"})
    model = toy_file(tmp_path / "m.onnx", lines=CORES_AND_RIMS, separates_objects=True)
    (outlines,), (rois,) = (
        nestseg.predict(model, file, out / each, format=each) for each in ("geojson", "imagej")
    )
    planes = [each["geometry"].get("plane", {}) for each in json.loads(outlines.read_text())["features"]]
    assert sorted((each.get("t", 0), each.get("z", 0)) for each in planes) == [(k // 2, 0) for k in range(10)]
    assert sorted(roi.t_position or roi.position for roi in roifile.roiread(rois)) == [
        k // 2 + 1 for k in range(10)
    ]
    for each in ("geojson", "imagej"):
        assert len({row["object"] for row in nestseg.measure(file, out / each).objects}) == 2


def test_a_3d_model_does_not_take_time_for_depth(cli, tmp_path, film, out):
    tifffile.imwrite(*film, imagej=True, metadata={"axes": "TYX"})
    result = cli("predict", toy_file(tmp_path / "m.onnx", volume=True, dims=3), film[0], "--out", out)
    assert result.status == 2 and "learned from volumes" in " ".join(result.err.split())
