import shutil

import numpy as np
import pytest
from browser import browser, watched_page  # noqa: F401
from PIL import Image

import nestseg


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A run and an evaluation, on synthetic squares."""
    folder, chance = tmp_path_factory.mktemp("reports"), np.random.default_rng(0)
    for number in range(10):
        mask = np.zeros((32, 32), np.uint8)
        mask[4 + number : 16 + number, 8:20] = 255
        image = mask // 2 + chance.integers(0, 100, mask.shape, np.uint8)
        for part, array in (("data/images", image), ("data/masks", mask), ("shifted", np.roll(mask, number))):
            (folder / part).mkdir(parents=True, exist_ok=True)
            Image.fromarray(array).save(folder / part / f"<b>{number}.png")
    tiny = {"width": 8, "depth": 1, "stride": 1, "encoder": "none", "patch": (32, 32), "batch": 2}
    nestseg.train(folder / "data", folder / "run", steps=4, validation_share=0.3, **tiny)
    nestseg.evaluate(folder / "shifted", folder / "data", out=folder / "scores")
    return folder


@pytest.mark.parametrize(
    ("name", "own_headings", "methods"),
    [("run", {"Plan", "Curves"}, "Training ran for 4 steps"), ("scores", set(), "in 10 cases")],
)
def test_a_report_opens_whole_and_offline_and_ends_with_methods(browser, folder, name, own_headings, methods):  # noqa: F811
    address = (folder / name / "report.html").as_uri()
    page, requests, complaints = watched_page(browser, width=360)
    page.goto(address)
    headings = page.locator("h2").all_inner_texts()
    assert {"Scores", "Best, median and worst", "Every case", *own_headings} <= set(headings)
    assert headings[-1] == "Methods"
    last = page.locator("main > :last-child").inner_text()
    assert methods in last and "bootstrap" in last
    assert page.get_by_text("No patients are known").count() == 1
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 6
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.locator("b").count() == 0
    assert ({*requests} - {address}, complaints) == (set(), [])  # Firefox lists no file


def test_a_report_without_images_says_how_to_get_them(folder, tmp_path):
    nestseg.evaluate(folder / "shifted", folder / "data/masks", out=tmp_path)
    assert "--images" in (tmp_path / "report.html").read_text()
    assert "--images" not in (folder / "scores/report.html").read_text()


def test_scoring_a_models_own_training_cases_is_said(folder, tmp_path):
    nestseg.predict(folder / "run", folder / "data/images", tmp_path)
    assert any("was trained on 7 of" in note for note in nestseg.evaluate(tmp_path, folder / "data").notes)
    elsewhere = shutil.copytree(folder / "shifted", tmp_path.with_name("other images of the same names"))
    nestseg.predict(folder / "run", elsewhere, tmp_path, overwrite=True)
    assert not any("was trained" in note for note in nestseg.evaluate(tmp_path, folder / "data").notes)
