"""Headless Chromium and Firefox for tests of pages: `from browser import browser  # noqa: F401`."""

import base64
import io
import logging
import re
import shutil
import threading

import numpy as np
import pytest
from PIL import Image
from werkzeug.serving import make_server

from nestseg.viewer.app import create_app

logging.getLogger("werkzeug").setLevel(logging.WARNING)

REFUSALS = "status of (400|403|404|409|410|422|507)|ERR_CONNECTION_"
"""What Chromium logs for a request that the page goes on to explain."""
# Playwright's own settings switch off most background traffic. Without names, Firefox can have none.
FIREFOX = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "dom.push.connection.enabled": False,
    "fission.autostart": False,  # one process for all pages starts sooner
    "dom.ipc.processCount": 1,
    "dom.ipc.keepProcessesAlive.web": 1,
    "dom.ipc.processPrelaunch.enabled": False,
    "ui.useOverlayScrollbars": 1,  # as in headless Chromium, they take no width
}
in_one_browser = pytest.mark.parametrize("browser", ["chromium"], indirect=True)
"""For a test that asks nothing of the browser that the others do not."""


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser(request, tmp_path_factory):
    """A Playwright browser. A stock Firefox is driven through WebDriver BiDi."""
    executable = shutil.which(f"{request.param}-esr") or shutil.which(request.param)
    if executable is None:
        pytest.skip(f"{request.param} is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        options = {
            "chromium": {"args": ["--disable-gpu", "--disable-quic"]},
            "firefox": {"channel": "moz-firefox", "firefox_user_prefs": FIREFOX},
        }
        folder = tmp_path_factory.mktemp("downloads")
        launched = playwright[request.param].launch(
            executable_path=executable, downloads_path=folder, **options[request.param]
        )
        launched.downloads = folder
        yield launched
        launched.close()


def watched_page(browser, width=1280, height=800):
    """A page, the addresses that it asks for, and whatever it logs or throws."""
    page, requests, complaints = browser.new_page(), [], []
    page.set_viewport_size({"width": width, "height": height})
    # Firefox announces no request for a file that it goes to.
    page.on("framenavigated", lambda frame: frame.url == "about:blank" or requests.append(frame.url))
    page.on("request", lambda request: request.is_navigation_request() or requests.append(request.url))
    page.on("console", lambda complaint: complaints.append(complaint))
    page.on("pageerror", lambda complaint: complaints.append(complaint))
    return page, requests, complaints


def is_chromium(page):
    """Only it lets a test drag files in, or use a pen."""
    return page.context.browser.browser_type.name == "chromium"


class Served:
    """A session's page on a port of its own, which a test can stop and start again."""

    def __init__(self, session, token="t", port=0):
        self.server = make_server("127.0.0.1", port, create_app(session, token), threaded=True)
        self.port, self.url = self.server.port, f"http://127.0.0.1:{self.server.port}/{token}/"
        threading.Thread(target=self.server.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        self.server.shutdown()
        self.server.server_close()


@pytest.fixture
def visit(browser):
    """Open a session's page. Afterwards it must have thrown nothing, and asked nothing of anyone else."""
    visits = []

    def open_page(session, **size):
        served = session if isinstance(session, Served) else Served(session)
        page, requests, complaints = watched_page(context, **size)
        page.set_default_timeout(20_000)
        visits.append((served, page, requests, complaints))
        page.goto(served.url)
        return settled(page)

    context = browser.new_context()
    yield open_page
    context.close()
    for served, _, requests, complaints in visits:
        served.stop()
        assert all(url.startswith(served.url) for url in requests)
        assert [each for each in complaints if not re.search(REFUSALS, str(each))] == []


def settled(page):
    page.locator("main:not([data-busy])").wait_for()
    return page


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


def downloaded(page, button):
    """The name and path of the file that a button gives. Firefox announces no download of a blob."""
    if is_chromium(page):
        with page.expect_download() as download:
            page.get_by_text(button).click()
        return download.value.suggested_filename, download.value.path()
    before = set((folder := page.context.browser.downloads).iterdir())
    page.get_by_text(button).click()
    for _ in range(400):
        files = list(set(folder.iterdir()) - before)
        if len(files) == 1 and files[0].suffix != ".part" and files[0].stat().st_size:
            return files[0].name, files[0]
        page.wait_for_timeout(50)
    raise TimeoutError(button)


def canvas(page, name="canvas"):
    encoded = settled(page).evaluate(f"document.getElementById('{name}').toDataURL()").partition(",")[2]
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(encoded)))).astype(int)


def outline(pixels):
    return (pixels[..., :3] == (255, 200, 0)).all(-1)
