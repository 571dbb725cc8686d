"""Copies of an image are found by their pixels, and images that only look alike stay apart."""

import io

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from nestseg.datasets import DataOptions, open_dataset, split_cases
from nestseg.datasets.copies import connected, find_copies, thumbnails
from nestseg.errors import InputError
from nestseg.scans import Scan
from nestseg.workflows.comparing.data import open_data
from nestseg.workflows.comparing.variants import list_axes, list_trials, list_variants

MASK = np.pad(np.full((20, 20), 255, np.uint8), 38)


def texture(seed, shape=(96, 96)):
    """All have the same bright middle, as the pictures of one microscope have."""
    grain = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 1.5)
    glow = np.exp(-8 * ((np.indices(shape).T / shape - 0.5) ** 2).sum(axis=-1).T)
    return (50 + 120 * glow + 10 * grain / grain.std()).astype(np.uint8)


def compressed(array):
    Image.fromarray(array).save(saved := io.BytesIO(), "JPEG", quality=60)
    return np.asarray(Image.open(saved))


def groups_of(arrays, affine=None):
    return connected(len(arrays), find_copies([thumbnails(Scan(array, affine)) for array in arrays]))


CHANGES = {
    "mirrored": np.fliplr,
    "turned": np.rot90,
    "tilted": lambda array: np.asarray(Image.fromarray(array).rotate(17, Image.Resampling.BICUBIC)),
    "stretched": lambda array: np.asarray(Image.fromarray(array).resize((150, 150))),
    "shrunk": lambda array: np.asarray(Image.fromarray(array).resize((60, 48))),
    "compressed": compressed,
    "brightened": lambda array: (255 * (array / 255) ** 0.7).astype(np.uint8),
    "in 16 bits": lambda array: array.astype(np.uint16) * 40 + 1000,
    "in colour": lambda array: np.stack([array, array // 2, array // 3], axis=-1),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_copy_joins_its_original_and_no_other(change):
    originals = [texture(seed, (96, 120)) for seed in range(12)]
    assert groups_of(originals + [CHANGES[change](each) for each in originals]) == [*range(12)] * 2


def test_many_copies_of_two_kinds_are_one_group():
    first = texture(0)
    second = compressed(CHANGES["tilted"](first))
    assert set(groups_of([np.rot90(each, turns) for each in (first, second) for turns in range(8)])) == {0}


def test_plain_shapes_that_a_turn_would_nearly_match_stay_apart(disc):
    chance = np.random.default_rng(0)
    shapes = [disc(chance.uniform(40, 88, 2), chance.uniform(12, 32), (128, 128)) for _ in range(40)]
    assert groups_of([shape.astype(np.uint8) for shape in shapes]) == [*range(40)]


def test_a_mirrored_volume_is_a_copy():
    first, second = (texture(seed, (40, 40, 10)) for seed in range(2))
    assert groups_of([first, second, first[::-1, :, ::-1] * 1.5], np.eye(4)) == [0, 1, 0]


def test_ct_slices_that_share_only_their_padding_and_outline_stay_apart(disc):
    chance, shape = np.random.default_rng(0), (256, 256)
    body, view = disc((128, 128), (90, 115), shape), disc((128, 128), 127, shape)
    slices = [np.where(body, chance.normal(40, 10, shape), np.where(view, -1000, -8192)) for _ in range(5)]
    assert groups_of([*slices, np.rot90(slices[2]) + 1024]) == [0, 1, 2, 3, 4, 2]


def test_blank_and_tiny_images_have_no_copies():
    assert groups_of([np.zeros((64, 64)), np.full((64, 64), np.nan), *[texture(0, (9, 9))] * 2]) == [
        0,
        1,
        2,
        3,
    ]


def test_copies_under_unrelated_names_stay_on_one_side(put, tmp_path):
    for at in range(24):
        name = f"lesion_jpg.rf.{np.random.default_rng(at).bytes(16).hex()}"
        put(f"images/{name}.jpg", np.rot90(texture(at // 3), at % 3), quality=90)
        put(f"masks/{name}.png", MASK)
    dataset = open_dataset(tmp_path)
    assert len({case.group for case in dataset.cases}) == 8
    assert list(map(len, split_cases(dataset, seed=0))) == [21, 3, 0]
    assert "copies" in dataset.grouping.basis and any("Copies of one image" in note for note in dataset.notes)


def test_stated_patients_overrule_a_background_that_all_pictures_share(put, tmp_path):
    for at in range(8):
        put(f"images/{at}.png", texture(0) + texture(at + 1) // 16)
        put(f"masks/{at}.png", MASK)
    with pytest.raises(InputError, match="--group"):
        split_cases(open_dataset(tmp_path), seed=0)
    assert split_cases(open_dataset(tmp_path, DataOptions(group=".+")), seed=0).validation


@pytest.fixture
def stated(put, tmp_path):
    images = {"train/a": texture(0), "train/b": texture(1), "train/c": texture(2), "test/x": texture(3)}
    for name, image in (images | {"test/y": np.fliplr(texture(0))}).items():
        put(name.replace("/", "/images/") + ".png", image)
        put(name.replace("/", "/masks/") + ".png", MASK)
    return tmp_path


def test_a_copy_of_a_stated_test_case_is_named_and_not_trained_on(stated):
    dataset = open_dataset(stated)
    train, validation, test = ({case.name for case in side} for side in split_cases(dataset, seed=0))
    assert (train | validation, test) == ({"b", "c"}, {"x", "y"})
    assert any("a (train)" in note and "y (test)" in note for note in dataset.notes)


def test_a_copy_in_other_test_data_is_named_and_not_scored(stated):
    data = open_data(
        stated / "train", stated / "test", list_trials(list_variants(list_axes("unet", {}), {}), 1)
    )
    assert [case.name for case in data.test] == ["x"]
    assert "y = a" in data.notes[-1]
