import csv

import numpy as np
import pytest
from browser import browser, in_one_browser, on_screen, settled, visit  # noqa: F401
from inference.toy_models import toy_file
from slides.slide_files import annotations, svs

import nestseg
from nestseg.datasets import open_dataset
from nestseg.errors import InputError
from nestseg.formats import read_outlines
from nestseg.outlines.regions import bounds
from nestseg.painting.live import LiveLearning
from nestseg.painting.project import Project
from nestseg.painting.slides import ProjectSlides
from nestseg.viewer.labelling import Labelling
from nestseg.workflows.label import predict_all

MIDDLE = np.s_[400:800, 600:1000]


@pytest.fixture
def slides(quick, tmp_path, monkeypatch):
    """Each has a bright square in its middle, and is too large to be read at once."""
    for module in ("scans.slide", "formats.slides"):
        monkeypatch.setattr(f"nestseg.{module}.MAX_PIXELS", 1000)
    monkeypatch.setattr("nestseg.slides.segmenting.ONE_BLOCK", 0)
    for name, ground in (("a", 0), ("b", 9)):
        picture = np.full((1200, 1600), ground, np.uint8)
        picture[570:630, 770:830] = 200
        svs(tmp_path / f"slides/{name}.svs", picture)
    return tmp_path / "slides"


def paint(project, slide, screen=MIDDLE, step=2):
    region = ProjectSlides(project.model).region_at(slide, project.images.slide(slide), screen, step)
    case = project.images.add_region(slide, *region)
    is_bright = project.images.scan(case).array > 100
    project.paint(case, is_bright.astype(np.uint8))
    return case


def test_regions_are_kept_and_written_in_the_slides_coordinates(slides, tmp_path):
    case = paint(Project(slides, tmp_path / "p", ["spot"]), "a")
    project = Project(None, tmp_path / "p")
    assert project.cases == {"a": "untouched", "b": "untouched", "a_x544_y344_w512_h512_d2": "painted"}
    project.learn(1)
    with pytest.raises(InputError, match=r"a\.svs: is one of 2 slides.*nestseg predict"):
        predict_all(project, "geojson")
    drawn = read_outlines((out := tmp_path / "p/masks/geojson") / f"{case}.geojson")[0].outlines
    assert bounds(drawn[1:]).tolist() == [[544, 344, 1056, 856], [770, 570, 830, 630]]
    for row in (*csv.DictReader((out / "objects.csv").open()), *nestseg.measure(slides, project).objects):
        assert [float(row[name]) for name in ("x", "y", "area")] == [799.5 / 2, 599.5 / 2, 30**2]


def test_later_regions_keep_the_magnification_and_a_slide_stays_in_one_group(slides, tmp_path):
    project = Project(slides, tmp_path / "p", ["spot"])
    first = paint(project, "a")
    project.learn(1)
    assert paint(project, "a", np.s_[500:600, 600:700], 1) == first
    assert paint(project, "a", np.s_[0:90, 0:90], 1) == "a_x0_y0_w512_h512_d2"
    paint(project, "b", np.s_[500:1100, 700:1500])
    groups = [case.group for case in open_dataset(project.folder.path).cases]
    assert groups[0] == groups[1] != groups[2]


def test_annotations_are_imported_as_regions_and_score_a_whole_slide(cli, slides, tmp_path):
    boxes = [("Region*", 700, 500, 900, 700), ("spot", 770, 570, 830, 630), ("Region*", 0, 0, 99, 99)]
    annotations(tmp_path / "masks/a.geojson", boxes)
    project = Project(slides / "a.svs", tmp_path / "p", masks=tmp_path / "masks")
    assert np.count_nonzero(project.segmentation("a_x700_y500_w200_h200_d1").labels) == 60**2
    project.accept("a_x700_y500_w200_h200_d1")
    nestseg.predict(toy_file(tmp_path / "m.onnx", tile=512), slides / "a.svs", tmp_path / "out")
    scored = cli("evaluate", tmp_path / "out", project.folder.path, "--json")
    assert '"dice":1.0' in "".join(scored.out.split()).replace('{"mean":', "")


@in_one_browser
def test_a_slide_is_predicted_on_the_screen_and_painted_there(visit, slides, tmp_path):  # noqa: F811
    project = Project(slides, tmp_path / "p", ["spot"], model=toy_file(tmp_path / "m.onnx", tile=512))
    page = visit(Labelling(project, LiveLearning(project.model)))
    page.keyboard.press("b")
    page.click("#slide-in")
    page.get_by_text("spot: 1 on the screen").wait_for()
    page.click("#label-here")
    page.get_by_text("1 object").wait_for()
    settled(page).mouse.click(*on_screen(page, 50, 50))
    page.get_by_text("1 painted").wait_for()
    (case,) = project.folder.cases()
    assert project.strokes(case)[50, 50] == 1
    assert page.locator("#rows [aria-current]").get_attribute("title") == case
    with page.expect_response("**/outlines?*") as answer:
        page.click("#to-slide")
    assert answer.value.json()["regions"] == [answer.value.json()["frame"]]
