import numpy as np
import pytest
from datasets.reading import labels_of, pair_of
from mask_files import write_mask
from scans.synthetic_dicom import series

from nestseg.datasets import open_dataset, open_predictions
from nestseg.errors import InputError
from nestseg.formats import read
from nestseg.labels import MaskClass

LABELS = np.arange(7 * 5 * 3, dtype=np.uint8).reshape(7, 5, 3) // 35


def patient(folder, number, **attributes):
    identity = {
        "PatientID": f"P{number}",
        "StudyInstanceUID": f"1.{number}",
        "SeriesInstanceUID": f"2.{number}",
    }
    return series(folder, [number, number + 1, number + 2], **identity | attributes)


def label(source, target):
    write_mask(target, LABELS, read(source), [MaskClass(value=value) for value in range(3)])


@pytest.mark.parametrize(
    ("image", "mask", "name"),
    [
        ("images/p{}", "masks/p{}.dcm", "p1"),
        ("images/p{}", "masks/p{}/1-1.dcm", "p1"),
        ("p{}/CT", "p{}/seg.dcm", "p1"),
        ("p{}", "p{}/seg.dcm", "p1"),
        ("p{}", "p{}/mask.nii.gz", "p1"),
        ("images/p{}/ST0/SE0", "masks/p{}.nii.gz", "p1"),
        ("p{}/PATIENT_DICOM/PATIENT_DICOM", "p{}/masks/liver.nii.gz", "p1"),
        ("p{}/study/2-CT", "p{}/study/300-Segmentation/1-1.dcm", "p1_study_2-CT"),
    ],
)
def test_a_series_finds_its_mask(tmp_path, image, mask, name):
    for number in (1, 2):
        label(patient(tmp_path / image.format(number), number), tmp_path / mask.format(number))
    dataset = open_dataset(tmp_path)
    assert (len(dataset.cases), dataset.cases[0].name) == (2, name)
    assert all(np.array_equal(labels_of(dataset, case), LABELS) for case in dataset.cases)


def test_in_an_archive_every_study_needs_exactly_one_seg_for_its_series(tmp_path):
    label(patient(tmp_path / "a/2", 1), tmp_path / "a/300/1.dcm")
    patient(tmp_path / "a/3", 1, SeriesInstanceUID="2.9")
    assert "labels another series" in open_dataset(tmp_path).notes[0]

    label(tmp_path / "a/2", tmp_path / "a/301/1.dcm")
    patient(tmp_path / "b/2", 2)
    with pytest.raises(InputError, match=r"more than one SEG.*\n.*has no SEG"):
        open_dataset(tmp_path)


@pytest.mark.parametrize("layout", ["{side}", "{side}/{number}"])
def test_anonymous_slices_with_a_picture_each_stay_with_their_series(put, tmp_path, layout):
    for number, prefix in ((1, "a"), (5, "b")):
        images, masks = (layout.format(side=side, number=prefix) for side in ("images", "masks"))
        patient(tmp_path / images, number, prefix=prefix, PatientID="")
        for file in (tmp_path / images).glob(f"{prefix}*"):
            put(f"{masks}/{file.name}.png", np.eye(5, 7, dtype=np.uint8))
    assert [case.group for case in open_dataset(tmp_path).cases] == [0, 0, 0, 1, 1, 1]


def test_the_seg_of_an_uneven_series_is_a_reference_for_its_nifti_mask(tmp_path):
    scan = read(series(tmp_path / "ct", [0, 1, 2.4, 4.1]))
    for name in ("a.dcm", "a.nii.gz"):
        write_mask(
            tmp_path / name, np.ones(scan.shape, np.uint8), scan, [MaskClass(value=0), MaskClass(value=1)]
        )
    assert pair_of(open_predictions(tmp_path / "a.nii.gz", tmp_path / "a.dcm"), "a")[1].labels.all()
