"""Serving the page on this machine alone."""

import logging
import secrets
import socket
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import waitress

from nestseg.errors import InputError
from nestseg.viewer.app import create_app
from nestseg.viewer.guard import LOOPBACK
from nestseg.viewer.session import Session
from nestseg.viewer.uploads import MOST_BYTES

THREADS = 8  # more than the connections that a browser opens, so that slices pass a long prediction


@dataclass(frozen=True)
class Viewer:
    url: str
    launcher: Path
    """A private file that leads to `url`. On a browser's command line, other users could read the token."""
    run: Callable[[], None]
    """Answer requests until interrupted."""


@contextmanager
def open_viewer(model: Path | None, inputs: Sequence[Path], port: int = 0) -> Iterator[Viewer]:
    """Listen on `port`, or on any free one. Every temporary file is deleted on leaving."""
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory(prefix="nestseg-view-") as folder, _listening(port) as listener:
        token = secrets.token_urlsafe(24)
        app = create_app(Session(Path(folder), model, inputs), token)
        server = waitress.create_server(
            app, sockets=[listener], threads=THREADS, max_request_body_size=MOST_BYTES + 1
        )
        url = f"http://{LOOPBACK}:{listener.getsockname()[1]}/{token}/"
        launcher = Path(folder, "open.html")
        launcher.write_text(f'<!doctype html><meta http-equiv="refresh" content="0; url={url}">\n')
        yield Viewer(url, launcher, server.run)


def _listening(port: int) -> socket.socket:
    try:
        return socket.create_server((LOOPBACK, port))
    except OSError as error:
        raise InputError(
            f"--port {port}", "is in use or not allowed", "Choose another, or leave the option out"
        ) from error
