from zipfile import ZipFile

import numpy as np
import pytest
import tifffile
from browser import (  # noqa: F401
    browser,
    canvas,
    downloaded,
    in_one_browser,
    is_chromium,
    on_screen,
    outline,
    settled,
    visit,
)
from PIL import Image
from scans.synthetic_dicom import series

import nestseg
from nestseg.labels import MaskClass
from nestseg.model.description import Finish
from nestseg.viewer.viewing import Viewing


@pytest.fixture
def view(visit, tmp_path_factory):  # noqa: F811
    return lambda model, *inputs, **size: visit(
        Viewing(tmp_path_factory.mktemp("store"), model, inputs), **size
    )


def drop(page, *paths):
    if not is_chromium(page):
        return page.set_input_files("#files", sorted(paths[0].iterdir()) if paths[0].is_dir() else paths)
    dragged = {
        "x": 400,
        "y": 400,
        "data": {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1},
    }
    devtools = page.context.new_cdp_session(page)
    for step in ("dragEnter", "dragOver", "drop"):
        devtools.send("Input.dispatchDragEvent", {"type": step, **dragged})


def downloaded_area(page):
    return np.count_nonzero(Image.open(downloaded(page, "Download mask")[1]))


@pytest.fixture
def three(picture, tmp_path_factory):
    """Spots that are clear, faint and clear."""
    folder, spots = tmp_path_factory.mktemp("three"), np.array(Image.open(picture))
    for name, pixels in zip("abc", (255 * (spots > 99), 70 * (spots > 99), 255 * (spots > 50)), strict=True):
        Image.fromarray(np.uint8(pixels)).save(folder / f"{name}.png")
    return folder


def test_a_picked_picture_is_outlined_adjusted_and_downloaded(view, picture_run, picture):
    page = view(picture_run)
    page.set_input_files("#files", picture)
    before = canvas(page)
    assert outline(before).any()
    assert page.locator("#object-rows tr").count() == 2
    assert page.get_by_text("This scan is unlike the training data").is_visible()
    assert (
        page.locator("#reasons li").first.inner_text()
        in nestseg.load(picture_run).analyse(picture).differences
    )
    assert page.text_content("#case") == picture.stem and "<b>spot</b>" in page.inner_text("#legend")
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
    name, file = downloaded(settled(page), "Download mask")
    assert name.endswith("é.png")
    area = np.count_nonzero(Image.open(file))
    assert 0 < area < np.count_nonzero(nestseg.load(picture_run).predict(picture))
    assert f"{area} px²" in page.inner_text("#legend")


@in_one_browser
def test_overlapping_classes_are_shown_counted_and_downloaded_whole(view, make_run, picture):
    classes = (MaskClass(value=0), MaskClass(value=1, name="disc"), MaskClass(value=2, name="cup"))
    run = make_run(classes=classes, overlapping=((1,), (2,)), finish=Finish())
    mask = nestseg.load(run).analyse(picture).segmentation
    assert mask.mask(2).any() and mask.mask(1)[mask.mask(2)].all()
    page = view(run, picture)
    assert f"2 objects, {mask.mask(1).sum()} px²" in page.inner_text("#legend")
    page.mouse.move(*on_screen(page, 16, 20))
    assert page.inner_text("#probe").splitlines()[:2] == ["disc", "cup"]
    with ZipFile(downloaded(page, "Download mask")[1]) as files:
        disc = np.array(Image.open(files.open(f"classes/{picture.stem}/disc.png")))
    assert np.array_equal(disc > 0, mask.mask(1))


def test_a_volume_has_true_proportions_and_scrolls_on_a_phone(view, volume_run, volume):
    page = view(volume_run, volume, width=390)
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
    page.reload()
    assert settled(page).inner_text("#slice-text") == "63 of 80"


def test_a_dropped_dicom_folder_opens_and_bad_files_are_explained(view, picture_run, tmp_path):
    page = view(picture_run)
    (tmp_path / "<b>.png").write_text("no picture")
    page.set_input_files("#files", tmp_path / "<b>.png")
    assert settled(page).get_by_role("alert").inner_text().startswith("<b>.png: ")

    drop(page, series(tmp_path / "ct", [0, 2, 4]))
    page.get_by_text(": is a volume, but the model learned from pictures").wait_for()
    assert page.inner_text("#slice-text") == "2 of 3"

    page.get_by_label("Model", exact=True).select_option("")
    assert not page.get_by_role("alert").is_visible()
    for _ in range(2):
        settled(page).get_by_label("Close this scan").click()
    assert settled(page).get_by_text("Drop a picture").is_visible()


@in_one_browser
def test_the_good_scans_of_a_drop_open_and_the_rest_are_named(view, picture, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dropped")
    for name in ("a.png", "a.jpg", "set/b.png", "set/deeper/c.png", "other/a.png", "letters/a.txt"):
        (folder / name).parent.mkdir(exist_ok=True)
        Image.open(picture).save(folder / name, "JPEG" if name.endswith("jpg") else "PNG")
    (folder / "letters/a.txt").write_text("words")
    (folder / "0.png").write_bytes(picture.read_bytes()[:99])
    (folder / "cut.mha").write_bytes(b"\xff" * 9)
    (folder / "set/lone.nhdr").write_text("NRRD0004\ntype: uchar\ndimension: 1\nsizes: 2\ndata file: x.raw\n")
    page, dropped = view(None), ("0.png", "a.png", "a.jpg", "cut.mha", "set", "letters", "other/a.png")
    drop(page, *(folder / name for name in dropped))
    page.get_by_text("2 of 6").wait_for()
    named = [line.partition(":")[0] for line in settled(page).get_by_role("alert").inner_text().splitlines()]
    assert sorted(named) == ["0.png", "cut.mha", "letters", "set/lone.nhdr"]
    assert canvas(page)[..., :3].max() > 200


def test_each_broken_or_unsupported_file_beside_a_good_one_is_named(view, picture, tmp_path_factory):
    folder, whole = tmp_path_factory.mktemp("dropped"), picture.read_bytes()
    files = {"a.png": whole, "b.png": whole, "cut.png": whole[:99], "film.mp4": b"1", "notes": b"words"}
    for name, content in files.items():
        (folder / name).write_bytes(content)
    page = view(None)
    drop(page, *(folder / name for name in files))
    page.get_by_text("unreadable").wait_for()
    named = [line.partition(":")[0] for line in settled(page).get_by_role("alert").inner_text().splitlines()]
    assert sorted(named) == ["cut.png", "film.mp4", "notes"] and page.inner_text("#counter") == "1 of 3"


@in_one_browser
def test_a_download_follows_the_slider_before_the_screen_does(view, picture_run, picture):
    page = view(picture_run, picture)
    own = downloaded_area(page)
    held = []
    page.route("**/result?*", lambda route: held.append(route))
    page.get_by_label("Threshold").fill("0.9")
    area = downloaded_area(page)
    assert area < own and f"{own} px²" in page.inner_text("#legend")
    held[0].continue_()
    assert f"{area} px²" in settled(page).inner_text("#legend")


def test_a_reload_keeps_scan_model_threshold_slice_and_window(view, volume_run, volume, three):
    page = view(volume_run, three, volume)
    page.get_by_label("Scan", exact=True).select_option("head")
    settled(page).get_by_label("Threshold").fill("0.8")
    page.get_by_label("Plane").select_option("Coronal")
    page.press("#canvas", "ArrowDown")
    page.get_by_label("Level").press("PageUp")
    before = canvas(page)
    page.reload()
    assert np.array_equal(canvas(page), before) and page.input_value("#threshold") == "0.8"
    page.get_by_label("Model", exact=True).select_option("")
    page.reload()
    assert settled(page).input_value("#model") == ""


@in_one_browser
def test_a_scan_that_another_tab_has_closed_is_explained_and_left(view, picture_run, picture, three):
    page = view(picture_run, three, picture)
    tries = (
        page.get_by_text("Download mask"),
        page.get_by_label("Threshold"),
        page.get_by_label("Close this"),
    )
    for number, control in enumerate(tries, 1):
        page.request.delete(f"{page.url}cases/{number}")
        control.press("End" if number == 2 else "Enter")
        page.locator("#counter", has_text=f"1 of {4 - number}").wait_for()
        assert "closed, perhaps in another tab" in settled(page).get_by_role("alert").inner_text()
    page.get_by_text("Back to the model's own").click()
    assert downloaded_area(settled(page))


def test_keys_work_on_a_menu_and_a_double_click_closes_one_scan(view, picture_run, three):
    page = view(picture_run, three)
    page.press("#model", "n")
    assert (settled(page).inner_text("#counter"), page.input_value("#model")) == ("2 of 3", "0")
    page.get_by_label("Close this scan").dblclick(delay=100 if is_chromium(page) else None)
    assert settled(page).locator("#rows button").all_inner_texts() == ["a", "c"]


@in_one_browser
def test_ct_opens_in_its_own_windows_after_any_other_scan(view, picture, tmp_path):
    air_and_tissue = np.repeat(np.int16([-1000, 40, 60]), 100).reshape(15, 20)
    tifffile.imwrite(tmp_path / "slice.tif", air_and_tissue)
    page = view(None, picture, tmp_path / "slice.tif")
    assert page.input_value("#window") == "Automatic"
    page.press("body", "n")
    assert (settled(page).input_value("#window"), page.inner_text("#width-text")) == ("Soft tissue", "400")


@in_one_browser
def test_the_list_sorts_by_uncertainty(view, make_run, three):
    (three / "d.png").write_text("no picture")
    page = view(make_run(), three)
    page.get_by_label("Sort by uncertainty").check()
    rows = [row.split("\n") for row in settled(page).locator("#rows button").all_inner_texts()]
    assert [name for name, _ in rows[:2]] == ["d", "b"] and rows[0][1] == "no mask"
    assert float(rows[1][1]) > float(rows[2][1]) >= float(rows[3][1])
    page.locator("#rows button").nth(1).click()
    assert (
        settled(page).inner_text("#counter") == "2 of 4"
        and page.inner_text("#uncertainty-text") == rows[1][1]
    )
