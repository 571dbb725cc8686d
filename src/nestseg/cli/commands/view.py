import signal
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from nestseg.cli.console import messages


def view(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[MODEL] [INPUT...]",
            help="A run folder, an exported file or a ready-made model; then files or folders to show.",
            show_default=False,
        ),
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port. 0 takes any free one.")] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page in the default browser.")] = True,
) -> None:
    """Look at scans and a model's masks on a local page."""
    from nestseg.viewer.server import open_viewer
    from nestseg.workflows.view import model_and_inputs

    # Closing the terminal must delete the temporary files, just as Ctrl+C does.
    for ending in signal.Signals:
        if ending.name in ("SIGTERM", "SIGHUP"):
            signal.signal(ending, signal.default_int_handler)
    with suppress(KeyboardInterrupt), open_viewer(*model_and_inputs(paths or []), port) as viewer:
        messages.print("The viewer is at this address, on this machine only. Ctrl+C stops it.")
        print(viewer.url, flush=True)
        if browser:
            typer.launch(str(viewer.launcher))
        viewer.run()
