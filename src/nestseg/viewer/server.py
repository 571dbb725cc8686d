"""Serving the page on this machine alone."""

import logging
import secrets
import socket
import tempfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import waitress
from filelock import FileLock, Timeout

from nestseg.errors import InputError
from nestseg.files import refusing_unwritable
from nestseg.painting.live import LiveLearning
from nestseg.painting.project import Project
from nestseg.project_folder import ProjectFolder
from nestseg.viewer.app import create_app
from nestseg.viewer.arguments import Served
from nestseg.viewer.guard import LOOPBACK
from nestseg.viewer.labelling import Labelling
from nestseg.viewer.uploads import MOST_BYTES
from nestseg.viewer.viewing import Viewing

THREADS = 8  # more than the connections that a browser opens, so that slices pass a long prediction
USUAL_PORTS = range(20_000, 30_000)  # below those that systems hand out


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
    with tempfile.TemporaryDirectory(prefix="nestseg-view-") as folder, _listening(port) as listener:
        yield _serving(Viewing(Path(folder), model, inputs), listener, Path(folder))


@contextmanager
def open_painter(out: Path, open_project: Callable[[], Project], port: int = 0) -> Iterator[Viewer]:
    """The project learns meanwhile, and its model is saved on leaving."""
    if find_spec("torch") is None:
        raise ModuleNotFoundError(name="torch")
    with ExitStack() as stack:
        listener = stack.enter_context(_listening(port, usual=_usual_port(out)))
        # A second `label` is refused before it can change a setting.
        if existed := ProjectFolder(out).exists():
            stack.enter_context(_alone_in(out))
        project = open_project()
        if not existed:
            stack.enter_context(_alone_in(out))
        session = Labelling(project, stack.enter_context(LiveLearning(project.model)))
        stack.callback(session.job.stop)
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="nestseg-label-"))
        yield _serving(session, listener, Path(folder))


def _serving(session: Served, listener: socket.socket, folder: Path) -> Viewer:
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    token = secrets.token_urlsafe(24)
    server = waitress.create_server(
        create_app(session, token), sockets=[listener], threads=THREADS, max_request_body_size=MOST_BYTES + 1
    )
    url = f"http://{LOOPBACK}:{listener.getsockname()[1]}/{token}/"
    launcher = folder / "open.html"
    launcher.write_text(f'<!doctype html><meta http-equiv="refresh" content="0; url={url}">\n')
    return Viewer(url, launcher, server.run)


def _alone_in(project: Path) -> AbstractContextManager[object]:
    """The lock goes with the process, however that ends."""
    with refusing_unwritable(project):
        try:
            return FileLock(project / ".labelling", blocking=False).acquire()
        except Timeout as error:
            remedy = "Use the address that it printed, or stop it with Ctrl+C"
            raise InputError(project, "is open in another `nestseg label`", remedy) from error


def _usual_port(project: Path) -> int:
    """Browsers keep their storage by port, and with it the strokes that were made while nestseg was down."""
    return USUAL_PORTS[zlib.crc32(bytes(project.resolve())) % len(USUAL_PORTS)]


def _listening(port: int, usual: int = 0) -> socket.socket:
    if not port:
        with suppress(OSError):
            return socket.create_server((LOOPBACK, usual))
    try:
        return socket.create_server((LOOPBACK, port))
    except OSError as error:
        raise InputError(
            f"--port {port}", "is in use or not allowed", "Choose another, or leave the option out"
        ) from error
