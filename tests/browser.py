"""Headless Chromium for tests of pages: `from browser import browser  # noqa: F401`."""

import shutil

import pytest


@pytest.fixture(scope="module")
def browser():
    """A Playwright browser. Playwright's own flags switch off Chromium's background traffic."""
    executable = shutil.which("chromium")
    if executable is None:
        pytest.skip("chromium is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        chromium = playwright.chromium.launch(
            executable_path=executable, args=["--disable-gpu", "--disable-quic"]
        )
        yield chromium
        chromium.close()


def watched_page(browser, width=1280, height=800):
    """A page, the addresses that it asks for, and whatever it logs or throws."""
    page, requests, complaints = browser.new_page(viewport={"width": width, "height": height}), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", complaints.append)
    page.on("pageerror", complaints.append)
    return page, requests, complaints
