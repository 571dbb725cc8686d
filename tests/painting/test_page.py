# ruff: noqa: F811
import errno
import os
import re
from contextlib import ExitStack

import nibabel
import numpy as np
import pytest
from browser import Served, browser, in_one_browser, is_chromium, on_screen, settled, visit  # noqa: F401
from PIL import Image
from skimage.segmentation import flood

from nestseg.errors import InputError
from nestseg.painting.live import LiveLearning
from nestseg.painting.project import Project
from nestseg.painting.prompts import Answer, Prompt, Prompter
from nestseg.viewer.labelling import Labelling

BAR, GROUND, DIM = [(10, 8), (10, 30)], [(20, 8), (20, 30)], [(28, 44), (31, 46)]


@pytest.fixture(autouse=True)
def same_grey(monkeypatch):
    """In place of SAM, a click or a box's middle takes what is connected to it and has its grey."""

    def answer(self, scan, shown, prompt, *_, **__):
        middle = tuple((np.add(prompt.point, prompt.opposite or prompt.point) // 2).tolist())
        where, whole = flood(scan.array, middle), tuple(slice(0, length) for length in scan.shape)
        return Answer(whole, np.full_like(shown, prompt.label), where, where if prompt.label else None)

    monkeypatch.setattr(Prompter, "prepare", lambda *_, **__: None)
    monkeypatch.setattr(Prompter, "answer", answer)


@pytest.fixture
def serve():
    with ExitStack() as stack:
        yield lambda project: Labelling(project, stack.enter_context(LiveLearning(project.model)))


def without_learning(project):
    return Labelling(project, LiveLearning(project.model))


def draw(page, key, points):
    page.keyboard.press(key)
    for index, point in enumerate(points):
        page.mouse.move(*on_screen(page, *point))
        if not index:
            page.mouse.down()
    page.mouse.up()


def click(page, point, **how):
    page.mouse.click(*on_screen(settled(page), *point), **how)
    return settled(page)


def accept(page, key="a"):
    page.locator("#accept[aria-disabled=false]").wait_for()
    page.keyboard.press(key)


def total(page, text):
    page.locator(".total", has_text=re.compile(f"^{text}$")).wait_for()


def probe(page, point, text):
    """Wait until the page says this of a pixel."""
    page.mouse.move(*on_screen(settled(page), *point))
    page.locator("#probe", has_text=re.compile(f"^{text}")).wait_for()
    return page.inner_text("#probe")


def test_pictures_are_painted_corrected_accepted_undone_and_exported(serve, project, visit):
    page = visit(serve(project))
    page.keyboard.press("b")
    assert page.inner_text("#advice").startswith("Start here") and page.inner_text("#tally") == "4 untouched"
    draw(page, "1", BAR)
    page.get_by_text("Now choose Background").wait_for()
    assert (
        page.inner_text("#saved") == "Saved" and project.layers("a").labels()[10, 8:31].tolist() == [1] * 23
    )
    draw(page, "0", GROUND)
    probe(page, (33, 41), "spot")
    draw(page, "0", DIM)
    probe(page, (33, 41), "Value")
    page.keyboard.press("Control+z")
    probe(page, (33, 41), "spot")
    page.reload()
    settled(page).get_by_role("button", name="Redo").click()
    probe(page, (33, 41), "Value")

    total(page, "2 objects, 400 px²")
    draw(page, "x", [(2, 20), (17, 20)])
    total(page, "3 objects, 400 px²")
    assert probe(page, (7, 8), "spot, object") != probe(page, (7, 30), "spot, object")
    draw(page, "d", [(30, 10)])
    probe(page, (33, 13), "Value")
    draw(page, "g", BAR)
    assert probe(page, (7, 8), "spot, object") == probe(page, (7, 30), "spot, object")
    total(page, "1 object, 300 px²")
    accept(page)
    page.get_by_text("1 accepted, 3 untouched").wait_for()
    assert project.predict("a")[5:15].sum() == 300 and "the model's mask" in page.inner_text("#origin")
    page.get_by_role("button", name="Next", exact=True).click()
    assert settled(page).inner_text("#counter") != "1 of 4"

    page.get_by_role("button", name="Predict all").click()
    page.get_by_text("Wrote 4 of 4 masks").wait_for()
    assert np.sum(np.array(Image.open(project.folder.path / "masks/as-input/a.png")) == 1) == 300
    draw(page, "1", GROUND)
    page.get_by_text("are out of date").wait_for()
    assert "Wrote" not in page.inner_text("#panel")


def test_a_volume_is_painted_in_three_planes_accepted_and_exported(serve, quick, volumes, tmp_path, visit):
    project = Project(volumes, tmp_path / "project", ["spot"])
    page = visit(serve(project))
    draw(page, "1", BAR)
    settled(page).get_by_label("Plane").select_option("Coronal")
    page.get_by_label("Slice", exact=True).fill("10")
    draw(settled(page), "0", [(0, 8), (0, 30)])
    page.get_by_label("Plane").select_option("Sagittal")
    settled(page).get_by_label("Slice", exact=True).fill("45")
    probe(page, (4, 33), "spot")
    draw(page, "0", [(4, 27), (5, 29)])
    probe(page, (4, 33), "Value")
    strokes = project.layers("v")["strokes"]
    assert (strokes[20, 10, 4], strokes[20, 10, 8], strokes[45, 27, 4], strokes[45, 29, 3]) == (1, 0, 0, 0)
    accept(page, "s")
    settled(page).keyboard.press("Control+z")
    settled(page).get_by_label("Plane").select_option("Axial")
    settled(page).keyboard.press("Control+z")
    assert (settled(page).input_value("#plane"), page.inner_text("#slice-text")) == ("2", "46 of 60")
    probe(page, (4, 33), "spot")
    total(page, "3 objects, 8 mL")
    assert project.folder.record("v").layers == ("strokes",)
    accept(page)
    page.get_by_role("button", name="Predict all").click()
    page.get_by_text("Wrote 1 of 1 masks").wait_for()
    mask = nibabel.load(project.folder.path / "masks/as-input/v.nii.gz").get_fdata()
    assert mask.sum() == 2000 and project.cases == {"v": "accepted"}


def test_outline_pen_keys_and_classes(serve, project, visit):
    page = visit(serve(project))
    page.get_by_text("Add a class").click()
    page.keyboard.type("<b>dead</b>\n")
    settled(page).get_by_label("Rename spot").click()
    page.keyboard.type("alive\n")
    assert settled(page).locator("#classes b").count() == 0 and project.classes == ("alive", "<b>dead</b>")
    draw(page, "o", [(5, 5), (5, 14), (14, 14), (14, 5)])
    settled(page).keyboard.press("b")
    assert np.sum(project.layers("a").labels() == 2) == 100

    if is_chromium(page):
        devtools, (x, y) = page.context.new_cdp_session(page), on_screen(page, 30, 45)
        for step, buttons in (("mousePressed", 1), ("mouseMoved", 1), ("mouseReleased", 0)):
            pen = {"type": step, "x": x, "y": y, "button": "left", "buttons": buttons, "pointerType": "pen"}
            devtools.send("Input.dispatchMouseEvent", pen)
    else:
        click(page, (30, 45))
    for key in ("1", *"jjjjj", "Enter", *"iiii", "Enter"):
        page.keyboard.press(key)
    draw(settled(page), "e", [(10, 0), (10, 20)])
    labels = settled(page) and project.layers("a").labels()
    assert labels[30, 45] == 2 and (labels[:30, :45] == 1).any() and (labels[10] == 255).all()


@in_one_browser
def test_a_full_disk_a_second_tab_and_a_changed_image_lose_nothing(
    serve, project, picture, monkeypatch, visit
):
    session = serve(project)
    page = visit(session)

    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as disk:
        disk.setattr(os, "fsync", full)
        draw(page, "1", BAR)
        draw(page, "1", DIM)
        page.get_by_text("No space left").wait_for()
        assert page.inner_text("#saved") == "Not saved" and project.cases["a"] == "untouched"
        problem = page.locator("#problem").bounding_box()
        assert problem["y"] + problem["height"] <= page.locator("#viewport").bounding_box()["y"] + 0.5
    assert settled(page).inner_text("#saved") == "Saved" and project.folder.record("a").step == 2

    other = visit(session)
    other.get_by_text("open in another tab too").wait_for()
    page.route("**/progress?*", lambda _: None)  # it hears nothing of the other's stroke
    draw(other, "0", GROUND)
    settled(other)
    page.keyboard.press("Control+z")
    page.get_by_text("Another tab has changed this scan").wait_for()
    assert project.folder.record("a").step == 3

    Image.fromarray(picture + 1).save(project.images.source("a").paths[0])
    other.reload()
    settled(other).get_by_text("They still fit").click()
    probe(other, (10, 20), "spot")


def test_clicks_and_boxes_outline_are_counted_undone_and_accepted(project, visit):
    project.add_class("dim")
    page = visit(without_learning(project))
    click(page, (10, 20))
    total(page, "1 object, 300 px²")
    page.keyboard.press("2")
    draw(page, "r", [(23, 38), (37, 52)])
    total(page, "1 object, 100 px²")
    assert page.locator("#object-rows td:nth-child(2)").all_inner_texts() == ["spot", "dim"]
    assert project.clicks("a")[0] == Prompt((10, 20), 1)
    click(page, (10, 25), button="right")
    total(page, "none found")
    page.keyboard.press("Control+z")
    total(page, "1 object, 300 px²")
    accept(page)
    page.get_by_text("1 accepted").wait_for()
    assert np.bincount(project.predict("a").ravel()).tolist() == [2000, 300, 100]


@in_one_browser
def test_a_click_in_any_plane_reaches_its_voxel_and_next_keeps_the_plane(
    serve, quick, volumes, tmp_path, visit
):
    (volumes / "w.nii.gz").write_bytes((volumes / "v.nii.gz").read_bytes())
    project = Project(volumes, tmp_path / "project", ["spot"])
    page = visit(serve(project))
    page.get_by_label("Plane").select_option("Coronal")
    settled(page).get_by_label("Slice", exact=True).fill("10")
    click(page, (4, 20))
    total(page, "1 object, 4.8 mL")
    assert [each.point for each in project.clicks("v")] == [(20, 10, 4)]
    page.get_by_role("button", name="Next", exact=True).click()
    page.get_by_text("2 of 2").wait_for()
    assert settled(page).input_value("#plane") == "1"


@in_one_browser
def test_without_sam_the_page_says_so_and_the_brush_works(serve, project, monkeypatch, visit):
    def offline(*_, **__):
        raise InputError("SAM", "could not be downloaded", "Connect once")

    monkeypatch.setattr(Prompter, "prepare", offline)
    page = visit(serve(project))
    page.get_by_text("SAM: could not be downloaded").wait_for()
    click(page, (10, 20))
    assert project.strokes("a")[10, 20] == 1


def test_strokes_made_while_nestseg_is_down_are_saved_by_the_next_start(project, visit):
    page = visit(first := Served(without_learning(project), "old"))
    first.stop()
    draw(page, "1", BAR)
    page.get_by_text("Not saved").wait_for()
    second = Served(without_learning(project), "new", first.port)
    page.get_by_text("has been started again").wait_for()
    draw(page, "0", GROUND)
    assert project.cases["a"] == "untouched"  # the old token is worth nothing
    new = visit(second)
    assert new.inner_text("#saved") == "Saved"
    assert project.strokes("a")[[10, 20], 20].tolist() == [1, 0] and project.folder.record("a").step == 2
    page.get_by_text("has taken over").wait_for()
    draw(new, "1", DIM)
    draw(page, "1", [(2, 50), (2, 55)])  # the old tab has not been closed
    probe(new, (2, 52), "spot")
    assert settled(new).inner_text("#saved") == "Saved" and new.evaluate("Object.keys(localStorage)") == []


def test_only_a_mask_on_the_screen_is_accepted_and_only_on_purpose(taught, visit):
    page, held = visit(without_learning(taught)), []
    page.route("**/prediction?*", lambda route: held.append(route))
    page.keyboard.press(".")
    settled(page).keyboard.press("a")
    assert "not on the screen yet" in page.get_by_role("alert").inner_text()
    while not held:
        page.wait_for_timeout(20)
    held[0].continue_()
    total(page, "3 objects, 500 px²")
    page.press("#format", "a")
    page.locator("#canvas").press("m")
    page.keyboard.press("a")
    assert "mask is hidden" in page.get_by_role("alert").inner_text() and taught.cases["b"] == "untouched"

    page.keyboard.press("m")
    taught.paint("a", np.where(taught.images.scan("a").array == 150, 0, 255))
    taught.learn(1)  # the newest model leaves out the dim square, but this page is yet to show that
    accept(page)
    page.get_by_text("1 accepted").wait_for()
    assert taught.predict("b").sum() == 500


@in_one_browser
def test_a_lone_stroke_is_accepted_only_after_a_question(project, strokes, visit):
    page = visit(without_learning(project))
    draw(page, "1", BAR)
    with page.expect_event("dialog", lambda dialog: not dialog.dismiss()) as question:
        accept(page)
    assert "all the rest as background" in question.value.message

    page.route("**/prediction?*", lambda _: None)  # a model comes, but not yet its mask
    project.paint("b", strokes)
    project.learn(1)
    page.get_by_text("Showing the project's model").wait_for()
    page.keyboard.press("a")
    assert "not on the screen yet" in page.get_by_role("alert").inner_text()
    assert settled(page) and project.cases["a"] == "painted"


@in_one_browser
def test_a_slow_volume_is_shown_whole_before_it_is_accepted(quick, volumes, tmp_path, strokes, visit):
    project = Project(volumes, tmp_path / "project", ["spot"])
    project.paint("v", strokes.T[..., None], np.s_[:, :, 3:4])
    project.learn(1)
    page = visit(without_learning(project))
    page.route("**/measurements?*", lambda _: None, times=1)  # it does not come by itself
    page.reload()
    accept(page)
    page.get_by_text("Not accepted yet").wait_for()
    assert project.cases["v"] == "painted"
    total(page, "3 objects, 8 mL")
    accept(page)
    page.get_by_text("1 accepted").wait_for(state="attached")
    assert project.predict("v").sum() == 2000


@in_one_browser
def test_the_page_says_which_model_it_shows_and_goes_back(quick, pictures, tmp_path, strokes, visit):
    project = Project(pictures, tmp_path / "project", model="nuclei")
    project.paint("b", strokes[::-1])
    project.learn(1)
    project.go_forward()
    page = visit(without_learning(project))
    assert page.inner_text("#model-shown").startswith("Showing the project's model")
    learned = project.predict("a").sum()
    total(page, f".*, {learned} px²")
    page.get_by_role("button", name="Go back").click()
    page.get_by_text("Showing nuclei, the starting model").wait_for()
    assert project.predict("a").sum() != learned
    total(page, f"(.*, {project.predict('a').sum()} px²|none found)")


def test_many_classes_are_added_recoloured_and_removed(serve, quick, pictures, tmp_path, visit):
    project = Project(pictures, tmp_path / "project", [f"organ {n}" for n in range(1, 41)])
    page, held = visit(serve(project)), []
    page.route("**/classes/0?*", lambda route: held.append(route))
    page.get_by_text("Add a class").click()
    page.keyboard.type("new\n")
    draw(page, "b", BAR)  # before the server has heard of the class
    held[0].continue_()
    assert settled(page).get_by_role("radio", name="new").is_checked() and project.strokes("a")[10, 20] == 41
    for name in ("#accept", "#suggest", "#predict-all"):
        assert page.locator(name).bounding_box()["y"] < 750
    colours = page.eval_on_selector_all("[type=color]", "all => all.map(each => each.value)")
    assert len(set(colours)) == 41

    page.get_by_label("Recolour new").fill("#010203")
    settled(page).once("dialog", lambda dialog: dialog.accept())
    page.get_by_label("Remove organ 40").click()
    page.get_by_label("Remove organ 40").wait_for(state="detached")
    page.get_by_label("Format").select_option("tiff")
    page.reload()
    assert (
        settled(page).input_value("#format") == "tiff" and page.get_by_role("radio", name="new").is_checked()
    )
    assert project.folder.settings().classes[40].colour == (1, 2, 3) and project.strokes("a")[10, 20] == 40


@in_one_browser
def test_a_complaint_of_predict_all_goes_when_it_is_no_longer_true(serve, project, visit):
    page = visit(serve(project))
    page.get_by_role("button", name="Predict all").click()
    page.locator("#job-problems").wait_for()
    draw(page, "1", BAR)
    page.locator("#job-problems").wait_for(state="hidden")
