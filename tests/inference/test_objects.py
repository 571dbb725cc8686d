"""Touching objects are counted once each, in pictures and in stacks, at any scale."""

import numpy as np
import pytest
from inference.toy_models import CORES_AND_RIMS, description, disc, toy_file
from scipy import ndimage

import nestseg
from nestseg.inference.predictor import Predictor, predict_scan
from nestseg.inference.thresholds import at_threshold
from nestseg.labels import MaskClass, Segmentation
from nestseg.labels.sections import joined_sections
from nestseg.model.description import Finish
from nestseg.model.object_targets import RimTarget
from nestseg.scans.scan import from_frames


def touching_balls(seed, thickness=1):
    """Eight, in a cube, so that they touch along every axis."""
    centres = (
        9 + 13 * np.indices((2, 2, 2)).reshape(3, -1).T + np.random.default_rng(seed).uniform(-1, 1, (8, 3))
    )
    distances = np.linalg.norm(np.indices((32, 32, 32)).T[..., None, :] - centres, axis=-1)
    objects = np.where(distances.min(-1) < 7.7, distances.argmin(-1) + 1, 0)[::thickness]
    assert ndimage.label(objects)[1] < 3
    return objects.astype(np.int32)


def cores_and_rims(objects):
    grid = nestseg.Scan(objects, np.eye(4) if objects.ndim == 3 else None)
    classes, inside = [MaskClass(value=0), MaskClass(value=1)], (objects > 0).astype(np.uint8)
    return RimTarget(2).encode(Segmentation.from_labels(grid, classes, inside, objects))[0]


def separated(encoded, dims):
    return RimTarget(2, dims=dims).separate(encoded, encoded == 1, Finish())


def assert_same_objects(found, objects):
    assert found.max() == objects.max()
    for number in range(1, objects.max() + 1):
        own, match = objects == number, found == np.bincount(found[objects == number]).argmax()
        assert (own & match).sum() > 0.85 * (own | match).sum()


@pytest.mark.parametrize("thickness", [1, 4])
@pytest.mark.parametrize("seed", range(3))
def test_objects_come_back_from_their_cores_and_rims_in_3d(seed, thickness):
    objects = touching_balls(seed, thickness)
    assert_same_objects(separated(cores_and_rims(objects), 3), objects)


@pytest.mark.parametrize("seed", range(3))
def test_sections_are_joined_even_across_a_plane_that_merges_them(seed):
    objects = touching_balls(seed)
    sections = [
        np.where(plane, np.random.default_rng(k).permutation(9)[plane] + 1, 0)
        for k, plane in enumerate(objects)
    ]
    sections[6] = (sections[6] > 0).astype(np.int32)
    found = joined_sections(sections)
    assert_same_objects(np.delete(found, 6, 0), np.delete(objects, 6, 0))


def test_a_2d_network_parts_round_objects_in_depth_but_leaves_branched_ones_whole():
    objects = touching_balls(0)
    encoded = np.stack([*map(cores_and_rims, objects)])
    assert separated(encoded, 3).max() < 8
    assert_same_objects(separated(encoded, 2), objects)
    fork = np.zeros((16, 6, 20), bool)
    fork[:4, :4, :18] = fork[:, :4, :4] = fork[:, :4, 14:18] = True
    forks = np.tile(fork, (1, 8, 1))
    assert separated(forks, 2).max() == 8


def test_a_column_is_cut_where_it_is_faint():
    column = np.stack([disc((20, 20), (10, 10), 6)] * 11).astype(np.int32)
    glow = column * np.array([5, 9, 10, 9, 6, 3, 5, 8, 9, 8, 5])[:, None, None]
    assert (joined_sections(column).max(), joined_sections(column, glow).max()) == (1, 2)


BALLS = disc((12, 24, 40), (6, 12, 10), 4.5) | disc((12, 24, 40), (5, 12, 28), 4.5)
DRIFTING = np.stack([np.roll(BALLS[5], shift, 0) for shift in range(6)])


@pytest.mark.parametrize(
    ("frames", "step", "count"), [(BALLS, 0.002, 2), (BALLS, None, 2), (DRIFTING, None, 12)]
)
def test_a_picture_model_counts_a_nucleus_once_in_a_z_stack_but_in_each_frame_of_a_film(
    tmp_path, frames, step, count
):
    model = nestseg.load(toy_file(tmp_path / "m.onnx", (0, 1), CORES_AND_RIMS, separates_objects=True))
    prediction = model.analyse(from_frames(200 * frames, (0.001, 0.001), step), probabilities=True)
    assert prediction.objects.max() == at_threshold(prediction, model.description, 0.3).objects.max() == count


def test_thin_noisy_slices_are_averaged_and_objects_that_stay_in_slabs_are_flagged(tmp_path):
    model = nestseg.load(toy_file(tmp_path / "m.onnx", (0, 1), CORES_AND_RIMS, separates_objects=True))
    columns = np.zeros((48, 34, 34))
    columns[2:-2, 2:-1, 2:-1] = np.tile(np.pad(np.full((7, 7), 240), (0, 1), constant_values=90), (4, 4))[
        :-1, :-1
    ]
    noise = np.random.default_rng(0).normal(size=columns.shape) * (columns == 90)
    calm, noisy = (model.analyse(from_frames(columns + each * noise, (1, 1), 0.3)) for each in (22, 32))
    assert (calm.objects.max(), calm.differences) == (16, ())
    assert noisy.objects.max() != 16 and "slice to slice" in noisy.differences[0]


def test_specks_go_but_small_objects_and_those_cut_by_the_edge_stay(tmp_path):
    discs = [((20, 20), 8), ((20, 45), 8), ((20, 70), 4), ((0, 80), 1), ((100, 100), 50)]
    objects = np.any([disc((160, 160), *each) for each in discs], 0)
    picture = 200 * (objects | disc((160, 160), (40, 10), 1) | disc((160, 160), (40, 20), 1))
    file = toy_file(
        tmp_path / "m.onnx", (0, 1), CORES_AND_RIMS, separates_objects=True, finish=Finish(speck_share=0.1)
    )
    model = nestseg.load(file)
    prediction = model.analyse(picture, probabilities=True)
    for each in (prediction, at_threshold(prediction, model.description, 0.3)):
        np.testing.assert_array_equal(each.labels, objects)
        assert np.unique(each.objects).tolist() == [0, 1, 2, 3, 4, 5]


@pytest.mark.parametrize(("diameter", "runs", "last"), [(8, 2, 15.6), (20, 1, 20), (80, 2, 24)])
def test_a_picture_is_rescaled_only_if_its_objects_are_not_the_size_that_the_network_knows(
    diameter, runs, last
):
    seen = []

    def engine(images):
        seen.append(2 * np.sqrt((images > 0).sum() / 9 / np.pi))
        return np.concatenate([-images, images, images - 9], 1)

    picture = np.tile(disc((2 * diameter,) * 2, (diameter,) * 2, diameter / 2), (3, 3))
    model = description((0, 1), tile=512, recipe={"object_size": (12, 48)}, separates_objects=True)
    prediction = predict_scan([Predictor(model, engine)], nestseg.Scan(200 * picture))
    assert len(seen) == runs and seen[-1] == pytest.approx(last, rel=0.1)
    assert prediction.objects.max() == 9 and np.mean(prediction.labels != picture) < 0.01
