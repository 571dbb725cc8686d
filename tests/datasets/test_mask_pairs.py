import numpy as np
import pytest

from nestseg.datasets import DataOptions, open_mask_pairs
from nestseg.errors import InputError


@pytest.mark.parametrize(
    ("predicted", "reference", "wanted", "keys", "as_predicted", "as_reference"),
    [
        ([0, 1, 0], [0, 255, 0], None, ["255"], [0, 1, 0], [0, 1, 0]),
        ([0, 255, 0], [0, 1, 0], None, ["1"], [0, 1, 0], [0, 1, 0]),
        ([0, 1, 0], [0, 128, 0], None, ["128"], [0, 1, 0], [0, 1, 0]),
        ([0, 2, 0], [0, 1, 0], None, ["1", "2"], [0, 2, 0], [0, 1, 0]),
        ([0, 0, 2], [0, 1, 2], None, ["1", "2"], [0, 0, 2], [0, 1, 2]),
        ([0, 0, 255], [0, 128, 255], None, ["128", "255"], [0, 0, 2], [0, 1, 2]),
        ([0, 1, 1], [0, 1, 2], "2", ["2"], [0, 0, 0], [0, 0, 1]),
        ([0, 0, 255], [0, 1, 2], "2", ["2"], [0, 0, 1], [0, 0, 1]),
        ([0, 1, 1], [0, 1, 2], "1+2", ["1"], [0, 1, 1], [0, 1, 1]),
        ([0, 1, 0], [0, 1, 0], "2", ["2"], [0, 0, 0], [0, 0, 0]),
        ([0, 255, 0], [0, 0, 0], None, ["255"], [0, 1, 0], [0, 0, 0]),
        ([0, 0, 0], [0, 0, 0], None, ["1"], [0, 0, 0], [0, 0, 0]),
        ([255, 255, 255], [0, 255, 0], None, ["255"], [1, 1, 1], [0, 1, 0]),
    ],
)
def test_both_sides_are_read_as_one_list_of_classes(
    put, labels, predicted, reference, wanted, keys, as_predicted, as_reference
):
    files = put("guess.png", np.uint8(predicted)[labels]), put("a_gt.png", np.uint8(reference)[labels])
    pairs = open_mask_pairs(*files, DataOptions(labels=wanted))
    pair = pairs.load("a")
    assert [item.key for item in pairs.classes[1:]] == keys
    assert np.array_equal(pair.predicted, np.array(as_predicted)[labels])
    assert np.array_equal(pair.reference, np.array(as_reference)[labels])


def test_the_reference_is_a_folder_of_masks_or_a_data_set(put, tmp_path, square):
    for name in "ab":
        put(f"data/images/{name}.jpg")
        put(f"data/masks/{name}_segmentation.png", square)
        put(f"out/{name}.png", square)
        put(f"out/overlays/{name}.png")
    put("out/cases.csv", "case,dice\n")
    masks, whole = (open_mask_pairs(tmp_path / "out", tmp_path / path) for path in ("data/masks", "data"))
    assert masks.names == whole.names == ("a", "b")
    assert masks.image("a") is None
    assert whole.image("a").shape == (48, 48)

    (tmp_path / "out/b.png").unlink()
    with pytest.raises(InputError, match=r"b_segmentation\.png: has no prediction"):
        open_mask_pairs(tmp_path / "out", tmp_path / "data")


def test_a_few_predicted_pixels_of_a_reference_class_are_no_blemishes(put, labels, square):
    square[0, 0] = 128
    pairs = open_mask_pairs(put("p.png", square), put("a.png", np.uint8([0, 128, 255])[labels]))
    assert pairs.load("a").predicted[0, 0] == 1


@pytest.mark.parametrize("numbered", [True, False])
def test_numbered_references_keep_their_objects(put, tmp_path, objects, numbered):
    for count in (7, 9, 12):
        put(f"truth/{count}.png", objects(count))
        put(f"out/{count}.png", objects(2) if numbered else objects(2) > 0)
    pair = open_mask_pairs(tmp_path / "out", tmp_path / "truth").load("9")
    assert np.array_equal(pair.reference_objects, objects(9))
    assert np.array_equal(pair.predicted, objects(2) > 0)
    assert np.array_equal(pair.predicted_objects, objects(2) if numbered else None)


def test_numbered_predictions_are_one_class_beside_a_white_reference(put, objects):
    pairs = open_mask_pairs(put("p.png", objects(3)), put("a.png", (objects(3) > 0) * np.uint8(255)))
    assert [item.key for item in pairs.classes[1:]] == ["255"]
    assert np.array_equal(pairs.load("a").predicted, objects(3) > 0)


@pytest.mark.parametrize("prediction", ["{}.png", "{}_imaging.png", "{}_0000.png"])
def test_predictions_may_be_named_for_the_case_or_its_image(put, tmp_path, square, prediction):
    for shift, case in enumerate(("p1", "p2")):
        put(f"data/{case}/imaging.png")
        for name in (f"data/{case}/label.png", f"out/{prediction.format(case)}"):
            put(name, np.roll(square, shift, 0))
    pair = open_mask_pairs(tmp_path / "out", tmp_path / "data").load("p2")
    assert np.array_equal(pair.predicted, pair.reference)


def test_scores_that_mix_training_and_test_cases_say_so(folder_of, put, tmp_path, square):
    for split in ("train", "test"):
        folder_of([square], [split[1]], under=f"data/{split}")
        put(f"out/{split[1]}.png", square)
    assert "Training cases are scored" in open_mask_pairs(tmp_path / "out", tmp_path / "data").notes[0]


def test_colours_match_the_numbers_that_formats_without_colour_give_them(put, labels):
    colours = np.uint8([(0, 0, 0), (0, 255, 0), (255, 0, 0)])
    pair = open_mask_pairs(put("p.nii", labels), put("a.png", colours[labels])).load("a")
    assert np.array_equal(pair.predicted, pair.reference)
