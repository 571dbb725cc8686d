import base64
import io
import threading

import numpy as np
import pytest
from browser import browser, watched_page  # noqa: F401
from PIL import Image
from scans.synthetic_dicom import series
from werkzeug.serving import make_server

import nestseg
from nestseg.viewer.app import create_app
from nestseg.viewer.session import Session


@pytest.fixture
def visit(browser, tmp_path_factory):  # noqa: F811
    """Open the page. Afterwards it must have thrown nothing, and asked nothing of anyone else."""
    visits = []

    def open_page(model, *inputs, **size):
        app = create_app(Session(tmp_path_factory.mktemp("store"), model, inputs), "t")
        server = make_server("127.0.0.1", 0, app, threaded=True)
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        page, requests, complaints = watched_page(browser, **size)
        visits.append((server, page, requests, complaints))
        page.goto(f"http://127.0.0.1:{server.port}/t/")
        return settled(page)

    yield open_page
    for server, page, requests, complaints in visits:
        page.close()
        server.shutdown()
        assert all(url.startswith(f"http://127.0.0.1:{server.port}/t/") for url in requests)
        assert [each for each in complaints if "status of 422" not in str(each)] == []


def settled(page):
    page.locator("main:not([data-busy])").wait_for()
    return page


def canvas(page):
    encoded = settled(page).evaluate("canvas.toDataURL()").partition(",")[2]
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(encoded)))).astype(int)


def outline(pixels):
    return (pixels[..., :3] == (255, 200, 0)).all(-1)


def test_a_picked_picture_is_outlined_adjusted_and_downloaded(visit, picture_run, picture):
    page = visit(picture_run)
    page.set_input_files("#files", picture)
    before = canvas(page)
    assert outline(before).any()
    assert page.locator("#object-rows tr").count() == 2
    assert page.get_by_text("This scan is unlike the training data").is_visible()
    assert page.inner_text("#case") == picture.stem and "<b>spot</b>" in page.inner_text("#legend")
    assert page.locator("b, #cases i").count() == 0

    for label, key in (("Opacity", "End"), ("Level", "PageUp"), ("Width", "PageUp"), ("Map", "End")):
        page.get_by_label(label, exact=True).press(key)
        after = canvas(page)
        assert not np.array_equal(before, after), label
        before = after
    assert page.input_value("#map") == "gate/3"
    assert page.get_by_label("Opacity").is_disabled()
    page.get_by_label("Map", exact=True).select_option("gate/0")
    assert settled(page).locator("#ramp span").all_inner_texts() == ["0.50", "1.00"]

    page.get_by_label("Threshold").fill("0.8")
    with settled(page).expect_download() as download:
        page.get_by_text("Download mask").click()
    assert download.value.suggested_filename.endswith("é.png")
    area = np.count_nonzero(Image.open(download.value.path()))
    assert 0 < area < np.count_nonzero(nestseg.load(picture_run).predict(picture))
    assert f"{area} px²" in page.inner_text("#legend")


def test_a_volume_has_true_proportions_and_scrolls_on_a_phone(visit, volume_run, volume):
    page = visit(volume_run, volume, width=390)
    pixels = canvas(page)
    rows, columns = (np.flatnonzero((pixels[..., 3] == 255).sum(axis) > 150) for axis in (1, 0))
    assert len(columns) / len(rows) == pytest.approx(80 / 96, abs=0.01)
    tinted = pixels[..., 0] > pixels[..., 2] + 20
    assert (np.argwhere(tinted).mean(0) < 195).all()  # the large spot is at the upper left
    assert page.locator("#sides span").all_inner_texts() == list("ALPR")
    assert page.inner_text("#slice-text") == "2 of 9"
    assert page.evaluate("document.documentElement.scrollWidth") == 390

    page.hover("#canvas")
    page.mouse.wheel(0, 100)
    page.get_by_text("3 of 9").wait_for()
    page.press("#canvas", "ArrowDown")
    assert not outline(canvas(page)).any()
    page.get_by_label("Plane").select_option("Sagittal")
    page.locator("#object-rows button").last.press("Enter")
    assert page.inner_text("#slice-text") == "63 of 80"
    assert outline(canvas(page)).any()


def test_a_dropped_dicom_folder_opens_and_bad_files_are_explained(visit, picture_run, tmp_path):
    page = visit(picture_run)
    (tmp_path / "<b>.png").write_text("no picture")
    page.set_input_files("#files", tmp_path / "<b>.png")
    assert settled(page).get_by_role("alert").inner_text().startswith("<b>.png: ")

    folder = series(tmp_path / "ct", [0, 2, 4])
    dragged = {"x": 400, "y": 400, "data": {"items": [], "files": [str(folder)], "dragOperationsMask": 1}}
    devtools = page.context.new_cdp_session(page)
    for step in ("dragEnter", "dragOver", "drop"):
        devtools.send("Input.dispatchDragEvent", {"type": step, **dragged})
    page.get_by_text("ct: is a volume, but the model learned from pictures").wait_for()
    assert page.inner_text("#slice-text") == "2 of 3"

    page.get_by_label("Model", exact=True).select_option("")
    assert not page.get_by_role("alert").is_visible()
    for _ in range(2):
        settled(page).get_by_label("Close this scan").click()
    assert settled(page).get_by_text("Drop a picture").is_visible()
