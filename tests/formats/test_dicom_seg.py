import highdicom
import numpy as np
import pydicom
import pytest
from mask_files import write_mask
from scans.synthetic_dicom import AXIAL, cine, enhanced, radiograph, series

from nestseg.errors import InputError
from nestseg.formats import read, read_labels, read_mask
from nestseg.labels import MaskClass
from nestseg.scans import align

pytestmark = pytest.mark.filterwarnings("error")

CLASSES = [MaskClass(value=0), MaskClass(value=255, name="Läsion"), MaskClass(value=7)]
VALUES = np.array([0, 255, 7])
ORIENTATIONS = {
    "axial": AXIAL,
    "flipped": (-1, 0, 0, 0, 1, 0),
    "coronal": (1, 0, 0, 0, 0, -1),
    "sagittal": (0, 1, 0, 0, 0, -1),
    "oblique": (0.6, 0.8, 0, -0.48, 0.36, 0.8),
}
SOURCES = {
    "tilted": lambda path: series(path, [0, 2, 4], (1, 0, 0, 0, 0.8, -0.6), travel=(0, 0, 1)),
    "enhanced": lambda path: enhanced(path, [4, 0, 6, 2]),
    "slice": lambda path: series(path, [0]),
    "radiograph": lambda path: radiograph(path, np.zeros((5, 7), np.uint16)),
    "odd details": lambda path: series(path, [0, 1], PatientSex="UNKNOWN"),
    "anonymised": lambda path: series(path, [0, 1], SeriesInstanceUID="", FrameOfReferenceUID=""),
}


def segment(source, target):
    scan = read(source)
    labels = np.random.default_rng(0).integers(0, 3, scan.shape, np.uint8)
    write_mask(target, labels, scan, CLASSES)
    return scan, VALUES[labels]


@pytest.mark.parametrize("orientation", ORIENTATIONS)
def test_another_reader_finds_the_labels_on_their_source_slices(tmp_path, orientation):
    source = series(tmp_path / "ct", [0, 2, 4, 6], ORIENTATIONS[orientation])
    scan, expected = segment(source, tmp_path / "seg.dcm")
    mask = read_mask(tmp_path / "seg.dcm")
    np.testing.assert_array_equal(mask.array, expected)
    np.testing.assert_allclose(mask.affine, scan.affine, atol=1e-4)
    assert [each.name for each in read_labels(mask.source).classes] == [None, "Läsion", None]

    slices = sorted(map(pydicom.dcmread, source.iterdir()), key=lambda header: -header.InstanceNumber)
    seg = highdicom.seg.segread(tmp_path / "seg.dcm")
    numbers = seg.get_pixels_by_source_instance([s.SOPInstanceUID for s in slices], combine_segments=True)
    np.testing.assert_array_equal(VALUES[numbers.T], expected)
    assert seg.ReferencedSeriesSequence[0].SeriesInstanceUID == slices[0].SeriesInstanceUID
    assert (seg.PatientID, seg.PatientName) == ("P-4711", "Synthetic")


@pytest.mark.parametrize("kind", SOURCES)
def test_every_kind_of_source_gets_its_labels_back(tmp_path, kind):
    scan, expected = segment(SOURCES[kind](tmp_path / "source"), tmp_path / "seg.dcm")
    np.testing.assert_array_equal(align(read_mask(tmp_path / "seg.dcm"), scan), expected)


@pytest.mark.parametrize("heights", [[0, 2, 6, 8], [0, 4.2, 8.4, 9.6, 16.9]], ids=["missing", "uneven"])
def test_uneven_series_get_labels_on_the_acquired_slices(tmp_path, heights):
    scan, expected = segment(series(tmp_path / "ct", heights), tmp_path / "seg.dcm")
    acquired = np.rint(scan.slice_positions).astype(int)
    placed = align(read_mask(tmp_path / "seg.dcm"), scan)
    np.testing.assert_array_equal(placed[..., acquired], expected[..., acquired])
    assert placed.any(axis=(0, 1)).all()


def test_a_cine_gets_no_seg(tmp_path):
    with pytest.raises(InputError, match="is a cine"):
        segment(cine(tmp_path / "cine", np.zeros((3, 5, 7), np.uint8)), tmp_path / "seg.dcm")


def test_accents_in_a_name_survive(tmp_path):
    source = series(tmp_path / "ct", [0, 1], SpecificCharacterSet="ISO_IR 100", PatientName="Synthétique")
    segment(source, tmp_path / "seg.dcm")
    assert pydicom.dcmread(tmp_path / "seg.dcm").PatientName == "Synthétique"


def test_an_overlong_study_id_is_cut_to_a_valid_one(tmp_path):
    with pytest.warns(UserWarning, match="value length"):
        segment(series(tmp_path / "ct", [0, 1], StudyID="a_synthetic_study_id"), tmp_path / "seg.dcm")
    assert pydicom.dcmread(tmp_path / "seg.dcm").StudyID == "a_synthetic_stud"


def test_an_empty_mask_is_a_valid_seg(tmp_path):
    scan = read(series(tmp_path / "ct", [0, 1, 2]))
    write_mask(tmp_path / "seg.dcm", np.zeros(scan.shape, np.uint8), scan, CLASSES)
    np.testing.assert_array_equal(read_mask(tmp_path / "seg.dcm").array, np.zeros(scan.shape))


def foreign_seg(source, target, planes, kind):
    """A SEG as other programs write it, without its empty frames."""
    blanks = dict.fromkeys(("PatientBirthDate", "PatientSex", "AccessionNumber", "StudyID", "StudyDate"), "")
    slices = sorted(map(pydicom.dcmread, source.iterdir()), key=lambda header: -header.InstanceNumber)
    for header in slices:
        header.update(blanks | {"StudyTime": "", "PatientName": ""})
    code = highdicom.sr.CodedConcept("85756007", "SCT", "Tissue")
    segments = [highdicom.seg.SegmentDescription(n, f"part {n}", code, code, "MANUAL") for n in (1, 2)]
    highdicom.seg.Segmentation(slices, planes, kind, segments, "1.5", 1, "1.6", 1, *"abcd").save_as(target)
    return read_mask(target)


@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
@pytest.mark.parametrize("drawn", [[3], [1, 2], [1, 3, 6]])
def test_a_seg_of_some_slices_is_placed(tmp_path, drawn, kind):
    source = series(tmp_path / "ct", np.arange(8) * 2.5)
    planes = np.zeros((8, 5, 7), np.uint8)
    planes[drawn, 1:3, 2:4] = (1, 2)
    mask = foreign_seg(source, tmp_path / "seg.dcm", planes, kind)
    np.testing.assert_array_equal(align(mask, read(source)), planes.T)
    assert [each.name for each in read_labels(mask.source).classes] == [None, "part 1", "part 2"]


def test_the_smaller_of_overlapping_segments_wins(tmp_path):
    planes = np.zeros((2, 5, 7, 2), np.uint8)
    planes[0, 2, 2, 0] = planes[..., 1] = 1
    mask = foreign_seg(series(tmp_path / "ct", [0, 1]), tmp_path / "seg.dcm", planes, "BINARY")
    np.testing.assert_array_equal(mask.array.T, 2 - planes[..., 0])
    assert [read_labels(mask.source).mask(index).sum() for index in (1, 2)] == [1, 70]


def test_only_frames_with_labels_are_written_yet_the_grid_and_the_colours_come_back(tmp_path):
    scan = read(series(tmp_path / "ct", np.arange(8) * 2.5))
    classes = [MaskClass(value=value, colour=(2 * value, 200, 30)) for value in range(101)]
    labels = np.zeros(scan.shape, np.uint8)
    for frames in (1, 2):
        mask = read_mask(write_mask(tmp_path / "seg.dcm", labels, scan, classes))
        assert pydicom.dcmread(mask.source).NumberOfFrames == frames
        np.testing.assert_array_equal(mask.array, labels)
        np.testing.assert_allclose(mask.affine, scan.affine)
        labels[1, 2, 3], labels[2, 2, 5] = 40, 100
    assert list(read_labels(mask.source).classes[1:]) == classes[1:]


def test_a_white_background_comes_back(tmp_path):
    scan = read(series(tmp_path / "ct", [0, 1]))
    labels = np.random.default_rng(0).integers(0, 3, scan.shape, np.uint8)
    write_mask(tmp_path / "seg.dcm", labels, scan, [MaskClass(value=value) for value in (255, 128, 0)])
    np.testing.assert_array_equal(
        align(read_mask(tmp_path / "seg.dcm"), scan), np.array([255, 128, 0])[labels]
    )


@pytest.mark.parametrize("heights", [[1, 3, 5], [2, 4, 6]])
def test_the_seg_of_other_slices_is_refused(tmp_path, heights):
    segment(series(tmp_path / "ct", [0, 2, 4]), tmp_path / "seg.dcm")
    with pytest.raises(InputError, match="shifted"):
        align(read_mask(tmp_path / "seg.dcm"), read(series(tmp_path / "other", heights)))
