"""The `measure` command, and `predict`'s formats and channels read back by it."""

from typing import get_args

import nrrd
import numpy as np
import pytest
import tifffile
from inference.toy_models import THREE_BANDS, save, square, toy_file
from predicting.folders import contents, table

import nestseg
from nestseg.cli.commands.predict import Format
from nestseg.formats import MASK_FORMATS
from nestseg.labels import MaskClass


def cells(rows, *columns):
    return [tuple(row[column] for column in columns) for row in rows]


@pytest.fixture
def micrographs(tmp_path):
    """Half a micrometre a pixel. DAPI shows two nuclei in `a`, and none in `b`."""
    (tmp_path / "images").mkdir()
    for name, dapi in (("a", square() + square(at=(12, 20), side=4) // 2), ("b", square(side=0))):
        notes = {
            "axes": "CYX",
            "Channel": {"Name": ["GFP", "DAPI"]},
            "PhysicalSizeX": 0.5,
            "PhysicalSizeY": 0.5,
        }
        tifffile.imwrite(
            tmp_path / f"images/{name}.ome.tif", np.stack([dapi // 10 + 1, dapi]), metadata=notes
        )
    return tmp_path / "images"


@pytest.mark.parametrize("format", ["as-input", "slicer", "tiff", "imagej", "geojson"])
def test_measure_gives_the_tables_of_predict_from_any_format(cli, tmp_path, micrographs, format):
    classes = 0, MaskClass(value=4, name="=dim"), MaskClass(value=9, name="bright")
    model, masks, out = (
        toy_file(tmp_path / "m.onnx", classes, THREE_BANDS),
        tmp_path / "masks",
        tmp_path / "out",
    )
    options = "--format", format, "--channels", "DAPI", "--overlays"
    assert cli("predict", model, micrographs, "--out", masks, *options).status == 0
    assert cells(table(masks / "cases.csv"), "case", "class", "class_name", "count", "area", "unit") == [
        ("a", "4", "'=dim", "1", "4.0", "um"),
        ("a", "9", "bright", "1", "6.25", "um"),
        ("b", "4", "'=dim", "0", "0.0", "um"),
        ("b", "9", "bright", "0", "0.0", "um"),
    ]
    objects = table(masks / "objects.csv")
    assert cells(objects, "mean_intensity_GFP", "max_intensity_DAPI") == [
        ("11.0", "100.0"),
        ("21.0", "200.0"),
    ]
    result = cli("measure", micrographs, masks, "--out", out)
    assert result.status == 0, result.err
    assert table(out / "objects.csv") == objects
    assert [row | {"unlike_training_data": "no"} for row in table(out / "cases.csv")] == table(
        masks / "cases.csv"
    )


@pytest.mark.parametrize("format", ["as-input", "tiff", "slicer", "imagej", "geojson"])
def test_touching_objects_are_read_back_apart(tmp_path, format):
    picture = square(side=6) + square(at=(4, 12), side=6)
    picture[4:10, 11:13] = 100  # where the toy model sees rims
    lines = THREE_BANDS[0], THREE_BANDS[2], THREE_BANDS[1]
    model, images = toy_file(tmp_path / "m.onnx", (0, 1), lines, separates_objects=True), tmp_path / "in"
    nestseg.predict(model, save(images / "a.png", picture), tmp_path / "masks", format=format)
    assert cells(nestseg.measure(images, tmp_path / "masks").cases, "class", "count", "area") == [
        ("1", 2, 72)
    ]


def test_objects_of_several_classes_keep_their_classes_in_a_plain_mask(tmp_path):
    lines = *THREE_BANDS, (0, -99), (0, -99)
    model = toy_file(tmp_path / "m.onnx", (0, 4, 9), lines, separates_objects=True)
    picture = save(tmp_path / "in/a.png", square() + square(at=(12, 20), side=4) // 2)
    (mask,) = nestseg.predict(model, picture, tmp_path / "masks")
    assert np.unique(nestseg.read(mask).array).tolist() == [0, 4, 9]


def test_the_command_line_offers_every_format():
    assert set(get_args(Format)) == set(MASK_FORMATS)


def test_pixel_size_calibrates_both_commands(cli, tmp_path):
    picture, model = save(tmp_path / "in/a.png", square()), toy_file(tmp_path / "m.onnx")
    cli("predict", model, picture, "--out", tmp_path / "masks", "--pixel-size", "100nm")
    found = nestseg.measure(picture, tmp_path / "masks/a.png", pixel_size="100nm")
    assert cells(found.cases, "area", "unit") == [(0.25, "um")]
    assert cells(table(tmp_path / "masks/cases.csv"), "area", "unit") == [("0.25", "um")]


def test_overlapping_structures_are_each_measured_whole(tmp_path):
    layers = np.zeros((2, 12, 10, 8), np.uint8)
    layers[0, 2:10, 2:8, 1:7], layers[1, 4:6, 4:6, 2:4] = 1, 1
    grid = {"space": "left-posterior-superior", "space directions": np.diag([1.0, 1, 2])}
    names = {
        f"Segment{layer}_{key}": value
        for layer, name in enumerate(("liver", "tumour"))
        for key, value in {"Name": name, "Layer": layer, "LabelValue": 1}.items()
    }
    steps = {
        "space directions": np.vstack([[np.nan] * 3, grid["space directions"]]),
        "kinds": ["list", *["domain"] * 3],
    }
    nrrd.write(str(tmp_path / "a.nrrd"), layers.sum(0).astype(np.int16), grid)
    nrrd.write(str(tmp_path / "a.seg.nrrd"), layers, grid | steps | names)
    found = nestseg.measure(tmp_path / "a.nrrd", tmp_path / "a.seg.nrrd")
    assert cells(found.cases, "class_name", "volume") == [("liver", 576), ("tumour", 16)]


@pytest.mark.parametrize(
    ("options", "rows"),
    [
        ({}, [(1, None, 75, "px")]),
        ({"frames": True}, [(1, 25, None, "px")] * 3),
        ({"pixel_size": "2um"}, [(1, 100, None, "um")] * 3),
        ({"pixel_size": "2x2x3um"}, [(1, None, 900, "um")]),
    ],
)
def test_a_stack_is_a_volume_or_a_film(tmp_path, options, rows):
    for name in ("image", "mask"):
        tifffile.imwrite(tmp_path / f"{name}.tif", np.stack([square()] * 3), photometric="minisblack")
    found = nestseg.measure(tmp_path / "image.tif", tmp_path / "mask.tif", **options).cases
    assert [(row["count"], row.get("area"), row.get("volume"), row["unit"]) for row in found] == rows


def test_measure_replaces_only_its_own_tables_and_only_when_asked(cli, tmp_path):
    pair, out = (
        [save(tmp_path / f"{name}/a.png", square()).parent for name in ("in", "drawn")],
        tmp_path / "out",
    )
    statuses = [cli("measure", *pair, "--out", out, *more).status for more in ([], [], ["--overwrite"])]
    assert statuses == [0, 2, 0] and contents(out).keys() == {"objects.csv", "cases.csv"}
    nestseg.predict(toy_file(tmp_path / "m.onnx"), pair[0], masks := tmp_path / "masks")
    assert "nestseg predict" in cli("measure", pair[0], masks, "--out", masks, "--overwrite").err


def test_a_painting_project_is_measured_as_its_masks_are(tmp_path):
    images, masks = (save(tmp_path / f"{name}/a.png", square()).parent for name in ("in", "drawn"))
    nestseg.Project(images, tmp_path / "project", ["spot"], masks=masks)
    assert nestseg.measure(images, tmp_path / "project").objects[0]["area"] == 25


def test_a_mask_of_another_size_is_refused_and_nothing_is_written(cli, tmp_path):
    pair = (
        save(tmp_path / "in/a.png", square()).parent,
        save(tmp_path / "drawn/a.png", square((25, 31))).parent,
    )
    result = cli("measure", *pair, "--out", tmp_path / "out")
    assert result.status == 2 and "a.png" in result.err and not (tmp_path / "out").exists()
