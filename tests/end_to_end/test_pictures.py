"""Folders of pictures, from `inspect` through `train` and `predict` to `evaluate`."""

import json

import numpy as np
import pytest
from PIL import Image

from nestseg import read

COLOURS = np.uint8([(0, 0, 0), (0, 0, 255), (0, 255, 0), (255, 0, 0)])
LABELS = np.zeros((37, 53), np.uint8)
LABELS[4:16, 5:20], LABELS[4:16, 33:48], LABELS[22:33, 15:38] = 1, 2, 3
WHITE = np.uint8([0, 255, 255, 255])[LABELS]


def grey(seed):
    return (40 * LABELS + np.random.default_rng(seed).integers(0, 90, LABELS.shape)).astype(np.uint8)


def write(folder, masks, images=None, ending=".png"):
    for side, pictures in (("images", images or map(grey, range(len(masks)))), ("masks", masks)):
        (folder / side).mkdir(parents=True)
        for name, picture in zip("abcdefgh", pictures, strict=False):
            picture = picture if isinstance(picture, Image.Image) else Image.fromarray(picture)
            picture.save(folder / side / f"{name}{ending}")
    return folder


def test_colour_masks_come_back_in_their_colours(journey, tmp_path):
    assert journey(write(tmp_path / "data", [COLOURS[LABELS]] * 3)) == ["#0000ff", "#00ff00", "#ff0000"]
    mask = np.array(Image.open(tmp_path / "out/a.png"))
    assert mask.shape == (37, 53, 3)
    assert set(map(tuple, mask.reshape(-1, 3))) == set(map(tuple, COLOURS))


def test_palette_masks_keep_their_palette_and_their_left_and_right(journey, tmp_path):
    drawn = Image.fromarray(LABELS)
    drawn.putpalette(COLOURS.tobytes())
    assert journey(write(tmp_path / "data", [drawn] * 2)) == [1, 2, 3]
    assert Image.open(tmp_path / "out/a.png").getpalette()[:12] == COLOURS.ravel().tolist()
    plan = json.loads((tmp_path / "run/plan.json").read_text())
    assert 1 not in plan["flips"]  # 1 and 2 mirror each other across the columns
    assert not plan["transpose"]


def test_grey_colour_transparent_and_blank_pictures_mix(journey, tmp_path):
    images = [grey(0), np.dstack([*map(grey, (1, 2, 3))]), np.dstack([*map(grey, (4, 5, 6, 7))]), 0 * LABELS]
    assert journey(write(tmp_path / "data", [WHITE] * 3 + [0 * WHITE], images)) == [255]
    assert {read(mask).array.shape for mask in (tmp_path / "out").glob("*.png")} == {(37, 53)}


def test_16_bit_and_float_pictures_keep_their_range_and_nan_reaches_nothing(journey, tmp_path):
    floats = grey(2) * np.float32(1e-3)
    floats[0, :3] = np.nan, np.inf, -np.inf
    images = [grey(0) * np.uint16(200), grey(1) + np.uint16(3000), floats, floats[::-1] * np.nan]
    assert journey(write(tmp_path / "data", [WHITE] * 4, images, ".tif")) == [255]
    assert "nan" not in (tmp_path / "out/doubt.csv").read_text()
    assert "NaN" not in (tmp_path / "run/history.json").read_text()


def test_numbered_objects_are_scored_as_one_class_against_either_kind_of_mask(cli, journey, tmp_path):
    masks = np.zeros((3, *LABELS.shape), np.uint16)
    for mask, count in zip(masks, (7, 9, 12), strict=True):
        for number in range(count):
            row, column = divmod(number, 5)
            mask[10 * row : 10 * row + 8, 10 * column : 10 * column + 8] = number + 1
    assert journey(write(tmp_path / "data", list(masks))) == [1]
    white = write(tmp_path / "white", list((masks > 0) * np.uint8(255)))
    assert list(json.loads(cli("evaluate", tmp_path / "out", white, "--json").out)["classes"]) == ["255"]


def test_a_lists_test_cases_are_scored_and_never_trained_on(journey, tmp_path):
    data = write(tmp_path / "data", [WHITE] * 4)
    splits = zip("abcd", ("train", "train", "test", "test"), strict=True)
    rows = [f"images/{name}.png;masks/{name}.png;{split}" for name, split in splits]
    (data / "list.csv").write_text("\r\n".join(["Image;Mask;Split", *rows]), encoding="utf-8-sig")
    assert journey(data / "list.csv", data / "images/c.png", data / "images/d.png") == [255]
    split = json.loads((tmp_path / "run/data.json").read_text())
    assert (sorted(split["train"] + split["validation"]), split["test"]) == (["a", "b"], ["c", "d"])
    assert json.loads((tmp_path / "run/test.json").read_text())["cases"] == 2


def test_one_case_is_refused_before_anything_is_written(cli, train, tmp_path):
    data = write(tmp_path / "data", [WHITE])
    assert "too few" in cli("inspect", data).out
    outcome = train(data)
    assert outcome.status == 2
    assert "too few" in outcome.err
    assert not (tmp_path / "run/plan.json").exists()


@pytest.mark.parametrize("layout", ["dca1-flat", "jpeg-masks", "kaggle-nuclei"])
def test_published_layouts_train_unchanged(train, real_data, layout):
    outcome = train(real_data / "layouts" / layout)
    assert outcome.status == 0, outcome.err
