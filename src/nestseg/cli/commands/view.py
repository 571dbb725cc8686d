import signal
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nestseg.cli.console import messages

if TYPE_CHECKING:
    from nestseg.viewer.server import Viewer

Port = Annotated[int, typer.Option(min=0, max=65535, help="The port. 0 takes any free one.")]
Browser = Annotated[bool, typer.Option(help="Open the page in the default browser.")]


def view(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[MODEL] [INPUT...]",
            help="A run folder, an exported file or a ready-made model; then files or folders to show.",
            show_default=False,
        ),
    ] = None,
    port: Port = 0,
    browser: Browser = True,
) -> None:
    """Look at scans and a model's masks on a local page."""
    from nestseg.viewer.server import open_viewer
    from nestseg.workflows.view import model_and_inputs

    serve(open_viewer(*model_and_inputs(paths or []), port), browser)


def serve(opening: AbstractContextManager["Viewer"], browser: bool) -> None:
    # Closing the terminal must tidy up, just as Ctrl+C does.
    for ending in signal.Signals:
        if ending.name in ("SIGTERM", "SIGHUP"):
            signal.signal(ending, signal.default_int_handler)
    with suppress(KeyboardInterrupt), opening as viewer:
        messages.print("The page is at this address, on this machine only. Ctrl+C stops it.")
        print(viewer.url, flush=True)
        if browser:
            typer.launch(str(viewer.launcher))
        viewer.run()
