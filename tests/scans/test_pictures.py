import struct
import subprocess
import sys
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from mask_files import write_mask
from PIL import Image, ImageOps

from nestseg.errors import InputError
from nestseg.formats import read, read_mask, write_array
from nestseg.labels import MaskClass
from nestseg.scans import Scan, align

RANDOM = np.random.default_rng(0)
GREY = RANDOM.integers(0, 256, (37, 53), np.uint8)
RGB = RANDOM.integers(0, 256, (37, 53, 3), np.uint8)
DEEP = RANDOM.integers(0, 65536, (37, 53, 3), np.uint16)
LABELS = GREY % 3


def saved(path, array, **options):
    Image.fromarray(array).save(path, **options)
    return path


@pytest.mark.parametrize("ending", ["png", "PNG", "bmp", "tif", "pnm"])
@pytest.mark.parametrize("array", [GREY, RGB], ids=["grey", "rgb"])
def test_pictures_keep_their_pixels(tmp_path, ending, array):
    scan = read(saved(tmp_path / f"x.{ending}", array))
    assert not scan.is_volume and not scan.lossy
    np.testing.assert_array_equal(scan.array, array, strict=True)


@pytest.mark.parametrize("ending", ["png", "tif"])
@pytest.mark.parametrize("array", [GREY, RGB], ids=["grey", "rgb"])
def test_alpha_is_dropped(tmp_path, ending, array):
    np.testing.assert_array_equal(
        read(saved(tmp_path / f"x.{ending}", np.dstack([array, GREY]))).array, array
    )


def test_an_opaque_fourth_sample_is_alpha_though_the_tiff_does_not_say_so(tmp_path):
    padded = np.dstack([RGB, np.full_like(GREY, 255)])
    tifffile.imwrite(tmp_path / "x.tif", padded, photometric="rgb", extrasamples=["unspecified"])
    np.testing.assert_array_equal(read(tmp_path / "x.tif").array, RGB)


@pytest.mark.parametrize(("name", "kind"), [("x.tif", "PNG"), ("x.png", "TIFF"), ("x.jpg", "PNG")])
def test_content_counts_for_more_than_the_ending(tmp_path, name, kind):
    np.testing.assert_array_equal(read(saved(tmp_path / name, RGB, format=kind)).array, RGB)


@pytest.mark.parametrize("array", [DEEP, DEEP[..., 0].copy()], ids=["rgb", "grey"])
@pytest.mark.parametrize("ending", ["png", "tif"])
def test_16_bits_keep_their_range(tmp_path, ending, array):
    imagecodecs.imwrite(tmp_path / f"x.{ending}", array)
    np.testing.assert_array_equal(read(tmp_path / f"x.{ending}").array, array, strict=True)


@pytest.mark.parametrize(
    ("content", "row"),
    [
        (b"P2\n# note\n3 1\n4095\n0 7\n4095\n", [0, 7, 4095]),
        (b"P5 2 1 4095\n\x00\x07\x0f\xff", [7, 4095]),
        (b"P5 2 1 65535\n\x00\x07\xff\xff", [7, 65535]),
        (b"P5 3 1 2\n\x00\x01\x02", [0, 1, 2]),
    ],
)
def test_pgm_is_not_stretched(tmp_path, content, row):
    (tmp_path / "x.pgm").write_bytes(content)
    assert read(tmp_path / "x.pgm").array.tolist() == [row]


def test_floats_keep_nan_and_infinity(tmp_path):
    values = np.array([[np.nan, np.inf], [-0.25, 1e9]])
    tifffile.imwrite(tmp_path / "x.tif", values)
    np.testing.assert_array_equal(read(tmp_path / "x.tif").array, values.astype(np.float32), strict=True)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation_is_applied_as_viewers_apply_it(tmp_path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    scan = read(saved(tmp_path / "x.jpg", RGB, exif=exif))
    with Image.open(scan.source) as picture:
        np.testing.assert_array_equal(scan.array, ImageOps.exif_transpose(picture))
    assert scan.lossy


def test_a_mask_that_ignores_the_rotation_is_refused():
    with pytest.raises(InputError, match="EXIF"):
        align(Scan(LABELS), Scan(RGB.swapaxes(0, 1)))


@pytest.mark.parametrize("ending", ["png", "tif", "bmp"])
def test_a_palette_gives_colours_in_an_image_and_indices_in_a_mask(tmp_path, ending):
    colours = np.array([(0, 0, 0), (200, 0, 0), (0, 90, 0)], np.uint8)
    picture = Image.fromarray(LABELS)
    picture.putpalette(colours.tobytes())
    picture.save(path := tmp_path / f"x.{ending}")
    np.testing.assert_array_equal(read(path).array, colours[LABELS])
    np.testing.assert_array_equal(read_mask(path).array, LABELS)
    assert read_mask(path).palette[1] == (200, 0, 0)


INSIDE = (LABELS == 1).astype(np.uint8)
SOLID = np.full_like(RGB, 255)


@pytest.mark.parametrize(
    ("name", "array", "expected"),
    [
        ("one-bit.png", INSIDE > 0, INSIDE),
        ("one-bit.tif", INSIDE > 0, INSIDE),
        ("floats.tif", LABELS.astype(np.float32), LABELS),
        ("equal-channels.png", np.dstack([LABELS] * 3), LABELS),
        ("opaque.png", np.dstack([LABELS] * 3 + [SOLID[..., 0]]), LABELS),
        ("alpha-on-white.png", np.dstack([SOLID, INSIDE * 255]), INSIDE * 255),
        ("alpha-on-black.png", np.dstack([SOLID * 0, INSIDE * 255]), INSIDE * 255),
        ("black-on-clear.png", np.dstack([255 - INSIDE * 255] * 3 + [INSIDE * 255]), INSIDE * 255),
        ("all-clear.png", np.dstack([SOLID, INSIDE * 0]), INSIDE * 0),
        ("greys-on-clear.png", np.dstack([np.where(LABELS, LABELS, 255), np.sign(LABELS) * 255]), LABELS),
    ],
)
def test_masks_become_plain_whole_numbers(tmp_path, name, array, expected):
    np.testing.assert_array_equal(read_mask(saved(tmp_path / name, array)).array, expected, strict=True)


@pytest.mark.parametrize(
    "values", [(0, 1, 2), (0, 128, 255), (0, 500, 9), ((0, 0, 0), (255, 0, 0), (0, 9, 0))]
)
def test_masks_are_written_in_the_users_values(tmp_path, values):
    write_mask(tmp_path / "x.png", LABELS, Scan(RGB), [MaskClass(value=value) for value in values])
    np.testing.assert_array_equal(read_mask(tmp_path / "x.png").array, np.array(values)[LABELS])
    assert [path.name for path in tmp_path.iterdir()] == ["x.png"]


def test_palette_masks_are_written_with_their_palette(tmp_path):
    classes = [MaskClass(value=value, colour=(value, 0, 9)) for value in (0, 5, 2)]
    write_mask(tmp_path / "x.png", LABELS, Scan(RGB), classes)
    mask = read_mask(tmp_path / "x.png")
    np.testing.assert_array_equal(mask.array, np.array([0, 5, 2])[LABELS])
    assert mask.palette[5] == (5, 0, 9)


def test_numbered_objects_are_never_wrapped_round(tmp_path):
    write_array(tmp_path / "x.png", GREY.astype(np.int64) * 200, Scan(GREY))
    assert read_mask(tmp_path / "x.png").array.max() == 51000
    written = write_array(tmp_path / "y.png", GREY.astype(np.int64) * 300, Scan(GREY))
    assert sorted(tmp_path.iterdir()) == [tmp_path / "x.png", written] and written.name == "y.tif"
    np.testing.assert_array_equal(read_mask(written).array, GREY.astype(int) * 300)


@pytest.mark.filterwarnings("error")
def test_the_largest_skin_photograph_gets_a_mask_of_its_size(tmp_path):
    labels = np.zeros((4499, 6748), np.uint8)
    write_mask(tmp_path / "x.png", labels, Scan(labels), [MaskClass(value=0), MaskClass(value=1)])
    assert read(tmp_path / "x.png").shape == (4499, 6748)


@pytest.mark.parametrize("at_once", [True, False])
def test_the_pages_of_a_tiff_are_a_stack(tmp_path, at_once):
    pages = RANDOM.integers(0, 4096, (5, 6, 7), np.uint16)
    for part in [pages] if at_once else pages:
        tifffile.imwrite(tmp_path / "x.tif", part, append=True)
    scan = read(tmp_path / "x.tif")
    assert scan.is_stack
    np.testing.assert_array_equal(scan.array, pages.T)


def test_imagej_calibration_and_channels_are_read(tmp_path):
    values = RANDOM.integers(0, 256, (5, 2, 6, 7), np.uint8)
    metadata = {"axes": "ZCYX", "unit": "mm", "spacing": 3}
    tifffile.imwrite(tmp_path / "x.tif", values, imagej=True, resolution=(2, 4), metadata=metadata)
    scan = read(tmp_path / "x.tif")
    assert scan.spacing == (0.5, 0.25, 3)
    np.testing.assert_array_equal(scan.array, values.transpose(3, 2, 0, 1))


def test_pages_of_different_sizes_are_refused(tmp_path):
    for page in (GREY, GREY[:9]):
        tifffile.imwrite(tmp_path / "x.tif", page, append=True)
    with pytest.raises(InputError, match="different sizes"):
        read(tmp_path / "x.tif")


@pytest.mark.parametrize("kept", [0, 0.2, 0.4, 0.6, 0.9])
@pytest.mark.parametrize("name", ["x.png", "x.jpg", "x.bmp", "x.pgm", "x.tif", "pages.tif"])
def test_truncated_pictures_are_refused(tmp_path, name, kept):
    pages = {"save_all": True, "append_images": [Image.fromarray(GREY)] * 4} if name == "pages.tif" else {}
    path = saved(tmp_path / name, GREY, **pages)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(InputError, match=name):
        read(path)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("side", [9_000, 12_000, 60_000])
def test_headers_past_the_limit_are_refused(tmp_path, side):
    content = bytearray(saved(tmp_path / "x.png", GREY).read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "x.png").write_bytes(content)
    with tifffile.TiffFile(saved(tmp_path / "x.tif", GREY), mode="r+") as tiff:
        for tag in ("ImageWidth", "ImageLength"):
            tiff.pages[0].tags[tag].overwrite(side)
    for name in ("x.png", "x.tif"):
        with pytest.raises(InputError, match="past the limit"):
            read(tmp_path / name)


def test_starting_and_reading_a_png_load_no_heavy_library(tmp_path):
    script = "import sys, nestseg, nestseg.cli.app; nestseg.read(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.check_output(
        [sys.executable, "-c", script, saved(tmp_path / "x.png", GREY)], text=True
    )
    heavy = "pydicom highdicom nrrd tifffile nibabel imagecodecs scipy skimage matplotlib torch onnxruntime"
    assert not set(heavy.split()) & set(loaded.split())
