import itertools

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.distance import pdist
from skimage.measure import find_contours, regionprops

from nestseg.measuring.objects import measure_objects
from nestseg.scans.classes import MaskClass
from nestseg.scans.scan import Scan, stack_affine

CLASSES = [MaskClass(value=0), MaskClass(value=3, name="lesion"), MaskClass(value=9)]
CENTRE, RADII = np.array([12.0, -30, 55]), np.array([15, 9, 21])


def ellipsoid(steps, shape):
    affine = np.eye(4)
    affine[:3] = np.c_[steps, CENTRE - steps @ np.array(shape) / 2.03]
    world = np.moveaxis(np.indices(shape), 0, -1) @ steps.T + affine[:3, 3]
    labels = ((((world - CENTRE) / RADII) ** 2).sum(-1) <= 1).astype(np.uint8)
    return Scan(np.where(labels, 60, -1000).astype(np.int16), affine), np.asfortranarray(labels)


@pytest.mark.parametrize("shear", [0, 0.6])
@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_an_ellipsoid_has_its_true_size_in_any_axis_order(order, shear):
    steps = np.array([[-0.5, shear / 3, 0], [0, 0.8, shear], [0, 0, 2]])[:, order]
    (found,) = measure_objects(*ellipsoid(steps, np.take([90, 50, 26], order)), CLASSES)
    assert found.volume == pytest.approx(4 / 3 * np.pi * RADII.prod(), rel=0.01)
    assert found.diameter == pytest.approx(30, abs=0.5)  # not the 42 mm from head to foot
    assert [found.x, found.y, found.z] == pytest.approx(CENTRE, abs=0.1)
    assert (found.class_value, found.class_name, found.mean_intensity, found.unit) == (
        "3",
        "lesion",
        60,
        "mm",
    )


def test_a_picture_is_measured_in_millimetres_where_it_has_spacing():
    labels = np.zeros((20, 30), np.uint8)
    labels[4, 10:21] = labels[8:19, 2] = 2
    across, down = measure_objects(Scan(labels, pixel_spacing=(2, 0.5)), labels, CLASSES)
    assert (across.area, across.diameter, across.x, across.y) == pytest.approx((11, 5.5, 7.5, 8), abs=1e-3)
    assert (down.diameter, down.volume, down.z, down.unit) == (pytest.approx(22), None, None, "mm")


@pytest.mark.parametrize("seed", range(3))
def test_many_objects_agree_with_scikit_image(seed):
    image = np.random.default_rng(seed).random((90, 120, 3))
    labels = (ndimage.gaussian_filter(image[..., 0], 1.5) > 0.54).astype(np.uint8)
    regions = regionprops(ndimage.label(labels, np.ones((3, 3)))[0], image)
    assert len(regions) > 30
    for ours, theirs in zip(measure_objects(Scan(image), labels, CLASSES), regions, strict=True):
        outline = np.concatenate(find_contours(np.pad(theirs.image, 1), 0.5))
        expected = theirs.area, *theirs.centroid, theirs.intensity_mean.mean(), pdist(outline).max()
        assert (ours.area, ours.y, ours.x, ours.mean_intensity, ours.diameter) == pytest.approx(
            expected, rel=1e-4
        )
        assert ours.unit == "px"


def test_touching_objects_keep_their_numbers_and_nan_stays_out_of_the_mean():
    objects = np.array([[5, 5, 5, 900, 0]])
    image = Scan(np.array([[1, np.nan, 3, np.inf, 7]]))
    found = measure_objects(image, (objects > 0).astype(np.uint8), CLASSES, objects)
    assert [(row.object, row.area, row.mean_intensity) for row in found] == [(5, 3, 2), (900, 1, None)]


def test_a_stack_without_spacing_is_measured_in_pixels():
    labels = np.zeros((5, 6, 7), np.uint8)
    labels[1, 2, 3] = 1
    (found,) = measure_objects(Scan(labels, stack_affine(None, 1), is_stack=True), labels, CLASSES)
    assert (found.x, found.y, found.z, found.volume, found.unit) == (1, 2, 3, 1, "px")


def test_an_empty_mask_has_no_rows():
    blank = np.zeros((4, 4), np.uint8)
    assert measure_objects(Scan(blank), blank, CLASSES) == []
