"""Masks with two readings are asked about, and each answer gives the right labels."""

import json

import numpy as np
import pytest
from datasets.reading import labels_of, pair_of
from PIL import Image

from nestseg.datasets import Cases, DataOptions, open_dataset, open_masks, open_predictions, split_cases
from nestseg.errors import InputError
from nestseg.labels import UNLABELLED

WHITE, RED, BLACK = (255, 255, 255), (255, 0, 0), (0, 0, 0)


@pytest.fixture
def rings(disc):
    """0 outside, 1 on the rim and 2 in the centre."""
    return disc().astype(np.uint8) + disc(radius=5)


@pytest.mark.parametrize(
    ("spelling", "stated", "order"),
    [
        ([255, 128, 0], "255", [0, 2, 1]),
        ([255, 0, 0], "255", [0, 1, 1]),
        ([1, 2, 3], "1", [0, 1, 2]),
        ([WHITE, BLACK, RED], "#ffffff", [0, 1, 2]),
    ],
)
def test_a_background_that_is_not_zero(folder_of, opened, rings, spelling, stated, order):
    folder = folder_of([np.uint8(spelling)[rings]] * 2)
    with pytest.raises(InputError, match=f"--background {stated}"):
        opened(folder)
    assert np.array_equal(opened(folder, background=stated)[1][0], np.array(order)[rings])


def test_a_class_that_is_zero_is_scored_when_it_is_missed(put, rings):
    files = put("p.png", np.uint8([255, 128, 128])[rings]), put("a.png", np.uint8([255, 128, 0])[rings])
    pairs = open_predictions(*files, DataOptions(background=255))
    guess, truth = pair_of(pairs, "a")
    assert [item.value for item in pairs.dataset.classes] == [255, 0, 128]
    assert ((truth.labels == 1).any(), (guess.labels == 1).any()) == (True, False)
    assert np.array_equal(guess.labels > 0, rings > 0)


def test_a_foreground_that_fills_the_picture_can_be_confirmed(folder_of, opened, disc):
    assert opened(folder_of([~disc()] * 2), background=0)[1].mean() > 0.8


@pytest.mark.parametrize("scattered", [False, True])
def test_an_inverted_mask_is_named(folder_of, opened, disc, scattered):
    cells = np.random.default_rng(0).random((8, 8)) < 0.15
    mask = np.kron(cells, np.ones((6, 6), bool)) if scattered else disc()
    folder = folder_of([mask ^ (at == 3) for at in range(5)])
    with pytest.raises(InputError, match=r"^[^\n]*3\.png: may be inverted[^\n]*$"):
        opened(folder)
    assert np.array_equal(opened(folder, background="as-drawn")[1][3], ~mask)


def test_a_lesion_that_outgrows_the_picture_is_not_inverted(folder_of, opened, disc):
    assert opened(folder_of([disc(radius=radius) for radius in (6, 8, 10, 31)]))[1][3].mean() > 0.9


@pytest.mark.parametrize("declared", [True, False])
def test_an_unknown_value_names_its_case(folder_of, put, opened, rings, declared):
    masks = [rings.copy() for _ in range(4)]
    masks[2][1, 1] = 8
    folder = folder_of(masks)
    if declared:
        put("dataset.json", json.dumps({"labels": {"background": 0, "whole": [1, 2], "core": 2}}))
    with pytest.raises(InputError, match=r"2\.png: holds 1 pixel\(s\) of the value 8"):
        opened(folder)
    assert opened(folder, unlabelled=8)[1][2, 1, 1] == UNLABELLED
    assert np.array_equal(opened(folder, background="0,8")[1][2], rings)


@pytest.mark.parametrize("top", [1, 2])
def test_label_numbers_saved_as_jpeg_gain_no_class(folder_of, opened, disc, top):
    masks = [
        (disc((40 + at, 44), 34, (96, 96)).astype(np.uint8) + disc((40, 44), 16, (96, 96))).clip(0, top)
        for at in range(6)
    ]
    folder = folder_of(masks, ending=".jpg")
    classes, found = opened(folder)
    assert max(np.array(Image.open(file)).max() for file in folder.glob("masks/*")) > 1
    assert classes == [1, 2][:top]
    assert np.mean(found == masks) > 0.9


@pytest.mark.parametrize("side", [1, 2, 3])
def test_small_objects_of_value_one_beside_white_are_a_class(folder_of, opened, square, side):
    dots = np.zeros_like(square)
    for column in range(2, 46, 4):
        dots[40 : 40 + side, column : column + side] = 1
    classes, found = opened(folder_of([square + dots, square + dots, dots, square]))
    assert classes == [1, 255]
    assert np.array_equal(found[0], 2 * (square > 0) + dots)


@pytest.mark.parametrize(("mark", "dtype"), [(255, np.uint8), (99, np.uint8), (-1, np.int16)])
def test_a_value_far_from_the_label_numbers_may_be_unlabelled(folder_of, opened, rings, mark, dtype):
    folder = folder_of([np.array([0, mark, 1], dtype)[np.dstack([rings] * 3)]], ending=".nii")
    with pytest.raises(InputError, match=f"--unlabelled.{mark}"):
        opened(folder)
    classes, found = opened(folder, unlabelled=mark)
    assert classes == [1]
    assert np.array_equal(found[0, ..., 0], np.array([0, UNLABELLED, 1])[rings])


def test_it_may_also_be_a_class(folder_of, opened, labels):
    assert np.array_equal(opened(folder_of([np.uint8([0, 1, 255])[labels]]), labels="1,255")[1][0], labels)


@pytest.mark.parametrize("predicted", [[0, 0, 1], [0, 0, 255], [0, 255, 1]])
def test_the_unlabelled_value_is_no_class_in_predictions(put, rings, predicted):
    files = put("p.png", np.uint8(predicted)[rings]), put("a.png", np.uint8([0, 255, 1])[rings])
    pairs = open_predictions(*files, DataOptions(unlabelled=255))
    assert len(pairs.dataset.classes) == 2
    assert np.array_equal(pair_of(pairs, "a")[0].labels, rings == 2)


@pytest.mark.parametrize(("blank", "background"), [(255, 0), (0, 4)])
def test_strokes(folder_of, opened, blank, background):
    strokes, expected = np.full((2, 48, 48), [[[blank]], [[UNLABELLED]]], np.uint8)
    strokes[5, 5:40], strokes[20, 10:30], expected[5, 5:40], expected[20, 10:30] = background, 1, 0, 1
    classes, found = opened(folder_of([strokes]), unlabelled=blank, background=background)
    assert classes == [1]
    assert np.array_equal(found[0], expected)


@pytest.mark.parametrize(
    ("axis", "outlined"), [(2, range(0, 30, 5)), (0, range(1, 30, 2)), (1, [8, 11, 19]), (2, [15])]
)
def test_slices_that_were_not_outlined(opened, disc, axis, outlined):
    chosen = np.isin(np.indices((30,) * 3)[axis], outlined)
    mask = disc((15, 15, 15), 12, (30,) * 3) & chosen
    cases = Cases([np.random.default_rng(at).random(mask.shape) for at in range(2)], [mask] * 2)
    with pytest.raises(InputError, match=r"in 0, 1.*--unlabelled empty-slices.*--background empty-slices"):
        opened(cases)
    assert np.array_equal(opened(cases, background="empty-slices")[1][0], mask)
    dataset = open_dataset(cases, DataOptions(unlabelled="empty-slices"))
    drawn = mask.any(axis=tuple({0, 1, 2} - {axis}), keepdims=True)
    expected = np.where(drawn, mask, UNLABELLED)
    assert np.array_equal(labels_of(dataset, dataset.cases[0]), expected)
    assert dataset.cases[0].unlabelled == np.count_nonzero(expected == UNLABELLED)


def test_small_lesions_on_thick_slices_are_not_asked_about(opened):
    mask = np.zeros((40, 40, 12), np.uint8)
    for at in range(4):
        mask[9 * at : 9 * at + 7, 10:17, 3 * at] = 1
    assert np.array_equal(opened(Cases([np.random.default_rng(0).random(mask.shape)], [mask]))[1][0], mask)


def test_empty_pictures_that_were_not_outlined_are_on_neither_side(folder_of, square):
    dataset = open_dataset(folder_of([square, square * 0, square]), DataOptions(unlabelled="empty-slices"))
    assert sorted(case.name for side in split_cases(dataset, seed=0) for case in side) == ["0", "2"]


@pytest.mark.parametrize(
    ("view", "vessels"), [("mask", "manual1"), ("masks", "vessels"), ("mask", "1st_manual")]
)
def test_a_field_of_view_is_not_taken_for_the_labels(put, tmp_path, opened, disc, view, vessels):
    for name in "ab":
        put(f"images/{name}.png")
        put(f"{view}/{name}_mask.png", disc(radius=22))
        put(f"{vessels}/{name}.png", disc(radius=4))
    with pytest.raises(InputError, match=f"--mask-folder {vessels}"):
        opened(tmp_path)
    assert len(open_masks(tmp_path / "images", tmp_path / view).cases) == 2
    for folder, radius in ((vessels, 4), (view, 22)):
        assert np.array_equal(opened(tmp_path, mask_folder=folder)[1][0], disc(radius=radius))


@pytest.mark.parametrize("drawn", ["1st_manual", "mask"])
def test_a_field_of_view_never_becomes_the_test_labels(put, tmp_path, disc, drawn):
    for split, masks, radius in (("training", drawn, 4), ("test", "mask", 22)):
        put(f"{split}/images/{split}1.png")
        put(f"{split}/{masks}/{split}1.png", disc(radius=radius))
    with pytest.raises(InputError, match=r"test.mask: .*field of view"):
        open_dataset(tmp_path)
    if drawn != "mask":
        assert [case.split for case in open_dataset(tmp_path, DataOptions(mask_folder=drawn)).cases] == [
            "train"
        ]


@pytest.mark.parametrize(
    ("turn", "shape", "noted"), [(3, (40, 48), True), (6, (48, 48), True), (6, (40, 48), False)]
)
def test_a_rotation_that_the_mask_may_not_follow_is_noted(put, tmp_path, square, turn, shape, noted):
    tags = Image.Exif()
    tags[274] = turn
    put("images/a.jpg", shape=shape, exif=tags)
    put("masks/a.png", square[: shape[0]])
    assert any("EXIF" in note for note in open_dataset(tmp_path).notes) == noted


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"background": 7}, "no mask holds"),
        ({"background": 1, "unlabelled": 1}, "both name 1"),
        ({"unlabelled": 0}, "without a background"),
        ({"unlabelled": "void"}, "is a name, and the masks have none"),
        ({"mask_folder": "gold"}, "folder called gold"),
        ({"pixel_size": "3"}, "is not a size with its unit"),
    ],
)
def test_answers_that_fit_nothing_are_refused(folder_of, opened, labels, options, cause):
    with pytest.raises(InputError, match=cause):
        opened(folder_of([labels]), **options)
