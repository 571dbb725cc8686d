"""Masks that name their parts: a file for each, layers, and outlines."""

import json

import nrrd
import numpy as np
import pytest
from datasets.reading import labels_of, objects_of, pair_of
from scans.synthetic_dicom import series

from nestseg.datasets import (
    DataOptions,
    match_classes,
    open_dataset,
    open_masks,
    open_predictions,
    write_legend,
)
from nestseg.errors import InputError
from nestseg.formats import MASK_FORMATS, read
from nestseg.labels import UNLABELLED, MaskClass, Segmentation


def classes_named(*names):
    return [MaskClass(value=value, name=name) for value, name in enumerate((None, *names))]


@pytest.fixture
def cohort(put, tmp_path, labels):
    """Each case's structures, by name, are the regions 1 and 2 of `labels`."""

    def write(*cases, under="."):
        for at, names in enumerate(cases):
            put(f"{under}/images/p{at}.png")
            for value, name in enumerate(names, 1):
                put(f"{under}/masks/p{at}/{name}.png", labels == value)
        return tmp_path / under

    return write


def test_a_missing_structure_is_not_background_unasked(cohort, opened):
    folder = cohort(["liver", "spleen"], ["liver"])
    with pytest.raises(InputError, match=r"spleen in p1.*--unlabelled missing.*--background missing"):
        open_dataset(folder)

    def undrawn(**options):
        return [case.undrawn for case in open_dataset(folder, DataOptions(**options)).cases]

    assert undrawn(unlabelled="missing") == [(), (2,)]
    assert undrawn(background="missing") == undrawn(labels="liver") == [(), ()]
    assert undrawn(unlabelled="missing", background="missing:spleen") == [(), ()]
    assert not open_dataset(folder, DataOptions(labels="spleen", unlabelled="missing")).cases[1].is_labelled


def test_one_option_merges_the_names_of_a_cohort(cohort, opened, cli, labels):
    folder = cohort(["Liver"], ["LIVER"], ["liver_new", "CD8+"])
    outcome = cli("inspect", folder)
    assert outcome.status == 2
    assert "liver_new: in 1 of 3 (p2)" in outcome.out
    assert json.loads(cli("inspect", folder, "--json").out)["structures"]["LIVER"] == ["p1"]
    for wanted, name in (("liver+liver_new", "Liver+liver_new"), ("Organ=liver*", "Organ")):
        classes, found = opened(folder, labels=wanted)
        assert classes == [name]
        assert (found == (labels == 1)).all()
    assert opened(folder, labels="cd8+,liver*", background="missing")[0][0] == "CD8+"


def test_a_test_set_with_fewer_structures_is_matched_by_name(cohort):
    training = open_dataset(cohort(["kidney", "liver"], under="a"))
    table = match_classes(
        open_dataset(cohort(["liver"], ["liver"], ["LIVER", "x"], under="b"), DataOptions(labels="liver")),
        training,
    )
    assert table[[0, 1, UNLABELLED]].tolist() == [0, 2, UNLABELLED]
    with pytest.raises(InputError, match="label heart"):
        match_classes(open_dataset(cohort(["heart", "liver"], under="c")), training)


@pytest.mark.parametrize(
    "names", [("vertebrae_L1", "vertebrae_L2"), ("C3", "T1"), ("a", "b"), ("rib1", "rib2")]
)
def test_short_and_numbered_names_are_structures(cohort, opened, labels, names):
    folder = cohort(names, names)
    classes, found = opened(folder)
    assert classes == list(names)
    assert (found == labels).all()
    assert opened(folder, instances=True)[0] == [1]


def test_numbered_names_that_could_count_objects_are_asked_about(cohort, opened):
    folder = cohort(["L1", "L2"], ["L1"])
    with pytest.raises(InputError, match=r"--instances.*--no-instances"):
        opened(folder)
    assert opened(folder, instances=False, background="missing")[0] == ["L1", "L2"]


def test_an_overlap_goes_to_the_same_structure_in_every_case(put, tmp_path, opened, disc):
    for name, (left, right) in {"a": (8, 12), "b": (9, 8), "c": (8, 12)}.items():
        put(f"images/{name}.png")
        put(f"masks/{name}_artery.png", disc((24, 18), left))
        put(f"masks/{name}_vein.png", disc((24, 30), right))
    classes, found = opened(tmp_path)
    assert (classes, found[:, 24, 24].tolist()) == (["artery", "vein"], [1, 1, 1])
    assert np.array_equal(opened(tmp_path, labels="2")[1][0], disc((24, 30), 12))


@pytest.mark.parametrize("seed", range(4))
def test_any_overlaps_are_settled_by_size_and_measured_whole(put, tmp_path, disc, seed):
    chance, shape = np.random.default_rng(seed), (20, 22, 12)
    regions = [disc(chance.integers(4, 12, 3), radius, shape) for radius in chance.permutation(12) + 2]
    put("images/a.nii", shape=shape)
    for at, region in enumerate(regions):
        put(f"masks/a/part_{chr(ord('a') + at)}.nii", region.astype(np.uint8))
    expected = np.zeros(shape, np.uint8)
    for at in sorted(range(12), key=lambda at: -regions[at].sum()):
        expected[regions[at]] = at + 1
    dataset = open_masks(tmp_path / "images", tmp_path / "masks")
    assert np.array_equal(labels_of(dataset, dataset.cases[0]), expected)
    whole = np.zeros((12, *shape), bool)
    for index, box, inside, _ in dataset.read(dataset.cases[0])[1].regions():
        whole[index - 1][box] = inside
    assert np.array_equal(whole, regions)


def save_nrrd(path, array, names=(), origin=(0, 0, 0)):
    """With four axes, each name has a layer of its own, and with three a value."""
    layered = array.ndim == 4
    header = {
        "space": "left-posterior-superior",
        "space directions": np.vstack([[np.nan] * 3, np.eye(3)])[1 - layered :],
        "kinds": ["list"] * layered + ["domain"] * 3,
        "space origin": np.array(origin, float),
    }
    for at, name in enumerate(names):
        fields = {"Name": name, "LabelValue": 1 if layered else at + 1, "Layer": at * layered}
        header |= {f"Segment{at}_{key}": value for key, value in fields.items()}
    path.parent.mkdir(exist_ok=True)
    nrrd.write(str(path), array.astype(np.uint8), header)
    return path


def test_slicers_layers_and_crops(tmp_path, opened, disc):
    liver, tumour, vein = (disc(at, r, (20, 20, 20)) for at, r in ((10, 8), (10, 2), (7, 4)))
    for name in "ab":
        save_nrrd(tmp_path / f"images/{name}.nrrd", liver + ord(name))
    layers = save_nrrd(
        tmp_path / "masks/a.seg.nrrd", np.stack([liver, tumour, vein]), ["liver", "tumour", "vein"]
    )
    save_nrrd(tmp_path / "masks/b.seg.nrrd", tumour[6:14, 5:14, 7:14], ["tumour", "vein", "liver"], (6, 5, 7))
    classes, found = opened(tmp_path)
    assert classes == ["liver", "tumour", "vein"]
    assert np.array_equal(found, [np.select([tumour, vein, liver], [2, 3, 1]), 2 * tumour])

    guess, truth = pair_of(
        open_predictions(save_nrrd(tmp_path / "p.nrrd", liver), layers, DataOptions(labels="liver")), "a"
    )
    assert np.array_equal(truth.labels, liver)
    assert np.array_equal(guess.labels, liver)


@pytest.mark.parametrize("first", [0, 1])
def test_one_hot_channels_are_classes(put, tmp_path, opened, labels, first):
    volume = np.dstack([labels] * 2)
    put("images/a.nii", shape=volume.shape)
    put("masks/a.nii", (volume[..., None] == np.arange(first, first + 3)).astype(np.uint8))
    classes, found = opened(tmp_path)
    assert classes == [1, 2]
    assert np.array_equal(found[0], volume)


def labelme(*shapes):
    drawn = [{"label": name, "shape_type": kind, "points": points} for name, kind, points in shapes]
    return json.dumps({"shapes": drawn, "imageHeight": 48, "imageWidth": 48})


@pytest.mark.parametrize("layout", [("{}.png", "{}.json"), ("images/{}.png", "annotations/{}.json")])
def test_outlines_keep_touching_objects_apart(put, tmp_path, layout):
    cells = [("cell", "rectangle", [[left, 4], [left + 10, 20]]) for left in (4, 14, 24)]
    others = ("__ignore__", "rectangle", [[4, 30], [20, 40]]), ("mark", "point", [[3, 3]])
    for name, shapes in (("a", (*cells, *others)), ("b", ())):
        put(layout[0].format(name))
        put(layout[1].format(name), labelme(*shapes))
    dataset = open_dataset(tmp_path)
    assert ([item.name for item in dataset.classes], dataset.has_instances) == ([None, "cell"], True)
    assert objects_of(dataset, dataset.cases[0])[10, [9, 19, 29, 40]].tolist() == [1, 2, 3, 0]
    assert labels_of(dataset, dataset.cases[0])[35, 10] == UNLABELLED
    assert dataset.cases[1].class_counts == (48 * 48, 0)
    assert "mark (point) in a" in dataset.notes[-1]


@pytest.mark.parametrize(
    ("picture", "listing"),
    [
        ("{split}/{name}.png", "{split}/_annotations.coco.json"),
        ("{split}2017/{name}.png", "annotations/instances_{split}2017.json"),
    ],
)
def test_coco_files_find_their_pictures_and_state_the_split(put, tmp_path, picture, listing):
    for split, left in (("train", 4), ("test", 20)):
        for name in "ab":
            put(picture.format(split=split, name=name))
        square = [left, 4, left + 10, 4, left + 10, 14, left, 14]
        coco = {
            "images": [
                {"id": at, "file_name": f"{n}.png", "width": 48, "height": 48} for at, n in enumerate("ab")
            ],
            "categories": [{"id": 7, "name": "polyp"}],
            "annotations": [{"id": 1, "image_id": 1, "category_id": 7, "segmentation": [square]}],
        }
        put(listing.format(split=split), json.dumps(coco))
    dataset = open_dataset(tmp_path)
    found = [
        (case.split, case.group, labels_of(dataset, case)[8, [8, 24]].tolist()) for case in dataset.cases
    ]
    assert found == [("test", 0, [0, 0]), ("test", 1, [0, 1]), ("train", 2, [0, 0]), ("train", 3, [1, 0])]


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("images/p{}", "masks/p{}.dcm"),
        ("images/p{}", "masks/RS.1.2.{}.dcm"),
        ("p{}/CT", "p{}/RS.dcm"),
        ("p{}", "p{}/RS.dcm"),
        ("p{}/study/2-CT", "p{}/study/9-RTSTRUCT/1-1.dcm"),
    ],
)
def test_a_series_finds_its_structure_set(tmp_path, opened, image, mask):
    organ = np.zeros((7, 5, 9), np.uint8)
    organ[1:5, 1:4, 2:7] = 1
    for number, name in ((1, "Liver"), (2, "liver_new")):
        uids = {"SeriesInstanceUID": f"2.{number}", "FrameOfReferenceUID": f"3.{number}"}
        scan = read(series(tmp_path / image.format(number), np.arange(9) + number, **uids))
        drawn = np.roll(organ, number, 0)
        MASK_FORMATS["rtstruct"].write(
            tmp_path / mask.format(number), Segmentation.from_labels(scan, classes_named(name), drawn)
        )
    classes, found = opened(tmp_path, labels="liver=liver*")
    assert classes == ["liver"]
    assert np.array_equal(found, [np.roll(organ, number, 0) for number in (1, 2)])


@pytest.mark.parametrize("ending", [".png", ".tif", ".seg.nrrd", ".zip", ".geojson"])
@pytest.mark.parametrize(
    ("classes", "numbered"),
    [
        (classes_named("liver", "<b>tumour</b>"), False),
        ([MaskClass(value=value) for value in (0, 128, 255)], False),
        ([MaskClass(value=value) for value in (255, 0, 128)], False),
        ([MaskClass(value=value) for value in ((0, 0, 0), (0, 255, 0), (255, 0, 0))], False),
        ([MaskClass(value=0), MaskClass(value=255)], True),
    ],
)
def test_what_predict_writes_is_read_back(put, tmp_path, labels, ending, classes, numbered):
    writer = next((each for each in MASK_FORMATS.values() if each.ending == ending), MASK_FORMATS["as-input"])
    images, out, truth = (tmp_path / name for name in ("images", "out", "truth"))
    drawn = {"a": labels, "b": (labels == 1).astype(np.uint8), "c": labels * 0}
    for name, objects in drawn.items():
        scan, found = read(put(f"images/{name}.png")), objects.clip(0, len(classes) - 1)
        writer.write(
            out / f"{name}{ending}",
            Segmentation.from_labels(scan, classes, found, objects if numbered else None),
        )
        MASK_FORMATS["as-input"].write(truth / f"{name}.png", Segmentation.from_labels(scan, classes, found))
    options = DataOptions(background=255 if classes[0].value == 255 else None)
    for _ in range(2):  # files that were copied away have lost their legend
        pairs = open_predictions(out, truth, options, images)
        assert len(pairs.dataset.classes) == len(classes)
        assert all(
            np.array_equal(pair_of(pairs, name)[0].labels, pair_of(pairs, name)[1].labels) for name in drawn
        )
        write_legend(out, classes, numbered)
    dataset = open_masks(images, out)
    assert list(dataset.classes) == classes
    for case, objects in zip(dataset.cases, drawn.values(), strict=True):
        assert np.array_equal(objects_of(dataset, case) if numbered else labels_of(dataset, case), objects)


def test_outlines_on_both_sides_need_their_images(put):
    outlines = put("a.json", labelme(("cell", "rectangle", [[4, 4], [14, 14]])))
    with pytest.raises(InputError, match="--images"):
        open_predictions(outlines, outlines)
    assert pair_of(open_predictions(outlines, outlines, images=put("a.png")), "a")[0].labels.any()


def test_values_beside_predicted_objects_could_be_objects_too(put, objects):
    files = put("p.json", labelme(("cell", "rectangle", [[0, 0], [5, 5]]))), put("a.png", objects(3))
    with pytest.raises(InputError, match="--instances"):
        open_predictions(*files)
    assert np.array_equal(
        pair_of(open_predictions(*files, DataOptions(instances=True)), "a")[1].objects, objects(3)
    )


def test_a_picture_that_was_redrawn_keeps_the_models_class(put, tmp_path, objects):
    scan, drawn = read(put("images/a.png")), objects(3)
    MASK_FORMATS["geojson"].write(
        tmp_path / "masks/a.geojson",
        Segmentation.from_labels(scan, classes_named("cell"), drawn.clip(0, 1), drawn),
    )
    put("images/b.png")
    shape = {"type": "Polygon", "coordinates": [[[4, 4], [9, 4], [9, 9], [4, 9], [4, 4]]]}
    put("masks/b.geojson", json.dumps({"type": "Feature", "geometry": shape, "properties": {}}))
    assert [case.class_counts[1:] for case in open_dataset(tmp_path).cases] == [(108,), (25,)]
