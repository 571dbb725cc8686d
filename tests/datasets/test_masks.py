import nibabel
import numpy as np
import pytest
from datasets.reading import labels_of, objects_of
from PIL import ExifTags, Image, ImageFilter

from nestseg.datasets import DataOptions, open_dataset
from nestseg.errors import InputError

COLOURS = np.array([(0, 0, 0), (0, 255, 0), (255, 0, 0)], np.uint8)


def values(dataset):
    return [item.value for item in dataset.classes]


def loaded(dataset, at=0):
    return labels_of(dataset, dataset.cases[at])


def with_palette(indices, colours):
    picture = Image.fromarray(indices.astype(np.uint8))
    picture.putpalette(colours.tobytes())
    return picture


@pytest.mark.parametrize(
    ("spelling", "ending"),
    [
        (np.uint8([0, 1, 2]), ".png"),
        (np.uint8([0, 128, 255]), ".png"),
        (np.uint16([0, 300, 65535]), ".png"),
        (np.float32([0, 1, 2]), ".tif"),
        (COLOURS, ".png"),
        (np.uint8([(255, 255, 255), (0, 0, 200), (200, 0, 0)]), ".bmp"),
    ],
)
def test_every_spelling_gives_the_same_classes_in_the_users_values(folder_of, labels, spelling, ending):
    dataset = open_dataset(folder_of([spelling[labels], spelling[labels * 0]], ending=ending))
    assert np.array_equal(values(dataset), spelling)
    assert np.array_equal(loaded(dataset), labels)
    assert dataset.cases[0].class_counts == tuple(np.bincount(labels.ravel()))
    assert not loaded(dataset, 1).any()  # an empty mask is a negative


def test_binary_masks_may_be_spelled_differently_within_one_folder(folder_of, square):
    masks = [square, square // 255, square > 0, np.dstack([square] * 3), square * np.uint16(257)]
    masks.append(square.clip(0, 254))
    dataset = open_dataset(folder_of(masks))
    assert values(dataset) == [0, 255]
    assert all(np.array_equal(loaded(dataset, at), square // 255) for at in range(6))


def test_palette_masks_keep_their_indices_and_colours(folder_of, labels):
    dataset = open_dataset(folder_of([with_palette(labels, COLOURS)]))
    assert [(item.value, item.colour) for item in dataset.classes[1:]] == [(1, (0, 255, 0)), (2, (255, 0, 0))]


def test_palettes_in_different_orders_are_matched_by_colour(folder_of, labels):
    masks = [with_palette(labels, COLOURS), with_palette(2 - labels, COLOURS[::-1])]
    dataset = open_dataset(folder_of(masks))
    assert all(np.array_equal(loaded(dataset, at), labels) for at in range(2))


@pytest.mark.parametrize("spelling", [np.uint8([0, 255, 255]), np.uint8([0, 128, 255]), COLOURS])
def test_jpeg_ringing_adds_no_classes(folder_of, labels, spelling):
    dataset = open_dataset(folder_of([spelling[labels]], ending=".jpg"))
    assert np.array_equal(values(dataset), np.unique(spelling, axis=0))
    assert (loaded(dataset) != np.minimum(labels, len(dataset.classes) - 1)).mean() < 0.02
    assert "stray values" in dataset.notes[0]


@pytest.mark.parametrize(
    "soften",
    [
        lambda mask: mask.filter(ImageFilter.GaussianBlur(1.5)),
        lambda mask: mask.filter(ImageFilter.BoxBlur(1)),
        lambda mask: mask.resize((24, 24), Image.Resampling.BOX),
        lambda mask: mask.resize((96, 96), Image.Resampling.BILINEAR),
        lambda mask: mask.resize((70, 70), Image.Resampling.LANCZOS),
    ],
)
def test_soft_edges_add_no_classes(folder_of, square, soften):
    mask = np.array(soften(Image.fromarray(square)))
    dataset = open_dataset(folder_of([mask]))
    assert values(dataset) == [0, 255]
    assert np.array_equal(loaded(dataset), mask > 127)


def test_stray_greys_go_to_the_nearer_class(folder_of, square):
    square[0, :5], square[10, 10:13] = (1, 1, 2, 66, 9), (254, 227, 130)
    dataset = open_dataset(folder_of([square]))
    assert values(dataset) == [0, 255]
    assert np.array_equal(loaded(dataset), square > 127)


def test_thin_and_tiny_classes_are_not_blemishes(folder_of, square, labels):
    square[40, 5:30] = 128
    assert values(open_dataset(folder_of([square]))) == [0, 128, 255]
    labels[0, 0] = 3
    assert values(open_dataset(folder_of([labels]))) == [0, 1, 2, 3]


def test_numbered_objects_are_one_class(folder_of, objects):
    dataset = open_dataset(folder_of([objects(count) for count in (12, 7, 30)]))
    assert (values(dataset), dataset.has_instances) == ([0, 1], True)
    assert np.array_equal(loaded(dataset), objects(12) > 0)
    assert np.array_equal(objects_of(dataset, dataset.cases[0]), objects(12))


def test_objects_that_could_be_classes_need_the_option(folder_of, objects):
    folder = folder_of([objects(9)] * 3)
    with pytest.raises(InputError, match=r"--instances.*--no-instances"):
        open_dataset(folder)
    assert len(open_dataset(folder, DataOptions(instances=True)).classes) == 2
    assert len(open_dataset(folder, DataOptions(instances=False)).classes) == 10


@pytest.mark.parametrize("ink", [1, 255])
def test_the_objects_of_a_binary_mask_are_its_regions(folder_of, objects, ink):
    dataset = open_dataset(folder_of([(objects(3) > 0) * np.uint8(ink)]), DataOptions(instances=True))
    assert values(dataset) == [0, ink]
    assert np.array_equal(objects_of(dataset, dataset.cases[0]), objects(3))


def test_the_instances_folder_is_used_when_asked_for_or_alone(folder_of, put, objects):
    folder = folder_of([objects(2) > 0])
    put("instances/0.png", objects(2))
    assert not open_dataset(folder).has_instances
    assert open_dataset(folder, DataOptions(instances=True)).cases[0].masks[0].parent.name == "instances"
    (folder / "masks").rename(folder / "old")
    assert open_dataset(folder).has_instances


@pytest.mark.parametrize(
    ("wanted", "classes", "table"),
    [("2", [0, 2], [0, 0, 1]), ("1+2", [0, 1], [0, 1, 1]), ("1, 2", [0, 1, 2], [0, 1, 2])],
)
def test_one_option_keeps_or_merges_labels(folder_of, labels, wanted, classes, table):
    dataset = open_dataset(folder_of([labels]), DataOptions(labels=wanted))
    assert values(dataset) == classes
    assert np.array_equal(loaded(dataset), np.array(table)[labels])


@pytest.mark.parametrize(
    ("spoil", "options", "cause"),
    [
        (lambda labels: labels * 0, {}, "every mask is empty"),
        (lambda labels: labels / np.float32(3), {}, "not whole numbers"),
        (lambda labels: labels - np.float32(1), {}, "negative label"),
        (lambda _: np.random.default_rng(0).integers(0, 255, (48, 48), np.uint8), {}, "swapped"),
        (lambda labels: labels, {"labels": "3"}, "no foreground label 3. Choose from 1, 2"),
        (lambda labels: np.arange(48 * 48, dtype=np.uint16).reshape(48, 48), {}, "the limit is 254"),
    ],
)
def test_unusable_masks_are_refused(folder_of, labels, spoil, options, cause):
    with pytest.raises(InputError, match=cause):
        open_dataset(folder_of([spoil(labels)], ending=".tif"), DataOptions(**options))


def test_label_volumes_are_aligned_in_patient_space_unless_shifted(put, tmp_path, labels):
    volume = np.dstack([labels, labels * 0, labels * 0])
    affine = np.diag([1.0, 2, 3, 1])
    put("images/a.nii", shape=volume.shape, affine=affine)
    put("masks/a.nii", volume.transpose(2, 0, 1), affine[:, [2, 0, 1, 3]] + np.diag([1e-5, 0, 0, 0]))
    assert np.array_equal(loaded(open_dataset(tmp_path)), volume)
    put("masks/a.nii", volume, affine + np.eye(4, k=3) * 4)
    with pytest.raises(InputError, match="shifted"):
        open_dataset(tmp_path)


@pytest.mark.parametrize(
    "spelling",
    [np.uint8([0, 128, 255]), np.uint8([(0, 0, 0), (255, 0, 0), (0, 0, 255)]), np.uint8([0, 50, 50])],
)
def test_smoothing_neither_adds_a_class_nor_loses_a_small_one(folder_of, spelling):
    distance = np.hypot(*np.mgrid[-120:136, -120:136])
    large = Image.fromarray(spelling[(distance < 80).astype(int) + (distance < 24)])
    dataset = open_dataset(folder_of([large.resize((64, 64), Image.Resampling.LANCZOS)]))
    assert np.array_equal(values(dataset), np.unique(spelling, axis=0))


def test_soft_edges_in_16_bits_add_no_classes(folder_of, square):
    soft = np.array(Image.fromarray(square).filter(ImageFilter.GaussianBlur(1.5)))
    dataset = open_dataset(folder_of([soft * np.uint16(257)]))
    assert values(dataset) == [0, 65535]
    assert np.array_equal(loaded(dataset), soft > 127)


def test_a_tiny_object_is_kept_among_masks_of_mixed_spelling(folder_of, square):
    tiny = np.pad(np.ones((2, 2), np.uint8), 23)
    assert np.array_equal(loaded(open_dataset(folder_of([tiny, square // 255, square]))), tiny)


def test_a_mask_lies_on_its_photograph_as_viewers_show_it(put, tmp_path, square):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    put("images/a.jpg", np.rot90(square[:40]), exif=exif, quality=100)
    put("masks/a.png", square[:40])
    dataset = open_dataset(tmp_path)
    image, mask = dataset.read(dataset.cases[0])[0], labels_of(dataset, dataset.cases[0])
    assert np.array_equal(image.array > 127, mask)


def test_real_instance_masks_are_one_class(real_data, tmp_path):
    for mask in sorted((real_data / "nuclei/train/instances").iterdir())[:12]:
        for side, source in (("masks", mask), ("images", mask.parents[1] / "images" / mask.name)):
            (tmp_path / side).mkdir(exist_ok=True)
            (tmp_path / side / mask.name).symlink_to(source)
    dataset = open_dataset(tmp_path)
    assert (values(dataset), dataset.has_instances) == ([0, 1], True)


def test_the_same_slip_in_many_masks_is_no_class(folder_of, square):
    square[40:43, 5:8] = 128
    assert values(open_dataset(folder_of([square] * 4))) == [0, 255]


def test_labels_that_nibabel_has_scaled_are_whole(put, tmp_path, labels):
    volume = np.dstack([labels] * 2)
    put("a.nii", shape=volume.shape)
    nibabel.save(nibabel.Nifti1Image(volume.astype(float), np.eye(4), dtype=np.uint8), tmp_path / "a_gt.nii")
    assert np.array_equal(loaded(open_dataset(tmp_path)), volume)


def test_a_grey_rim_is_a_soft_edge_unless_it_is_wider_or_asked_for(folder_of, square):
    def rimmed(width):
        rim = np.array(Image.fromarray(square).filter(ImageFilter.MaxFilter(2 * width + 1)))
        return folder_of([np.maximum(square, rim // 2)])

    assert values(open_dataset(rimmed(1))) == [0, 255]
    assert values(open_dataset(rimmed(1), DataOptions(labels="127,255"))) == [0, 127, 255]
    assert values(open_dataset(rimmed(2))) == [0, 127, 255]


def test_a_class_at_the_start_of_a_palette_is_kept(folder_of, labels):
    dataset = open_dataset(folder_of([with_palette(2 - labels, COLOURS[::-1])]))
    assert np.array_equal(loaded(dataset), labels)
