import numpy as np
import pytest
from datasets.reading import labels_of

from nestseg.datasets import Cases, DataOptions, open_dataset
from nestseg.errors import InputError
from nestseg.labels import UNLABELLED
from nestseg.scans import Scan


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape)


@pytest.mark.parametrize(
    "spelling", [[False, True], [0, 1], [0.0, 255.0], np.uint8([(0, 0, 0), (255, 0, 0)]), [[0], [1]]]
)
@pytest.mark.parametrize("channels", [(), (1,), (3,), (5,)])
def test_arrays_are_read_as_files_are(square, spelling, channels):
    dataset = open_dataset(Cases([noise(48, 48, *channels)], [np.array(spelling)[square // 255]]))
    assert (dataset.is_volume, dataset.channels, dataset.path) == (False, max((*channels, 1)), None)
    assert np.array_equal(labels_of(dataset, dataset.cases[0]), square // 255)


def test_volumes_keep_their_geometry_and_patients(labels):
    volume = np.dstack([labels] * 5)
    images = [Scan(noise(48, 48, 5) + at, np.diag([1.0, 2, 3, 1])) for at in range(2)] + [
        noise(48, 48, 5) * 7 % 11
    ]
    dataset = open_dataset(Cases(images, [volume] * 3, names=["a", "b", "c"], patients=[0, 0, 1]))
    assert [(case.name, case.group) for case in dataset.cases] == [("a", 0), ("b", 0), ("c", 1)]
    assert (dataset.cases[0].spacing, dataset.knows_patients) == ((1, 2, 3), True)


def test_unlabelled_pixels_are_in_no_class(labels):
    labels[40:] = 9
    dataset = open_dataset(Cases([noise(48, 48)], [labels]), DataOptions(unlabelled=9, labels=2))
    [case] = dataset.cases
    assert (case.unlabelled, case.class_counts) == (8 * 48, (40 * 48 - 238, 238))
    assert np.array_equal(labels_of(dataset, case), np.where(labels == 9, UNLABELLED, labels == 2))


@pytest.mark.parametrize(
    ("images", "masks", "cause"),
    [
        ([noise(8, 9)] * 2, [np.eye(8, 9)], "has 1 items for 2 images"),
        ([noise(8, 9)], [np.eye(9, 8)], r"masks\[0\]: has the shape 9×8, and its image 8×9"),
        ([noise(3, 8, 9)], [np.eye(8, 9)], "channels last"),
        ([noise(8, 9)], [np.eye(8, 9) / 2], r"masks\[0\]: holds values that are not whole"),
        (["a.png"], [np.eye(8, 9)], r"images\[0\]: is no image"),
    ],
)
def test_masks_that_do_not_fit_are_refused(images, masks, cause):
    with pytest.raises(InputError, match=cause):
        open_dataset(Cases(images, masks))
