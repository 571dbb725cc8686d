"""Files as scanners and other programs really write them."""

import nibabel
import numpy as np
import pytest
import SimpleITK

from nestseg.formats import is_scan_file, read, read_labels, read_mask
from nestseg.scans import align

TIME_SERIES = {"example4d.nii.gz", "example_nifti2.nii.gz", "functional.nii"}


@pytest.fixture
def formats(real_data):
    return real_data / "formats"


def test_every_file_is_read(formats):
    timed = set()
    for path in filter(is_scan_file, formats.glob("*/*")):
        scan = read(path)
        timed |= {path.name} if scan.has_time else set()
        assert scan.array.min() < scan.array.max()
        if ".nii" in path.suffixes:
            np.testing.assert_allclose(scan.array, nibabel.load(path).get_fdata(dtype="f4"), rtol=1e-6)
    assert timed == TIME_SERIES


def test_seven_transfer_syntaxes_give_equal_arrays(formats):
    first, *others = [read(path).array for path in formats.glob("cornerstone/*.dcm")]
    assert len(others) == 6
    for array in others:
        np.testing.assert_array_equal(array, first, strict=True)


def test_the_dcmqi_seg_equals_its_nrrd(formats):
    image = read(formats / "dcmqi/ct-3slice")
    seg, nrrd = read_mask(formats / "dcmqi/liver.dcm"), read_mask(formats / "dcmqi/liver_seg.nrrd")
    np.testing.assert_array_equal(align(seg, image), align(nrrd, image))
    np.testing.assert_array_equal(align(nrrd, seg), seg.array)
    assert [(each.value, each.name) for each in read_labels(seg.source).classes[1:]] == [(1, "Liver")]


def test_a_jpeg_2000_series_agrees_with_itk_and_its_labels_fit(formats):
    folder = formats / "totalsegmentator/example_ct_dicom"
    scan = read(folder)
    lowest = SimpleITK.ReadImage(max(folder.iterdir()))
    np.testing.assert_array_equal(scan.array.T[:1], SimpleITK.GetArrayFromImage(lowest))
    labels = align(read_mask(folder.with_name("example_seg_dicom.nii.gz")), scan)
    assert 0 < np.median(scan.array[labels == 5]) < 150  # the liver


def test_the_tilted_uneven_series_keeps_each_slice_in_place(formats):
    scan = read(formats / "dcm_qa_ct_tilt/GE")
    heights = scan.affine[2, 2] * scan.slice_positions + scan.affine[2, 3]
    np.testing.assert_allclose(heights, [52.256, 56.476, 60.696, 61.836, 69.216, 76.596], atol=1e-3)
    assert scan.affine[2, 1] == pytest.approx(-0.3173 * 0.4883, abs=1e-3)
