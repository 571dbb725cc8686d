"""Sizes are read from every format that states them, and are never invented."""

import nibabel
import nrrd
import numpy as np
import pytest
import SimpleITK
import tifffile
from PIL import Image
from pydicom import uid
from scans.synthetic_dicom import AXIAL, ct_slice, dataset, image, save, series

from nestseg.errors import InputError
from nestseg.formats import read, read_channels, read_mask, write_array
from nestseg.scans import align

STACK = np.random.default_rng(0).integers(0, 200, (6, 7, 9), np.uint8)
SIZES = np.array([0.25, 0.5, 2])
UNITS = {"nm": 1e-6, "microns": 1e-3, "um": 1e-3, "millimetres": 1, "cm": 10}


def imagej(path, values=STACK, axes="ZYX", **fields):
    tifffile.imwrite(path, values, imagej=True, resolution=(4, 2), metadata={"axes": axes, **fields})


def metaimage(path, fields):
    header = f"NDims = 3\nDimSize = 9 7 6\n{fields}ElementType = MET_UCHAR\nElementDataFile = LOCAL\n"
    path.write_bytes(header.encode() + STACK.tobytes())


WRITERS = {
    "space.nrrd": lambda path, unit: nrrd.write(
        str(path),
        STACK.T,
        {"space dimension": 3, "space directions": np.diag(SIZES), "space units": [unit] * 3},
    ),
    "axes.nrrd": lambda path, unit: nrrd.write(str(path), STACK.T, {"spacings": SIZES, "units": [unit] * 3}),
    "x.mha": lambda path, unit: metaimage(path, f"ElementSpacing = 0.25 0.5 2\nDistanceUnits = {unit}\n"),
    "x.tif": lambda path, unit: imagej(path, unit=unit, spacing=2),
}


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize("name", WRITERS)
def test_stated_units_are_read_and_reach_every_mask(tmp_path, name, unit):
    WRITERS[name](tmp_path / name, unit)
    scan = read(tmp_path / name)
    for ending in ("nii.gz", "nrrd", "mha", "tif"):
        mask = read_mask(write_array(tmp_path / f"mask.{ending}", scan.array, scan))
        np.testing.assert_array_equal(align(mask, scan), STACK.T)
        for each in (scan, mask):
            np.testing.assert_allclose(each.spacing, SIZES * UNITS[unit], 1e-6)
            assert not each.has_nominal_spacing


def test_a_mask_in_microns_lies_on_its_image_in_itk_which_ignores_units(tmp_path):
    WRITERS["space.nrrd"](tmp_path / "x.nrrd", "microns")
    written = write_array(tmp_path / "mask.nrrd", STACK.T, read(tmp_path / "x.nrrd"))
    assert SimpleITK.ReadImage(written).GetSpacing() == pytest.approx(SIZES)


@pytest.mark.parametrize(("unit", "size"), [("micron", 1e-3), ("meter", 1e3), ("unknown", 1)])
def test_nifti_units(tmp_path, unit, size):
    saved = nibabel.Nifti1Image(STACK, np.diag([*SIZES, 1]))
    saved.header.set_xyzt_units(unit)
    saved.to_filename(tmp_path / "x.nii")
    np.testing.assert_allclose(read(tmp_path / "x.nii").spacing, SIZES * size)


def test_imagej_may_give_each_axis_a_unit(tmp_path):
    imagej(tmp_path / "x.tif", unit="\\u00B5m", zunit="nm", spacing=300)
    assert read(tmp_path / "x.tif").spacing == pytest.approx((2.5e-4, 5e-4, 3e-4))


@pytest.mark.parametrize(
    ("count", "unit", "size"),
    [
        (20000, "centimeter", 5e-4),
        (50800, "inch", 5e-4),
        (300, "inch", None),
        (118.11, "centimeter", None),
        (2, "none", None),
    ],
)
def test_a_plain_tiffs_resolution_counts_unless_it_is_a_printers(tmp_path, count, unit, size):
    tifffile.imwrite(tmp_path / "x.tif", STACK[0], resolution=(count, count), resolutionunit=unit)
    assert read(tmp_path / "x.tif").pixel_spacing == (size and pytest.approx((size, size)))


UNSTATED = {
    "bare.nrrd": (0, lambda path: nrrd.write(str(path), STACK.T)),
    "pixels.nrrd": (0, lambda path: WRITERS["space.nrrd"](path, "pixel")),
    "plane.nrrd": (2, lambda path: nrrd.write(str(path), STACK.T, {"spacings": [0.25, 0.5, np.nan]})),
    "flat.nrrd": (0, lambda path: SimpleITK.WriteImage(SimpleITK.GetImageFromArray(STACK[0]), path)),
    "itk.nii": (0, lambda path: SimpleITK.WriteImage(SimpleITK.GetImageFromArray(STACK[0]), path)),
    "bare.mha": (0, lambda path: metaimage(path, "")),
    "bare.nii": (0, lambda path: nibabel.Nifti1Image(STACK, None).to_filename(path)),
    "flat.nii": (0, lambda path: nibabel.Nifti1Image(STACK[0], np.eye(4)).to_filename(path)),
    "pixels.tif": (0, lambda path: imagej(path, unit="pixel")),
    "film.tif": (2, lambda path: imagej(path, axes="TYX", unit="um")),
    "series": (0, lambda path: series(path, [0, 1], PixelSpacing=None)),
    "x.png": (0, lambda path: Image.fromarray(STACK[0]).save(path, dpi=(72, 72))),
}


@pytest.mark.parametrize("name", UNSTATED)
def test_no_size_is_invented_for_a_scan_or_its_mask(tmp_path, name):
    known, write = UNSTATED[name]
    write(tmp_path / name)
    scan = read(tmp_path / name)
    assert scan.known_sizes == known
    for ending in ("nii.gz", "nrrd", "mha", "tif"):
        assert read_mask(write_array(tmp_path / f"mask.{ending}", scan.array, scan)).known_sizes == known


def region(unit, across, down):
    return dataset(
        PhysicalUnitsXDirection=unit, PhysicalUnitsYDirection=3, PhysicalDeltaX=across, PhysicalDeltaY=down
    )


@pytest.mark.parametrize(
    ("regions", "spacing"),
    [
        ([(4, 0.5, 0.1), (3, 0.02, 0.03), (3, 0.02, 0.03)], (0.3, 0.2)),
        ([(3, 0.02, 0.02), (3, 0.01, 0.01)], None),
    ],
)
def test_ultrasound_has_the_size_that_its_regions_of_tissue_agree_on(tmp_path, regions, spacing):
    made = image(STACK, Modality="US", SequenceOfUltrasoundRegions=[region(*each) for each in regions])
    scan = read(save(made, tmp_path / "x.dcm"))
    assert scan.pixel_spacing == (spacing and pytest.approx(spacing))
    assert scan.has_nominal_spacing and scan.frame(0).modality == "US"


@pytest.mark.parametrize("step", [4, -4])
def test_spect_slices_have_their_place(tmp_path, step):
    made = image(
        STACK,
        SOPClassUID=uid.NuclearMedicineImageStorage,
        ImageType=["ORIGINAL", "PRIMARY", "RECON TOMO", "EMISSION"],
        DetectorInformationSequence=[
            dataset(ImagePositionPatient=[1, 2, 30], ImageOrientationPatient=list(AXIAL))
        ],
        PixelSpacing=[2, 3],
        SpacingBetweenSlices=step,
        SliceVector=[1, 2, 3, 4, 5, 6],
    )
    scan = read(save(made, tmp_path / "x.dcm"))
    np.testing.assert_allclose(
        scan.affine[:3], [[-3, 0, 0, -1], [0, -2, 0, -2], [0, 0, 4, min(30, 30 + 5 * step)]]
    )
    np.testing.assert_array_equal(scan.array.T, STACK[:: np.sign(step)])


@pytest.mark.parametrize(("kind", "stated"), [("SS", -2000), ("US", 63536)])
def test_modality_and_padding_reach_the_scan(tmp_path, kind, stated):
    made = ct_slice(np.full((5, 7), -2000, np.int16), (0, 0, 0), RescaleSlope=1, RescaleIntercept=-1024)
    made.add_new("PixelPaddingValue", kind, stated)
    scan = read(save(made, tmp_path / "x.dcm"))
    assert (scan.modality, scan.padding, scan.array[0, 0]) == ("CT", -3024, -3024)


def test_a_pixel_size_fills_in_what_is_missing_and_asks_where_the_file_disagrees(tmp_path):
    sizes = {"axes": "ZYX", "PhysicalSizeX": 0.25, "PhysicalSizeY": 0.5}
    tifffile.imwrite(path := tmp_path / "x.ome.tif", STACK, metadata=sizes)
    for text, expected in [
        ("250nm x 500nm x 3um", (0.25, 0.5, 3)),
        ("1x1x3um:missing", (0.25, 0.5, 3)),
        ("1x1x3um:all", (1, 1, 3)),
    ]:
        scan = read_channels([path], pixel_size=text)
        assert scan.known_sizes == 3 and np.multiply(scan.spacing, 1000) == pytest.approx(expected)
    for text, cause in [
        ("1um", r"0\.25x0\.5um.*:all"),
        ("0.5", "unit"),
        ("0um", "unit"),
        ("1x1x1x1um", "unit"),
    ]:
        with pytest.raises(InputError, match=cause):
            read_channels([path], pixel_size=text)


def test_a_pixel_size_does_not_move_the_mask_off_its_file(tmp_path):
    nibabel.Nifti1Image(STACK, np.eye(4)).to_filename(tmp_path / "x.nii")
    scan = read_channels([tmp_path / "x.nii"], pixel_size="2x2x5um:all")
    mask = read_mask(write_array(tmp_path / "mask.nii", STACK, scan))
    np.testing.assert_array_equal(mask.affine, np.eye(4))
    np.testing.assert_array_equal(align(mask, scan), STACK)
