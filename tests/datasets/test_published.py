"""Sets as their publishers lay them out, and images and masks that are given apart."""

import numpy as np
import pytest
from datasets.reading import pair_of

from nestseg.datasets import DataOptions, open_dataset, open_masks, open_predictions
from nestseg.errors import InputError

SEQUENCES = ("flair", "t1", "t1ce", "t2")


@pytest.mark.parametrize(("images", "masks"), [("data", "data"), ("data/images", "data/masks")])
def test_a_second_lesion_is_united_with_the_first(put, tmp_path, opened, disc, images, masks):
    first, second = disc((15, 15), 8), disc((35, 35), 6)
    for name in ("benign (1)", "benign (2)"):
        put(f"{images}/{name}.png")
        put(f"{masks}/{name}_mask.png", first * np.uint8(255))
        put(f"out/{name}.png", first | second)
    put(f"{masks}/benign (1)_mask_1.png", second)
    classes, found = opened(tmp_path / "data")
    assert classes == [255]
    assert np.array_equal(found, [first | second, first])
    guess, truth = pair_of(open_predictions(tmp_path / "out", tmp_path / masks), "benign (1)")
    assert np.array_equal(guess.labels, truth.labels)


@pytest.mark.parametrize("versions", [("mask", "mask_2"), ("anna", "bob")])
def test_two_peoples_outlines_are_not_united(put, tmp_path, disc, versions):
    put("images/a.png")
    for version, radius in zip(versions, (10, 11), strict=True):
        put(f"masks/a_{version}.png", disc(radius=radius))
    with pytest.raises(InputError, match="more than one mask"):
        open_dataset(tmp_path)


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("S_{0}/S_{0}_{1}.nii", "S_{0}/S_{0}_seg.nii"),
        ("S_{0}/{1}.nii", "S_{0}/seg.nii"),
        ("images/S_{0}-{1}.nii", "labels/S_{0}.nii"),
    ],
)
def test_named_sequences_are_channels(put, tmp_path, labels, image, mask):
    for case in (1, 2):
        put(mask.format(case), np.dstack([labels] * 2))
        for at, name in enumerate(SEQUENCES):
            last = put(image.format(case, name), np.full((48, 48, 2), 10 * case + at, np.uint8))
    dataset = open_dataset(tmp_path)
    assert [case.name for case in dataset.cases] == ["S_1", "S_2"]
    assert dataset.read(dataset.cases[1])[0].array[0, 0, 0].tolist() == [20, 21, 22, 23]
    chosen = open_dataset(tmp_path, DataOptions(channels="t2,t1"))
    assert chosen.read(chosen.cases[0])[0].array[0, 0, 0].tolist() == [13, 11]

    last.rename(tmp_path / image.format(2, "adc"))
    with pytest.raises(InputError, match="has the channels"):
        open_dataset(tmp_path)


@pytest.mark.parametrize(("cine", "frame"), [("4d", (48, 48, 2)), ("sequence", (48, 48))])
def test_a_cine_beside_its_labelled_frames_is_passed_over(put, tmp_path, labels, cine, frame):
    for patient in ("patient1", "patient2"):
        put(f"{patient}/{patient}_{cine}.nii", shape=(*frame, 20))
        for phase in ("ED", "ES"):
            put(f"{patient}/{patient}_{phase}.nii", shape=frame)
            put(f"{patient}/{patient}_{phase}_gt.nii", np.dstack([labels] * 2) if frame[2:] else labels)
    dataset = open_dataset(tmp_path)
    assert [case.group for case in dataset.cases] == [0, 0, 1, 1]
    assert "Cines" in dataset.notes[0]
    put("patient1/patient1_mid.nii", shape=frame)
    with pytest.raises(InputError, match=r"patient1_mid\.nii: has no mask"):
        open_dataset(tmp_path)


@pytest.mark.parametrize("masks", ["Ground", "Contours"])
def test_masks_in_a_folder_of_another_name_keep_their_patients(put, tmp_path, square, masks):
    for patient in (1, 2):
        for name in (f"T1/{{}}/{patient}a", f"T2/{{}}/{patient}b"):
            put(f"{patient}/{name.format('Slices')}.png")
            put(f"{patient}/{name.format(masks)}.png", square // 4)
    dataset = open_dataset(tmp_path)
    assert ([case.patient for case in dataset.cases], dataset.classes[1].value) == (["1", "1", "2", "2"], 63)


def test_predictions_are_not_taken_for_labels(put, tmp_path, square):
    put("images/a.png")
    put("predicted/a.png", square)
    with pytest.raises(InputError, match="holds no images with masks"):
        open_dataset(tmp_path)


def test_arrays_and_ome_endings_pair(put, tmp_path, opened, labels):
    put("images/a.ome.tif")
    (tmp_path / "masks").mkdir()
    np.save(tmp_path / "masks/a.npy", labels.astype(np.uint16))
    assert np.array_equal(opened(tmp_path)[1][0], labels)


def test_channels_are_chosen_and_a_pixel_size_is_stated(folder_of, put, square):
    folder, image = folder_of([square]), np.dstack([square, square // 2, square // 3])
    put("images/0.png", image)
    dataset = open_dataset(folder, DataOptions(channels="2", pixel_size="0.5um"))
    assert (dataset.channels, dataset.cases[0].spacing) == (1, (0.0005, 0.0005))
    assert np.array_equal(dataset.read(dataset.cases[0])[0].array, image[..., 1])


def test_masks_that_are_given_apart_may_be_empty_and_of_any_kind(put, tmp_path, square):
    put("scans/a.png")
    put("scans/p1/ct.nii", shape=(48, 48, 2))
    put("scans/drawn/a_mask.png", square * 0)
    put("scans/drawn/overlays/a.png")
    arguments = tmp_path / "scans", tmp_path / "scans/drawn"
    with pytest.raises(InputError, match=r"ct\.nii: has no mask"):
        open_masks(*arguments)
    assert [case.name for case in open_masks(*arguments, every_image=False).cases] == ["a"]
    put("scans/drawn/p1.nii", np.dstack([square * 0] * 2))
    assert [case.class_counts for case in open_masks(*arguments).cases] == [(48 * 48, 0), (2 * 48 * 48, 0)]


@pytest.mark.parametrize(
    ("images", "masks", "names"),
    [
        ("rtstruct/CT/image", "rtstruct/CT/mask", ["GTV_Mass_CT"]),
        ("labelme/data_annotated", "coco-polygons/annotations.json", ["bottle", "bus", "car"]),
        ("labelme/data_annotated", "labelme/data_annotated", ["bottle", "bus", "car"]),
    ],
)
def test_public_outlines_open_beside_their_images(real_data, images, masks, names):
    dataset = open_masks(real_data / "formats" / images, real_data / "formats" / masks)
    drawn = [
        item.name for at, item in enumerate(dataset.classes) if any(c.class_counts[at] for c in dataset.cases)
    ]
    assert drawn[1:4] == names


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("sub-{0}/anat/sub-{0}_T1w.png", "derivatives/labels/sub-{0}/anat/sub-{0}_T1w_seg.png"),
        ("volume_pt{0}/volume-{0}.png", "segmentations/segmentation-{0}.png"),
        ("Image_0{0}L.jpg", "Image_0{0}L_1stHO.png"),
        ("BraTS-{0}/t1.png", "BraTS-{0}/seg.png"),
    ],
)
def test_masks_are_found_by_their_names_wherever_they_lie(put, tmp_path, opened, square, image, mask):
    masks = [np.roll(square, case, 0) for case in range(3)]
    for case, drawn in enumerate(masks):
        put(image.format(case))
        put(mask.format(case), drawn)
    assert np.array_equal(opened(tmp_path)[1] * 255, masks)
    assert {case.split for case in open_dataset(tmp_path).cases} == {None}


def test_structures_beside_their_image(put, tmp_path, opened, labels):
    for case in ("c1", "c2"):
        put(f"{case}/image.png")
        put(f"{case}/mask_liver.png", labels > 0)
        put(f"{case}/mask_tumour.png", labels == 2)
    classes, found = opened(tmp_path)
    assert classes == ["liver", "tumour"]
    assert (found == labels).all()


def test_mirrored_subfolders_hold_cases_and_not_structures(put, tmp_path, labels):
    for name, value in (("a", 1), ("b", 2)):
        put(f"images/day1/{name}.png")
        put(f"masks/day1/{name}.png", labels == value)
    dataset = open_masks(tmp_path / "images", tmp_path / "masks")
    assert [(case.name, case.class_counts[1:]) for case in dataset.cases] == [
        ("day1_a", (460,)),
        ("day1_b", (238,)),
    ]


def test_a_folder_for_each_structure(put, tmp_path, opened, labels):
    for case in "ab":
        put(f"images/{case}.png")
        put(f"masks/disc/{case}_OD.png", labels == 1)
    put("masks/exudate/a_EX.png", labels == 2)
    with pytest.raises(InputError, match="exudate in b"):
        opened(tmp_path)
    classes, found = opened(tmp_path, background="missing")
    assert classes == ["disc", "exudate"]
    assert np.array_equal(found, [labels, labels == 1])
