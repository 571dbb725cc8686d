"""Seeded properties of tiling, resampling and the finish."""

import numpy as np
import pytest
from inference.toy_models import description
from scipy import ndimage

from nestseg.inference import sliding_window
from nestseg.inference.sliding_window import blended_spans, logit_planes
from nestseg.model.resampling import resample, resample_depth, resample_labels, resize_plane
from nestseg.model.target import Target

SEEDS = range(12)


def pointwise(images):
    assert images.dtype == np.float32
    return np.stack([images.sum(1), np.sin(images[:, 0])], 1)


def logits_of(image, engine, model, **options):
    return np.stack(list(logit_planes(image, engine, model, **options)), 1)


@pytest.mark.parametrize("least", [1, 256])
@pytest.mark.parametrize("tile", [4, 8, 20, 512])
def test_spans_cover_any_length_with_weights_that_sum_to_one(tile, least):
    for length in [*range(1, 70), 511, 513, 961, 6748]:
        total = np.zeros(length)
        for span, weights in blended_spans(length, tile, least, 4):
            assert min(least, tile, length) <= len(weights) <= tile and weights.min() > 0
            total[span] += weights
        np.testing.assert_allclose(total, 1, rtol=1e-6)


def test_a_picture_just_over_the_tile_costs_little_more_than_its_own_pixels():
    seen = []

    def engine(images):
        seen.append(images.size)
        return pointwise(images)

    logits_of(np.zeros((1, 1, 520, 696), np.float16), engine, description(tile=512))
    assert sum(seen) < 1.3 * 520 * 696


@pytest.mark.parametrize("dims", [2, 3])
@pytest.mark.parametrize("seed", SEEDS)
def test_a_pointwise_engine_gives_the_same_tiled_as_whole(seed, dims, monkeypatch):
    random = np.random.default_rng(seed)
    monkeypatch.setattr(sliding_window, "BATCH_VOXELS", int(random.choice([1, 500, 2**17])))
    tile = 4 * int(random.integers(1, 6))
    image = random.standard_normal((2, *random.integers(1, 30, 3))).astype(np.float16)

    def engine(images):
        assert all(side <= tile and side % 4 == 0 for side in images.shape[2:])
        return pointwise(images)

    tiled = logits_of(image, engine, description(volume=True, dims=dims, tile=tile), flips=seed % 3 == 0)
    np.testing.assert_allclose(tiled, pointwise(image[None].astype(np.float32))[0], atol=1e-5)


def test_a_slice_is_shown_with_its_neighbours_and_the_ends_repeat():
    image = np.arange(3, dtype=np.float16).reshape(1, 3, 1, 1)
    model = description((0, 1, 2), volume=True, recipe={"neighbours": 1})
    assert logits_of(image, lambda images: images, model).squeeze().T.tolist() == [
        [0, 0, 1],
        [0, 1, 2],
        [1, 2, 2],
    ]


def test_flips_make_a_lopsided_engine_symmetric():
    image = np.random.default_rng(0).standard_normal((1, 1, 16, 16)).astype(np.float16)

    def lopsided(images):
        return pointwise(images.cumsum(3))

    plain, mirrored = (logits_of(x, lopsided, description(), flips=True) for x in (image, image[..., ::-1]))
    np.testing.assert_allclose(plain, mirrored[..., ::-1], atol=1e-4)


@pytest.mark.parametrize("seed", SEEDS)
def test_resampling_treats_depth_as_it_does_rows(seed):
    random = np.random.default_rng(seed)
    old, new = random.integers(1, 40, 2).tolist()
    plane = random.standard_normal((old, 5), np.float32)
    streamed = np.stack(list(resample_depth(iter(plane), old, new)))
    np.testing.assert_allclose(streamed, resize_plane(plane, (new, 5)), atol=1e-5)


@pytest.mark.parametrize("seed", SEEDS)
def test_resampling_keeps_the_range_and_commutes_with_mirroring(seed):
    random = np.random.default_rng(seed)
    array, shape = (
        random.random(random.integers(1, 20, 3), np.float32),
        tuple(random.integers(1, 20, 3).tolist()),
    )
    result = resample(array, shape, np.asarray)
    assert result.shape == shape
    assert array.min() - 1e-6 <= result.min() and result.max() <= array.max() + 1e-6
    np.testing.assert_allclose(np.flip(resample(np.flip(array), shape, np.asarray)), result, atol=1e-5)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_blob_keeps_its_place_as_an_image_and_as_labels(seed):
    random = np.random.default_rng(seed)
    blob = np.zeros((30, 30, 30), np.uint8)
    blob[tuple(slice(start, start + 10) for start in random.integers(4, 16, 3))] = 1
    shape = tuple(random.integers(12, 60, 3).tolist())
    expected = (np.array(ndimage.center_of_mass(blob)) + 0.5) * shape / 30 - 0.5
    np.testing.assert_allclose(ndimage.center_of_mass(resample(blob, shape, np.asarray)), expected, atol=0.1)
    np.testing.assert_allclose(ndimage.center_of_mass(resample_labels(blob, shape)), expected, atol=0.51)


def test_labels_are_the_arg_max_of_the_offset_logits():
    logits, offsets = np.random.default_rng(0).standard_normal((4, 9, 9), np.float32), (0, 0.5, -1, 0)
    np.testing.assert_array_equal(Target(4).winners(logits, offsets), (logits.T + offsets).T.argmax(0))


def with_tiling(model, **fields):
    return model.model_copy(update={"tiling": model.tiling.model_copy(update=fields)})


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("dims", [2, 3])
def test_blank_margins_are_background_and_the_rest_is_as_it_was(seed, dims):
    random, seen = np.random.default_rng(seed), []
    box = np.s_[:], *(slice(start, start + random.integers(1, 9)) for start in random.integers(30, size=3))
    image = np.full((1, 40, 41, 42), -3, np.float16)
    image[box] = random.normal(size=image[box].shape)

    def engine(images):
        seen.append(images.size)
        return pointwise(images)

    model = description(volume=True, dims=dims)
    logits = logits_of(image, engine, with_tiling(model, skips_blank=True))
    np.testing.assert_allclose(logits[box], logits_of(image, pointwise, model)[box], atol=1e-5)
    assert sum(seen) < image.size / 8
    assert not logits[:, -1].argmax(0).any() or box[1].stop > 35


def test_a_model_that_averages_flips_does_so_unasked():
    def lopsided(images):
        return pointwise(np.roll(images, 1, -1))

    image, model = np.random.default_rng(0).normal(size=(1, 1, 8, 8)), description()
    averaged = logits_of(image, lopsided, with_tiling(model, averages_flips=True))
    assert np.array_equal(averaged, logits_of(image, lopsided, model, flips=True))
    assert not np.allclose(averaged, logits_of(image, lopsided, model))


def test_tiles_start_on_the_grid_of_the_coarsest_level():
    def engine(images):
        """It marks every fourth column, as a strided network treats those differently."""
        return np.broadcast_to(np.arange(images.shape[-1]) % 4 == 0, (len(images), 2, *images.shape[2:]))

    found = logits_of(np.zeros((1, 1, 8, 101), np.float16), engine, description(tile=32))
    np.testing.assert_allclose(found[0, 0, 0], np.arange(101) % 4 == 0, atol=1e-6)
