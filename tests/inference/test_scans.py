"""Whatever the scan, its mask lies on its grid and in the user's values."""

import csv
from dataclasses import replace

import nibabel
import numpy as np
import pytest
import tifffile
from inference.toy_models import CORES_AND_RIMS, THREE_BANDS, description, save, square, toy_file
from PIL import Image
from scans import synthetic_dicom

import nestseg
from nestseg import InputError, Scan
from nestseg.formats import read_mask
from nestseg.inference.predictor import Predictor, predict_scan
from nestseg.labels import MaskClass
from nestseg.scans import align, to_canonical
from nestseg.scans.orientation import TURNS, index_map, turned

AFFINE = np.array([[0.8, 0, 0, -5], [0, 1.1, 0, 7], [0, 0, 2.5, 30], [0, 0, 0, 1]])


@pytest.mark.parametrize("dims", [2, 3])
def test_all_48_axis_orders_give_one_mask_in_patient_space(dims):
    def lopsided(images):
        for axis in range(2, images.ndim):
            images = images + axis * np.roll(images, axis, axis)
        return np.concatenate([np.zeros_like(images), images], 1)

    model = description(volume=True, dims=dims, tile=8, recipe={"spacing": (2.0, 1.5, 1.0)})
    array = np.random.default_rng(0).integers(200, size=(13, 10, 7))
    expected = predict_scan([Predictor(model, lopsided)], Scan(array, AFFINE)).labels
    assert 0.2 < expected.mean() < 0.8 and len(TURNS) == 48
    for turn in TURNS:
        scan = Scan(turned(array, turn), AFFINE @ index_map(turn, array.shape))
        labels = predict_scan([Predictor(model, lopsided)], scan).labels
        np.testing.assert_array_equal(to_canonical(replace(scan, array=labels)).array, expected)


def test_nifti_masks_keep_their_files_own_axis_order_and_affine(tmp_path, out):
    array = np.random.default_rng(0).choice([0, 100, 200], (9, 6, 5)).astype(np.int16)
    (folder := tmp_path / "scans").mkdir()
    for number, turn in enumerate(TURNS):
        affine = AFFINE @ index_map(turn, array.shape)
        nibabel.save(nibabel.Nifti1Image(turned(array, turn), affine), folder / f"{number}.nii")
    nestseg.predict(toy_file(tmp_path / "m.onnx", (0, 1, 2), THREE_BANDS, volume=True), folder, out)
    for number in range(48):
        image, mask = nibabel.load(folder / f"{number}.nii"), nibabel.load(out / f"{number}.nii.gz")
        np.testing.assert_array_equal(mask.affine, image.affine)
        np.testing.assert_array_equal(mask.dataobj, np.asarray(image.dataobj) // 100)


@pytest.mark.parametrize("recipe", [{}, {"scale": 0.37}, {"size": (24, 0)}, {"size": (16, 16)}])
@pytest.mark.parametrize("shape", [(1, 1), (1, 90), (37, 53), (300, 2)])
def test_a_mask_has_exactly_its_pictures_size(tmp_path, shape, recipe):
    mask = nestseg.load(toy_file(tmp_path / "m.onnx", recipe=recipe)).predict(np.full(shape, 200, np.uint8))
    np.testing.assert_array_equal(mask, np.full(shape, 255, np.uint8), strict=True)


@pytest.mark.parametrize("fill", [0, 7, np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("share", [0.1, 1])
@pytest.mark.parametrize("recipe", [{}, {"windows": [None], "scale": 0.5}])
def test_blank_and_non_finite_pictures_reach_the_network_as_numbers(fill, share, recipe):
    def engine(images):
        assert np.isfinite(images).all()
        return np.concatenate([-images, images - 1], 1)

    picture = square().astype(np.float32)
    picture[np.random.default_rng(0).random(picture.shape) < share] = fill
    prediction = predict_scan([Predictor(description(recipe=recipe), engine)], Scan(picture))
    assert prediction.labels.shape == picture.shape and 0 <= prediction.doubt <= 1


def test_grey_and_colour_pictures_serve_either_kind_of_model(tmp_path, model):
    colour_model = toy_file(tmp_path / "rgb.onnx", recipe={"channels": 3, "windows": [None] * 3})
    for file in (model, colour_model):
        for picture in (square(), np.dstack([square()] * 3), np.dstack([square()] * 4)):
            np.testing.assert_array_equal(nestseg.load(file).predict(picture) > 0, square() > 0)


@pytest.mark.parametrize("count", [4, 5])
def test_an_array_may_have_as_many_channels_as_the_model_or_be_chosen_from(tmp_path, model, count):
    file = toy_file(tmp_path / "m.onnx", recipe={"channels": count, "windows": [None] * count})
    np.testing.assert_array_equal(nestseg.load(file).predict(np.dstack([square()] * count)) > 0, square() > 0)
    last = np.dstack([0 * square()] * (count - 1) + [square()])
    np.testing.assert_array_equal(nestseg.load(model).predict(last, channels=str(count)) > 0, square() > 0)


@pytest.mark.parametrize(
    ("options", "scan", "cause"),
    [
        ({"volume": True, "dims": 3}, Scan(square()), "is a picture"),
        ({}, Scan(np.ones((4, 4, 4)), AFFINE), "is a volume"),
        ({"volume": True}, Scan(np.ones((4, 4, 4, 2)), AFFINE), "has 2 channel"),
        ({"volume": True, "unit": "hounsfield"}, Scan(square()[..., None], AFFINE), "Hounsfield"),
        ({"volume": True, "unit": "8-bit"}, Scan(square()[..., None] - 1000.0, AFFINE), "8-bit"),
    ],
)
def test_a_scan_of_the_wrong_kind_is_refused(tmp_path, options, scan, cause):
    with pytest.raises(InputError, match=cause):
        nestseg.load(toy_file(tmp_path / "m.onnx", **options)).predict(scan)


@pytest.mark.parametrize(
    "values", [(0, 1, 2), (0, 128, 255), (0, 7, 1000), ((0, 0, 0), (255, 0, 0), (0, 9, 90))]
)
def test_masks_come_in_the_users_own_values(tmp_path, out, values):
    picture = save(tmp_path / "in" / "x.png", np.array([[0, 100, 200]], np.uint8))
    model = toy_file(tmp_path / "m.onnx", values, THREE_BANDS)
    nestseg.predict(model, picture, out)
    np.testing.assert_array_equal(Image.open(out / "x.png"), [values])
    np.testing.assert_array_equal(nestseg.load(model).predict(picture), [values])


def test_palette_masks_keep_their_colours(tmp_path, pictures, out):
    classes = MaskClass(value=0, colour=(0, 0, 0)), MaskClass(value=3, colour=(10, 200, 30))
    nestseg.predict(toy_file(tmp_path / "m.onnx", classes), pictures, out)
    mask = Image.open(out / "a.png")
    assert (mask.getpixel((6, 4)), mask.convert("RGB").getpixel((6, 4))) == (3, (10, 200, 30))


def touching_squares():
    picture = square(at=(4, 4), side=8) | square(at=(4, 12), side=8)
    picture[4:12, 11:13] = 100
    return picture


def test_touching_objects_get_a_number_and_a_row_each(tmp_path, out):
    model = toy_file(tmp_path / "m.onnx", (0, 1), CORES_AND_RIMS, separates_objects=True)
    nestseg.predict(model, save(tmp_path / "in" / "x.png", touching_squares()), out)
    expected = square(at=(4, 4), side=8) // 200 + square(at=(4, 12), side=8) // 100
    np.testing.assert_array_equal(Image.open(out / "x.png"), expected)
    assert [(row["object"], row["area"]) for row in objects_in(out)] == [("1", "64.0"), ("2", "64.0")]


def objects_in(folder):
    return list(csv.DictReader((folder / "objects.csv").read_text().splitlines()))


@pytest.mark.parametrize(("kind", "area", "unit"), [("tif", 25, "px"), ("dcm", 1.5, "mm")])
def test_a_picture_model_segments_a_stack_frame_by_frame(tmp_path, model, out, kind, area, unit):
    frames = np.stack([square(), np.zeros_like(square()), square(at=(9, 20)), square(at=(9, 20)), square()])
    (file := tmp_path / "in" / f"x.{kind}").parent.mkdir()
    tifffile.imwrite(file, frames) if kind == "tif" else synthetic_dicom.cine(file, frames)
    (mask,) = nestseg.predict(model, file, out, probabilities=True, overlays=True)
    np.testing.assert_array_equal(read_mask(mask).array.T, np.where(frames, 255, 0))
    np.testing.assert_array_equal(read_mask(out / "probabilities/255/x.nii.gz").array.T > 128, frames > 0)
    found = [(row["frame"], float(row["area"]), row["unit"]) for row in objects_in(out)]
    assert found == [(frame, area, unit) for frame in "0234"]


def test_objects_in_a_stack_are_numbered_throughout(tmp_path):
    tifffile.imwrite(tmp_path / "x.tif", np.stack([touching_squares()] * 2))
    model = toy_file(tmp_path / "m.onnx", (0, 1), CORES_AND_RIMS, separates_objects=True)
    mask = nestseg.load(model).predict(tmp_path / "x.tif")
    assert [np.unique(frame).tolist() for frame in mask.T] == [[0, 1, 2], [0, 3, 4]]


@pytest.mark.parametrize("orientation", [synthetic_dicom.AXIAL, (0, 1, 0, 0, 0, -1)])
def test_a_dicom_seg_covers_the_same_voxels_as_the_nifti_mask(cli, tmp_path, out, orientation):
    series = synthetic_dicom.series(tmp_path / "ct", [6, 9, 12, 15], orientation)
    model = toy_file(tmp_path / "m.onnx", volume=True)
    assert cli("predict", model, series, "--out", out, "--format", "dicom-seg").status == 0
    assert cli("predict", model, series, "--out", out).status == 0
    image = nestseg.read(series)
    for name in ("ct.dcm", "ct.nii.gz"):
        np.testing.assert_array_equal(align(read_mask(out / name), image) > 0, image.array > 100)
    assert "P-4711" not in (out / "objects.csv").read_text()
