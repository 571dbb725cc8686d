"""A painting project as data."""

import numpy as np
import pytest

from nestseg.datasets import DataOptions, open_dataset, open_mask_pairs, split_cases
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
    assert np.array_equal(dataset.load(dataset.cases[0])[1], np.where(strokes == 2, 1, strokes))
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
    left, right = dataset.load_instances(dataset.cases[1])[25, [12, 28]]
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
    assert "agreement, not accuracy" in open_mask_pairs(folder / "masks", folder / "masks").notes[0]


def test_a_project_keeps_its_choice_of_channels(put, tmp_path, strokes):
    put("images/a.png", shape=(48, 48, 3))
    Project(tmp_path / "images", tmp_path / "project", classes=["a", "b"], channels="2").paint("a", strokes)
    dataset = open_dataset(tmp_path / "project")
    assert (dataset.channels, dataset.channel_choice) == (1, "2")
    with pytest.raises(InputError, match="Leave out --channels"):
        open_dataset(tmp_path / "project", DataOptions(channels="1"))
