"""Fields that change what a shape means are read, or the file is refused by name."""

import gzip
import json
import zipfile

import numpy as np
import pytest
import shapely
from outlines.masks import picture
from outlines.test_reading import box_roi, feature, geojson, labelme, roi_set, saved

from nestseg.errors import InputError
from nestseg.formats import is_outline_file, outline_name, read, read_outlines


def box(low, high, name=None, **properties):
    classification = {"classification": {"name": name}} if name else {}
    return feature(shapely.box(low, low, high, high), **classification, **properties)


def square(low, high):
    mask = np.zeros((40, 50), bool)
    mask[low:high, low:high] = True
    return mask


def opened(path):
    (outlines,) = read_outlines(path)
    return outlines, outlines.segmentation(picture())


def test_qupaths_regions_cores_and_ignored_classes_are_no_classes(tmp_path):
    outlines, found = opened(
        geojson(
            tmp_path,
            box(1, 39, "Tumor", objectType="tmaCore"),
            box(2, 20, "Region*"),
            box(15, 30, "Region*"),
            box(4, 14, "Tumor"),
            box(6, 8, "Ignore*"),
            box(18, 28, "Artefact*"),
            box(20, 22, "Tumor"),
            box(0, 9, objectType="tile"),
        )
    )
    assert [each.name for each in found.classes] == [None, "Tumor"]
    assert np.array_equal(found.labels, square(4, 14) & ~square(6, 8) | square(20, 22))
    outside = ~(square(2, 20) | square(15, 30))
    assert np.array_equal(found.unlabelled, outside | square(6, 8) | square(18, 28) & ~square(20, 22))
    assert {"Tumor (TMA core)", "Ignore* (unlabelled)", "unnamed (tile without a class)"} < {
        *outlines.left_out
    }


@pytest.mark.parametrize("ending", [".geojson.gz", ".geojson.zip"])
def test_compressed_geojson_is_read(tmp_path, ending):
    content, path = geojson(tmp_path, box(4, 14, "Tumor")).read_bytes(), tmp_path / f"a.tif{ending}"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("a.geojson", content)
    if ending.endswith("gz"):
        path.write_bytes(gzip.compress(content))
    assert is_outline_file(path) and outline_name(path) == "a"
    assert np.array_equal(opened(path)[1].labels, square(4, 14))
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError, match="cut short"):
        read_outlines(path)


def test_outlines_in_both_depth_and_time_are_refused(tmp_path):
    shapes = [box(1, 5), box(1, 5)]
    shapes[0]["geometry"]["plane"], shapes[1]["geometry"]["plane"] = {"z": 1, "t": 0}, {"z": 0, "t": 1}
    for path in (geojson(tmp_path, *shapes), roi_set(tmp_path, box_roi(z_position=2), box_roi(t_position=2))):
        with pytest.raises(InputError, match="several slices and at several times"):
            read_outlines(path)


def annotation(low, high, image_id=1, **fields):
    ring, size = [low, low, high, low, high, high, low, high], high - low
    return {
        "image_id": image_id,
        "category_id": 1,
        "segmentation": [ring],
        "bbox": [low, low, size, size],
    } | fields


def coco(folder, *annotations, ids=(1,), name="images/a.png"):
    images = [{"id": n, "file_name": name, "width": None, "height": None} for n in ids]
    categories = [{"id": 1, "name": "lesion"}, {"id": 2, "name": "core"}]
    return saved(folder / "c.json", {"images": images, "annotations": annotations, "categories": categories})


@pytest.mark.parametrize(
    ("fields", "kind"),
    [
        ({"segmentation": []}, "a box without an outline"),
        ({"segmentation": None, "keypoints": [25, 25, 2]}, "a box without an outline"),
        ({"iscrowd": 1}, "a crowd"),
        ({"ignore": 1}, "to be ignored"),
    ],
)
def test_what_coco_does_not_outline_one_by_one_is_not_background(tmp_path, fields, kind):
    outlines, found = opened(coco(tmp_path, annotation(2, 8), annotation(20, 30, **fields)))
    assert np.array_equal(found.objects, square(2, 8)) and np.array_equal(found.unlabelled, square(20, 30))
    assert outlines.left_out == (f"lesion ({kind}, so unlabelled)",)


def test_cvats_painted_masks_are_no_crowds_and_its_boxes_turn(tmp_path):
    turned = annotation(0, 0, segmentation=[], bbox=[25, 29, 10, 2], attributes={"rotation": 90})
    _, found = opened(coco(tmp_path, annotation(2, 8), annotation(10, 20, iscrowd=1, attributes={}), turned))
    assert np.array_equal(found.objects, square(2, 8) + 2 * square(10, 20))
    assert found.unlabelled.sum() == found.unlabelled[25:35, 29:31].sum() == 20


def test_a_picture_that_is_listed_again_has_each_shape_once(tmp_path):
    shapes = annotation(2, 8), annotation(20, 30), annotation(21, 31, 2), annotation(10, 15, 2)
    outlines, found = opened(coco(tmp_path, *shapes, ids=(1, 2, 3, 2)))
    assert np.array_equal(found.objects, square(2, 8) + 2 * square(21, 31) + 3 * square(10, 15))
    assert outlines.left_out == ("lesion (drawn again later)",)


def test_a_later_shape_of_another_class_replaces_only_its_double(tmp_path):
    later = annotation(4, 20, 2, category_id=2), annotation(25, 35, 2, category_id=2)
    _, found = opened(coco(tmp_path, annotation(2, 22), annotation(25, 35), *later, ids=(1, 2)))
    assert np.array_equal(found.mask(1), square(2, 22))
    assert np.array_equal(found.mask(2), square(4, 20) | square(25, 35))


@pytest.mark.parametrize("listed_as", [1, 2])
def test_a_box_round_an_outline_takes_nothing_from_it(tmp_path, listed_as):
    box = annotation(2, 22, listed_as, segmentation=[])
    outlines, found = opened(coco(tmp_path, annotation(2, 22), box, ids=(1, 2)))
    assert np.array_equal(found.labels, square(2, 22)) and found.unlabelled is None and not outlines.left_out


@pytest.mark.parametrize("name", ["/data/local-files/?d=scans%5Ca%201.png", "s3://scans/a%201.png?key=1"])
def test_a_picture_may_be_named_by_its_address(tmp_path, name):
    assert opened(coco(tmp_path, annotation(2, 8), name=name))[0].image.endswith("scans/a 1.png")


def test_cocos_numbers_may_be_text(tmp_path):
    box = annotation(0, 0, segmentation=[], bbox=["20", "20", "10.0", "10.0"])
    _, found = opened(coco(tmp_path, annotation(2, 8, iscrowd="0", ignore="0"), box))
    assert np.array_equal(found.labels, square(2, 8)) and np.array_equal(found.unlabelled, square(20, 30))


def test_a_bare_annotation_round_classified_ones_is_no_class(tmp_path):
    outlines, found = opened(geojson(tmp_path, box(2, 30), box(4, 14, "Tumor")))
    assert np.array_equal(found.labels, square(4, 14)) and len(outlines.left_out) == 1


def test_label_studios_own_json_is_refused_with_the_export_to_choose(tmp_path):
    task = {"id": 1, "annotations": [{"result": [{"type": "polygonlabels"}]}], "data": {"image": "a.png"}}
    with pytest.raises(InputError, match=r"tasks\.json.*Label Studio.*as COCO"):
        read_outlines(saved(tmp_path / "tasks.json", [task]))


def test_broken_json_is_refused_with_its_line(tmp_path):
    path = labelme(tmp_path, {})
    path.write_text(path.read_text().replace('"cell",', '"cell"'))
    with pytest.raises(InputError, match=r"l\.json: is not valid JSON at line 5, column 4"):
        read_outlines(path)
    path.write_text(json.dumps({"a": 1})[:-1])
    with pytest.raises(InputError, match="line 1, column 8"):
        read_outlines(path)


@pytest.mark.parametrize(("name", "words"), [("a.MP4", "is a video"), ("a.mrxs", "is a whole slide")])
def test_a_file_in_an_unread_format_is_refused_by_its_name(tmp_path, name, words):
    (tmp_path / name).write_bytes(bytes(200))
    with pytest.raises(InputError, match=words):
        read(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "mark"), [("a.ome.zarr", "0"), ("store", ".zattrs"), ("store", "zarr.json")]
)
def test_a_broken_zarr_folder_is_refused_as_one_file(tmp_path, name, mark):
    (tmp_path / name).mkdir()
    (tmp_path / name / mark).write_text("{}")
    with pytest.raises(InputError, match=rf"{name}: (cannot be read|is a Zarr store|needs the package zarr)"):
        read(tmp_path / name)
