"""Outlines as their own tools save them."""

import base64
import io
import json
import zipfile

import numpy as np
import pytest
import shapely
from outlines.masks import covered, drawn, hard_labels, listed, picture, whole
from PIL import Image
from pycocotools import mask as coco_masks
from roifile import ROI_SUBTYPE, ROI_TYPE, ImagejRoi

from nestseg.errors import InputError
from nestseg.formats import is_outline_file, outline_name, read, read_outlines
from nestseg.outlines import limits
from nestseg.scans.scan import from_frames

SQUARE = [[2, 3], [12, 3], [12, 8], [2, 8]]


def saved(path, document, encoding="utf-8"):
    path.write_text(json.dumps(document, ensure_ascii=False, indent=1), encoding)
    return path


def coco(folder, *segmentations, size=(23, 31)):
    images = [{"id": n, "file_name": f"a\\{n}.png", "height": size[0], "width": size[1]} for n in (1, 2)]
    annotations = [{"id": 5, "image_id": 1, "category_id": 3, "segmentation": s} for s in segmentations]
    categories = [{"id": 3, "name": "Zelle ü", "color": "#102030"}]
    return saved(folder / "c.json", {"images": images, "annotations": annotations, "categories": categories})


def labelme(folder, *shapes, encoding="utf-8"):
    shapes = [{"label": "cell", "points": SQUARE} | shape for shape in shapes]
    return saved(folder / "l.json", {"shapes": shapes, "imageHeight": 40, "imageWidth": 50}, encoding)


def feature(geometry, **properties):
    return {"type": "Feature", "geometry": shapely.geometry.mapping(geometry), "properties": properties}


def geojson(folder, *features):
    return saved(folder / "q.geojson", {"type": "FeatureCollection", "features": features})


def roi_set(folder, *rois):
    with zipfile.ZipFile(folder / "RoiSet.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("__MACOSX/._0.roi", b"junk")
        for number, roi in enumerate(rois):
            archive.writestr(f"set/{number}.roi", roi.tobytes())
    return folder / "RoiSet.zip"


def box_roi(name="", left=2, **fields):
    return ImagejRoi(
        **{"roitype": ROI_TYPE.RECT} | fields, name=name, left=left, top=3, right=left + 10, bottom=8
    )


def one_square(folder, name):
    return {
        "coco": lambda: coco(folder, [np.ravel(SQUARE).tolist()], size=(40, 50)),
        "labelme": lambda: labelme(folder, {}),
        "geojson": lambda: geojson(folder, feature(shapely.Polygon(SQUARE))),
        "imagej": lambda: roi_set(folder, box_roi("cell")),
        "roi": lambda: box_roi("cell").tofile(folder / "a.roi") or folder / "a.roi",
    }[name]()


KINDS = ["coco", "labelme", "geojson", "imagej", "roi"]


@pytest.mark.parametrize("name", KINDS)
def test_whole_coordinates_are_the_corners_of_pixels(tmp_path, name):
    (segment,) = listed(read_outlines(one_square(tmp_path, name))[0].segmentation(picture()))
    assert segment.box == np.s_[3:8, 2:12] and segment.inside.all()


@pytest.mark.parametrize("name", KINDS)
def test_a_file_that_is_cut_anywhere_is_refused_by_name(tmp_path, name):
    path = one_square(tmp_path, name)
    content = path.read_bytes()
    for length in range(0, len(content) - 1, 7):
        path.write_bytes(content[:length])
        with pytest.raises(InputError, match=path.name):
            read_outlines(path)
    assert is_outline_file(path)


@pytest.mark.parametrize("seed", range(8))
def test_both_run_length_forms_give_their_mask(tmp_path, seed):
    mask = hard_labels(seed) == 1 + seed % 2
    mask[:, 14 : 14 + seed] = True
    mask[0, 0], mask[-1, -1] = seed % 2, seed % 3
    packed = coco_masks.encode(np.asfortranarray(mask, np.uint8))["counts"].decode()
    changes = np.flatnonzero(np.diff(mask.T.ravel(), prepend=False))
    plain = np.diff([0, *changes, mask.size]).tolist()
    first, second = read_outlines(coco(tmp_path, *({"size": [23, 31], "counts": c} for c in (packed, plain))))
    scan = picture(23, 31)
    assert [np.array_equal(whole(each, scan), mask) for each in listed(first.segmentation(scan))] == [
        True,
        True,
    ]
    assert (first.names, listed(first.segmentation(scan))[0].colour) == (("Zelle ü",), (16, 32, 48))
    assert (second.image, listed(second.segmentation(scan)), second.declares_absence) == ("a/2.png", [], True)


def test_the_parts_of_a_coco_object_are_united(tmp_path):
    path = coco(tmp_path, [[0, 0, 4, 0, 4, 4, 0, 4], [2, 2, 6, 2, 6, 6, 2, 6]], [], [[1, 1, 5, 5]])
    outlines = read_outlines(path)[0]
    assert [each.inside.sum() for each in listed(outlines.segmentation(picture(23, 31)))] == [28]
    assert outlines.left_out == ("Zelle ü (points only)", "Zelle ü (no area)")


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_outlines_on_the_stored_pixels_of_a_photograph_turn_with_it(tmp_path, orientation):
    stored, exif = np.zeros((40, 50), np.uint8), Image.Exif()
    stored[3:8, 2:12], exif[0x0112] = 255, orientation
    Image.fromarray(stored).save(tmp_path / "a.jpg", exif=exif, quality=95)
    scan = read(tmp_path / "a.jpg")
    assert np.array_equal(whole(drawn(labelme(tmp_path, {}), scan)[0], scan), scan.array > 127)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_each_of_labelmes_shapes(tmp_path, encoding):
    stream = io.BytesIO()
    Image.fromarray(np.uint8([[1, 1, 1], [1, 0, 1], [1, 1, 1]])).save(stream, "PNG")
    bitmap = base64.b64encode(stream.getvalue()).decode()
    path = labelme(
        tmp_path,
        {"label": "é", "shape_type": "rectangle", "points": [[12, 8], [2, 3]], "group_id": 0},
        {"label": "é", "points": [[20, 0], [22, 0], [22, 2], [20, 2]], "group_id": 0},
        {"label": "_background_", "shape_type": "rectangle", "points": [[4, 4], [6, 9]]},
        {"shape_type": "circle", "points": [[30, 30], [33, 34]], "group_id": 0},
        {"shape_type": "mask", "points": [[4.6, 20.4], [7, 22]], "mask": bitmap},
        {"label": "__ignore__", "points": np.add(SQUARE, (30, 0)).tolist()},
        {"shape_type": "linestrip"},
        {"shape_type": "point", "points": [[1, 1]]},
        encoding=encoding,
    )
    assert is_outline_file(path)
    segments = drawn(path, picture())
    assert [(s.name, s.inside.sum()) for s in segments] == [("é", 46), ("cell", 80), ("cell", 8)]
    assert read_outlines(path)[0].segmentation(picture()).unlabelled.sum() == 50
    assert segments[2].box == np.s_[20:23, 5:8]
    assert read_outlines(path)[0].left_out == ("cell (linestrip)", "cell (point)")


def test_labelme_files_that_scripts_made(tmp_path):
    path = labelme(tmp_path, {"label": " a\x1b\nb ", "shape_type": "Polygon"}, {"label": None}, {"label": 0})
    assert [each.name for each in drawn(path, picture())] == ["a b", None, "0"]
    with pytest.raises(InputError, match="unknown type 'blob'"):
        read_outlines(labelme(tmp_path, {"shape_type": "blob"}))
    with pytest.raises(InputError, match="lacks the entry 'points'"):
        read_outlines(saved(path, {"shapes": [{"label": "a"}]}))


def test_qupaths_classes_holes_and_hierarchy(tmp_path):
    ring = shapely.Point(20, 20).buffer(15).difference(shapely.Point(20, 20).buffer(8))
    islands = shapely.MultiPolygon([ring, shapely.Point(20, 20).buffer(3)])
    cell = feature(shapely.box(41, 1, 44, 4), objectType="cell")
    path = geojson(
        tmp_path,
        feature(islands, classification={"names": ["Tumor", "Positive"], "color": [200, 0, 0]}),
        feature(shapely.box(0, 0, 2, 2), classification={"name": "Stroma", "colorRGB": -6895466}),
        feature(shapely.box(40, 0, 50, 9), objectType="annotation", childObjects=[cell]),
        feature(shapely.box(0, 30, 2, 32), name="duct"),
        feature(shapely.LineString(SQUARE), name="ruler"),
    )
    segments = drawn(path, picture())
    assert [(each.name, each.colour) for each in segments] == [
        ("Tumor: Positive", (200, 0, 0)),
        ("Stroma", (150, 200, 150)),
        (None, None),
        ("duct", None),
    ]
    assert np.array_equal(whole(segments[0], picture()), covered(islands, (40, 50)))
    assert read_outlines(path)[0].left_out == ("ruler (line)", "unnamed (region around detections)")


@pytest.mark.parametrize(
    ("names", "classes"),
    [
        (["0012-0345", "0001-0012-0345", "01", ""], [None] * 4),
        (["cell-1", "cell-2", "cell", "Nucleus 3", "roi12"], ["cell", "cell", "cell", "Nucleus", "roi"]),
        (["L1", "L2", "vertebra_T12", "CD8"], ["L1", "L2", "vertebra_T12", "CD8"]),
        (["type 1", "type 1", "type 2"], ["type 1", "type 1", "type 2"]),
    ],
)
def test_a_rois_name_is_its_class_without_a_serial_number(tmp_path, names, classes):
    assert [each.name for each in drawn(roi_set(tmp_path, *map(box_roi, names)), picture())] == classes


def test_numbered_names_can_be_kept(tmp_path):
    names = ("layer 1", "layer 2", "pia")
    features = [feature(shapely.Polygon(SQUARE), name=name) for name in names]
    for path in (roi_set(tmp_path, *map(box_roi, names)), geojson(tmp_path, *features)):
        (outlines,) = read_outlines(path)
        assert (outlines.names, outlines.numbered_names) == (("layer", "pia"), names[:2])
        assert outlines.with_numbered_names().names == names


def test_rois_keep_groups_colours_and_slices(tmp_path):
    path = roi_set(
        tmp_path,
        box_roi(group=2, position=3, stroke_color=b"\xff\x01\x02\x03"),
        box_roi(c_position=2, z_position=2, t_position=1),
        box_roi(c_position=1, z_position=4, t_position=1),
        box_roi("0002-0005-0007"),
        box_roi(),
        box_roi("scale", subtype=ROI_SUBTYPE.TEXT),
        box_roi("width", roitype=ROI_TYPE.LINE),
    )
    segments = drawn(path, from_frames(np.zeros((4, 40, 50)), None, None))
    assert [each.box[2] for each in segments] == list(np.s_[2:3, 1:2, 3:4, 1:2, 0:4])
    assert (segments[0].name, segments[0].colour, segments[0].box[:2]) == (
        "group 2",
        (1, 2, 3),
        np.s_[2:12, 3:8],
    )
    assert read_outlines(path)[0].left_out == ("scale (text)", "width (line)")
    with pytest.raises(InputError, match="outlines on slice 4"):
        drawn(path, from_frames(np.zeros((3, 40, 50)), None, None))


def test_rois_lie_on_their_frames(tmp_path):
    path = roi_set(tmp_path, box_roi(c_position=1, z_position=1, t_position=4))
    assert drawn(path, from_frames(np.zeros((4, 40, 50)), None, None))[0].box[2] == slice(3, 4)


def test_rois_past_the_last_frame_serve_a_movie_but_not_a_volume(tmp_path):
    path, frames = roi_set(tmp_path, box_roi(position=41)), np.zeros((3, 40, 50))
    assert drawn(path, from_frames(frames, None, None))[0].inside.sum() == 150
    with pytest.raises(InputError, match="outlines on slice 41"):
        drawn(path, from_frames(frames, (1, 1), 2))


def test_outlines_of_another_picture_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"l\.json: does not fit .*40×50.*drawn on 50×40"):
        drawn(labelme(tmp_path, {}), picture(50, 40))
    with pytest.raises(InputError, match="1 of its 2 shapes reach far outside"):
        drawn(roi_set(tmp_path, box_roi(), box_roi(left=90)), picture())
    with pytest.raises(InputError, match="far outside"):
        drawn(geojson(tmp_path, feature(shapely.box(0, 0, 9000, 9000))), picture())


def test_a_shape_just_off_the_picture_is_cut_or_named(tmp_path, caplog):
    segments = drawn(roi_set(tmp_path, box_roi(left=-4), box_roi(left=52)), picture())
    assert [each.inside.sum() for each in segments] == [30]
    assert "1 shape(s) that cover no pixel" in caplog.text


@pytest.mark.parametrize(
    "segmentation",
    [
        [[0, 0, 4, 0, 4]],
        [[0, 0, 4, 0, 4, float("nan")]],
        [[0, 0, 4, 0, 4, 1e300]],
        [[0, 0, 4, 0, 4, "x"]],
        {"size": [23, 31], "counts": [5, 10**12]},
        {"size": [23, 31], "counts": [720, -7]},
        {"size": [23, 31], "counts": "5o"},
        {"size": [2, 2], "counts": [2, 2]},
        [],
    ],
)
def test_malformed_coco_is_refused(tmp_path, segmentation):
    with pytest.raises(InputError, match=r"c\.json"):
        read_outlines(coco(tmp_path, segmentation))


@pytest.mark.parametrize("what", ["points", "bytes", "pixels of outline", "pixels in its shapes' boxes"])
@pytest.mark.parametrize("name", KINDS)
def test_each_limit_holds_for_each_format(tmp_path, monkeypatch, name, what):
    monkeypatch.setitem(limits.LIMITS, what, 3)
    with pytest.raises(InputError, match=f"limit of 3 {what}"):
        listed(read_outlines(one_square(tmp_path, name))[0].segmentation(picture()))


def test_a_zip_is_judged_by_what_it_unpacks_to(tmp_path, monkeypatch):
    monkeypatch.setitem(limits.LIMITS, "bytes", 10_000)
    path = roi_set(tmp_path, box_roi(props=" " * 10_000))
    assert path.stat().st_size < 1000
    with pytest.raises(InputError, match="limit of 10,000 bytes"):
        read_outlines(path)


def test_other_files_are_not_outlines(tmp_path):
    saved(tmp_path / "dataset.json", {"labels": {"1": "liver"}, "training": [{"image": "a.nii.gz"}]})
    saved(tmp_path / "list.json", {"images": ["a.png"], "annotations": ["a_mask.png"]})
    with zipfile.ZipFile(tmp_path / "images.zip", "w") as archive:
        archive.writestr("a.png", b"")
    (tmp_path / "._a.roi").touch()
    assert not any(map(is_outline_file, [tmp_path, *tmp_path.iterdir()]))


def test_files_are_named_for_their_images(tmp_path):
    files = ["a.1.json", "a.1.tif.geojson", "a.1_RoiSet.zip", "RoiSet_a.1.zip", "a.1_rois.zip", "a.1.dcm"]
    assert {outline_name(tmp_path / name) for name in files} == {"a.1"}
    assert outline_name(tmp_path / "RoiSet.zip") == ""
