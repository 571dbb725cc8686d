import numpy as np
import pytest
from datasets.reading import pair_of

from nestseg.datasets import DataOptions, open_predictions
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
    pairs = open_predictions(*files, DataOptions(labels=wanted))
    guess, truth = pair_of(pairs, "a")
    assert [item.key for item in pairs.dataset.classes[1:]] == keys
    assert np.array_equal(guess.labels, np.array(as_predicted)[labels])
    assert np.array_equal(truth.labels, np.array(as_reference)[labels])


def test_the_reference_is_a_folder_of_masks_or_a_data_set(put, tmp_path, square):
    for name in "ab":
        put(f"data/images/{name}.jpg")
        put(f"data/masks/{name}_segmentation.png", square)
        put(f"out/{name}.png", square)
        put(f"out/overlays/{name}.png")
    put("out/cases.csv", "case,dice\n")
    masks, whole = (open_predictions(tmp_path / "out", tmp_path / path) for path in ("data/masks", "data"))
    assert [case.name for found in (masks, whole) for case in found.dataset.cases] == [*"abab"]
    assert not masks.read(masks.dataset.cases[0])[0].array.any()
    assert whole.read(whole.dataset.cases[0])[0].array.any()

    (tmp_path / "out/b.png").unlink()
    with pytest.raises(InputError, match=r"b_segmentation\.png: has no prediction"):
        open_predictions(tmp_path / "out", tmp_path / "data")


def test_a_few_predicted_pixels_of_a_reference_class_are_no_blemishes(put, labels, square):
    square[0, 0] = 128
    pairs = open_predictions(put("p.png", square), put("a.png", np.uint8([0, 128, 255])[labels]))
    assert pair_of(pairs, "a")[0].labels[0, 0] == 1


@pytest.mark.parametrize("numbered", [True, False])
def test_numbered_references_keep_their_objects(put, tmp_path, objects, numbered):
    for count in (7, 9, 12):
        put(f"truth/{count}.png", objects(count))
        put(f"out/{count}.png", objects(2) if numbered else objects(2) > 0)
    guess, truth = pair_of(open_predictions(tmp_path / "out", tmp_path / "truth"), "9")
    assert np.array_equal(truth.objects, objects(9))
    assert np.array_equal(guess.labels, objects(2) > 0)
    assert np.array_equal(guess.objects, objects(2) if numbered else None)


def test_numbered_predictions_are_one_class_beside_a_white_reference(put, objects):
    pairs = open_predictions(put("p.png", objects(3)), put("a.png", (objects(3) > 0) * np.uint8(255)))
    assert [item.key for item in pairs.dataset.classes[1:]] == ["255"]
    assert np.array_equal(pair_of(pairs, "a")[0].labels, objects(3) > 0)


@pytest.mark.parametrize("prediction", ["{}.png", "{}_imaging.png", "{}_0000.png"])
def test_predictions_may_be_named_for_the_case_or_its_image(put, tmp_path, square, prediction):
    for shift, case in enumerate(("p1", "p2")):
        put(f"data/{case}/imaging.png")
        for name in (f"data/{case}/label.png", f"out/{prediction.format(case)}"):
            put(name, np.roll(square, shift, 0))
    guess, truth = pair_of(open_predictions(tmp_path / "out", tmp_path / "data"), "p2")
    assert np.array_equal(guess.labels, truth.labels)


def test_scores_that_mix_training_and_test_cases_say_so(folder_of, put, tmp_path, square):
    for split in ("train", "test"):
        folder_of([square], [split[1]], under=f"data/{split}")
        put(f"out/{split[1]}.png", square)
    assert (
        "Training cases are scored" in open_predictions(tmp_path / "out", tmp_path / "data").dataset.notes[0]
    )


def test_colours_match_the_numbers_that_formats_without_colour_give_them(put, labels):
    colours = np.uint8([(0, 0, 0), (0, 255, 0), (255, 0, 0)])
    guess, truth = pair_of(open_predictions(put("p.nii", labels), put("a.png", colours[labels])), "a")
    assert np.array_equal(guess.labels, truth.labels)
