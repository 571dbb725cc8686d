from pathlib import Path
from typing import Annotated

import typer

from nestseg.cli.commands.view import Browser, Port, serve
from nestseg.cli.options import Background, Channels, DeviceName, Instances, Labels, PixelSize, Unlabelled


def label(
    out: Annotated[
        Path, typer.Option(metavar="PROJECT", help="The project's folder. One that exists is opened.")
    ],
    images: Annotated[
        Path | None,
        typer.Argument(
            metavar="IMAGES", help="A folder of scans. A project remembers it.", show_default=False
        ),
    ] = None,
    classes: Annotated[
        str | None, typer.Option(help="The classes' names, such as liver,tumour. The page can add more.")
    ] = None,
    model: Annotated[
        Path | None, typer.Option(help="Start from a run, an exported file or a ready-made model.")
    ] = None,
    masks: Annotated[
        Path | None, typer.Option(help="Start from these masks, such as predicted ones.")
    ] = None,
    labels: Labels = None,
    instances: Instances = None,
    background: Background = None,
    unlabelled: Unlabelled = None,
    channels: Channels = None,
    pixel_size: PixelSize = None,
    device: DeviceName = None,
    port: Port = 0,
    browser: Browser = True,
) -> None:
    """Paint a few strokes on a local page, while a model learns from them."""
    from nestseg.painting.project import Project
    from nestseg.viewer.server import open_painter

    def open_project() -> Project:
        reading = {
            "labels": labels,
            "instances": instances,
            "background": background,
            "unlabelled": unlabelled,
        }
        options = {"channels": channels, "pixel_size": pixel_size, "device": device}
        return Project(images, out, classes, model=model, masks=masks, mask_options=reading, **options)

    serve(open_painter(out, open_project, port), browser)
