from contextlib import nullcontext

import pytest
from PIL import Image

from nestseg.datasets import DataOptions, open_dataset, refuse_leaks, split_cases
from nestseg.errors import InputError


def groups(dataset):
    return [case.group for case in dataset.cases]


@pytest.mark.parametrize(
    ("names", "pattern", "expected"),
    [
        (["case12_slice034", "case12_slice035", "case13_slice034"], None, [0, 0, 1]),
        (["vol3_z017", "vol3_z018", "vol4_z017"], None, [0, 0, 1]),
        (["patient01_ED", "patient01_ES", "patient02_ED"], None, [0, 0, 1]),
        (["ISIC_0000123", "ISIC_0000124", "img_001", "img_002"], None, [0, 1, 2, 3]),
        (["volume-1_10", "volume-1_11", "volume-2_10"], None, [0, 0, 1]),
        (["p1_10", "p1_11", "p2_10", "p2_11", "p3_10"], None, [0, 0, 1, 1, 2]),
        (["study2024_1", "study2024_2", "study2024_3"], None, [0, 1, 2]),
        (["ED_patient01", "ED_patient02", "ES_patient01"], None, [0, 1, 0]),
        (["T1_case1", "T1_case2", "T2_case1"], None, [0, 1, 0]),
        (["mouse1_vol1", "mouse2_vol1", "mouse3_vol1"], None, [0, 1, 2]),
        (["L_p01", "L_p02", "R_p01", "R_p02"], None, [0, 1, 0, 1]),
        (["01L", "01R", "02L", "02R"], None, [0, 0, 1, 1]),
        (["benign (1)", "benign (2)", "normal (1)", "normal (2)"], None, [0, 1, 2, 3]),
        (["a-1", "a-2", "b-1"], "^(.)-", [0, 0, 1]),
    ],
)
def test_names_tie_cases_together(folder_of, square, names, pattern, expected):
    assert (
        groups(open_dataset(folder_of([square] * len(names), names), DataOptions(group=pattern))) == expected
    )


def test_a_copy_in_another_format_is_the_same_image(folder_of, put, square):
    folder = folder_of([square] * 2)
    put("images/copy.bmp", Image.open(folder / "images/0.png").convert("RGB"))
    put("masks/copy.png", square)
    assert groups(open_dataset(folder)) == [0, 1, 0]


def test_blank_slices_do_not_tie_volumes_together(folder_of, put, square):
    folder = folder_of([square] * 2)
    for name in "01":
        put(f"images/{name}.png", square * 0)
    assert groups(open_dataset(folder)) == [0, 1]


def test_splits_are_seeded_keep_patients_whole_and_show_rare_classes(folder_of, labels):
    names = [f"case{patient:02}_slice{level}" for patient in range(12) for level in range(2)]
    dataset = open_dataset(folder_of([labels.clip(0, 2 if at < 4 else 1) for at in range(24)], names))
    splits = [split_cases(dataset, seed=seed, share=1 / 6) for seed in range(20)]
    assert splits[3] == split_cases(dataset, seed=3, share=1 / 6)
    assert len(set(splits)) > 5
    for train, validation, _ in splits:
        assert {case.group for case in train}.isdisjoint(case.group for case in validation)
        assert (len(train), len(validation)) == (20, 4)
        assert all(any(case.class_counts[2] for case in side) for side in (train, validation))
    train, [only], _ = split_cases(dataset, seed=0, most=1)
    assert only.group not in {case.group for case in train}
    folds = [split_cases(dataset, seed=0, fold=fold, folds=5).validation for fold in range(5)]
    assert sorted(case.name for fold in folds for case in fold) == names


def test_the_only_case_of_a_class_is_trained_on(folder_of, labels):
    dataset = open_dataset(folder_of([labels, labels.clip(0, 1)]))
    assert {split_cases(dataset, seed=seed).train[0].name for seed in range(8)} == {"0"}


def test_a_stated_split_is_honoured_unless_a_patient_is_on_both_sides(folder_of, put, square):
    folder_of([square] * 4)

    def listed(patients):
        rows = zip(patients, ("train", "Train", "", "TEST"), strict=True)
        lines = [f"images/{at}.png,masks/{at}.png,{who},{split}" for at, (who, split) in enumerate(rows)]
        return put("cases.csv", "\n".join(["image,mask,patient,split", *lines]))

    split = split_cases(open_dataset(listed("abcc")), seed=0)
    assert [case.name for case in split.test] == ["2", "3"]
    assert len(split.train) == len(split.validation) == 1
    with pytest.raises(InputError, match="is in test, but 0, the same patient"):
        open_dataset(listed("abca"))


def test_one_patient_cannot_be_split(folder_of, square):
    with pytest.raises(InputError, match="--group"):
        split_cases(open_dataset(folder_of([square] * 2, ["ct_slice1", "ct_slice2"])), seed=0)


@pytest.mark.parametrize(("pattern", "cause"), [("(", "no regular expression"), ("p", "finds no patient")])
def test_a_useless_pattern_is_refused(folder_of, square, pattern, cause):
    with pytest.raises(InputError, match=cause):
        open_dataset(folder_of([square]), DataOptions(group=pattern))


@pytest.mark.parametrize(
    "files",
    [
        {"cases.csv": "image,mask,set\n{0},train\n{1},train\n{2},test"},
        {"cases.csv": "image,mask,Cohort\n{0},Training\n{1},Training\n{2},hold-out"},
        {"cases.csv": "image,mask,is_test\n{0},0\n{1},0\n{2},1"},
        {"train.csv": "image,mask\n{0}\n{1}", "test.csv": "image,mask\n{2}"},
        {"metadata.csv": "id;age;usage\n0;50;train\n1;61;train\n2.png;47;test"},
        {"splits/train.txt": "0\n1\n", "splits/test.txt": "images/2.png masks/2.png\n"},
    ],
)
def test_test_cases_are_kept_apart_however_they_are_stated(folder_of, put, square, files):
    folder = folder_of([square] * 3)
    for name, text in files.items():
        put(name, text.format(*(f"images/{at}.png,masks/{at}.png" for at in range(3))))
    split = split_cases(open_dataset(folder), seed=0)
    assert ([case.name for case in split.test], len(split.train), len(split.validation)) == (["2"], 1, 1)


def test_names_state_a_split(folder_of, square):
    dataset = open_dataset(folder_of([square] * 3, ["testA_1", "train_1", "train_2"]))
    assert [case.split for case in dataset.cases] == ["test", "train", "train"]


@pytest.mark.parametrize(
    ("text", "column"),
    [
        ("file,patient_id\n0.png,A\n1.png,B\n2.png,A", None),
        ("file,animal\n0.png,A\n1.png,B\n2.png,A", "animal"),
        (
            "image,mask,animal\n" + "".join(f"images/{n}.png,masks/{n}.png,{n % 2}\n" for n in range(3)),
            "Animal",
        ),
    ],
)
def test_a_table_names_the_patients(folder_of, put, square, text, column):
    put("table.csv", text)
    assert groups(open_dataset(folder_of([square] * 3), DataOptions(group=column))) == [0, 1, 0]


def test_a_patient_with_half_the_slices_stays_whole_and_in_training(folder_of, square):
    names = [f"p{patient}_{at}" for patient, count in enumerate((6, 2, 2, 2)) for at in range(count)]
    dataset = open_dataset(folder_of([square] * 12, names))
    for seed in range(8):
        assert {case.name[:2] for case in split_cases(dataset, seed=seed).validation} in (
            {"p1"},
            {"p2"},
            {"p3"},
        )


def test_patients_that_the_starting_weights_know_are_not_validated_on(folder_of, square):
    dataset = open_dataset(folder_of([square] * 4, [f"patient{at}_ED" for at in range(4)]))
    learned = ["patient0_ED", "patient1_ES", dataset.cases[2].digest]
    for seed in range(4):
        assert split_cases(dataset, seed=seed, learned=learned).validation == dataset.cases[3:]
    with pytest.raises(InputError, match="--all"):
        split_cases(dataset, seed=0, learned=[*learned, "patient3_ED"])


def test_labels_in_the_validation_folder_alone_are_split(folder_of, put, tmp_path, square):
    folder_of([square] * 3, under="val")
    put("train/images/a.png")
    assert list(map(len, split_cases(open_dataset(tmp_path), seed=0))) == [2, 1, 0]


@pytest.mark.parametrize(
    ("name", "is_copy", "leaks"), [("ES_patient1", False, True), ("x", True, True), ("case_2", False, False)]
)
def test_another_data_set_may_share_no_patient_or_image(folder_of, put, square, name, is_copy, leaks):
    first, second = (
        folder_of([square] * 2, ["ED_patient1", "case_2"], under="a"),
        folder_of([square], [name], under="b"),
    )
    if is_copy:
        put("b/images/x.png", Image.open(first / "images/case_2.png"))
    training, test = open_dataset(first), open_dataset(second)
    with pytest.raises(InputError, match="is a test case") if leaks else nullcontext():
        refuse_leaks(training, training.cases, test, test.cases)
