from pathlib import Path

import nibabel
import numpy as np
import pytest
import tifffile
from PIL import Image
from scans.synthetic_dicom import cine, radiograph, series

from nestseg.errors import InputError
from nestseg.formats import (
    find_scans,
    is_dicom_folder,
    is_scan_file,
    mask_ending,
    mask_format,
    read,
    scan_name,
)

PIXELS = np.zeros((5, 7), np.uint8)


def touch(folder, *names):
    folder.mkdir(exist_ok=True)
    for name in names:
        (folder / name).write_text("no image")
    return folder


def names(*inputs, channels=1):
    return [source.name for source in find_scans(inputs, channels)]


def test_clutter_is_ignored_and_names_survive(tmp_path):
    touch(tmp_path, ".DS_Store", "._x.png", "Thumbs.db", "README", ".partial-1-x.png", "x.raw", "x.img")
    radiograph(tmp_path / "DICOMDIR", PIXELS)
    assert not any(map(is_scan_file, tmp_path.iterdir()))
    assert is_scan_file(radiograph(tmp_path / "CT.1.2.3", PIXELS))
    assert names(touch(tmp_path, "a.b é.NII.GZ", "c.v2.png")) == ["CT.1.2.3", "a.b é", "c.v2"]


def test_a_folder_is_named_for_itself(tmp_path, monkeypatch):
    monkeypatch.chdir(series(tmp_path / "scan.v2", [0, 1]))
    assert is_dicom_folder(Path()) and scan_name(Path()) == "scan.v2"
    assert names(Path()) == ["scan.v2"]


def test_dicom_folders_are_found_below_a_folder(tmp_path):
    series(tmp_path / "a", [0, 1])
    series(tmp_path / "b/study/ct", [0, 1])
    radiograph(tmp_path / "c/IM1", PIXELS)
    assert names(tmp_path) == ["a", "b_study_ct", "c"]


def test_unrelated_dicom_pictures_are_separate_scans(tmp_path):
    for name in "ab":
        radiograph(tmp_path / f"{name}.dcm", PIXELS)
    series(tmp_path, [0], prefix="c", SeriesInstanceUID="1.2.8")
    series(tmp_path, [1], prefix="d", SeriesInstanceUID="1.2.9")
    assert not is_dicom_folder(tmp_path)
    assert names(touch(tmp_path, "e.dcm")) == ["a", "b", "cIM0", "dIM0", "e"]
    with pytest.raises(InputError, match=r"e\.dcm"):
        read(tmp_path / "e.dcm")


@pytest.mark.parametrize(
    ("folder", "files", "channels", "expected"),
    [
        ("scans", "x_0000 x_0001 y_0000 y_0001", 2, "x y"),
        ("imagesTs", "x_0000 y_0000", 1, "x y"),
        ("imagesTs", "amos_0001 amos_0004", 1, "amos_0001 amos_0004"),
        ("scans", "ISIC_0000", 1, "ISIC_0000"),
        ("scans", "ISIC_0000", 3, "ISIC_0000"),
        ("scans", "frame_0000 frame_0001", 1, "frame_0000 frame_0001"),
    ],
)
def test_only_channels_are_joined(tmp_path, folder, files, channels, expected):
    touch(tmp_path / folder, *(f"{name}.nii.gz" for name in files.split()))
    assert names(tmp_path / folder, channels=channels) == expected.split()


def test_three_colour_frames_are_not_the_channels_of_one(tmp_path):
    for index in range(3):
        Image.new("RGB", (4, 4)).save(tmp_path / f"frame_000{index}.png")
    assert len(names(tmp_path, channels=3)) == 3


def test_every_bad_input_is_listed_at_once(tmp_path):
    inputs = [tmp_path / "missing", touch(tmp_path / "empty"), touch(tmp_path / "twins", "x.png", "X.jpg")]
    with pytest.raises(InputError, match=r"(?s)does not exist.*holds no scans.*same output name"):
        find_scans(inputs)


def test_each_kind_of_scan_has_its_kind_of_mask(tmp_path):
    touch(tmp_path, "a.jpg", "b.nhdr", "c.mhd", "damaged.nii")
    nibabel.Nifti1Image(PIXELS, np.eye(4)).to_filename(tmp_path / "e.nii")
    tifffile.imwrite(tmp_path / "f.tif", np.stack([PIXELS] * 5))
    series(tmp_path / "g", [0, 1])
    radiograph(tmp_path / "h.dcm", PIXELS)
    cine(tmp_path / "i.dcm", np.stack([PIXELS] * 2))
    sources = {source.name: source for source in find_scans([tmp_path])}
    found = " ".join(sorted(source.name + mask_ending(source) for source in sources.values()))
    assert found == "a.png b.nrrd c.mha damaged.nii.gz e.nii.gz f.nii.gz g.nii.gz h.png i.nii.gz"
    mask_format("dicom-seg").check(tmp_path / "g")
    with pytest.raises(InputError, match="not DICOM"):
        mask_format("dicom-seg").check(tmp_path / "a.jpg")


def test_masks_beside_their_images_and_unread_formats_are_passed_over_aloud(tmp_path, caplog):
    touch(tmp_path, "1.pgm", "1_gt.pgm", "1_superpixels.png", "volume-7.nii", "segmentation-7.nii")
    touch(tmp_path, "seg_2.png", "3.webp")
    with caplog.at_level("INFO", "nestseg"):
        assert names(tmp_path) == ["1", "seg_2", "volume-7"]
    assert "2 mask(s)" in caplog.text and "3.webp" in caplog.text
    assert names(tmp_path / "1.pgm", tmp_path / "1_gt.pgm") == ["1", "1_gt"]


def test_scans_in_subfolders_are_found_or_named_as_left_out(tmp_path, caplog):
    touch(tmp_path, "top.png")
    for folder, *files in (
        ("a", "x.png", "x_mask.png", "y.webp"),
        ("b", "ct.nii.gz", "seg.nii.gz", "drawn.seg.nrrd"),
        ("ground_truth", "top.png"),
        ("predicted", "top.png", "doubt.csv"),
    ):
        touch(tmp_path / folder, *files)
    (tmp_path / "a/up").symlink_to(tmp_path)
    (tmp_path / "1/2/3/4/5").mkdir(parents=True)
    touch(tmp_path / "1/2/3/4/5/6", "deep.png")
    with caplog.at_level("INFO", "nestseg"):
        assert names(tmp_path) == ["a_x", "b_ct", "top"]
    for name in ("x_mask.png", "y.webp", "seg.nii.gz", "drawn.seg.nrrd", "ground_truth", "predicted", "5/6"):
        assert name in caplog.text
