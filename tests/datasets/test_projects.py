"""A painting project as data."""

import shutil

import numpy as np
import pytest
from datasets.reading import labels_of, objects_of

from nestseg.datasets import DataOptions, open_dataset, open_masks, open_predictions, split_cases
from nestseg.errors import InputError
from nestseg.labels import UNLABELLED
from nestseg.painting.project import Project


@pytest.fixture
def strokes():
    painted = np.full((48, 48), UNLABELLED, np.uint8)
    painted[5, 5:40], painted[20:30, 10:30] = 0, 2
    return painted


@pytest.fixture
def project(put, tmp_path, strokes):
    """Case a is painted, b has a full mask from elsewhere, and c and d are untouched."""
    for name in "abcd":
        put(f"images/{name}.png", shape=(48, 48, 3))
    put("masks/b.png", (strokes == 2) * np.uint8(2))
    made = Project(
        tmp_path / "images", tmp_path / "project", classes=["cyst", "lesion"], masks=tmp_path / "masks"
    )
    made.paint("a", strokes)
    return made


def test_painted_cases_are_data(project, tmp_path, strokes):
    dataset = open_dataset(tmp_path / "project", DataOptions(channels="green"))
    assert [(case.name, case.is_assisted) for case in dataset.cases] == [("a", False), ("b", True)]
    assert ([(item.value, item.name) for item in dataset.classes[1:]], dataset.channels) == (
        [(2, "lesion")],
        1,
    )
    assert np.array_equal(labels_of(dataset, dataset.cases[0]), np.where(strokes == 2, 1, strokes))
    assert "agreement, not accuracy" in dataset.notes[-1]


def test_a_models_masks_are_never_validated_on(project, tmp_path):
    dataset = open_dataset(tmp_path / "project")
    assert {split_cases(dataset, seed=seed).validation for seed in range(6)} == {dataset.cases[:1]}
    project.erase("a")
    split = split_cases(open_dataset(tmp_path / "project"), seed=0)
    assert ([case.name for case in split.train], split.validation) == (["b"], ())


def test_objects_that_were_cut_apart_stay_apart(project, tmp_path):
    line = np.zeros((48, 48), bool)
    line[15:35, 20] = True
    project.cut("b", line)
    dataset = open_dataset(tmp_path / "project")
    left, right = objects_of(dataset, dataset.cases[1])[25, [12, 28]]
    assert dataset.has_instances
    assert 0 < left != right > 0


def test_an_image_that_has_changed_or_gone_is_named(project, put, tmp_path):
    put("images/a.png")
    (tmp_path / "images/b.png").unlink()
    with pytest.raises(InputError, match=r"b\.npz: has lost its image.*\n.*a\.png: has changed"):
        open_dataset(tmp_path / "project")


def test_exported_masks_stay_a_models(folder_of, put, square):
    folder = folder_of([square] * 3)
    put("masks/origins.csv", "case,state,made_by\n")
    assert split_cases(open_dataset(folder), seed=0).validation == ()
    assert "agreement, not accuracy" in open_predictions(folder / "masks", folder / "masks").dataset.notes[0]


def test_a_project_keeps_its_choice_of_channels(put, tmp_path, strokes):
    put("images/a.png", shape=(48, 48, 3))
    Project(tmp_path / "images", tmp_path / "project", classes=["a", "b"], channels="2").paint("a", strokes)
    dataset = open_dataset(tmp_path / "project")
    assert (dataset.channels, dataset.channel_choice) == (1, "2")
    with pytest.raises(InputError, match="Leave out --channels"):
        open_dataset(tmp_path / "project", DataOptions(channels="1"))


@pytest.mark.parametrize("is_first", [False, True])
def test_a_project_corrects_a_cohort(put, tmp_path, square, strokes, is_first):
    for name in ("train/images/patient1_ED", "train/images/patient2_ED", "test/images/patient3_ED"):
        shutil.copy(put(f"cohort/{name}.png"), put(f"scans/copy of {name[-4]}.png"))
        put(f"cohort/{name.replace('images', 'masks')}.png", square)
    put("scans/patient1_ES.png")
    project = Project(tmp_path / "scans", tmp_path / "project", classes=["lesion"])
    strokes[strokes == 2] = 1
    for name in ("copy of 2", "copy of 3", "patient1_ES"):
        project.paint(name, strokes)
    dataset = open_dataset([tmp_path / "cohort", tmp_path / "project"][:: -1 if is_first else 1])
    assert [item.value for item in dataset.classes] == [0, 255]
    assert [(case.name, case.split, case.group) for case in dataset.cases] == [
        ("patient1_ED", "train", 0),
        ("patient2_ED", "train", 1),
        ("patient3_ED", "test", 2),
        ("patient1_ES", None, 0),
    ]
    assert np.array_equal([labels_of(dataset, case) for case in dataset.cases], [square > 0, *[strokes] * 3])


def test_a_class_that_one_data_set_does_not_know_is_asked_about(put, tmp_path, labels):
    for data, names in (("a", ["liver", "spleen"]), ("b", ["Spleen"])):
        put(f"{data}/images/1.png")
        put(f"{data}/images/2.png")
        for value, name in enumerate(names, 1):
            put(f"{data}/masks/{name}/1.png", labels == value)
            put(f"{data}/masks/{name}/2.png", labels == value)
    both = [tmp_path / "a", tmp_path / "b"]
    with pytest.raises(InputError, match=r"liver in 1, 2.*--unlabelled missing"):
        open_dataset(both)
    dataset = open_dataset(both, DataOptions(unlabelled="missing"))
    assert [(case.name, case.undrawn) for case in dataset.cases[1:3]] == [("2", ()), ("b_1", (1,))]
    assert np.array_equal(labels_of(dataset, dataset.cases[2]), 2 * (labels == 1))


def test_a_project_is_the_masks_of_its_images(project, tmp_path, strokes):
    dataset = open_masks(tmp_path / "images", tmp_path / "project")
    assert [(case.name, case.class_counts[2]) for case in dataset.cases] == [("a", 200), ("b", 200)]
    assert "2 scan(s) have no mask" in dataset.notes[0]
    assert len(open_masks(tmp_path / "images/b.png", tmp_path / "project").cases) == 1


def test_only_what_was_corrected_replaces_a_cohorts_masks(folder_of, tmp_path, square, strokes):
    cohort = folder_of([square] * 3, under="cohort")
    Project(cohort / "images", tmp_path / "project", masks=cohort / "masks").paint(
        "1", np.where(strokes == 2, 1, strokes)
    )
    dataset = open_dataset([cohort, tmp_path / "project"])
    assert [case.is_assisted for case in dataset.cases] == [False, True, False]
    assert dataset.cases[1].class_counts != dataset.cases[0].class_counts
