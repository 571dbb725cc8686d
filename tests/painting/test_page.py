# ruff: noqa: F811
import errno
import os
import re
from contextlib import ExitStack

import nibabel
import numpy as np
import pytest
from browser import browser, settled, visit  # noqa: F401
from PIL import Image

from nestseg.painting.live import LiveLearning
from nestseg.painting.project import Project
from nestseg.viewer.labelling import Labelling

BAR, GROUND, DIM = [(10, 8), (10, 30)], [(20, 8), (20, 30)], [(28, 44), (31, 46)]


@pytest.fixture
def serve():
    with ExitStack() as stack:
        yield lambda project: Labelling(project, stack.enter_context(LiveLearning(project.teacher)))


def on_screen(page, row, column):
    """Where the middle of a pixel of the slice is."""
    return page.evaluate(
        """async ([row, column]) => {
          const { box, slice, canvas } = (await import("./static/slices.js")).stage;
          const { x, y } = canvas.getBoundingClientRect();
          return [x + box.x + (column + 0.5) / slice.grid[1] * box.width,
                  y + box.y + (row + 0.5) / slice.grid[0] * box.height];
        }""",
        [row, column],
    )


def draw(page, key, points):
    page.keyboard.press(key)
    for index, point in enumerate(points):
        page.mouse.move(*on_screen(page, *point))
        if not index:
            page.mouse.down()
    page.mouse.up()


def probe(page, point, text):
    """Wait until the page says this of a pixel."""
    page.mouse.move(*on_screen(settled(page), *point))
    page.locator("#probe", has_text=re.compile(f"^{text}")).wait_for()
    return page.inner_text("#probe")


def test_pictures_are_painted_corrected_accepted_undone_and_exported(serve, project, visit):
    page = visit(serve(project))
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

    draw(page, "x", [(2, 20), (17, 20)])
    assert probe(page, (7, 8), "spot, object") != probe(page, (7, 30), "spot, object")
    draw(page, "d", [(30, 10)])
    probe(page, (33, 13), "Value")
    draw(page, "g", BAR)
    assert probe(page, (7, 8), "spot, object") == probe(page, (7, 30), "spot, object")
    page.keyboard.press("a")
    page.get_by_text("1 accepted, 3 untouched").wait_for()
    assert project.predict("a")[5:15].sum() == 300 and "the model's mask" in page.inner_text("#origin")
    page.get_by_role("button", name="Next", exact=True).click()
    assert settled(page).inner_text("#counter") != "1 of 4"

    page.get_by_role("button", name="Predict all").click()
    page.get_by_text("Wrote 4 of 4 masks").wait_for()
    assert np.sum(np.array(Image.open(project.folder.path / "masks/as-input/a.png")) == 1) == 300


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
    page.keyboard.press("s")
    page.keyboard.press("Control+z")
    page.keyboard.press("Control+z")
    probe(page, (4, 33), "spot")
    assert project.folder.record("v").layers == ("strokes",)
    page.get_by_role("button", name="Accept all").click()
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

    devtools, (x, y) = page.context.new_cdp_session(page), on_screen(page, 30, 45)
    for step, buttons in (("mousePressed", 1), ("mouseMoved", 1), ("mouseReleased", 0)):
        pen = {"type": step, "x": x, "y": y, "button": "left", "buttons": buttons, "pointerType": "pen"}
        devtools.send("Input.dispatchMouseEvent", pen)
    for key in ("1", *"jjjjj", "Enter", *"iiii", "Enter"):
        page.keyboard.press(key)
    draw(settled(page), "e", [(10, 0), (10, 20)])
    labels = settled(page) and project.layers("a").labels()
    assert labels[30, 45] == 2 and labels[29, 42] == 1 and (labels[10] == 255).all()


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
