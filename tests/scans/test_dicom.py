import shutil

import imagecodecs
import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.encaps import encapsulate
from scans.synthetic_dicom import cine, ct_slice, enhanced, image, radiograph, save, series

from nestseg.errors import InputError
from nestseg.formats import read, read_mask

PIXELS = np.random.default_rng(0).integers(0, 4096, (32, 40), np.uint16)


def assert_true_heights(scan, tolerance=0.0):
    """Each synthetic slice holds ten times its height above the first."""
    heights = scan.affine[2, 2] * np.arange(scan.shape[2])
    np.testing.assert_allclose(scan.array[0, 0], 10 * heights, atol=tolerance)


def test_slices_are_ordered_and_spaced_by_position(tmp_path):
    scan = read(series(tmp_path, [0, 2.5, 5, 7.5]))
    assert_true_heights(scan)
    assert (scan.shape, scan.array.dtype) == ((7, 5, 4), np.int16)
    np.testing.assert_allclose(scan.affine[:3], [[-0.75, 0, 0, -10], [0, -0.5, 0, 20], [0, 0, 2.5, 30]])


def test_each_slice_has_its_own_rescale(tmp_path):
    for height, (slope, intercept) in enumerate([(1, -1024), (2, -1000), (0.5, 0)]):
        made = ct_slice(PIXELS, (0, 0, height), RescaleSlope=slope, RescaleIntercept=intercept)
        save(made, tmp_path / f"{height}.dcm")
    np.testing.assert_array_equal(read(tmp_path).array.T, [PIXELS - 1024.0, 2.0 * PIXELS - 1000, PIXELS / 2])


def test_gantry_tilt_gives_a_sheared_affine(tmp_path):
    scan = read(series(tmp_path, [0, 2, 4], (1, 0, 0, 0, 0.8, -0.6), travel=(0, 0, 1)))
    np.testing.assert_allclose(scan.affine[:3, 1:3].T, [(0, -0.4, -0.3), (0, 0, 2)], atol=1e-9)


@pytest.mark.parametrize("heights", [[0, 2, 6, 8], [0, 4.2, 8.4, 9.6, 16.9]], ids=["missing", "uneven"])
def test_uneven_slices_keep_their_true_positions(tmp_path, heights, caplog):
    scan = read(series(tmp_path, heights))
    assert_true_heights(scan, tolerance=0.51)
    np.testing.assert_allclose(scan.slice_positions * scan.spacing[2], heights)
    assert "filled in" in caplog.text
    assert np.unique(read_mask(tmp_path).array).tolist() == [round(10 * height) for height in heights]


def test_rounded_positions_are_even(tmp_path):
    scan = read(series(tmp_path, np.round(np.arange(9) * 0.625, 1)))
    assert scan.shape[2] == 9 and scan.slice_positions is None


@pytest.mark.parametrize(
    ("heights", "cause"), [([0, 1, 2, 3, 20], "too uneven"), ([0, 1, 0, 1], "one position")]
)
def test_long_gaps_and_repeated_positions_are_refused(tmp_path, heights, cause):
    with pytest.raises(InputError, match=cause):
        read(series(tmp_path, heights))


def test_scouts_reports_copies_and_clutter_are_left_out(tmp_path):
    series(tmp_path, [0, 1, 2])
    series(tmp_path, [3, 4], prefix="scout", ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    series(tmp_path, [3], (1, 0, 0, 0, 0, -1), prefix="side")
    series(tmp_path, [3], prefix="other", SeriesInstanceUID="1.2.9")
    report = image(PIXELS, SOPClassUID=uid.XRayRadiationDoseSRStorage)
    del report[0x00280000:]
    save(report, tmp_path / "dose")
    shutil.copy(tmp_path / "IM0", tmp_path / "IM0 (copy)")
    (tmp_path / "README").write_text("notes")
    assert read(tmp_path).shape == (7, 5, 3)


def test_a_second_series_is_never_merged(tmp_path):
    series(tmp_path, [0, 1, 2])
    with pytest.raises(InputError, match="2 DICOM series"):
        read(series(tmp_path, [3, 4], prefix="b", SeriesInstanceUID="1.2.9"))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("end", [0, 100, 140, 400, 600, -10])
def test_a_truncated_slice_is_named(tmp_path, end):
    path = (series(tmp_path, [0, 1, 2]) / "IM0").rename(tmp_path / "cut.dcm")
    path.write_bytes(path.read_bytes()[:end])
    with pytest.raises(InputError, match=r"cut\.dcm"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("syntax", "encode", "tolerance"),
    [
        (uid.JPEGLosslessSV1, lambda: imagecodecs.jpeg8_encode(PIXELS, lossless=True, bitspersample=12), 0),
        (uid.JPEGExtended12Bit, lambda: imagecodecs.jpeg8_encode(PIXELS, level=100, bitspersample=12), 4),
        (uid.JPEGLSLossless, lambda: imagecodecs.jpegls_encode(PIXELS), 0),
        (uid.JPEG2000Lossless, lambda: imagecodecs.jpeg2k_encode(PIXELS, codecformat="j2k"), 0),
        (uid.HTJ2KLossless, lambda: imagecodecs.htj2k_encode(PIXELS, reversible=True), 0),
    ],
)
def test_compressed_frames_are_decoded_only_when_whole(tmp_path, syntax, encode, tolerance):
    made = image(PIXELS, PixelData=encapsulate([bytes(encode())]))
    made.file_meta.TransferSyntaxUID = syntax
    np.testing.assert_allclose(read(save(made, tmp_path / "x")).array, PIXELS, atol=tolerance)
    made.PixelData = encapsulate([bytes(encode())[:600]])
    with pytest.raises(InputError, match="cannot be read"):
        read(save(made, tmp_path / "x"))


def test_lossless_colour_keeps_its_colours(tmp_path):
    colours = np.random.default_rng(0).integers(0, 256, (8, 9, 3), np.uint8)
    made = image(colours, "RGB", PixelData=encapsulate([imagecodecs.jpeg8_encode(colours, lossless=True)]))
    made.file_meta.TransferSyntaxUID = uid.JPEGLosslessSV1
    np.testing.assert_array_equal(read(save(made, tmp_path / "x")).array, colours)


def test_a_file_without_a_preamble_is_read(tmp_path):
    made = image(PIXELS)
    del made.file_meta
    pydicom.dcmwrite(tmp_path / "old", made, implicit_vr=True)
    np.testing.assert_array_equal(read(tmp_path / "old").array, PIXELS)


def test_enhanced_frames_are_placed_and_rescaled_one_by_one(tmp_path):
    scan = read(enhanced(tmp_path / "x.dcm", [4, 0, 2]))
    assert_true_heights(scan)
    assert scan.spacing == (0.75, 0.5, 2)


def test_a_single_slice_is_a_picture_in_hounsfield_units(tmp_path):
    scan = read(save(ct_slice(PIXELS, (0, 0, 0), RescaleSlope=1, RescaleIntercept=-1024), tmp_path / "x"))
    assert (scan.is_volume, scan.pixel_spacing) == (False, (0.5, 0.75))
    np.testing.assert_array_equal(scan.array, PIXELS - 1024.0)


def test_monochrome1_is_read_as_viewers_show_it(tmp_path):
    scan = read(radiograph(tmp_path / "x.dcm", PIXELS, photometric="MONOCHROME1", bits=12))
    np.testing.assert_array_equal(scan.array, 4095 - PIXELS)


def test_a_cine_is_a_stack_of_its_frames(tmp_path):
    frames = np.stack([PIXELS, PIXELS // 2, PIXELS // 3])
    scan = read(cine(tmp_path / "x.dcm", frames))
    assert scan.is_stack and scan.spacing[:2] == (0.3, 0.2)
    np.testing.assert_array_equal(scan.array.T, frames)


def test_patients_are_told_apart_by_a_digest(tmp_path):
    def patient(identifier):
        return read(radiograph(tmp_path / "x.dcm", PIXELS, PatientID=identifier)).patient

    assert patient("P-4711") == patient("P-4711") != patient("ANON01")
    assert "4711" not in patient("P-4711") and patient("ANON01")
    assert {patient(blank) for blank in ("", "ANONYMOUS", "Anonymized", "000000", "N/A")} == {None}


@pytest.mark.parametrize("claim", [{"Rows": 60000, "Columns": 60000}, {"NumberOfFrames": 2_000_000_000}])
def test_headers_past_the_limit_are_refused(tmp_path, claim):
    with pytest.raises(InputError, match="past the limit"):
        read(radiograph(tmp_path / "x.dcm", PIXELS, **claim))


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.RLELossless])
def test_more_frames_than_the_file_can_hold_are_refused_from_its_header(tmp_path, syntax):
    made = image(PIXELS)
    if syntax.is_compressed:
        made.compress(syntax)
    made.NumberOfFrames = 200_000
    with pytest.raises(InputError, match="too small for the 200,000 frames"):
        read(save(made, tmp_path / "x.dcm"))
