"""What is written reads back the same, here and in an independent reader."""

import json

import numpy as np
import pydicom
import pytest
import roifile
import shapely
from outlines.masks import (
    CLASSES,
    VALUES,
    covered,
    drawn,
    hard_labels,
    in_values,
    listed,
    picture,
    same_objects,
    touching_objects,
)
from scans.synthetic_dicom import AXIAL, cine, ct_slice, enhanced, radiograph, save
from scipy.spatial.transform import Rotation
from skimage.measure import points_in_poly

from nestseg.errors import InputError
from nestseg.formats import MASK_FORMATS, ScanSource, is_outline_file, mask_format, read, read_outlines
from nestseg.labels import MaskClass, Segmentation
from nestseg.outlines import limits
from nestseg.scans.scan import from_frames

OBLIQUE = Rotation.from_euler("xyz", (20, -35, 50), degrees=True).as_matrix()[:2].ravel()
SERIES = {
    "axial": {},
    "reversed": {"heights": (6, 4, 2, 0)},
    "feet first": {"orientation": (-1, 0, 0, 0, 1, 0)},
    "sagittal": {"orientation": (0, 1, 0, 0, 0, -1)},
    "oblique": {"orientation": OBLIQUE},
    "tilted gantry": {"travel": (0, 0.3, 1)},
    "missing slice": {"heights": (0, 2, 6, 8)},
    "uneven": {"heights": (0, 2, 5.1, 7.7)},
}


def series(folder, heights=(0, 2, 4, 6), orientation=AXIAL, travel=None):
    travel = np.cross(orientation[:3], orientation[3:]) if travel is None else np.array(travel)
    for number, height in enumerate(heights, 1):
        made = ct_slice(np.zeros((23, 31), np.int16), (-110.3, 20, 730) + height * travel, orientation)
        made.InstanceNumber = number
        save(made, folder / f"{number * 3 % 5}.dcm")
    return read(folder)


def labels_on(scan, seed):
    """Slices that were filled in repeat the nearest one that the scanner acquired."""
    if not scan.is_volume:
        return hard_labels(seed, scan.shape)
    positions = np.arange(scan.shape[2]) if scan.slice_positions is None else scan.slice_positions
    nearest = np.abs(np.arange(scan.shape[2])[:, None] - positions).argmin(axis=1)
    return np.dstack([hard_labels(seed + int(k), scan.shape[:2]) for k in nearest])


def written(folder, name, labels, scan, objects=None, classes=CLASSES):
    form = mask_format(name)
    target = form.path(folder / "out", ScanSource("case", (scan.source or folder / "case.png",)))
    assert is_outline_file(form.write(target, Segmentation.from_labels(scan, classes, labels, objects)))
    return target


def check_round_trip(folder, name, scan, seed):
    labels = labels_on(scan, seed)
    (outlines,) = read_outlines(written(folder, name, labels, scan))
    found = outlines.segmentation(scan)
    assert np.array_equal(found.values, VALUES[labels])
    assert [(each.name, each.value) for each in found.classes] == [
        (each.name, each.value) for each in CLASSES
    ]
    assert found.classes[1].colour == (1, 2, 3)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("name", ["imagej", "geojson"])
def test_pictures_and_stacks_come_back(tmp_path, name, seed):
    stack = from_frames(np.zeros((3, 23, 31, 2)), None, None)
    check_round_trip(tmp_path, name, stack if seed > 3 else picture(23, 31), seed)


@pytest.mark.parametrize("kind", SERIES)
@pytest.mark.parametrize("name", ["rtstruct", "imagej", "geojson"])
def test_series_come_back(tmp_path, name, kind):
    check_round_trip(tmp_path, name, series(tmp_path / "ct", **SERIES[kind]), len(kind))


def test_one_slice_and_enhanced_files_get_structure_sets(tmp_path):
    one = read(save(ct_slice(np.zeros((23, 31), np.int16), (1, 2, 3), OBLIQUE), tmp_path / "one.dcm"))
    check_round_trip(tmp_path, "rtstruct", one, 0)
    check_round_trip(tmp_path, "rtstruct", read(enhanced(tmp_path / "many.dcm", [2, 0, 4])), 1)


@pytest.mark.parametrize("is_volume", [False, True])
@pytest.mark.parametrize("name", ["rtstruct", "imagej", "geojson"])
def test_touching_objects_stay_apart(tmp_path, name, is_volume):
    scan = series(tmp_path / "ct")
    scan = scan if is_volume else read(tmp_path / "ct" / "1.dcm")
    labels = labels_on(scan, 1)
    objects = touching_objects(labels, 1)
    (outlines,) = read_outlines(written(tmp_path, name, labels, scan, objects))
    assert outlines.are_objects
    assert same_objects(listed(outlines.segmentation(scan)), objects, scan)
    assert np.array_equal(in_values(listed(outlines.segmentation(scan)), scan), VALUES[labels])


@pytest.mark.parametrize("name", ["rtstruct", "imagej", "geojson"])
def test_an_empty_mask_still_names_its_classes(tmp_path, name):
    scan = series(tmp_path / "ct")
    classes = [MaskClass(value=(0, 0, 0)), MaskClass(value=(255, 0, 0)), MaskClass(value=3, name="liver")]
    (outlines,) = read_outlines(written(tmp_path, name, np.zeros(scan.shape, np.uint8), scan, None, classes))
    found = outlines.segmentation(scan)
    assert not found.labels.any() and not found.has_objects and not found.undrawn
    assert [(each.name, each.value) for each in found.classes] == [
        (each.name, each.value) for each in classes
    ]


def test_a_roi_far_across_a_wide_picture_comes_back(tmp_path):
    scan, labels = picture(2, 70_000), np.zeros((2, 70_000), np.uint8)
    labels[0, 40_000:69_990] = 1
    assert np.array_equal(in_values(drawn(written(tmp_path, "imagej", labels, scan), scan), scan), 7 * labels)


def test_shapely_reads_our_geojson(tmp_path):
    labels, found = hard_labels(3), np.zeros((23, 31), int)
    for feature in json.loads(written(tmp_path, "geojson", labels, picture(23, 31)).read_text())["features"]:
        geometry = shapely.geometry.shape(feature["geometry"])
        assert geometry.is_valid
        index = [None, CLASSES[1].name, "Class 255"].index(feature["properties"]["classification"]["name"])
        found += index * covered(geometry, labels.shape)
    assert np.array_equal(found, labels)


def test_roifile_reads_our_roi_set_with_slices_in_imagejs_order(tmp_path):
    scan = series(tmp_path / "ct", **SERIES["reversed"])
    labels = labels_on(scan, 3)
    centres, found = np.argwhere(np.ones((31, 23))) + 0.5, np.zeros(scan.shape, int)
    for roi in roifile.roiread(written(tmp_path, "imagej", labels, scan)):
        inside = sum(points_in_poly(centres, ring) for ring in roi.coordinates(multi=True)) % 2
        found[:, :, 4 - roi.position] += inside.reshape(31, 23) * (2 if roi.name.startswith("Class") else 1)
    assert np.array_equal(found, labels)


def test_pydicom_reads_our_structure_set_onto_its_slices(tmp_path):
    """Contours are united, as by the programs that know no holes but keyholes."""
    scan = series(tmp_path / "ct", **SERIES["oblique"])
    labels = labels_on(scan, 3)
    made = pydicom.dcmread(written(tmp_path, "rtstruct", labels, scan))
    images = {each.SOPInstanceUID: each for each in map(pydicom.dcmread, (tmp_path / "ct").iterdir())}
    centres, found = np.argwhere(np.ones((31, 23))), np.zeros(scan.shape, int)
    for item in made.ROIContourSequence:
        for contour in item.get("ContourSequence", []):
            image = images[contour.ContourImageSequence[0].ReferencedSOPInstanceUID]
            offsets = (
                np.reshape(contour.ContourData, (contour.NumberOfContourPoints, 3))
                - image.ImagePositionPatient
            )
            ring = offsets @ OBLIQUE.reshape(2, 3).T / (0.75, 0.5)
            inside = points_in_poly(centres + 1e-3, ring).reshape(31, 23)
            found[inside, image.InstanceNumber - 1] = item.ReferencedROINumber
    assert np.array_equal(found, labels)
    assert [roi.ROIName for roi in made.StructureSetROISequence] == ["Lébér <b>// 中😀", "Class 255", "rib 1"]
    assert (made.PatientID, made.StudyInstanceUID) == (image.PatientID, image.StudyInstanceUID)


def test_corrections_made_in_qupath_count(tmp_path):
    """It keeps each object's metadata, even on a copy or under another class, and drops the file's."""
    scan, labels = picture(), np.zeros((40, 50), np.uint8)
    labels[:2, :2], labels[5:7, 5:7], labels[9, 9] = 1, 2, 2
    path = written(tmp_path, "geojson", labels, scan)
    first, second, third = json.loads(path.read_text())["features"]
    copy = first | {"geometry": shapely.geometry.mapping(shapely.box(20, 20, 23, 23))}
    second["properties"]["classification"]["name"] = CLASSES[1].name
    path.write_text(json.dumps([first, second, third, copy]))
    found = [(each.value, each.inside.sum()) for each in drawn(path, scan)]
    assert found == [(7, 4), (7, 4), (255, 1), (7, 9)]


def test_rois_added_in_fiji_join_their_class(tmp_path):
    scan, labels = picture(), np.zeros((40, 50), np.uint8)
    labels[:2, :2] = 1
    path = written(tmp_path, "imagej", labels, scan, labels, [MaskClass(value=0), MaskClass(value=255)])
    names = ("0012-0034", "Class 255", "Class 255-1-1", "debris")
    added = [roifile.ImagejRoi.frompoints([(9, 9), (19, 9), (9, 19)], name=name) for name in names]
    roifile.roiwrite(path, [*roifile.roiread(path), *added], mode="w")
    assert [(each.name, each.value) for each in drawn(path, scan)] == [(None, 255)] * 4 + [("debris", 1)]


@pytest.mark.parametrize("name", ["imagej", "geojson"])
def test_our_outlines_know_their_picture(tmp_path, name):
    with pytest.raises(InputError, match="drawn on 31×23"):
        drawn(written(tmp_path, name, hard_labels(0), picture(23, 31)), picture())


def test_what_could_not_be_read_back_is_not_written(tmp_path, monkeypatch):
    monkeypatch.setitem(limits.LIMITS, "points", 100)
    with pytest.raises(InputError, match="more outlines than can be read back"):
        written(tmp_path, "imagej", hard_labels(0), picture(23, 31))
    assert not list((tmp_path / "out").iterdir())


def test_structure_sets_need_a_place_in_a_patient(tmp_path):
    flat = radiograph(tmp_path / "chest.dcm", np.zeros((4, 4), np.uint16))
    for path in (tmp_path / "a.nii.gz", flat, cine(tmp_path / "run.dcm", np.zeros((3, 4, 4), np.uint8))):
        with pytest.raises(InputError, match="--format"):
            mask_format("rtstruct").path(tmp_path, ScanSource("a", (path,)))


def test_each_format_has_its_ending(tmp_path):
    source = ScanSource("a.b", (series(tmp_path / "ct").source,))
    endings = {
        name: each.path(tmp_path, source).name.removeprefix("a.b") for name, each in MASK_FORMATS.items()
    }
    assert endings == {
        "as-input": ".nii.gz",
        "dicom-seg": ".dcm",
        "rtstruct": ".dcm",
        "slicer": ".seg.nrrd",
        "tiff": ".tif",
        "imagej": ".zip",
        "geojson": ".geojson",
    }
    with pytest.raises(InputError, match="Choose one of as-input, "):
        mask_format("stl")
