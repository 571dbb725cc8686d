"""The project's side of clicks and boxes. A stand-in for SAM outlines the patch of one grey."""

import numpy as np
import pytest
from skimage.segmentation import flood

from nestseg import InputError, Project
from nestseg.painting import click_teaching
from nestseg.painting.prompts import Answer, Prompt


class SameGrey:
    is_settled, has_learned = True, False

    def __init__(self, device=None):
        self.cases = {}

    def answer(self, scan, shown, prompt, earlier=(), objects=None):
        self.earlier, patch = earlier, flood(scan.array, prompt.point)
        box, piece = tuple(slice(0, length) for length in scan.shape), patch if prompt.label else None
        return Answer(box, np.where(patch, prompt.label, shown).astype(np.uint8), patch, piece)

    def set_case(self, name, scan, labels, network=None):
        self.cases[name] = labels

    def remove_case(self, name):
        del self.cases[name]


@pytest.fixture
def clicked(quick, pictures, tmp_path, monkeypatch):
    monkeypatch.setattr(click_teaching, "Prompter", SameGrey)
    project = Project(pictures, tmp_path / "project", ["bright", "dim"])
    assert project.click("a", (9, 9), 1).sum() == 300
    return project


def test_clicks_are_saved_and_undone_like_strokes(clicked):
    assert np.bincount(clicked.box("a", (25, 40), (34, 49), 2).ravel()).tolist() == [2000, 300, 100]
    again = Project(None, clicked)
    assert again.click("a", (10, 20), 0).sum() == 200 and again.model.prompter.earlier == [Prompt((9, 9), 1)]
    assert again.undo("a") and again.predict("a").sum() == 500 and again.clicks("a") == [Prompt((9, 9), 1)]
    assert again.undo("a") and again.undo("a") and again.cases["a"] == "untouched" and not again.clicks("a")


def test_the_latest_of_a_click_and_a_stroke_wins(clicked, picture):
    clicked.delete("a", picture == 220)
    assert not clicked.predict("a").any() and clicked.click("a", (9, 20), 1).sum() == 300


def test_an_accepted_mask_teaches_the_network_and_the_click_tools_until_it_is_undone(clicked):
    clicked.click("a", (30, 9), 1)
    clicked.accept("a")
    clicked.learn(1)
    assert clicked.predict("b").sum() == 400 and clicked.model.prompter.cases["a"].sum() == 400
    assert clicked.layers("a").origin == "SAM's outlines of a person's clicks, accepted by a person"
    clicked.undo("a")
    assert not clicked.model.prompter.cases


def test_the_learned_decoder_gives_the_first_mask_of_a_volume_s_slices(quick, volumes, tmp_path, monkeypatch):
    monkeypatch.setattr(SameGrey, "has_learned", True)
    monkeypatch.setattr(
        SameGrey, "predict", lambda _, scan, network: np.uint8(scan.array == 150), raising=False
    )
    monkeypatch.setattr(click_teaching, "Prompter", SameGrey)
    project = Project(volumes, tmp_path / "project")
    assert project.segmentation("v", np.s_[0:60, 0:40, 3:4]).labels.sum() == 100
    assert project.segmentation("v", np.s_[0:60, 0:40, 1:2], wait=False).unlabelled is None


def test_a_project_of_clicks_goes_on_learning_where_sam_cannot_be_had(clicked, monkeypatch):
    def refuse(*_):
        raise InputError("SAM", "cannot be downloaded", "Use the brush")

    clicked.click("a", (30, 9), 1)
    clicked.accept("a")
    clicked.model.prompter.is_settled, clicked.model.prompter.learn = False, refuse
    clicked.learn(1)
    assert clicked.predict("b").sum() == 400 and "cannot be downloaded" in clicked.notes[0]


def test_a_click_among_objects_makes_one_of_its_own(clicked, picture):
    clicked.cut("a", np.broadcast_to(np.arange(60) == 15, picture.shape))
    clicked.click("a", (30, 9), 1)
    assert sorted(np.bincount(clicked.segmentation("a").objects.ravel())[1:]) == [100, 110, 190]


@pytest.mark.parametrize(
    ("point", "label", "message"),
    [
        ((40, 0), 1, "not on the scan's grid"),
        ((1.5, 2), 1, "not on the"),
        ((9, 9), 3, "cannot be clicked with 3"),
    ],
)
def test_a_bad_click_is_refused(clicked, point, label, message):
    with pytest.raises(InputError, match=message):
        clicked.click("b", point, label)
    assert clicked.cases["b"] == "untouched"


def test_without_sam_a_click_says_so_and_the_brush_works(project, strokes, monkeypatch):
    def refuse(*_):
        raise InputError("SAM", "cannot be downloaded", "Use the brush")

    monkeypatch.setattr(project.model.prompter, "answer", refuse)
    with pytest.raises(InputError, match="Use the brush"):
        project.click("a", (9, 9), 1)
    project.paint("a", strokes)
    project.learn(1)
    assert project.predict("b").sum() == 500 and project.model.prompter.is_settled


def test_clicks_teach_nothing_until_they_are_accepted_and_what_lies_around_them_stays(clicked, strokes):
    clicked.click("a", (0, 0), 0)
    with pytest.raises(InputError, match="nothing to learn"):
        clicked.learn(1)
    clicked.paint("d", strokes[:, ::-1])
    clicked.learn(1)
    assert clicked.predict("a").sum() == 500
    clicked.paint("d", np.where(clicked.images.scan("d").array == 150, 0, 255))
    clicked.learn(1)
    assert [clicked.predict(case).sum() for case in "ab"] == [500, 400]
