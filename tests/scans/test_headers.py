"""Fields that change what values, sizes and axes mean are read, or the file is refused by their name."""

import nibabel
import numpy as np
import pytest
import tifffile
from PIL import Image
from scans.synthetic_dicom import ct_slice, dataset, image, radiograph, save
from scans.synthetic_microscopes import czi, lif

from nestseg.errors import InputError
from nestseg.formats import read, read_mask, tiff
from nestseg.scans import align

VALUES = np.random.default_rng(0).integers(0, 256, (6, 8), np.uint8)
IMAGES = np.random.default_rng(0).integers(0, 60000, (2, 2, 3, 6, 8), np.uint16)
RAMP = np.arange(256, dtype=np.uint16) * 257


def imagej(path, values=VALUES, fields="", **tags):
    tifffile.imwrite(path, values, description=f"ImageJ=1.54f\n{fields}\n", metadata=None, **tags)
    return path


@pytest.mark.parametrize(
    "tags",
    [
        {"photometric": "miniswhite"},
        {"colormap": np.outer([1, 1, 1], RAMP[::-1]).astype(np.uint16)},
        {"colormap": np.outer([0, 1, 0], RAMP[::-1]).astype(np.uint16)},
        {"colormap": np.outer([1, 0, 1], RAMP // 8192 * 8192).astype(np.uint16)},
    ],
)
def test_imagejs_colour_tables_leave_the_values_alone(tmp_path, tags):
    np.testing.assert_array_equal(read(imagej(tmp_path / "x.tif", **tags)).array, VALUES)


def test_a_plain_tiff_is_read_as_it_is_shown(tmp_path):
    for values, shown in ((VALUES, 255 - VALUES), (VALUES > 99, VALUES <= 99)):
        tifffile.imwrite(tmp_path / "x.tif", values, photometric="miniswhite")
        np.testing.assert_array_equal(read(tmp_path / "x.tif").array, shown)


@pytest.mark.parametrize(
    ("stored", "fields", "true"),
    [
        (VALUES + np.uint16(32700), "cf=0\nc0=-32768.0\nc1=1.0", VALUES - 68.0),
        (VALUES - np.int16(68), "cf=0\nc0=-32768.0\nc1=1.0", VALUES - 68.0),
        (VALUES, "cf=1\nc0=-9\nc1=0.5\nc2=2\nzeroclip=true", (VALUES * (0.5 + 2.0 * VALUES) - 9).clip(0)),
        (VALUES, "cf=20", VALUES),
        (VALUES.astype("f4"), "cf=0\nc0=5\nc1=2", VALUES),
    ],
)
def test_imagejs_calibrated_values(tmp_path, stored, fields, true):
    np.testing.assert_array_equal(read(imagej(tmp_path / "x.tif", stored, f"{fields}\nvunit=HU")).array, true)


def test_a_mask_ignores_the_calibration_that_it_kept_from_its_image(tmp_path):
    path = imagej(tmp_path / "x.tif", fields="cf=21\nvunit=OD")
    np.testing.assert_array_equal(read_mask(path).array, VALUES)
    with pytest.raises(InputError, match=r"calibrates.*32-bit"):
        read(path)
    signed = imagej(path, VALUES + np.uint16(32768), "cf=0\nc0=-32768\nc1=1\nvunit=Gray Value")
    np.testing.assert_array_equal(read_mask(signed).array, VALUES)


@pytest.mark.parametrize(
    ("count", "unit", "tag", "size"),
    [
        (300, "inch", "none", None),
        (220, "inch", "inch", None),
        (118.11, "cm", "none", None),
        (10, "inch", "none", 2.54),
        (50, "cm", "none", 0.2),
        (200 / 25.4, "mm", "none", 0.127),
        (20000, "um", "centimeter", 5e-4),
    ],
)
def test_a_printers_resolution_is_no_pixel_size_in_imagej(tmp_path, count, unit, tag, size):
    path = imagej(tmp_path / "x.tif", fields=f"unit={unit}", resolution=(count, count), resolutionunit=tag)
    assert read(path).pixel_spacing == (size and pytest.approx((size, size)))


@pytest.mark.parametrize(("microns", "size"), [(352.77778, None), (84.6667, None), (127, 0.127)])
def test_nor_is_it_in_ome(tmp_path, microns, size):
    tifffile.imwrite(tmp_path / "x.ome.tif", VALUES, metadata={f"PhysicalSize{a}": microns for a in "XY"})
    assert read(tmp_path / "x.ome.tif").pixel_spacing == (size and pytest.approx((size, size)))


def test_omes_wavelengths_are_channels_and_its_other_axes_are_refused_by_name(tmp_path):
    def saved(axes):
        tifffile.imwrite(tmp_path / "x.ome.tif", IMAGES[0], photometric="minisblack", metadata={"axes": axes})
        return tmp_path / "x.ome.tif"

    np.testing.assert_array_equal(read(saved("CEYX")).array, IMAGES[0].reshape(6, 6, 8).transpose(1, 2, 0))
    for axes, name in (("ZAYX", "angle"), ("TRYX", "tile"), ("CHYX", "lifetime")):
        with pytest.raises(InputError, match=f"3 along its {name} axis"):
            read(saved(axes))


def ome_set(folder, axis, described):
    """Three files, which hold positions or the planes of one image along `axis`."""
    paths = [folder / f"part{n}.ome.tif" for n in range(3)]
    planes = [
        f'<TiffData IFD="0" PlaneCount="1" First{axis or "Z"}="{n if axis else 0}">'
        f'<UUID FileName="{path.name}">urn:{n}</UUID></TiffData>'
        for n, path in enumerate(paths)
    ]
    sizes = " ".join(f'Size{each}="{3 if each == axis else 1}"' for each in "ZCT")
    images = "".join(
        f'<Image><Pixels DimensionOrder="XYCZT" Type="uint16" SizeX="8" SizeY="6" {sizes} '
        f'PhysicalSizeX="{n + 1}" PhysicalSizeY="1">{data}</Pixels></Image>'
        for n, data in enumerate(["".join(planes)] if axis else planes)
    )
    text = '<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:{}">{}</OME>'.format
    (folder / "set.companion.ome").write_text(text("companion", images))
    for n, path in enumerate(paths):
        content = images if described in ("each", path.name) else f'<BinaryOnly MetadataFile="{described}"/>'
        tifffile.imwrite(path, IMAGES[0, 0, n], description=text(n, content), metadata=None)
    return paths


@pytest.mark.parametrize("described", ["each", "part1.ome.tif", "set.companion.ome"])
def test_each_position_of_an_ome_data_set_belongs_to_its_own_file(tmp_path, described):
    for n, path in enumerate(ome_set(tmp_path, "", described)):
        assert (tiff.main_file(path), tiff.image_count(path)) == (path, 1)
        np.testing.assert_array_equal(read(path).array, IMAGES[0, 0, n])
        assert read(path).pixel_spacing == pytest.approx((1e-3, (n + 1) * 1e-3))


@pytest.mark.parametrize("axis", "ZT")
@pytest.mark.parametrize("described", ["each", "part1.ome.tif", "set.companion.ome"])
def test_planes_in_several_files_are_one_scan(tmp_path, described, axis):
    paths = ome_set(tmp_path, axis, described)
    for path in paths:
        assert (tiff.main_file(path), read(path).axes) == (paths[0], f"XY{axis}")
        np.testing.assert_array_equal(read(path).array.T, IMAGES[0, 0])
    paths[2].unlink()
    with pytest.raises(InputError, match=r"part2.ome.tif is missing"):
        read(paths[0])


def test_a_lifs_xz_scan_is_a_picture_and_its_wavelengths_are_channels(tmp_path):
    plane = IMAGES[0, :, :1].copy()
    scan = read(lif(tmp_path / "x.lif", [plane], codes=(1, 3, 2, 10)))
    assert scan.pixel_spacing == pytest.approx((1e-3, 1e-4))
    np.testing.assert_array_equal(scan.array, plane[:, 0].transpose(1, 2, 0))
    scan = read(lif(tmp_path / "x.lif", [IMAGES[0]], codes=(1, 2, 5, 10)))
    np.testing.assert_array_equal(scan.array, IMAGES[0].reshape(6, 6, 8).transpose(1, 2, 0))
    scan = read(lif(tmp_path / "x.lif", [plane], unit="s"))
    np.testing.assert_allclose(scan.array, plane[:, 0].transpose(1, 2, 0) / 65535, 1e-6)


def test_a_microscopes_other_axes_are_refused_by_name(tmp_path):
    for path, cause in (
        (lif(tmp_path / "a.lif", [IMAGES[0]], codes=(1, 2, 6, 10)), "rotation axis"),
        (
            lif(tmp_path / "b.lif", [IMAGES[0, :, :1].copy()], codes=(1, 4, 2, 10)),
            "one line scanned over time",
        ),
        (czi(tmp_path / "c.czi", IMAGES[:1], letters="SH"), "phase axis"),
    ):
        with pytest.raises(InputError, match=cause):
            read(path)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"ImageType": ["ORIGINAL", "PRIMARY", "M", "MOSAIC"]}, "mosaic"),
        ({"TotalPixelMatrixColumns": 24}, "whole slide"),
        ({"Modality": "NM", "DetectorVector": [1, 2, 3]}, "detectors"),
        ({"Modality": "NM", "EnergyWindowVector": [1, 2, 3]}, "energy windows"),
    ],
)
def test_dicom_frames_that_are_neither_slices_nor_times_are_refused(tmp_path, fields, cause):
    with pytest.raises(InputError, match=cause):
        read(save(image(IMAGES[0, 0], **fields), tmp_path / "x.dcm"))


def mapping(**fields):
    return {"RealWorldValueMappingSequence": [dataset(**fields)]}


@pytest.mark.parametrize(
    ("fields", "true"),
    [
        ({"DoseGridScaling": 0.25}, VALUES / 4),
        ({"photometric": "MONOCHROME1", "RescaleSlope": 1, "RescaleIntercept": -99}, VALUES - 99.0),
        (mapping(RealWorldValueSlope=0.5, RealWorldValueIntercept=3.0), VALUES / 2 + 3),
        (
            mapping(RealWorldValueLUTData=[n * n / 2 for n in range(256)], RealWorldValueFirstValueMapped=0),
            VALUES**2.0 / 2,
        ),
    ],
)
def test_dicom_values_have_their_unit(tmp_path, fields, true):
    scan = read(save(ct_slice(VALUES.astype(np.uint16), (0, 0, 0), **fields), tmp_path / "x.dcm"))
    np.testing.assert_array_equal(scan.array, true)


@pytest.mark.parametrize(("stated", "size"), [(None, 0.05), ([0.1, 0.1], 0.05), ([0.06, 0.06], 0.06)])
def test_a_magnified_radiograph_is_measured_in_the_patient(tmp_path, stated, size):
    fields = {"ImagerPixelSpacing": [0.1, 0.1], "EstimatedRadiographicMagnificationFactor": 2}
    scan = read(radiograph(tmp_path / "x.dcm", VALUES, PixelSpacing=stated, **fields))
    assert scan.pixel_spacing == (size, size)


@pytest.mark.parametrize("rows_first", [True, False])
@pytest.mark.parametrize("steps", [(1, 1, 1), (-1, 1, 1), (-2, -2, 1)])
def test_a_square_nifti_is_laid_under_its_png_by_its_edges_or_asked_about(tmp_path, steps, rows_first):
    inside = np.hypot(*(np.indices((48, 48)) - np.reshape([14, 30], (2, 1, 1)))) < 9
    noise = np.random.default_rng(0).normal(60, 15, inside.shape).astype("f4")
    Image.fromarray(inside).save(tmp_path / "mask.png")

    def aligned(pixels):
        saved = nibabel.Nifti1Image(pixels if rows_first else pixels.T, np.diag([*steps, 1.0]))
        saved.set_qform(saved.affine, 1)
        saved.to_filename(tmp_path / "x.nii")
        scan = read(tmp_path / "x.nii")
        return scan.array[align(read_mask(tmp_path / "mask.png"), scan) > 0]

    assert aligned(noise + 40 * inside).mean() == pytest.approx(100, abs=3)
    with pytest.raises(InputError, match=r"square.*rows.*columns.*--nifti-axes"):
        aligned(noise)
