"""A segmentation keeps each class and object whole, whatever is done with it."""

import numpy as np
import pytest

from nestseg import MaskClass, Scan, Segmentation
from nestseg.labels import UNLABELLED, Region

CLASSES = [MaskClass(value=value) for value in (0, 3, 52, 200, 1000)]


def boxes(seed, shape, count=12):
    """Overlapping objects, and each one's booleans on the whole grid."""
    random, regions, masks = np.random.default_rng(seed), [], np.zeros((count, *shape), bool)
    for at in range(count):
        box = tuple(slice(first := random.integers(side - 2), min(first + 6, side)) for side in shape)
        masks[at][box] = True
        regions.append(Region(int(random.integers(1, 5)), box, masks[at][box], 3 * at + 1))
    grid = Scan(np.zeros(shape), np.eye(4) if len(shape) == 3 else None)
    return Segmentation.from_regions(grid, CLASSES, regions), regions, masks


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("shape", [(16, 20), (9, 10, 11)])
def test_overlapping_objects_and_their_classes_stay_whole(seed, shape):
    labels, regions, masks = boxes(seed, shape)
    assert labels.has_overlaps
    assert {(each.number, each.class_index, each.inside.sum()) for each in labels.regions()} == {
        (each.number, each.class_index, each.inside.sum()) for each in regions
    }
    assert np.array_equal(labels.objects > 0, masks.any(0))
    for form in labels, labels.unnumbered(), labels.unnumbered().numbered():
        for index in range(1, 5):
            assert np.array_equal(form.mask(index), masks[[r.class_index == index for r in regions]].any(0))
    for form in labels, labels.unnumbered():
        merged = form.reclassed(CLASSES[:3], [0, 1, 1, 0, 2])
        assert np.array_equal(merged.mask(1), labels.mask(1) | labels.mask(2))
        assert np.array_equal(merged.labels > 0, labels.mask(1) | labels.mask(2) | labels.mask(4))


def test_an_object_takes_the_class_of_most_of_its_pixels_and_unlabelled_pixels_have_none():
    classes, objects = np.uint8([[1, 2, 2, 4, UNLABELLED, 0]]), np.array([[7, 7, 7, 2, 2, 0]])
    labels = Segmentation.from_labels(Scan(classes), CLASSES, classes, objects)
    assert labels.values.tolist() == [[52, 52, 52, 1000, 0, 0]]
    assert labels.objects.tolist() == [[7, 7, 7, 2, 0, 0]]
    assert labels.partial_labels().tolist() == [[2, 2, 2, 4, UNLABELLED, 0]]


def test_labels_off_their_grid_are_refused():
    with pytest.raises(ValueError, match="do not lie on a grid"):
        Segmentation(Scan(np.zeros((3, 4))), tuple(CLASSES), (np.zeros((4, 3), np.uint8),))
