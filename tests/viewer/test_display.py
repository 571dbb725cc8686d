import numpy as np
import pytest

from nestseg.labels import MaskClass, Segmentation
from nestseg.measuring.objects import measure_objects
from nestseg.scans import Scan
from nestseg.scans.orientation import TURNS, index_map, turned
from nestseg.scans.scan import stack_affine
from nestseg.viewer.display import LONGEST_SIDE, Display


def place_of_the_one_object(scan):
    mask = Segmentation.from_labels(scan, [MaskClass(value=0), MaskClass(value=1)], scan.array)
    (found,) = measure_objects(scan, mask)
    return Display(scan).place_of(found)


def test_a_volume_in_any_axis_order_is_shown_as_radiologists_view_it():
    voxels = np.zeros((4, 5, 6), np.uint8)
    voxels[3, 3, 3] = 1  # rightmost, second from the front and third from the head
    for turn in TURNS:
        scan = Scan(turned(voxels, turn), np.diag([1.0, 2, 3, 1]) @ index_map(turn, voxels.shape))
        display = Display(scan)
        assert display.describe()["spacing"] == [3, 2, 1]
        assert place_of_the_one_object(scan) == pytest.approx([2, 1, 0])
        for plane, index, row_and_column in ((0, 2, [1, 0]), (1, 1, [2, 0]), (2, 0, [2, 1])):
            assert np.argwhere(display.image_slice(plane, index, 0)[0]).tolist() == [row_and_column]
            assert np.argwhere(display.slice_of(scan.array, plane, index)).tolist() == [row_and_column]


@pytest.mark.parametrize("spacing", [None, (0.5, 0.25)])
def test_pictures_and_stacks_stay_as_they_are(spacing):
    pictures = np.zeros((3, 4, 5), np.uint8)
    pictures[0, 1, 3] = 1
    stack = Scan(pictures.swapaxes(0, 2), stack_affine(spacing, 2), is_stack=True)
    for scan in (stack, Scan(pictures[0], pixel_spacing=spacing)):
        assert np.array_equal(Display(scan).image_slice(0, 0, 0)[0], pictures[0])
        assert place_of_the_one_object(scan) == pytest.approx([0, 1, 3])
        assert [plane["sides"] for plane in Display(scan).describe()["planes"]] == [""]


def test_a_huge_picture_and_its_mask_are_reduced_alike():
    scan = Scan(np.zeros((8, 2 * LONGEST_SIDE, 3), np.uint8))
    assert Display(scan).image_slice(0, 0, 0).shape == (3, 4, LONGEST_SIDE)
    assert Display(scan).slice_of(scan.array[..., 0], 0, 0).shape == (4, LONGEST_SIDE)


def test_ct_opens_in_a_soft_tissue_window():
    ct = Scan(np.linspace(-1000, 1000, 64).reshape(4, 4, 4), np.eye(4), modality="CT")
    assert Display(ct).describe()["windows"][0][0] == {"name": "Soft tissue", "low": -160, "high": 240}


@pytest.mark.parametrize("value", [0, np.nan, np.inf])
def test_a_blank_picture_has_a_usable_window(value):
    (windows,) = Display(Scan(np.full((4, 4), value, np.float32))).describe()["windows"]
    assert all(np.isfinite(window["high"]) and window["low"] < window["high"] for window in windows)


@pytest.mark.parametrize("turn", TURNS[::5])
def test_a_slices_box_holds_that_slice_in_any_axis_order(turn):
    affine = np.eye(4)
    affine[:3, :3] = turn
    display = Display(Scan(np.arange(60).reshape(3, 4, 5), affine))
    for axis in range(3):
        box = display.box(axis, 2)
        assert np.array_equal(
            display.slice_of(display.scan.array[box], axis, 0), display.image_slice(axis, 2, 0)[0]
        )
        assert display.slice_at(box) == {"plane": axis, "slice": 2}
        assert display.slice_to_see(box, axis, 2) is None
        for shown in ((axis, 0), ((axis + 1) % 3, 2)):
            assert display.slice_to_see(box, *shown) == {"plane": axis, "slice": 2}
        image = display.image_slice(axis, 2, 0)[0]
        point = display.point_at(axis, 2, np.array([0.5, 1.5]) / image.shape)
        assert display.scan.array[point] == image[0, 1]
        assert display.place_at(point) == np.insert([0, 1], axis, 2).tolist()
