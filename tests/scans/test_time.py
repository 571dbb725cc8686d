"""A file that says time is never depth or a channel."""

import nibabel
import numpy as np
import pytest
import tifffile
from scans.synthetic_dicom import cine, ct_slice, image, save
from scans.synthetic_microscopes import czi, lif

from nestseg.errors import InputError
from nestseg.formats import read, read_channels, read_mask, write_array
from nestseg.scans import align
from nestseg.scans.scan import as_pages, from_pages

PAGES = np.random.default_rng(0).integers(0, 200, (5, 3, 6, 8), np.uint16)
"""Times, slices, rows and columns."""
FILM = PAGES[:, :1]
PLACED = np.array([[-2.0, 0, 0, 9], [0, 3, 0, 5], [0, 0, 4, 7], [0, 0, 0, 1]])


def nifti(path, pages, unit="msec", step=30_000, affine=PLACED):
    saved = nibabel.Nifti1Image(pages.T, affine)
    saved.header.set_xyzt_units("mm", unit)
    saved.header["pixdim"][4] = step
    saved.to_filename(path)
    return path


def dicom(folder, pages, heights=(0, 2, 4), field="TriggerTime", **fields):
    for t, k in np.ndindex(pages.shape[:2]):
        made = ct_slice(pages[t, k], (0, 0, heights[k]), **{field: 30_000 * t}, **fields)
        save(made, folder / f"{(7 * t + 3) % 5}-{k}.dcm")
    return folder


def with_channels(pages):
    return np.stack([pages, pages + 1], 1)


WRITERS = {
    "x.tif": lambda path, pages: tifffile.imwrite(
        path, pages, imagej=True, metadata={"axes": "TZYX", "finterval": 0.5, "tunit": "min"}
    ),
    "x.ome.tif": lambda path, pages: tifffile.imwrite(
        path, pages.swapaxes(0, 1), photometric="minisblack", metadata={"axes": "ZTYX", "TimeIncrement": 30}
    ),
    "x.lif": lambda path, pages: lif(path, [with_channels(pages)], codes=(1, 2, 3, 4)),
    "x.czi": lambda path, pages: czi(path, with_channels(pages), letters="TZ"),
    "x.nii": nifti,
}


@pytest.mark.parametrize(("pages", "axes"), [(PAGES, "XYZT"), (FILM, "XYT")])
@pytest.mark.parametrize("name", WRITERS)
def test_time_is_read_as_time_and_its_mask_comes_back_frame_for_frame(tmp_path, name, pages, axes):
    WRITERS[name](tmp_path / name, pages)
    scan = read_channels([tmp_path / name], channels="1")
    assert (scan.axes, scan.frame_interval) == (axes, None if name == "x.czi" else pytest.approx(30))
    np.testing.assert_array_equal(as_pages(scan)[..., 0], pages)
    frames = list(scan.frames())
    assert len(frames) == 5 and {frame.axes for frame in frames} == {"XYZ" if axes == "XYZT" else "YX"}
    labels = scan.joined([frame.array // 50 for frame in frames])
    mask = read_mask(write_array(tmp_path / "mask.nii.gz", labels, scan))
    assert (mask.axes, mask.frame_interval) == (axes, pytest.approx(scan.frame_interval))
    np.testing.assert_array_equal(align(mask, scan), scan.array // 50)


@pytest.mark.parametrize("pages", [PAGES, FILM])
def test_the_mask_of_a_nifti_in_time_has_its_axes_and_place(tmp_path, pages):
    scan = read(nifti(tmp_path / "x.nii", pages))
    written = nibabel.load(write_array(tmp_path / "mask.nii", scan.array, scan))
    np.testing.assert_array_equal(written.dataobj, pages.T, strict=True)
    np.testing.assert_array_equal(written.affine, PLACED)
    assert written.header.get_xyzt_units() == ("mm", "sec") and written.header.get_zooms()[3] == 30


@pytest.mark.parametrize(("pages", "axes"), [(PAGES, "XYZT"), (FILM[:2], "XYT")])
def test_a_mask_in_seconds_is_not_one_class_for_each_frame(tmp_path, pages, axes):
    mask = read_mask(nifti(tmp_path / "x.nii", (pages > 99).astype(np.uint8), "sec", 1))
    assert (mask.axes, mask.channels, mask.array.max()) == (axes, 1, 1)


def test_a_mask_follows_its_images_time_and_needs_all_its_frames(tmp_path):
    scan = read(nifti(tmp_path / "x.nii", PAGES))
    np.testing.assert_array_equal(align(read_mask(nifti(tmp_path / "a.nii", PAGES, None)), scan), PAGES.T)
    for fewer in (PAGES[:4], PAGES[:1]):
        with pytest.raises(InputError, match=rf"has {len(fewer)} time point.*x.nii has 5"):
            align(read_mask(nifti(tmp_path / "b.nii", fewer)), scan)


@pytest.mark.parametrize("field", ["TriggerTime", "TemporalPositionIdentifier", "FrameReferenceTime"])
def test_a_dicom_series_with_several_time_points_at_each_position(tmp_path, field):
    scan = read(dicom(tmp_path, PAGES, field=field))
    assert (scan.axes, scan.spacing) == ("XYZT", (0.75, 0.5, 2))
    assert scan.frame_interval == (None if field == "TemporalPositionIdentifier" else 30)
    np.testing.assert_array_equal(scan.array.T, PAGES)
    (tmp_path / "0-1.dcm").unlink()
    with pytest.raises(InputError, match="not the same time points"):
        read(tmp_path)


def test_a_missing_slice_is_filled_in_at_each_time_point(tmp_path):
    scan = read(dicom(tmp_path, PAGES, heights=(0, 2, 6)))
    np.testing.assert_array_equal(scan.array.T[:, [0, 1, 3]], PAGES)


def test_echoes_are_not_time(tmp_path):
    with pytest.raises(InputError, match="several echoes"):
        read(dicom(tmp_path, PAGES, field="EchoTime"))


def test_a_cine_is_time_though_it_states_a_thickness_and_other_pages_are_not(tmp_path):
    assert read(cine(tmp_path / "a.dcm", FILM[:, 0])).axes == "XYT"
    fields = {"Modality": "MR", "PixelSpacing": [1, 1], "SliceThickness": 8}
    scan = read(save(image(FILM[:, 0], FrameTime=40, **fields), tmp_path / "b.dcm"))
    assert (scan.axes, scan.known_sizes, scan.frame_interval) == ("XYT", 2, pytest.approx(0.04))
    assert read(save(image(FILM[:, 0], **fields), tmp_path / "c.dcm")).axes == "XYZ"


def test_a_step_between_frames_is_asked_about(tmp_path):
    WRITERS["x.tif"](path := tmp_path / "x.tif", FILM)
    with pytest.raises(InputError, match=r"frames in time.*:missing.*:all"):
        read_channels([path], pixel_size="1x1x3um")
    kept, overruled = (read_channels([path], pixel_size=f"1x1x3um:{how}") for how in ("missing", "all"))
    assert (kept.axes, kept.known_sizes, overruled.axes, overruled.known_sizes) == ("XYT", 2, "XYZ", 3)


@pytest.mark.parametrize("seed", range(20))
def test_pages_and_frames_lose_nothing(seed):
    random = np.random.default_rng(seed)
    pages = random.random((*random.integers(1, 3, 2), 4, 5, *random.integers(2, 4, seed % 2)))
    scan = from_pages(pages, (1, 2), 3, 4)
    np.testing.assert_array_equal(as_pages(scan), pages.reshape(*pages.shape[:4], -1))
    for frame, own in zip(scan.frames(), pages, strict=True):
        np.testing.assert_array_equal(frame.array, from_pages(own[None], None, None, None).array)
