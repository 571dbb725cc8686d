import numpy as np
from browser import browser, canvas, in_one_browser, visit  # noqa: F401
from inference.toy_models import toy_file
from slides.slide_files import svs

from nestseg.viewer.viewing import Viewing


def middle(page):
    pixels = canvas(page, "slide-canvas")
    return int(pixels[len(pixels) // 2, pixels.shape[1] // 2, 0])


@in_one_browser
def test_a_slide_is_panned_and_zoomed_and_what_is_on_the_screen_is_segmented(visit, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.setattr("nestseg.scans.slide.MAX_PIXELS", 1000)
    monkeypatch.setattr("nestseg.slides.segmenting.ONE_BLOCK", 0)
    monkeypatch.setattr("nestseg.viewer.slides.MOST_PREDICTED", 600_000)
    picture = np.zeros((1200, 1600, 3), np.uint8)
    picture[570:630, 770:830] = picture[20:40, 20:40] = 200
    model = toy_file(tmp_path / "m.onnx", tile=512)
    page = visit(Viewing(tmp_path, model, [svs(tmp_path / "a.svs", picture)]))
    page.get_by_text("Zoom in to see").wait_for()
    assert abs(middle(page) - 200) < 5
    for _ in range(2):
        page.click("#slide-in")
    page.get_by_text(": 1 on the screen").wait_for()
    for _ in range(4):
        page.press("#slide-canvas", "ArrowRight")
    page.get_by_text(": 0 on the screen").wait_for()
    assert middle(page) < 5
