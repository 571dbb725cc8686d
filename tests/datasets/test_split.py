import pytest
from PIL import Image

from nestseg.datasets import DataOptions, open_dataset, split_cases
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
