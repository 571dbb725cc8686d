from pathlib import Path
from typing import Annotated, Any

import typer

from nestseg.cli.console import messages
from nestseg.cli.options import Overwrite, with_data_options
from nestseg.cli.progress import progress_bar


@with_data_options
def measure(
    images: Annotated[Path, typer.Argument(metavar="IMAGES", help="A scan, or a folder of scans.")],
    masks: Annotated[
        Path, typer.Argument(metavar="MASKS", help="Their masks or outlines, from nestseg or any other tool.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for objects.csv and cases.csv.")],
    frames: Annotated[
        bool | None,
        typer.Option(
            help="Measure each picture of a stack by itself, or all as one volume.", show_default=False
        ),
    ] = None,
    track: Annotated[
        bool | None,
        typer.Option(
            help="Follow a time series' objects anew, or keep the masks' numbers.", show_default=False
        ),
    ] = None,
    overwrite: Overwrite = False,
    **data_options: Any,
) -> None:
    """Measure the size, shape and intensity of each object in masks."""
    from nestseg.workflows.measure import measure

    with progress_bar("Measuring") as show:
        found = measure(
            images,
            masks,
            out,
            frames=frames,
            track=track,
            overwrite=overwrite,
            watch=lambda done, total: show(done / total, f"{done} of {total}"),
            **data_options,
        )
    cases = len({row["case"] for row in found.cases})
    messages.print(f"Wrote {len(found.objects):,} object(s) of {cases} case(s) to {out}.", soft_wrap=True)
