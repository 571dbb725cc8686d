from pathlib import Path
from typing import Annotated

import typer

from nestseg.cli.commands.prune import MovedData
from nestseg.cli.console import results
from nestseg.cli.options import Overwrite


def export(
    run: Annotated[
        Path,
        typer.Argument(metavar="MODEL", help="A run, a project, an exported file or a ready-made model."),
    ],
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="NAME.onnx, or NAME.zip for a BioImage.IO package.")
    ],
    level: Annotated[
        int | None, typer.Option(help="Keep only what this head of a nested network needs.")
    ] = None,
    int8: Annotated[
        bool, typer.Option("--int8", help="Quantise: smaller and faster, for at most 0.005 validation Dice.")
    ] = False,
    within: Annotated[
        float | None,
        typer.Option(
            metavar="DICE", help="Choose the fastest level and precision that lose no more than this."
        ),
    ] = None,
    data: MovedData = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a model as one ONNX file, which predicts without torch, or as a package for other programs."""
    from nestseg.workflows.export import export

    file = export(run, out, level=level, int8=int8, within=within, data=data, overwrite=overwrite)
    facts = [f"level {file.level}"] if file.level else []
    facts += [file.precision, f"{file.path.stat().st_size / 1e6:.1f} MB"]
    facts += [] if file.dice_lost is None else [f"Dice {0 - file.dice_lost:+.4f} on {file.measured_on}"]
    results.print(f"Wrote {file.path}: {', '.join(facts)}.", soft_wrap=True)
