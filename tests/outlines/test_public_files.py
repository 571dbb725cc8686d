"""Files that the tools themselves saved, against independent readers."""

import json
import shutil
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest
import roifile
import shapely
from outlines.masks import CLASSES, agrees, covered, dice, drawn, hard_labels, listed, picture, whole
from PIL import Image, ImageDraw
from pycocotools.coco import COCO
from scipy.ndimage import binary_dilation

from nestseg.formats import is_outline_file, mask_format, read, read_mask, read_outlines
from nestseg.labels import Segmentation
from nestseg.scans import align
from nestseg.scans.scan import from_frames

IMAGEJ = Path("/usr/share/java/ij.jar")
needs_imagej = pytest.mark.skipif(not (IMAGEJ.exists() and shutil.which("javac")), reason="needs libij-java")


@pytest.fixture
def formats(real_data):
    return real_data / "formats"


def by_imagej(paths, shape):
    """The slice and the pixels of each ROI."""
    command = ["java", "-Djava.awt.headless=true", "-cp", IMAGEJ, Path(__file__).with_name("Pixels.java")]
    for line in subprocess.check_output([*command, *paths], text=True).splitlines():
        position, *numbers = map(int, line.split())
        points, mask = np.array(numbers, int).reshape(-1, 2), np.zeros(shape, bool)
        x, y = points[(points >= 0).all(axis=1)].T
        mask[y, x] = True
        yield position, mask


def test_the_structure_set_is_its_nifti(formats):
    scan, reference = read(formats / "rtstruct/CT/image"), read_mask(formats / "rtstruct/CT_mask.nii.gz")
    (segment,) = drawn(formats / "rtstruct/CT/mask/RS.dcm", scan)
    assert segment.name == "GTV_Mass_CT"
    assert np.array_equal(whole(segment, scan), align(reference, scan) > 0)
    (segment,) = drawn(formats / "rtstruct/CT/mask/RS.dcm", reference)
    assert dice(whole(segment, reference), reference.array > 0) > 0.999


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    ("file", "folder", "least"),
    [
        ("coco-rle/panoptic_coco_detection_format.json", "input_images", 1),
        ("coco-polygons/annotations.json", "", 0.997),
    ],
)
def test_coco_agrees_with_pycocotools(formats, file, folder, least):
    oracle = COCO(formats / file)
    for outlines, image in zip(read_outlines(formats / file), oracle.imgs, strict=True):
        scan = read(outlines.path.parent / folder / outlines.image)
        found, every = outlines.segmentation(scan), oracle.imgToAnns[image]
        if crowds := [oracle.annToMask(each) for each in every if each["iscrowd"]]:
            assert np.array_equal(found.unlabelled, np.any(crowds, axis=0))
        single = [each for each in every if not each["iscrowd"]]
        for segment, annotation in zip(listed(found), single, strict=True):
            assert segment.name == oracle.cats[annotation["category_id"]]["name"]
            assert dice(whole(segment, scan), oracle.annToMask(annotation) > 0) >= least


def test_labelme_agrees_with_shapely_and_is_within_a_pixel_of_pillow(formats):
    paths = list((formats / "labelme").rglob("*.json"))
    assert len(paths) == 4
    for path in paths:
        scan, shapes = read(path.with_suffix(".jpg")), json.loads(path.read_text())["shapes"]
        segments, unlabelled = drawn(path, scan), read_outlines(path)[0].segmentation(scan).unlabelled
        shapes = [shape for shape in shapes if shape["label"] != "__ignore__"]
        assert len(segments) == len(
            {(s["label"], -n if s["group_id"] is None else 1) for n, s in enumerate(shapes)}
        )
        for name in {shape["label"] for shape in shapes}:
            ours = np.any([whole(each, scan) for each in segments if each.name == name], axis=0)
            rings = [shape["points"] for shape in shapes if shape["label"] == name]
            exact = np.any([covered(shapely.Polygon(ring), scan.shape) for ring in rings], axis=0)
            assert dice(ours, exact if unlabelled is None else exact & ~unlabelled) > 0.9995
            canvas = Image.new("1", scan.shape[::-1])
            for ring in rings:
                ImageDraw.Draw(canvas).polygon(list(map(tuple, ring)), fill=1, outline=1)
            assert (binary_dilation(canvas, np.ones((3, 3))) >= ours).all()


@pytest.mark.parametrize("name", ["Single_cells", "TD_01_verysmall_mIF"])
def test_qupath_agrees_with_shapely(formats, name):
    path = formats / "qupath-geojson" / f"{name}.geojson"
    features = [f for f in json.loads(path.read_text())["features"] if f["geometry"]["type"] != "Point"]
    for segment, feature in zip(drawn(path, picture(1000, 1000)), features, strict=True):
        stated = feature["properties"]["classification"]
        assert (segment.name, list(segment.colour)) == (stated["name"], stated["color"])
        geometry, (rows, columns) = shapely.geometry.shape(feature["geometry"]), segment.box
        moved = shapely.affinity.translate(geometry, 2 - columns.start, 2 - rows.start)
        assert agrees(np.pad(segment.inside, 2), moved)
    assert read_outlines(path)[0].left_out == ("calib1 (point)", "calib2 (point)", "calib3 (point)")
    assert not is_outline_file(path.with_name("server.json"))


@pytest.mark.parametrize("name", ["RoiSet.zip", "rois.zip", "20150429.zip"])
def test_roi_sets_agree_with_roifile_and_shapely(formats, name):
    path, scan = formats / "imagej-roi" / name, picture(178, 154)
    for segment, roi in zip(drawn(path, scan), roifile.roiread(path), strict=True):
        assert agrees(whole(segment, scan), shapely.Polygon(roi.coordinates()))


def test_a_roi_set_from_a_longer_recording_holds_for_every_frame(formats):
    segments = drawn(formats / "imagej-roi/rois.zip", read(formats / "imagej-roi/images/AVG_A01.tif"))
    assert [each.box[2] for each in segments] == [slice(0, 29)] * 2


@needs_imagej
def test_each_kind_of_roi_has_the_pixels_that_imagej_gives_it(formats):
    paths, scan = sorted((formats / "imagej-roi/rois").glob("*.roi")), picture(70, 190)
    assert len(paths) > 40
    for path, (_, expected) in zip(paths, by_imagej(paths, scan.shape), strict=True):
        assert np.array_equal(
            sum(whole(each, scan) for each in drawn(path, scan)) + 0 * expected, expected
        ), path


@needs_imagej
def test_imagej_opens_our_roi_set(tmp_path):
    scan = from_frames(np.zeros((3, 23, 31)), None, None)
    labels = np.dstack([hard_labels(seed).T for seed in range(3)])
    with zipfile.ZipFile(
        mask_format("imagej").write(tmp_path / "a.zip", Segmentation.from_labels(scan, CLASSES, labels))
    ) as archive:
        archive.extractall(tmp_path)
    paths, found = sorted(tmp_path.glob("*.roi")), np.zeros(scan.shape, int)
    for path, (position, mask) in zip(paths, by_imagej(paths, (23, 31)), strict=True):
        found[:, :, position - 1] += mask.T * (2 if path.name.startswith("Class") else 1)
    assert np.array_equal(found, labels)
