"""Masks that one wrong guess would misread without a word."""

import json

import numpy as np
import pytest
from datasets.reading import labels_of

from nestseg.datasets import DataOptions, open_dataset
from nestseg.datasets.opening import open_masks
from nestseg.datasets.predictions import open_predictions
from nestseg.errors import InputError
from nestseg.formats import find_scans


@pytest.fixture
def numbers():
    return np.kron(np.arange(1, 17, dtype=np.uint8).reshape(4, 4), np.pad(np.ones((8, 8), np.uint8), 2))


def test_a_last_channel_that_surrounds_the_others_is_the_background(folder_of, opened, labels):
    volume = np.pad(np.dstack([labels] * 4), [(0, 0), (0, 0), (1, 1)])
    channels = np.stack([volume == value for value in (1, 2, 0)], -1).astype(np.uint8)
    empty = np.broadcast_to(np.uint8([0, 0, 1]), channels.shape)
    classes, found = opened(folder_of([channels, channels, empty], ending=".nii"))
    assert classes == [1, 2] and np.array_equal(found, [volume, volume, 0 * volume])


def test_object_255_is_no_soft_edge(put, tmp_path):
    cells = np.kron(np.r_[1:256, 255].astype(np.uint8).reshape(16, 16), np.ones((3, 3), np.uint8))
    put("images/a.png"), put("masks/a/cell.png", cells), put("masks/a/other.png", 0 * cells)
    dataset = open_dataset(tmp_path)
    assert dataset.read(dataset.cases[0])[1].objects.max() == 255


@pytest.mark.parametrize("inks", [{"a.png": 1, "b.png": 255}, {"a.jpg": 255, "b.jpg": 255}])
def test_masks_of_one_class_in_several_values_are_no_classes_of_objects(put, tmp_path, numbers, inks):
    for name, ink in inks.items():
        put(f"images/{name}"), put(f"instances/{name[0]}.png", numbers)
        put(f"masks/{name}", np.uint8(ink) * (numbers > 0))
    assert len(open_dataset(tmp_path).classes) == 2


def test_objects_classes_are_asked_about_like_any_others(folder_of, put, numbers):
    folder = folder_of([numbers] * 2)
    for name in "01":
        put(f"classes/{name}.png", np.where(numbers == 1, np.uint8(255), (numbers > 0) + numbers % 2))
    with pytest.raises(InputError, match="--unlabelled 255"):
        open_dataset(folder)
    assert [item.value for item in open_dataset(folder, DataOptions(unlabelled="255")).classes] == [0, 1, 2]
    (folder / "classes").rename(folder / "types")
    notes = open_dataset(folder, DataOptions(instances=True)).notes
    assert any("types also holds masks" in note for note in notes)


def test_masks_that_are_given_apart_keep_the_names_of_their_data_set(folder_of, put, labels):
    folder = folder_of([labels] * 2)
    put("dataset.json", json.dumps({"labels": {"background": 0, "liver": 1, "tumour": 2}}))
    classes = open_masks(folder / "images", folder / "masks").classes
    assert [item.name for item in classes[1:]] == ["liver", "tumour"]


def test_a_folder_for_each_structure_is_no_case_where_the_images_are_absent(put, tmp_path, labels):
    for case in ("p1", "p2", "p3"):
        put(f"liver/{case}.png", labels > 0), put(f"tumour/{case}.png", labels == 2)
    dataset = open_predictions(tmp_path, tmp_path).dataset
    assert [case.name for case in dataset.cases] == ["p1", "p2", "p3"]
    assert [item.name for item in dataset.classes[1:]] == ["liver", "tumour"]


def test_any_tools_label_maps_beside_their_images_are_no_scans(put, tmp_path):
    objects = np.kron(np.arange(100, dtype=np.uint16).reshape(10, 10), np.ones((9, 9), np.uint16))
    for name in "ab":
        put(f"{name}.png"), put(f"{name}_dapi.png"), put(f"{name}_stardist.tif", objects)
    assert [scan.name for scan in find_scans([tmp_path])] == ["a", "a_dapi", "b", "b_dapi"]


def test_what_is_left_out_of_a_prediction_is_named(put, tmp_path, square):
    point = {"type": "Feature", "geometry": {"type": "Point", "coordinates": [1, 1]}}
    put("reference/a.png", square), put("predicted/a.geojson", json.dumps([point]))
    notes = open_predictions(tmp_path / "predicted", tmp_path / "reference").dataset.notes
    assert any(note.startswith("Predictions: ") and "(point) in a" in note for note in notes)


def test_masks_in_an_unknown_format_are_named(put, tmp_path):
    put("images/a.png"), put("masks/a.xml", "<Annotations/>")
    with pytest.raises(InputError, match=r"a\.xml: is in a format \(\.xml\)"):
        open_dataset(tmp_path)


@pytest.mark.parametrize("first_axis", ["rows", "columns"])
def test_a_square_nifti_follows_the_others_of_its_set_or_else_an_option(put, tmp_path, disc, first_axis):
    inside, chance = disc((14, 30), 9), np.random.default_rng(0)
    pictures = [chance.normal(60, 15, inside.shape).astype("f4") + bright * inside for bright in (0, 60, 60)]
    for at, picture in enumerate(pictures):
        put(f"masks/{at}.png", inside)
        put(f"images/{at}.nii", picture if first_axis == "rows" else picture.T, np.diag([-1.0, -1, 1, 1]))

    def drawn_mean(**options):
        dataset = open_dataset(tmp_path, DataOptions(**options))
        return dataset.read(dataset.cases[0])[0].array[labels_of(dataset, dataset.cases[0]) > 0].mean()

    assert drawn_mean() == pytest.approx(pictures[0][inside].mean())
    for path in tmp_path.glob("*/[12].*"):
        path.unlink()
    with pytest.raises(InputError, match="--nifti-axes rows or --nifti-axes columns"):
        drawn_mean()
    assert drawn_mean(nifti_axes=first_axis) == pytest.approx(pictures[0][inside].mean())
