import tracemalloc
from itertools import permutations, product

import nibabel
import numpy as np
import pytest
import SimpleITK
from mask_files import write_mask
from nibabel.affines import from_matvec
from scipy.spatial.transform import Rotation

from nestseg.errors import InputError
from nestseg.formats import read, read_channels, read_mask
from nestseg.labels import MaskClass
from nestseg.scans import Scan, align, from_canonical, to_canonical
from nestseg.scans.scan import stack_affine

VALUES = np.random.default_rng(0).integers(-1000, 2000, (14, 15, 16), np.int16)
LABELS = (VALUES % 3).astype(np.uint8)
CLASSES = [MaskClass(value=value) for value in (0, 2, 500)]
SHEARED = np.array([[-0.75, 0, 0, 10], [0, 0.5, 0.5, -20], [0, 0, 2, 30], [0, 0, 0, 1]])


def nifti(path, array=VALUES, affine=SHEARED, header=None, **fields):
    header = header or nibabel.Nifti1Header()
    header.set_data_shape(array.shape)
    header.set_data_dtype(array.dtype)
    header.set_sform(affine, 1)
    for name, value in {"vox_offset": header.single_vox_offset, **fields}.items():
        header[name] = value
    with nibabel.openers.Opener(path, "wb") as stream:
        header.write_to(stream)
        stream.write(array.astype(header.get_data_dtype()).tobytes("F"))
    return path


def stored_orders(array, affine):
    for order, signs in product(permutations(range(3)), product((1, -1), repeat=3)):
        image = nibabel.Nifti1Image(array, affine).as_reoriented(np.array([order, signs]).T)
        yield Scan(np.asarray(image.dataobj), image.affine)


@pytest.mark.parametrize(
    ("array", "fields", "dtype"),
    [
        (VALUES, {}, np.int16),
        (LABELS, {}, np.uint8),
        (VALUES, {"header": nibabel.Nifti1Header(endianness=">")}, np.int16),
        (VALUES, {"header": nibabel.Nifti2Header()}, np.int16),
        (VALUES[..., None], {}, np.int16),
        (VALUES, {"scl_slope": 2, "scl_inter": -1024}, np.int16),
        (VALUES, {"scl_slope": 0.25, "scl_inter": 0}, np.float32),
        (VALUES.astype(float), {}, np.int16),
        (np.where(np.arange(16) > 9, np.nan, VALUES), {}, np.float32),
        (VALUES * np.arange(16, dtype=np.int32) ** 2, {}, np.int32),
        (np.stack([VALUES, -VALUES], -1), {"xyzt_units": 10}, np.int16),
    ],
)
def test_nifti_gives_true_values_in_a_small_type(tmp_path, array, fields, dtype):
    scan = read(nifti(tmp_path / "x.nii.gz", array, **fields))
    expected = nibabel.load(scan.source).get_fdata().squeeze().astype(dtype)
    np.testing.assert_array_equal(scan.array, expected, strict=True)
    np.testing.assert_array_equal(scan.affine, SHEARED)


def test_a_rescaled_ct_costs_its_int16_size(tmp_path):
    path = nifti(tmp_path / "x.nii.gz", np.zeros((128, 128, 200), np.int16), scl_slope=1, scl_inter=-1024)
    read(path)
    tracemalloc.start()
    size = read(path).array.size
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2.4 * size


def test_a_time_series_has_frames_but_decathlon_channels_do_not(tmp_path):
    timed = {"array": np.stack([VALUES] * 2, -1), "xyzt_units": 10, "pixdim": [1, 1, 1, 1, 2.5, 1, 1, 1]}
    scan = read(nifti(tmp_path / "x.nii", **timed))
    assert (scan.axes, scan.channels, scan.frame_interval) == ("XYZT", 1, 2.5)
    (tmp_path / "imagesTr").mkdir()
    assert read(nifti(tmp_path / "imagesTr/x.nii", **timed)).channels == 2


def test_a_flat_nifti_is_a_picture(tmp_path):
    scan = read(nifti(tmp_path / "x.nii", VALUES[..., 0], np.diag([0.75, 0.5, 1, 1])))
    assert (scan.is_volume, scan.shape, scan.spacing) == (False, (14, 15), (0.75, 0.5))


def test_an_affine_without_extent_is_refused(tmp_path):
    with pytest.raises(InputError, match="no size"):
        read(nifti(tmp_path / "x.nii", affine=np.diag([1, 1, 0, 1])))


@pytest.mark.parametrize(
    "angles", [(0, 0, 0), (45, 0, 0), (0, 45, 0), (45, 45, 45), (45, 90, 0), (20, 70, 130)]
)
def test_all_48_stored_orders_have_one_canonical_form(angles):
    affine = from_matvec(Rotation.from_euler("xyz", angles, degrees=True).as_matrix() * (1, 2, 3), (4, 5, 6))
    expected = to_canonical(Scan(VALUES, affine))
    for scan in stored_orders(VALUES, affine):
        canonical = to_canonical(scan)
        assert np.shares_memory(canonical.array, scan.array)
        np.testing.assert_array_equal(canonical.array, expected.array)
        np.testing.assert_allclose(canonical.affine, expected.affine, atol=1e-9)
        np.testing.assert_array_equal(from_canonical(canonical.array[..., None], scan)[..., 0], scan.array)


def test_canonical_axes_point_right_front_and_head():
    assert nibabel.aff2axcodes(to_canonical(Scan(VALUES, SHEARED)).affine) == ("R", "A", "S")


def test_labels_in_any_order_and_with_rounding_are_aligned():
    image = Scan(VALUES, SHEARED + np.diag([0.004, 0.004, 0.004, 0]))
    for mask in stored_orders(LABELS, SHEARED):
        np.testing.assert_array_equal(align(mask, image), LABELS)


@pytest.mark.parametrize(
    ("mask", "cause"),
    [
        (Scan(LABELS, SHEARED @ from_matvec(np.eye(3), (0.5, 0, 0))), "shifted"),
        (Scan(LABELS, SHEARED @ np.diag([1, 1, 1.1, 1])), "shifted"),
        (Scan(LABELS, SHEARED @ np.diag([-1, 1, 1, 1])), "shifted"),
        (Scan(LABELS[1:], SHEARED), "size"),
        (Scan(LABELS[..., 0]), "size"),
    ],
)
def test_labels_that_lie_elsewhere_are_refused(mask, cause):
    with pytest.raises(InputError, match=cause):
        align(mask, Scan(VALUES, SHEARED))


def test_channels_are_joined_only_on_one_grid(tmp_path):
    first, second = nifti(tmp_path / "a.nii"), nifti(tmp_path / "b.nii", LABELS)
    np.testing.assert_array_equal(read_channels([first, second]).array, np.stack([VALUES, LABELS], -1))
    with pytest.raises(InputError, match=r"c\.nii"):
        read_channels([first, nifti(tmp_path / "c.nii", affine=np.eye(4))])


@pytest.mark.parametrize("ending", ["nii.gz", "nrrd", "mha"])
def test_masks_keep_a_sheared_grid_and_no_header_text(tmp_path, ending):
    scan = read(nifti(tmp_path / "x.nii", descrip="P-4711"))
    write_mask(tmp_path / f"mask.{ending}", LABELS, scan, CLASSES)
    mask = read_mask(tmp_path / f"mask.{ending}")
    np.testing.assert_array_equal(mask.array, np.array([0, 2, 500])[LABELS])
    np.testing.assert_allclose(mask.affine, SHEARED, atol=1e-12)
    assert b"P-4711" not in nibabel.openers.Opener(mask.source).read()


def test_masks_keep_an_oblique_qform_exactly(tmp_path):
    quaternion = {"qform_code": 1, "sform_code": 0, "quatern_b": 0.1, "quatern_c": 0.3, "qoffset_x": 1.1}
    scan = read(nifti(tmp_path / "x.nii", **quaternion))
    write_mask(tmp_path / "mask.nii.gz", LABELS, scan, CLASSES)
    np.testing.assert_array_equal(nibabel.load(tmp_path / "mask.nii.gz").affine, scan.affine)


def itk(path, array=VALUES, compress=False):
    image = SimpleITK.GetImageFromArray(array.T)
    image.SetSpacing((0.5, 2, 3)[: array.ndim])
    image.SetOrigin((4, 5, 6)[: array.ndim])
    if array.ndim == 3:
        image.SetDirection((0, 0, 1, -1, 0, 0, 0, 1, 0))
    SimpleITK.WriteImage(image, path, compress)
    return path


@pytest.mark.parametrize("ending", ["nrrd", "nhdr", "mha", "mhd", "hdr"])
def test_other_formats_agree_with_nifti(tmp_path, ending):
    scan, expected = read(itk(tmp_path / f"x.{ending}")), read(itk(tmp_path / "x.nii"))
    np.testing.assert_array_equal(scan.array, VALUES, strict=True)
    np.testing.assert_allclose(scan.affine, expected.affine, atol=1e-6)


def test_a_flat_metaimage_is_a_picture_whose_mask_keeps_its_place(tmp_path):
    scan = read(itk(tmp_path / "x.mha", VALUES[..., 0]))
    assert (scan.shape, scan.pixel_spacing) == ((15, 14), (2, 0.5))
    write_mask(tmp_path / "mask.mha", LABELS[..., 0].T, scan, CLASSES)
    mask = SimpleITK.ReadImage(tmp_path / "mask.mha")
    assert (mask.GetSize(), mask.GetSpacing(), mask.GetOrigin()) == ((14, 15), (0.5, 2), (4, 5))


@pytest.mark.parametrize("kept", [0, 0.02, 0.5, 0.98])
@pytest.mark.parametrize("name", ["x.nii", "x.nii.gz", "x.nrrd", "packed.nrrd", "x.mha", "packed.mha"])
def test_truncated_volumes_are_refused(tmp_path, name, kept):
    path = itk(tmp_path / name, compress="packed" in name)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(InputError, match=name):
        read(path)


@pytest.mark.parametrize("ending", ["nii.gz", "nrrd", "mha"])
def test_a_full_disk_leaves_no_mask(tmp_path, ending):
    resource = pytest.importorskip("resource")
    scan, limits = read(itk(tmp_path / "x.mha")), resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(InputError, match="cannot be written"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (600, limits[1]))
        try:
            write_mask(tmp_path / f"out/mask.{ending}", LABELS, scan, CLASSES)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list((tmp_path / "out").iterdir())


def test_headers_past_the_limit_are_refused(tmp_path):
    nifti(tmp_path / "x.nii", dim=[3, 4000, 4000, 4000, 1, 1, 1, 1])
    for path in (itk(tmp_path / "x.nrrd"), itk(tmp_path / "x.mha")):
        path.write_bytes(path.read_bytes().replace(b"14 15 16", b"4000 4000 4000"))
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match=r"4000×4000×4000, past the limit"):
            read(path)


def test_a_stacks_prediction_lies_on_a_mask_that_lacks_its_calibration():
    labels = np.arange(24).reshape(2, 3, 4)
    drawn = Scan(labels, stack_affine(None, 1.0), is_stack=True)
    assert np.array_equal(align(Scan(labels, stack_affine((0.2, 0.3), 5.0)), drawn), labels)
