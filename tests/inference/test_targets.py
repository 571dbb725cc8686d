"""What a target encodes, a network that has learned it perfectly gives back."""

import numpy as np
import pytest
from inference.toy_models import description
from scipy.special import expit, logit

from nestseg.inference.prediction import finish_prediction
from nestseg.inference.thresholds import at_threshold
from nestseg.labels import Region, Segmentation
from nestseg.metrics.matching import object_f1
from nestseg.model.description import Finish
from nestseg.model.object_targets import PEAK, centre_map
from nestseg.model.preprocessing import working_segmentation
from nestseg.model.target import overlapping_layers
from nestseg.scans import Scan


def model_of(classes, dims=2, objects=True, **more):
    model = description(range(classes), volume=dims == 3, dims=dims, **more)
    return model.model_copy(update={"separates_objects": objects})


def perfect_logits(labels, model):
    """(planes, outputs, height, width)"""
    target = model.target
    encoded = target.encode(working_segmentation(labels, model.preprocessing))
    logits = np.zeros((target.outputs, *encoded.shape[1:]), np.float32)
    for layer, places in zip(target.layers, encoded, strict=False):
        for place, index in enumerate(layer[1:], 1):
            logits[index] = np.where(places == place, 6, -12)
    logits[target.classes :] = logit((encoded[len(target.layers) :] / PEAK).clip(0.01, 0.99))
    return logits.swapaxes(0, 1)


def predicted(labels, model):
    return finish_prediction(perfect_logits(labels, model), labels.grid, model, keep_probabilities=True)


def packed(shape, seed, step=12):
    """Objects that fill the grid."""
    lattice = np.indices([side // step for side in shape]).reshape(len(shape), -1).T
    seeds = (lattice + np.random.default_rng(seed).uniform(0.25, 0.75, lattice.shape)) * step
    places = np.moveaxis(np.indices(shape), 0, -1)[..., None, :]
    return np.linalg.norm(places - seeds, axis=-1).argmin(-1).astype(np.int32) + 1


def disc(centre, radius):
    return np.hypot(*(np.indices((48, 64)).T - centre).T) < radius


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("shape", [(72, 96), (24, 36, 24)])
def test_packed_objects_come_back_each_with_its_class(shape, seed):
    objects, model = packed(shape, seed), model_of(4, len(shape))
    kinds = np.random.default_rng(seed).integers(1, 4, objects.max() + 1).astype(np.uint8)[objects]
    grid = Scan(objects, np.eye(4) if len(shape) == 3 else None)
    found = predicted(Segmentation.from_labels(grid, model.classes, kinds, objects), model).segmentation
    assert object_f1(found.objects, objects) == 1
    assert np.mean(found.labels == kinds) > 0.9


def test_long_bent_branched_and_tiny_objects_have_one_core_each():
    objects = np.zeros((48, 64), np.int32)
    objects[2:6, 2:62], objects[6:10, 2:62] = 1, 2
    objects[disc((22, 10), 8) | disc((22, 34), 8)] = objects[20:24, 10:34] = 3
    objects[disc((30, 52), 10) & ~disc((30, 52), 6)], objects[disc((30, 52), 6)] = 4, 5
    objects[34:46, 4:8] = objects[34:46, 24:28] = objects[42:46, 4:28] = 6
    objects[36:39, 14:17] = 7
    model = model_of(2)
    labels = Segmentation.from_labels(Scan(objects), model.classes, np.uint8(objects > 0), objects)
    assert object_f1(predicted(labels, model).objects, objects) == 1


def test_a_centre_map_does_not_depend_on_the_way_round():
    objects = packed((36, 48), 0)
    np.testing.assert_allclose(
        centre_map(objects.T[::-1], np.ones(2)), centre_map(objects, np.ones(2)).T[::-1], atol=1e-5
    )


@pytest.mark.parametrize("are_objects", [False, True])
def test_nested_structures_come_back_whole_at_any_threshold(are_objects):
    model, whole = model_of(3, objects=are_objects, overlapping=((2,), (1,))), np.s_[:, :]
    parts = [(2, disc((24, 18), 14)), (2, disc((24, 46), 14)), (1, disc((24, 18), 6)), (1, disc((24, 46), 5))]
    regions = [Region(index, whole, inside, number) for number, (index, inside) in enumerate(parts, 1)]
    labels = Segmentation.from_regions(Scan(np.zeros((48, 64))), model.classes, regions)
    prediction = predicted(labels, model)
    for found in prediction.segmentation, at_threshold(prediction, model, 0.7).segmentation:
        assert all(np.array_equal(found.mask(index), labels.mask(index)) for index in (1, 2))
        assert np.array_equal(found.labels, labels.labels)
        assert not are_objects or found.object_classes.tolist() == [0, 2, 2, 1, 1]


def test_an_object_whose_pixels_disagree_has_one_class_and_loses_none_of_them():
    model, inside = model_of(3), disc((24, 30), 12)
    logits = perfect_logits(Segmentation.from_labels(Scan(inside), model.classes, np.uint8(inside)), model)
    # Neither class alone beats the background, and the second leads in most of the object.
    logits[0, 1:3, inside] = -0.3, -0.2
    logits[0, 1, :, :25] += 0.2
    found = finish_prediction(logits, Scan(inside), model).segmentation
    assert np.array_equal(found.labels, 2 * inside)
    assert found.objects.max() == 1


def test_more_than_128_classes_of_objects_keep_their_classes():
    objects, model = packed((144, 168), 0), model_of(169)
    labels = Segmentation.from_labels(Scan(objects), model.classes, np.uint8(objects), objects)
    assert predicted(labels, model).segmentation.object_classes.tolist().count(168) == 1


def test_only_real_overlaps_get_layers_and_the_smaller_lies_on_top():
    sizes = [0, 100, 1000, 500, 400]
    assert overlapping_layers(sizes, {(2, 3): 4}, are_objects=False) == ()
    assert overlapping_layers(sizes, {(1, 2): 100, (3, 4): 30}, are_objects=False) == ((2, 3), (1, 4))
    assert overlapping_layers(sizes, {(1, 2): 100, (3, 4): 30}, are_objects=True) == ((2, 3, 4), (1,))


def test_a_cell_whose_centre_lies_outside_the_picture_is_found_by_its_low_rise():
    objects, model = np.ones((24, 30), np.int32), model_of(2)
    objects[:, 24:] = 2
    labels = Segmentation.from_labels(Scan(objects), model.classes, np.uint8(objects > 0), objects)
    logits = perfect_logits(labels, model)
    logits[0, 2, :, 24:] = logit(0.3 * expit(logits[0, 2, :, 24:]))
    with_edges = model.model_copy(update={"finish": Finish(edge_cores=True)})
    assert finish_prediction(logits, labels.grid, model).objects.max() == 1
    assert object_f1(finish_prediction(logits, labels.grid, with_edges).objects, objects) == 1
