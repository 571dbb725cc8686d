"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Data = Annotated[
    Path, typer.Argument(metavar="DATA", help="A folder of images and masks, or a CSV list of them.")
]
Labels = Annotated[
    str | None,
    typer.Option(
        "--labels",
        help="The labels to keep, by value or name: 2 keeps one, 1,2 keeps two, and 1+2 merges them.",
    ),
]
Group = Annotated[
    str | None,
    typer.Option("--group", help="A regular expression that finds the patient in a case's name."),
]
Instances = Annotated[
    bool | None,
    typer.Option(
        "--instances/--no-instances",
        help="Whether mask values number objects of one class, rather than classes.",
        show_default=False,
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace earlier output.")]
