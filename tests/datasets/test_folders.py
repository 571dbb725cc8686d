import json
import shutil
import sys

import numpy as np
import pytest
from datasets.reading import labels_of, objects_of

from nestseg.datasets import DataOptions, open_dataset, split_cases, survey
from nestseg.errors import InputError
from nestseg.formats import read_mask
from nestseg.labels import UNLABELLED


def names(dataset):
    return [case.name for case in dataset.cases]


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("images/{}.jpg", "masks/{}.png"),
        ("Images/{}.PNG", "LABELS/{}.tif"),
        ("images/{}.png", "masks/{}_segmentation.png"),
        ("train_images/{}.png", "train_masks/mask_{}.png"),
        ("images/{}.jpg", "masks/{}.jpg.png"),
        ("{}.png", "masks/{}.png"),
        ("Original/{}.png", "Ground Truth/{}.png"),
        ("Training_Data/Training_Data/{}.jfif", "Training_GroundTruth/Training_GroundTruth/{}_gt.png"),
        ("images/images/{}.png", "masks/{}.png"),
        ("download1/images/{}.png", "download1/masks/{}.png"),
        *(("{}.png", f"{{}}_{suffix}.png") for suffix in ("mask", "masks", "gt", "seg", "segmentation")),
    ],
)
def test_images_and_masks_are_paired_by_name(put, tmp_path, square, image, mask):
    cases = ["1", "10", "a b.v2", "é"]
    for shift, name in enumerate(cases):
        put(image.format(name))
        put(mask.format(name), np.roll(square, shift, 0))
    dataset = open_dataset(tmp_path)
    assert names(dataset) == cases
    assert len({case.group for case in dataset.cases}) == 4
    for shift, case in enumerate(dataset.cases):
        assert np.array_equal(labels_of(dataset, case), np.roll(square, shift, 0) // 255)


def test_lits_volumes_pair_with_their_segmentations(put, tmp_path, labels):
    for number in (7, 17):
        put(f"volume-{number}.nii", shape=(48, 48, 2))
        put(f"segmentation-{number}.nii", np.dstack([labels] * 2))
    pairs = [(case.name, case.masks[0].name) for case in open_dataset(tmp_path).cases]
    assert pairs == [("volume-17", "segmentation-17.nii"), ("volume-7", "segmentation-7.nii")]


def test_a_folder_per_case_names_the_case(put, tmp_path, labels):
    for case in ("case_00", "case_01"):
        put(f"{case}/imaging.nii.gz", shape=(48, 48, 2))
        put(f"{case}/segmentation.nii.gz", np.dstack([labels] * 2))
    assert names(open_dataset(tmp_path)) == ["case_00", "case_01"]


@pytest.mark.parametrize(
    "described",
    [{"0": "background", "1": "liver", "2": "tumour"}, {"background": 0, "liver": 1, "tumour": 2}],
)
def test_nnunet_folders_give_channels_and_class_names(put, tmp_path, labels, described):
    put("dataset.json", json.dumps({"labels": described}))
    put("imagesTs/la_9_0000.nii.gz", shape=(48, 48, 2))
    for case in ("la_1", "la_2"):
        put(f"labelsTr/{case}.nii.gz", np.dstack([labels] * 2))
        for channel in range(2):
            put(f"imagesTr/{case}_000{channel}.nii.gz", shape=(48, 48, 2))
    dataset = open_dataset(tmp_path)
    assert names(dataset) == ["la_1", "la_2"]
    assert [item.name for item in dataset.classes] == ["background", "liver", "tumour"]
    assert dataset.channels == 2
    assert dataset.read(dataset.cases[0])[0].array.shape == (48, 48, 2, 2)
    assert open_dataset(tmp_path, DataOptions(labels="Tumour")).classes[1].value == 2

    (tmp_path / "imagesTr/la_2_0001.nii.gz").unlink()
    with pytest.raises(InputError, match=r"la_2_0000.*2 channels"):
        open_dataset(tmp_path)


def test_the_isic_download_is_read_without_its_extras(put, tmp_path, square):
    put("ISIC-2017_Training_Data/ISIC-2017_Training_Data_metadata.csv", "image_id,age\nISIC_0000001,50\n")
    for case in ("ISIC_0000001", "ISIC_0000002"):
        put(f"ISIC-2017_Training_Data/{case}.jpg")
        put(f"ISIC-2017_Training_Data/{case}_superpixels.png")
        put(f"ISIC-2017_Training_Part1_GroundTruth/{case}_segmentation.png", square)
        put(f"ISIC-2017_Training_Part2_GroundTruth/{case}_features.json", "{}")
    assert names(open_dataset(tmp_path)) == ["ISIC_0000001", "ISIC_0000002"]


def test_a_file_per_object_is_one_class_with_instances(put, tmp_path, objects):
    for case, count in (("ab12", 3), ("cd34", 1)):
        put(f"{case}/images/{case}.png")
        for number in range(1, count + 1):
            put(f"{case}/masks/f{count}{number}e.png", (objects(count) == number).astype(np.uint8) * 255)
    dataset = open_dataset(tmp_path)
    assert [item.value for item in dataset.classes] == [0, 255]
    assert dataset.has_instances
    assert open_dataset(tmp_path, DataOptions(instances=False)).classes == dataset.classes
    assert np.array_equal(objects_of(dataset, dataset.cases[0]), objects(3))


def test_of_overlapping_structures_the_smaller_wins_unless_it_is_unwanted(put, tmp_path, labels):
    for case in "ab":
        put(f"images/{case}.png")
        put(f"masks/{case}/organ.png", labels > 0)
        put(f"masks/{case}/lesion.png", labels == 2)
    dataset = open_dataset(tmp_path)
    assert [item.name for item in dataset.classes[1:]] == ["lesion", "organ"]
    assert np.array_equal(labels_of(dataset, dataset.cases[0]), np.array([0, 2, 1])[labels])
    organ = open_dataset(tmp_path, DataOptions(labels="organ"))
    assert np.array_equal(labels_of(organ, organ.cases[0]), labels > 0)


def test_clutter_is_ignored(folder_of, put, square):
    folder = folder_of([square] * 2)
    for side in (".", "images", "masks", "__MACOSX/images"):
        for clutter in (".DS_Store", "._0.png", "Thumbs.db", "README", "notes.csv"):
            put(f"{side}/{clutter}", "clutter")
    put("images/@eaDir/0.png/SYNOPHOTO_THUMB_M.jpg")
    assert names(open_dataset(folder)) == ["0", "1"]


def test_every_problem_is_listed_at_once(folder_of, put, square):
    folder = folder_of([square] * 4, ["good", "twice", "cut", "small"], under="data")
    put("data/images/alone.png")
    put("data/masks/twice_mask.png", square)
    put("data/masks/small.png", square[:40])
    for side in ("images", "masks"):
        cut = folder / side / "cut.png"
        cut.write_bytes(cut.read_bytes()[:60])
    with pytest.raises(InputError) as refusal:
        open_dataset(folder)
    subjects = [problem.split(": ")[0] for problem in refusal.value.problems]
    faulty = ["images/twice", "images/alone", "images/cut", "masks/cut", "masks/small"]
    assert subjects == [str(folder / f"{name}.png") for name in faulty]
    assert names(survey(folder)) == ["good"]


def test_pictures_and_volumes_are_not_mixed(folder_of, square):
    folder_of([square] * 2)
    with pytest.raises(InputError, match=r"v\.nii: is a volume"):
        open_dataset(folder_of([np.dstack([square] * 2)], ["v"], ".nii"))


@pytest.mark.parametrize("layout", ["{split}/{side}", "{side}/{split}"])
def test_subfolders_state_a_split(put, tmp_path, square, layout):
    for split in ("train", "val", "test"):
        put(layout.format(split=split, side="images") + "/1.png")
        put(layout.format(split=split, side="masks") + "/1.png", square)
    sides = split_cases(open_dataset(tmp_path), seed=0)
    assert [[case.name for case in side] for side in sides] == [["train_1"], ["val_1"], ["test_1"]]


@pytest.mark.parametrize(
    "text",
    [
        "image,mask,patient\np1/ct.png,p1/o.png,A\np2/ct.png,p2/o.png,a\n",
        "\ufeffImage ; Mask ; Patient ID\r\np1\\ct.png;p1\\o.png;A\r\n;;\r\n p2\\ct.png ;p2\\o.png;A \r\n",
        "Image file name,Segmentation,Label,Subject No.\np1/ct.png,p1/o.png,1,3\np2/ct.png,p2/o.png,0,3\n",
        "My study\n\nnotes\timage_path\tmask_path\tpatient\n"
        '"x\ny"\tp1/ct.png\tp1/o.png\t7\n\tp2/ct.png\tp2/o.png\t7',
    ],
)
def test_a_csv_list_states_any_layout(put, tmp_path, square, text):
    for patient in ("p1", "p2"):
        put(f"{patient}/ct.png")
        put(f"{patient}/o.png", square)
    for path in (put("cases.csv", text), tmp_path):
        assert [(case.name, case.group) for case in open_dataset(path).cases] == [("p1_ct", 0), ("p2_ct", 0)]


def test_a_list_finds_accents_and_patient_numbers_however_they_are_spelled(folder_of, put, square):
    folder_of([square] * 2, ["a", "\u00e9"])
    text = "image,mask,patient\nimages/a.png,masks/a.png,12\nimages/e\u0301.png,masks/e\u0301.png,12.0"
    assert [case.patient for case in open_dataset(put("cases.csv", text)).cases] == ["12", "12"]


def test_faulty_rows_are_refused_by_line(folder_of, put, square):
    folder_of([square] * 2)
    rows = [
        "image,mask,split",
        "images/0.png,,train",
        "images/9.png,masks/1.png,",
        "images/1.png,masks/1.png,x",
    ]
    with pytest.raises(
        InputError, match=r"line 2: names no mask.*\n.*line 3.*exist.*\n.*line 4.*unknown split"
    ):
        open_dataset(put("cases.csv", "\n".join(rows)))


@pytest.mark.parametrize(
    ("layout", "cases", "classes"),
    [("dca1-flat", 6, [255]), ("ircad", 1, [1, 2]), ("jpeg-masks", 8, [255]), ("kaggle-nuclei", 10, [255])],
)
def test_published_layouts_pass_inspect(cli, real_data, layout, cases, classes):
    outcome = cli("inspect", real_data / "layouts" / layout, "--json")
    report = json.loads(outcome.out)
    assert (outcome.status, report["cases"], report["classes"], report["problems"]) == (0, cases, classes, [])


def test_dicom_series_take_seg_or_nrrd_labels_and_keep_their_patient_private(real_data, tmp_path):
    source, data = real_data / "formats/dcmqi", tmp_path / "data"
    (data / "masks").mkdir(parents=True)
    for case, mask in (("a", source / "liver.dcm"), ("b", source / "liver_seg.nrrd")):
        shutil.copytree(source / "ct-3slice", data / "images" / case)
        shutil.copy(mask, data / "masks" / f"{case}{mask.suffix}")
    dataset = open_dataset(data)
    seg, nrrd = (labels_of(dataset, case) for case in dataset.cases)
    assert seg.any()
    assert np.array_equal(seg, nrrd)
    assert [case.patient for case in dataset.cases] == ["patient 1"] * 2
    digest = read_mask(source / "ct-3slice").patient
    assert digest not in repr(dataset.cases)


def test_a_lone_mask_in_a_folder_keeps_its_classes(put, tmp_path, labels):
    for case in "ab":
        put(f"images/{case}.png")
        put(f"masks/{case}/export.png", labels)
    dataset = open_dataset(tmp_path)
    assert np.array_equal(labels_of(dataset, dataset.cases[0]), labels)


def test_a_scan_beside_its_structures_is_named_for_its_folder(put, tmp_path, labels):
    for case in ("s01", "s02"):
        put(f"{case}/ct.nii.gz", shape=(48, 48, 2))
        for value, name in enumerate(("liver", "spleen"), 1):
            put(f"{case}/segmentations/{name}.nii.gz", np.dstack([labels == value] * 2).astype(np.uint8))
    dataset = open_dataset(tmp_path)
    assert names(dataset) == ["s01", "s02"]
    assert [item.name for item in dataset.classes[1:]] == ["liver", "spleen"]


def test_a_gap_in_the_channels_is_refused(put, tmp_path, square):
    put("imagesTr/a_0000.png")
    put("imagesTr/a_0002.png")
    put("labelsTr/a.png", square)
    with pytest.raises(InputError, match="lacks the channel a_0001"):
        open_dataset(tmp_path)


def test_nnunets_ignore_label_is_never_learned_as_a_class(folder_of, put, labels):
    description = put("dataset.json", json.dumps({"labels": {"background": 0, "liver": 1, "ignore": 2}}))
    folder_of([labels])
    dataset = open_dataset(description)
    assert [item.name for item in dataset.classes[1:]] == ["liver"]
    assert np.array_equal(labels_of(dataset, dataset.cases[0]), np.array([0, 1, UNLABELLED])[labels])


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no such names")
def test_a_name_that_a_run_could_not_record_is_refused(folder_of, square):
    with pytest.raises(InputError, match=r"not UTF-8\. Rename"):
        open_dataset(folder_of([square], ["caf\udce9"]))


def test_predictions_are_not_taken_for_the_images_beside_them(put, tmp_path, square):
    for name in "ab":
        for place in ("masks", "predicted"):
            put(f"{place}/{name}.png", square)
        put(f"{name}.png")
    assert {case.images[0].parent for case in open_dataset(tmp_path).cases} == {tmp_path}


def test_nothing_in_a_list_is_passed_over_in_silence(folder_of, put, square):
    folder = folder_of([square] * 2)
    put("cases.csv", "image,mask,patient\n0.png,0.png,A\n1.png,1.png,A")
    assert "cases.csv is not used" in open_dataset(folder).notes[0]
    put("cases.csv", "image,mask,animal\nimages/0.png,masks/0.png,A")
    assert "Not used: animal" in open_dataset(folder).notes[0]
    put("cases.csv", "image,image,mask\nimages/0.png,images/1.png,masks/0.png")
    with pytest.raises(InputError, match="two columns named image"):
        open_dataset(folder)


def test_a_column_that_names_only_the_test_cases_is_not_passed_over(folder_of, put, square):
    folder_of([square] * 3)
    rows = [f"images/{at}.png,masks/{at}.png,{arm}" for at, arm in enumerate(["own", "own", "test"])]
    with pytest.raises(InputError, match="unknown split 'own'"):
        open_dataset(put("cases.csv", "\n".join(["image,mask,arm", *rows])))


def test_images_that_share_a_mask_are_one_patient(folder_of, put, square):
    folder_of([square] * 2)
    text = "image,mask\nimages/0.png,masks/0.png\nimages/1.png,masks/0.png"
    assert [case.group for case in open_dataset(put("cases.csv", text)).cases] == [0, 0]


@pytest.mark.parametrize("blank", ["", "n/a", "NaN", "#REF!"])
def test_a_row_without_its_patient_is_refused(folder_of, put, square, blank):
    folder_of([square] * 2)
    text = f"image,mask,patient\nimages/0.png,masks/0.png,A\nimages/1.png,masks/1.png,{blank}"
    with pytest.raises(InputError, match="line 3: names no patient"):
        open_dataset(put("cases.csv", text))
