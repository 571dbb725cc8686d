import numpy as np
import pytest
from browser import browser, watched_page  # noqa: F401
from PIL import Image

from nestseg.metrics.intervals import Estimate
from nestseg.report.charts import BOTTOM, LEFT, MOST_POINTS, RIGHT, TOP, line_chart
from nestseg.report.page import write_report
from nestseg.report.sections import Details, Figure, Gallery, Paragraph, Table, cell_text

MARKUP = '<b>x</b>"'


def test_a_report_sorts_keeps_text_as_text_and_loads_nothing(browser, tmp_path):  # noqa: F811
    rows = [[MARKUP, 9.5], ["empty", None], ["=1+1", Estimate(100.0, 90.0, 110.0)], ["zero", 0.0]]
    chart = line_chart(MARKUP, {MARKUP: [(0, 1), (5, 0.2)], "other": [(2, 0.5)]})
    sections = [
        Details(MARKUP, {MARKUP: MARKUP}),
        Paragraph("Notes", MARKUP + "long" * 50),
        Table("Cases", [MARKUP, "HD95"], rows, sortable=True),
        Gallery("Pictures", [Figure(MARKUP, Image.new("RGB", (900, 30))), Figure(MARKUP, chart)]),
    ]
    report = tmp_path / "report.html"
    write_report(report, MARKUP, sections)

    page, requests, complaints = watched_page(browser, width=360)
    page.goto(report.as_uri())
    for order in (["zero", MARKUP, "=1+1", "empty"], ["=1+1", MARKUP, "zero", "empty"]):
        page.get_by_role("button", name="HD95").click()
        assert page.locator("td:first-child").all_inner_texts() == order
    assert page.locator("b").count() == 0
    assert page.evaluate("document.images[0].naturalWidth") == 900
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert ({*requests} - {report.as_uri()}, complaints) == (set(), [])  # Firefox lists no file


def test_a_chart_spans_round_ticks_and_leaves_out_nan():
    chart = line_chart("Step", {"loss": [(0, 1), (50, np.nan), (100, 0)]})
    assert list(chart.y_ticks) == ["0", "0.2", "0.4", "0.6", "0.8", "1"]
    assert chart.lines["loss"] == [[LEFT, TOP], [RIGHT, BOTTOM]]


def test_a_chart_of_one_check_can_span_the_whole_run():
    assert line_chart("Step", {"dice": [(120, 0.6)]}, (0, 120)).x_ticks["0"] == LEFT


def test_an_interval_has_the_decimals_of_its_mean():
    assert cell_text(Estimate(13.6, 4.58, 25.4)) == "13.6 (4.6 to 25.4)"


@pytest.mark.parametrize("count", [0, 1, 5000])
def test_a_chart_takes_a_flat_line_of_any_length(count):
    line = line_chart("Step", {"loss": [(step, 0) for step in range(count)]}).lines["loss"]
    assert len(line) == min(count, MOST_POINTS)
    assert all(LEFT <= x <= RIGHT and TOP < y < BOTTOM for x, y in line)


def test_a_number_near_zero_has_no_sign():
    assert cell_text(Estimate(-0.0001, -0.0004, 0.2)) == "0.000 (0.000 to 0.200)"
    assert cell_text(-0.0) == "0.000"
