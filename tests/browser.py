"""Headless Chromium for tests of pages: `from browser import browser  # noqa: F401`."""

import base64
import io
import re
import shutil
import threading

import numpy as np
import pytest
from PIL import Image
from werkzeug.serving import make_server

from nestseg.viewer.app import create_app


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
    page.on("console", lambda complaint: complaints.append(complaint))
    page.on("pageerror", lambda complaint: complaints.append(complaint))
    return page, requests, complaints


@pytest.fixture
def visit(browser):
    """Open a session's page. Afterwards it must have thrown nothing, and asked nothing of anyone else."""
    visits = []

    def open_page(session, **size):
        server = make_server("127.0.0.1", 0, create_app(session, "t"), threaded=True)
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        page, requests, complaints = watched_page(browser, **size)
        page.set_default_timeout(20_000)
        visits.append((server, page, requests, complaints))
        page.goto(f"http://127.0.0.1:{server.port}/t/")
        return settled(page)

    yield open_page
    for server, page, requests, complaints in visits:
        page.close()
        server.shutdown()
        assert all(url.startswith(f"http://127.0.0.1:{server.port}/t/") for url in requests)
        assert [each for each in complaints if not re.search("status of (404|409|422|507)", str(each))] == []


def settled(page):
    page.locator("main:not([data-busy])").wait_for()
    return page


def canvas(page, name="canvas"):
    encoded = settled(page).evaluate(f"document.getElementById('{name}').toDataURL()").partition(",")[2]
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(encoded)))).astype(int)


def outline(pixels):
    return (pixels[..., :3] == (255, 200, 0)).all(-1)
