"""Masks that another program saved for an image."""

from itertools import permutations

import nibabel
import numpy as np
import pytest
import SimpleITK
from PIL import Image, ImageOps
from scans.synthetic_dicom import ct_slice, save, series

from nestseg.errors import InputError
from nestseg.formats import is_scan_file, read, read_mask, write_array
from nestseg.scans import Scan, align, shared_grid

RANDOM = np.random.default_rng(0)
SQUARE, VOLUME = RANDOM.integers(0, 4, (8, 8), np.uint8), RANDOM.integers(0, 4, (6, 7, 9), np.uint8)
PLACED = np.array([[-2.0, 0, 0, 9], [0, 3, 0, 5], [0, 0, 4, 7], [0, 0, 0, 1]])


def nifti(path, array, affine):
    nibabel.Nifti1Image(array, affine).to_filename(path)
    return path


def through_itk(source, target):
    SimpleITK.WriteImage(SimpleITK.ReadImage(source), target)
    return read_mask(target)


@pytest.mark.parametrize("pixels", [SQUARE, SQUARE[:5], SQUARE[None]], ids=["square", "oblong", "one slice"])
def test_a_picture_from_itk_is_the_same_in_every_format(tmp_path, pixels):
    Image.fromarray(pixels.squeeze()).save(tmp_path / "x.png")
    for ending in ("nii.gz", "nrrd", "mha"):
        SimpleITK.WriteImage(SimpleITK.GetImageFromArray(pixels), tmp_path / f"x.{ending}")
    for mask, image in permutations(tmp_path.iterdir(), 2):
        np.testing.assert_array_equal(align(read_mask(mask), read(image)), pixels.squeeze())


@pytest.mark.parametrize("shape", [(8, 8), (8, 8, 1), (8, 1, 8), (1, 8, 8)])
@pytest.mark.parametrize("affine", [np.eye(4), PLACED], ids=["bare", "placed"])
def test_a_one_slice_nifti_is_a_picture_whose_mask_has_its_shape(tmp_path, shape, affine):
    scan = read(nifti(tmp_path / "x.nii", SQUARE.reshape(shape), affine))
    np.testing.assert_array_equal(scan.array, SQUARE.T if affine is PLACED else SQUARE)
    written = nibabel.load(write_array(tmp_path / "mask.nii.gz", scan.array, scan))
    np.testing.assert_array_equal(written.dataobj, SQUARE.reshape(shape), strict=True)
    np.testing.assert_array_equal(written.affine, affine)
    for name in ("itk.nii", "itk.nrrd"):
        np.testing.assert_array_equal(align(through_itk(scan.source, tmp_path / name), scan), scan.array)
    flat = read_mask(nifti(tmp_path / "flat.nii", SQUARE, np.eye(4)))
    if shape[2:] in ((), (1,)):
        np.testing.assert_array_equal(align(flat, scan), scan.array)


def test_a_slice_whose_rows_a_converter_turned_round_is_placed_or_asked_about(tmp_path):
    scan = read(save(ct_slice(SQUARE, (10, 20, 30)), tmp_path / "x.dcm"))
    turned = np.array([[-0.75, 0, 0, -10], [0, 0.5, 0, -23.5], [0, 0, 1, 30], [0, 0, 0, 1]])
    mask = read_mask(nifti(tmp_path / "x.nii", SQUARE[::-1].T[..., None], turned))
    np.testing.assert_array_equal(align(mask, scan), SQUARE)
    np.testing.assert_array_equal(align(Scan(SQUARE), mask), SQUARE)
    with pytest.raises(InputError, match="mirrored"):
        align(read_mask(write_array(tmp_path / "x.png", SQUARE, scan)), mask)
    with pytest.raises(InputError, match="shifted"):
        align(mask, read(save(ct_slice(SQUARE, (10, 20, 35)), tmp_path / "y.dcm")))


MIRRORED = PLACED @ [[-1, 0, 0, 5], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]


@pytest.mark.parametrize(
    ("qform", "codes"), [(PLACED, (0, 0)), (np.diag([2.0, 3, 4, 1]), (1, 2)), (MIRRORED, (1, 2))]
)
def test_a_mask_from_itk_fits_a_nifti_whose_forms_are_unset_or_disagree(tmp_path, qform, codes):
    saved = nibabel.Nifti1Image(VOLUME, None)
    saved.set_qform(qform, codes[0])
    saved.set_sform(PLACED, codes[1])
    nibabel.Nifti1Image(VOLUME, None, saved.header).to_filename(tmp_path / "x.nii")
    scan, drawn = read(tmp_path / "x.nii"), through_itk(tmp_path / "x.nii", tmp_path / "drawn.nii")
    assert not np.allclose(drawn.affine, scan.affine)
    np.testing.assert_array_equal(align(drawn, scan), VOLUME)
    predicted = read_mask(write_array(tmp_path / "predicted.nii", VOLUME, scan))
    grid = shared_grid(drawn, predicted)
    np.testing.assert_array_equal(align(drawn, grid), align(predicted, grid))
    with pytest.raises(InputError, match="shifted"):
        align(read_mask(nifti(tmp_path / "far.nii", VOLUME, PLACED + np.eye(4, k=3) * 50)), scan)


def test_itk_opens_the_mask_of_a_tilted_ct_on_the_grid_that_it_gives_the_series(tmp_path):
    folder = series(tmp_path / "ct", [0, 2, 4], (1, 0, 0, 0, 0.8, -0.6), travel=(0, 0, 1))
    scan = read(folder)
    itk = SimpleITK.ReadImage(SimpleITK.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder)))
    written = write_array(tmp_path / "mask.nii.gz", scan.array, scan)
    assert not SimpleITK.GetArrayFromImage(
        itk - SimpleITK.Cast(SimpleITK.ReadImage(written), itk.GetPixelID())
    ).any()
    np.testing.assert_allclose(read_mask(written).affine, scan.affine, atol=1e-5)
    np.testing.assert_array_equal(align(through_itk(written, tmp_path / "drawn.nrrd"), scan), scan.array)
    converted = read(nifti(tmp_path / "converted.nii", scan.array, scan.affine))
    assert (
        SimpleITK.ReadImage(write_array(tmp_path / "again.nii", scan.array, converted)).GetSize()
        == scan.shape
    )


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_a_mask_that_fits_only_a_photographs_stored_pixels_is_turned_with_them(tmp_path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(SQUARE[:5]).save(tmp_path / "photograph.png", exif=exif)
    Image.fromarray(SQUARE[:5]).save(tmp_path / "mask.png")
    with Image.open(tmp_path / "photograph.png") as shown:
        expected = ImageOps.exif_transpose(shown)
    np.testing.assert_array_equal(
        align(read_mask(tmp_path / "mask.png"), read(tmp_path / "photograph.png")), expected
    )


def test_an_array_fits_a_volume_in_either_order_and_is_asked_about_where_both_do(tmp_path):
    scan = read(nifti(tmp_path / "x.nii", VOLUME, PLACED))
    np.save(tmp_path / "a.npy", VOLUME)
    np.savez_compressed(tmp_path / "b.npz", image=VOLUME.T + 9, label=VOLUME.T.astype(float))
    for name in ("a.npy", "b.npz"):
        np.testing.assert_array_equal(align(read_mask(tmp_path / name), scan), VOLUME)
    np.save(tmp_path / "a.npy", VOLUME[:, :, :6])
    with pytest.raises(InputError, match="first axis and as its last"):
        align(read_mask(tmp_path / "a.npy"), read(nifti(tmp_path / "x.nii", VOLUME[:, :, :6], PLACED)))


@pytest.mark.parametrize("axis", [0, -1])
def test_a_one_hot_array_may_have_its_channels_first_or_last(tmp_path, axis):
    np.save(tmp_path / "x.npy", np.stack([value == SQUARE for value in range(4)], axis))
    np.testing.assert_array_equal(read_mask(tmp_path / "x.npy").array.argmax(-1), SQUARE)


def test_arrays_that_are_no_images_are_clutter_and_nothing_is_unpickled(tmp_path):
    np.save(tmp_path / "x_seg.npy", {"masks": SQUARE})
    np.save(tmp_path / "means.npy", SQUARE[0])
    np.savez(tmp_path / "x.npz", probabilities=VOLUME)
    path = nifti(tmp_path / "x.nii.gz", VOLUME, PLACED)
    assert list(filter(is_scan_file, tmp_path.iterdir())) == [path]
    with pytest.raises(InputError, match="pickled"):
        read_mask(tmp_path / "x_seg.npy")
    np.savez(tmp_path / "two.npz", a=SQUARE, b=SQUARE)
    with pytest.raises(InputError, match=r"2 arrays \(a, b\)"):
        read_mask(tmp_path / "two.npz")
    with (tmp_path / "huge.npy").open("wb") as stream:
        np.lib.format.write_array_header_1_0(
            stream, {"shape": (4000,) * 3, "fortran_order": False, "descr": "u1"}
        )
    with pytest.raises(InputError, match="past the limit"):
        read_mask(tmp_path / "huge.npy")


def test_itk_gives_the_mask_of_a_nearly_axial_series_its_exact_direction(tmp_path):
    angle = 4e-4  # a qform's single precision rounds this away
    cosines = (np.cos(angle), np.sin(angle), 0, -np.sin(angle), np.cos(angle), 0)
    scan = read(series(tmp_path / "ct", [0, 2], cosines))
    mask = SimpleITK.ReadImage(write_array(tmp_path / "mask.nii", scan.array, scan))
    assert mask.GetDirection()[3] == pytest.approx(angle, abs=1e-6)
