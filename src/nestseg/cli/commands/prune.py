from pathlib import Path
from typing import Annotated

import typer
from rich.table import Column, Table

from nestseg.cli.console import messages, print_json, results
from nestseg.cli.options import Json

Run = Annotated[Path, typer.Argument(metavar="RUN", help="The folder that `train` wrote.")]
MovedData = Annotated[
    list[Path] | None,
    typer.Option("--data", metavar="DATA", help="The run's data, if it has moved. May be repeated."),
]


def prune(run: Run, data: MovedData = None, json: Json = False) -> None:
    """Measure the size, time and Dice of each level of a nested network, and recommend one."""
    from nestseg.workflows.prune import HEADER, prune

    pruning = prune(run, data=data)
    if json:
        print_json(pruning.to_json())
        return
    table = Table(*(Column(title, justify="right") for title in HEADER))
    for row in pruning.rows:
        cells = zip(row, ("d", ",", ",.2f", ",.1f", ".4f", ".4f"), strict=True)
        table.add_row(*("unknown" if cell is None else format(cell, form) for cell, form in cells))
    results.print(table)
    results.print(pruning.summary)
    if pruning.recommended < len(pruning.levels):
        messages.print(f"Use it with --level {pruning.recommended} in `predict` or `export`.")
    messages.print(f"The figure is {pruning.figure}", soft_wrap=True)
