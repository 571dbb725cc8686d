from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Annotated, Literal

import typer

from nestseg.cli.options import Channels, DeviceName, Overwrite, PixelSize, Precision
from nestseg.cli.progress import progress_bar
from nestseg.distributed.ranks import Ranks
from nestseg.errors import InputError

Format = Literal["as-input", "dicom-seg", "rtstruct", "slicer", "tiff", "imagej", "geojson"]
"""The names of `formats.MASK_FORMATS`, which takes too long to import for --help."""


def predict(
    model: Annotated[
        Path,
        typer.Argument(metavar="MODEL", help="A run folder, an exported file or a ready-made model's name."),
    ],
    inputs: Annotated[
        list[Path], typer.Argument(metavar="INPUT...", help="Files, slides, or folders of them or of DICOM.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the masks.")],
    level: Annotated[
        int | None, typer.Option(help="Predict from this head of a nested network: lower is faster.")
    ] = None,
    mask_format: Annotated[Format, typer.Option("--format", help="The masks' format.")] = "as-input",
    channels: Channels = None,
    pixel_size: PixelSize = None,
    flips: Annotated[
        bool, typer.Option("--flips", help="Average over mirror images: slower, and a little better.")
    ] = False,
    ensemble: Annotated[
        list[Path] | None,
        typer.Option(metavar="MODEL", help="Another model to average with. May be repeated."),
    ] = None,
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="Also write each class's probability.")
    ] = False,
    overlays: Annotated[bool, typer.Option("--overlays", help="Also write pictures with outlines.")] = False,
    region: Annotated[
        Path | None,
        typer.Option(
            metavar="OUTLINES", help="Keep to these regions of a slide: GeoJSON, or a folder of it."
        ),
    ] = None,
    device: DeviceName = None,
    precision: Precision = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a mask for each scan, on the scan's own grid. The same command goes on after a stop."""
    from nestseg.workflows.predict import predict

    # Under torchrun every process hears of every problem, and the first one does the talking.
    leads = Ranks.of_this_process().leads
    with nullcontext() if leads else suppress(InputError), progress_bar("Predicting") as show:
        predict(
            model,
            inputs,
            out,
            level=level,
            ensemble=ensemble or (),
            flips=flips,
            format=mask_format,
            channels=channels,
            pixel_size=pixel_size,
            device=device,
            precision=precision,
            probabilities=probabilities,
            overlays=overlays,
            region=region,
            overwrite=overwrite,
            watch_blocks=show if leads else None,
            watch=(lambda done, total: show(done / total, f"{done} of {total}")) if leads else None,
        )
