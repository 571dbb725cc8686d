"""Nothing of a segmentation is lost in reading: objects' classes, overlaps, what is unlabelled."""

import json
import shutil

import numpy as np
import pytest
import tifffile
from PIL import Image

from nestseg.datasets import (
    Cases,
    DataOptions,
    companion_paths,
    open_dataset,
    open_masks,
    open_predictions,
    write_legend,
)
from nestseg.errors import InputError
from nestseg.labels import MaskClass, Region, Segmentation
from nestseg.scans import Scan


def first_mask(dataset):
    return dataset.read(dataset.cases[0])[1]


def counted(mask):
    """The objects of each class but the background."""
    return np.bincount([each.class_index for each in mask.regions()], minlength=len(mask.classes))[
        1:
    ].tolist()


def types_of(numbers):
    return np.uint8((numbers > 0) * (numbers % 3 + 1))


@pytest.mark.parametrize(
    ("numbers", "classes"),
    [("masks", "classes"), ("instances", "masks"), ("masks/instances", "masks"), ("instances", "Classes")],
)
def test_objects_are_read_with_their_classes(put, tmp_path, objects, numbers, classes):
    drawn = np.repeat(objects(12)[:, ::8], 8, axis=1) * 5  # they touch, and their numbers have gaps
    types = types_of(drawn)
    types[0, 0] = 1  # a slip of the brush
    for name in "ab":
        put(f"images/{name}.png")
        put(f"{numbers}/{name}.png", drawn)
        put(f"{classes}/{name}.png", types)
    put("dataset.json", json.dumps({"labels": {"background": 0, "other": 1, "immune": 2, "tumour": 3}}))
    dataset = open_dataset(tmp_path)
    mask = first_mask(dataset)
    assert (dataset.has_instances, counted(mask)) == (True, [4, 4, 4])
    assert [item.name for item in dataset.classes[1:]] == ["other", "immune", "tumour"]
    assert np.array_equal(mask.objects, drawn)
    assert np.array_equal(mask.values, types_of(drawn))
    assert counted(first_mask(open_dataset(tmp_path, DataOptions(labels="tumour")))) == [4]
    assert not first_mask(open_dataset(tmp_path, DataOptions(instances=False))).has_objects


def test_an_object_without_a_class_is_unlabelled_and_a_class_without_a_number_is_an_object(
    put, tmp_path, objects
):
    put("images/a.png")
    put("masks/a.png", objects(5))
    put("classes/a.png", types_of(objects(6)) * (objects(6) != 1))
    dataset = open_dataset(tmp_path)
    assert np.array_equal(first_mask(dataset).unlabelled, objects(1) > 0)
    assert counted(first_mask(dataset)) == [2, 1, 2]
    assert any("no class are unlabelled: 1 in a" in note for note in dataset.notes)
    put("images/b.png")
    put("masks/b.png", objects(5))
    with pytest.raises(InputError, match=r"b\.png: has no namesake in classes/"):
        open_dataset(tmp_path)


def test_numbers_beside_masks_of_one_class_wait_for_the_option(folder_of, put, objects):
    folder = folder_of([objects(7) > 0])
    put("instances/0.png", objects(7))
    assert not open_dataset(folder).has_instances
    assert "--instances" in open_dataset(folder).notes[0]
    assert np.array_equal(first_mask(open_dataset(folder, DataOptions(instances=True))).objects, objects(7))


@pytest.mark.parametrize("instances", [None, True])
@pytest.mark.parametrize("are_nuclei_numbered", [True, False])
def test_a_file_of_numbered_objects_for_each_class(put, tmp_path, instances, are_nuclei_numbered):
    cells = np.kron(np.arange(1, 301, dtype=np.uint16).reshape(15, 20) % 292, np.ones((6, 6), np.uint16))
    cells[cells < np.arange(90)[:, None] // 6] = 0  # the numbers that have wrapped round
    nuclei = cells * np.tile(np.pad(np.ones((2, 2), bool), 2), (15, 20))
    put("images/a.png", shape=cells.shape)
    put("masks/a/cell.png", cells)
    put("masks/a/nucleus.png", nuclei if are_nuclei_numbered else nuclei > 0)
    dataset = open_dataset(tmp_path, DataOptions(instances=instances))
    assert [item.name for item in dataset.classes[1:]] == ["cell", "nucleus"]
    assert (dataset.has_instances, counted(first_mask(dataset))) == (True, [291, 291])
    assert dataset.cases[0].class_counts[1:] == (291 * 36, 291 * 4)
    assert dataset.overlaps == {(1, 2): 291 * 4}


@pytest.mark.parametrize("count", [200, 255])
def test_many_classes_of_objects_are_right_or_refused(put, tmp_path, count):
    numbers = np.kron(np.arange(256, dtype=np.uint16).reshape(16, 16), np.ones((3, 3), np.uint16))
    numbers[numbers > count] = 0
    put("images/a.png")
    put("masks/a.png", numbers * 2)
    put("classes/a.png", numbers)
    if count > 254:
        with pytest.raises(InputError, match="255 classes, and the limit is 254"):
            open_dataset(tmp_path)
    else:
        assert np.array_equal(first_mask(open_dataset(tmp_path)).labels, numbers)


@pytest.fixture
def predicted(put, tmp_path, disc):
    """As `predict` writes a disc and its cup, and a vessel that overlaps neither."""
    classes = [MaskClass(value=v, name=n) for v, n in ((0, None), (3, "cup"), (7, "disc"), (9, "vessel"))]
    whole = [disc(radius=5), disc(), disc((4, 4), 3)]
    for name in "ab":
        put(f"images/{name}.png")
        mask = put(f"out/{name}.png", np.select(whole, np.uint8([3, 7, 9]), np.uint8(0)))
        for index in (1, 2):
            put(str(companion_paths(mask, classes).classes[index].relative_to(tmp_path)), whole[index - 1])
    write_legend(tmp_path / "out", classes, False)
    return classes, whole


@pytest.mark.parametrize("has_legend", [True, False])
@pytest.mark.parametrize("is_beside", [True, False])
def test_overlapping_classes_come_back_whole(predicted, tmp_path, has_legend, is_beside):
    (classes, whole), masks = predicted, (tmp_path / "out").rename(tmp_path / "masks")
    if is_beside:
        (masks / "classes").rename(tmp_path / "classes")
    if not has_legend:
        shutil.rmtree(masks / ".nestseg")
    found = open_predictions(masks, tmp_path)
    for mask in (
        first_mask(open_dataset(tmp_path)),
        first_mask(open_masks(tmp_path / "images", masks)),
        *found.read(found.dataset.cases[0])[1:],
    ):
        assert [item.value for item in mask.classes] == [item.value for item in classes]
        assert np.array_equal([mask.mask(index) for index in (1, 2, 3)], whole)


@pytest.mark.parametrize("value", [0, 3])
def test_an_edit_of_the_mask_alone_is_not_dropped(predicted, tmp_path, value):
    edited = np.array(Image.open(tmp_path / "out/b.png"))
    edited[24, 16] = value
    Image.fromarray(edited).save(tmp_path / "out/b.png")
    with pytest.raises(InputError, match=r"b\.png: disagrees with .*classes"):
        open_masks(tmp_path / "images", tmp_path / "out")


def test_a_segmentation_is_a_mask_of_cases(labels):
    grid, box = Scan(labels), (slice(0, 48),) * 2
    classes = [
        MaskClass(value=0),
        MaskClass(value=52, name="organ", code="x"),
        MaskClass(value=60, name="cyst"),
    ]
    given = Segmentation.from_regions(
        grid, classes, [Region(1, box, labels > 0), Region(2, box, labels == 2)]
    )
    dataset = open_dataset(Cases([labels], [given]))
    assert list(dataset.classes) == classes
    assert np.array_equal(first_mask(dataset).mask(1), labels > 0)
    assert open_masks(Cases([labels], [labels * 0]), None).cases[0].class_counts == (48 * 48, 0)


def test_each_frame_of_a_film_is_a_case_to_learn_from(tmp_path, objects):
    numbers = np.stack([np.roll(objects(count), count, 0) for count in (7, 8, 9, 10)])
    for folder, film in (
        ("images", np.random.default_rng(0).random(numbers.shape, np.float32)),
        ("masks", numbers),
    ):
        (tmp_path / folder).mkdir()
        tifffile.imwrite(tmp_path / folder / "a.tif", film, imagej=True, metadata={"axes": "TYX"})
    dataset = open_dataset(tmp_path)
    assert [(case.name, case.group, case.shape) for case in dataset.cases] == [
        (f"a_t{t}", 0, (48, 48)) for t in range(4)
    ]
    assert np.array_equal([dataset.read(case)[1].objects for case in dataset.cases], numbers)
    assert [
        case.shape
        for case in open_masks(tmp_path / "images", tmp_path / "masks", DataOptions(instances=True)).cases
    ] == [(48, 48, 4)]


@pytest.mark.parametrize("has_background", [False, True])
def test_what_a_channel_means_is_decided_for_the_whole_set(put, tmp_path, labels, has_background):
    volumes = [np.dstack([labels] * 2) for _ in range(4)]
    volumes[2] = volumes[2].clip(1)  # here the classes happen to fill the grid
    for name, volume in zip("abcd", volumes, strict=True):
        channels = volume[..., None] == np.arange(not has_background, 3)
        channels[0, 0] &= name != "d"  # and here something is left over, even with a background
        put(f"images/{name}.nii", shape=volume.shape)
        put(f"masks/{name}.nii", channels.astype(np.uint8))
    dataset = open_dataset(tmp_path)
    assert np.array_equal([dataset.read(case)[1].values for case in dataset.cases], volumes)


def test_a_row_of_slight_overlaps_does_not_take_a_layer_for_each(put, tmp_path):
    rows, columns = np.indices((48, 48))
    parts = [(abs(rows - 4 * at - 2) <= 2) & (columns < 20 + at) for at in range(11)]
    put("images/a.png")
    for name, part in zip("abcdefghijk", parts, strict=True):
        put(f"masks/a/bone_{name}.png", part)
    mask = first_mask(open_dataset(tmp_path))
    assert len(mask.layers) == 2
    assert np.array_equal([mask.mask(index) for index in range(1, 12)], parts)
