import itertools

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.distance import pdist
from skimage.measure import find_contours, label, regionprops

from nestseg.labels import MaskClass, Region, Segmentation
from nestseg.labels.components import components
from nestseg.measuring.objects import measure_objects
from nestseg.measuring.tables import object_rows
from nestseg.scans.scan import Scan, from_frames

CLASSES = [MaskClass(value=0), MaskClass(value=3, name="lesion"), MaskClass(value=9)]
CENTRE, RADII = np.array([12.0, -30, 55]), np.array([15, 9, 21])


def measured(scan, labels, classes, objects=None, by_frame=False):
    return measure_objects(scan, Segmentation.from_labels(scan, classes, labels, objects), by_frame)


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
    (found,) = measured(*ellipsoid(steps, np.take([90, 50, 26], order)), CLASSES)
    assert found.volume == pytest.approx(4 / 3 * np.pi * RADII.prod(), rel=0.01)
    assert (found.major_axis, found.minor_axis) == pytest.approx((42, 18), rel=0.02)
    assert found.surface_area == pytest.approx(2753, rel=0.03)  # by Legendre's formula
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
    across, down = measured(Scan(labels, pixel_spacing=(2, 0.5)), labels, CLASSES)
    assert (across.area, across.diameter, across.x, across.y) == pytest.approx((11, 5.5, 7.5, 8), abs=1e-3)
    assert (down.diameter, down.volume, down.z, down.unit) == (pytest.approx(22), None, None, "mm")


@pytest.mark.parametrize("seed", range(3))
def test_many_objects_agree_with_scikit_image(seed, monkeypatch):
    monkeypatch.setattr("nestseg.measuring.chords.CACHED_CHORDS", 10**seed * 20)
    image = np.random.default_rng(seed).random((90, 120, 3))
    labels = (ndimage.gaussian_filter(image[..., 0], 1.5) > 0.54).astype(np.uint8)
    regions = regionprops(ndimage.label(labels, np.ones((3, 3)))[0], image)
    assert len(regions) > 30
    for ours, theirs in zip(measured(Scan(image), labels, CLASSES), regions, strict=True):
        outline = np.concatenate(find_contours(np.pad(theirs.image, 1), 0.5))
        expected = theirs.area, *theirs.centroid, theirs.intensity_mean.mean(), pdist(outline).max()
        assert (ours.area, ours.y, ours.x, ours.mean_intensity, ours.diameter) == pytest.approx(
            expected, rel=1e-4
        )
        shape = theirs.perimeter_crofton, theirs.axis_major_length, theirs.axis_minor_length
        assert (ours.perimeter, ours.major_axis, ours.minor_axis) == pytest.approx(shape, abs=1e-5)
        assert ours.eccentricity == pytest.approx(theirs.eccentricity, abs=1e-5)
        for name in ("mean", "std", "min", "max"):
            channels = [ours.intensities[f"{name}_intensity_{number}"] for number in (1, 2, 3)]
            assert channels == pytest.approx(theirs[f"intensity_{name}"])
        top, left, bottom, right = theirs.bbox
        assert ours.unit == "px" and ours.on_border == (0 in (top, left, 90 - bottom, 120 - right))


@pytest.mark.parametrize("order", ["C", "F"])
def test_objects_in_a_volume_agree_with_scikit_image(order):
    image, spacing = np.random.default_rng(0).random((40, 30, 20)), (0.5, 0.8, 2)
    labels = np.asarray(ndimage.gaussian_filter(image, 1.5) > 0.53, np.uint8, order)
    regions = regionprops(ndimage.label(labels, np.ones((3, 3, 3)))[0], image, spacing=spacing)
    found = measured(Scan(image, np.diag([*spacing, 1])), labels, CLASSES)
    ours = sorted(
        (each.mean_intensity, each.volume, each.x, each.y, each.z, each.major_axis) for each in found
    )
    theirs = sorted(
        (each.intensity_mean, each.area, *each.centroid, each.axis_major_length) for each in regions
    )
    assert len(ours) > 10
    np.testing.assert_allclose(ours, theirs, atol=1e-6)


@pytest.mark.parametrize(("pixel", "unit"), [(1e-4, "um"), (3.25e-3, "um"), (0.05, "mm"), (5, "mm")])
def test_a_disc_and_a_ball_have_their_true_sizes_at_any_scale(pixel, unit):
    x, y, z = np.ogrid[-25:25, -25:25, -13:13]
    ball = ((x + 0.3) ** 2 + (y - 0.2) ** 2 + (2 * z) ** 2 <= 20**2).astype(np.uint8)
    disc, radius = ball[..., 13], 20 * pixel * {"um": 1000, "mm": 1}[unit]
    (flat,) = object_rows("a", measured(Scan(disc, pixel_spacing=(pixel, pixel)), disc, CLASSES))
    (solid,) = object_rows("a", measured(Scan(ball, np.diag([pixel, pixel, 2 * pixel, 1])), ball, CLASSES))
    true = np.pi * radius**2, 2 * np.pi * radius, 1, 4 / 3 * np.pi * radius**3, 4 * np.pi * radius**2, 1
    found = [flat[name] for name in ("area", "perimeter", "circularity")]
    found += [solid[name] for name in ("volume", "surface_area", "sphericity")]
    assert found == pytest.approx(true, rel=0.015) and flat["unit"] == solid["unit"] == unit


@pytest.mark.parametrize("dims", [2, 3])
def test_components_are_numbered_as_scikit_image_numbers_them(dims):
    random = np.random.default_rng(dims)
    for _ in range(100):
        shape = random.integers(2, 14, dims)
        labels = random.integers(1, 3, shape) * (random.random(shape) < random.uniform(0, 0.6))
        pieces, values = components(labels.transpose(order := random.permutation(dims)))
        np.testing.assert_array_equal(pieces, label(labels.transpose(order)))
        np.testing.assert_array_equal(np.append(0, values)[pieces], labels.transpose(order))


@pytest.mark.parametrize("form", ["whole", "label map"])
@pytest.mark.parametrize("depth", [(), (5,)])
def test_each_nucleus_has_its_cell_as_parent_and_a_neighbour_has_none(form, depth):
    grid = Scan(np.zeros((12, 30, *depth)), np.eye(4) if depth else None)
    cells, nuclei = np.s_[1:11, 1:10], np.s_[4:7, 3:6]
    boxes = [(1, cells), (1, np.s_[1:11, 10:20]), (2, np.s_[3:6, 13:16]), (2, nuclei), (2, np.s_[4:7, 20:23])]
    regions = [
        Region(index, (*box, *[slice(index, 5 - index)] * len(depth)), None, number)
        for number, (index, box) in enumerate(boxes, 1)
    ]
    whole = [each._replace(inside=np.ones(grid.array[each.box].shape, bool)) for each in regions]
    mask = Segmentation.from_regions(grid, CLASSES, whole)
    found = measure_objects(grid, mask if form == "whole" else mask.flattened())
    assert {each.object: each.parent for each in found} == {1: None, 2: None, 3: 2, 4: 1, 5: None}
    assert (found[0].volume or found[0].area) == 90 * (3 if depth else 1) - 9 * (form != "whole")


def test_each_frame_of_a_film_has_objects_of_its_own():
    film = np.zeros((3, 8, 10), np.uint8)
    film[0, 2:4, 5:8] = film[1, 2:4, 6:8] = 1
    scan = from_frames(film, (2, 0.5), None)
    found = measured(scan, scan.array, CLASSES, by_frame=True)
    assert [(each.area, each.x, each.y, each.frame) for each in found] == [(6, 3, 5, 0), (4, 3.25, 5, 1)]


def test_touching_objects_keep_their_numbers_and_nan_stays_out_of_the_mean():
    objects = np.array([[5, 5, 5, 900, 0]])
    image = Scan(np.array([[1, np.nan, 3, np.inf, 7]]))
    found = measured(image, (objects > 0).astype(np.uint8), CLASSES, objects)
    assert [(row.object, row.area, row.mean_intensity) for row in found] == [(5, 3, 2), (900, 1, None)]
    assert found[0].intensities == {"std_intensity": 1, "min_intensity": 1, "max_intensity": 3}


def test_a_stack_without_spacing_is_measured_in_pixels():
    labels = np.zeros((5, 6, 7), np.uint8)
    labels[1, 2, 3] = 1
    (found,) = measured(from_frames(labels.T, None, None), labels, CLASSES)
    assert (found.x, found.y, found.z, found.volume, found.unit) == (1, 2, 3, 1, "px")


def test_an_empty_mask_has_no_rows():
    blank = np.zeros((4, 4), np.uint8)
    assert measured(Scan(blank), blank, CLASSES) == []
