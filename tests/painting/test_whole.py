"""With the real network."""

import numpy as np
import pytest

import nestseg


@pytest.fixture
def learned(pictures, strokes, tmp_path):
    project = nestseg.Project(pictures, tmp_path / "project", classes=["spot"])
    project.paint("a", strokes)
    project.learn(seconds=0.2)
    return project


def test_a_moved_project_is_a_model_under_its_present_names(learned, pictures, tmp_path, cli):
    mask = learned.predict("b")
    learned.rename_class(1, "bright")
    moved = learned.folder.path.rename(tmp_path / "moved")
    assert np.array_equal(nestseg.Project(pictures, moved).predict("b"), mask)
    assert cli("predict", moved, pictures / "b.png", "--out", tmp_path / "masks").status == 0
    assert np.array_equal(nestseg.read(tmp_path / "masks/b.png").array, mask)
    assert ",bright," in (tmp_path / "masks/cases.csv").read_text()

    (moved / "weights.safetensors").write_bytes(b"half")
    again = nestseg.Project(pictures, moved)
    again.learn(seconds=0.2)
    assert nestseg.load(again).description.classes[1].name == "bright"
    assert (moved / "set-aside/1/weights.safetensors").read_bytes() == b"half"


def test_a_project_is_data_for_train(project, strokes, picture, tmp_path):
    for case, painted in {"a": strokes, "b": strokes[::-1], "c": picture > 20}.items():
        project.paint(case, painted)
    project.accept("c")
    nestseg.train(project, tmp_path / "run", steps=2)
    assert [each.name for each in nestseg.load(tmp_path / "run").description.classes[1:]] == ["spot"]
