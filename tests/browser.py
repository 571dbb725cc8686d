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
