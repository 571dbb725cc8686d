import numpy as np
import pytest
from PIL import Image

from nestseg.errors import InputError
from nestseg.painting.project import Project
from nestseg.workflows.label import predict_all


@pytest.fixture
def start(quick, pictures, tmp_path):
    def from_masks(classes=None, **masks):
        (folder := tmp_path / "drawn").mkdir(exist_ok=True)
        for name, mask in masks.items():
            Image.fromarray(np.uint8(mask)).save(folder / f"{name}.png")
        return Project(pictures, tmp_path / "second", classes, masks=folder)

    return from_masks


def test_masks_are_shown_learned_from_and_never_imported_over_corrections(start, picture):
    project = start(["spot"], a=255 * (picture > 20))
    assert project.cases == {"a": "imported"} | dict.fromkeys("bcd", "untouched") and not project.undo("a")
    project.learn(1)
    assert project.predict("b").sum() == 500 and project.folder.record("a").is_assisted
    project.paint("a", np.where(picture == 150, 0, 255))
    assert start(["spot"]).predict("a").sum() == 400


@pytest.mark.parametrize(
    ("classes", "values", "names", "numbers"),
    [
        ("bright,dim", (2, 2), ("bright", "dim"), [2, 2]),
        ("bright,dim", (128, 255), ("bright", "dim"), [1, 2]),
        ("bright", (1, 2), ("bright", "class 2"), [1, 2]),
        (None, (255, 255), ("class 255",), [1, 1]),
    ],
)
def test_classes_are_matched_by_value_and_then_in_order(start, picture, classes, values, names, numbers):
    mask = np.select([picture == 220, picture == 150], values)
    project = start(classes, a=mask, b=mask[::-1], d=mask[:, ::-1])
    assert (project.classes, project.predict("a")[[9, 30], [9, 45]].tolist()) == (names, numbers)
    assert start(classes).classes == names


def test_a_value_that_could_be_either_class_is_asked_about(start, picture, tmp_path):
    with pytest.raises(InputError, match="could be any of bright, dim"):
        start("bright,dim", a=255 * (picture > 20))
    assert not (tmp_path / "second").exists()


@pytest.mark.parametrize("format", ["as-input", "imagej"])
def test_predictions_keep_their_objects_and_become_labels_once_accepted(taught, pictures, tmp_path, format):
    line = np.zeros((40, 60), bool)
    line[:18, 15] = True
    taught.cut("a", line)
    project = Project(pictures, tmp_path / "second", masks=predict_all(taught, format)[0].parent)
    assert project.classes == ("spot",) and project.mask("a").objects.max() == 4
    assert project.folder.labelled_cases() == []
    project.learn(1)
    assert len(project.model.prepare().cases) == 4
    project.accept("a")
    project.learn(1)
    assert list(project.model.prepare().cases) == project.folder.labelled_cases() == ["a"]


def test_changed_masks_replace_those_that_nobody_has_edited(start, picture):
    project = start(a=picture > 20, d=picture > 20)
    project.paint("a", np.where(picture == 150, 0, 255))
    revision = project.folder.record("d").revision
    assert start().folder.record("d").revision == revision
    again = start(a=picture == 150, d=picture == 150)
    assert [again.predict(case).sum() for case in "ad"] == [400, 100]
    assert again.notes == ["1 scan(s), such as a, keep their labels: edited, or with no mask."]


def test_an_accepted_import_is_not_called_the_models(start, picture):
    project = start(a=picture > 20)
    project.accept("a")
    assert project.folder.record("a").origin == "an imported mask, accepted by a person"
