"""Arguments and options that several commands share."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal

import typer

Data = Annotated[
    Path,
    typer.Argument(metavar="DATA", help="A folder of images and masks, a CSV list of them, or a project."),
]
Labels = Annotated[
    str | None,
    typer.Option(
        "--labels",
        help="The labels to keep, by value or name: 1,2 keeps two, 1+2 merges them, and liver=liver* merges "
        "every name that starts so.",
    ),
]
Group = Annotated[
    str | None,
    typer.Option(
        "--group", help="A regular expression that finds the patient in a case's name, or a CSV column."
    ),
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
Background = Annotated[
    str | None,
    typer.Option(
        metavar="VALUE",
        help="The background's value, colour or name, where it is not 0. Also: empty-slices, "
        "missing (structures without a mask) or as-drawn (no mask is inverted).",
    ),
]
Unlabelled = Annotated[
    str | None,
    typer.Option(
        metavar="VALUE",
        help="The value, colour or name of what nobody has labelled. Also: empty-slices, or missing "
        "(structures without a mask).",
    ),
]
MaskFolder = Annotated[
    str | None, typer.Option(metavar="NAME", help="The folder that holds the labels, where several could.")
]
Channels = Annotated[
    str | None, typer.Option(help="The channels to use, by number from 1 or by name: 2, DAPI or 1,3.")
]
PixelSize = Annotated[str | None, typer.Option(help="For images that state none, such as 0.325um.")]
NiftiAxes = Annotated[
    Literal["rows", "columns"] | None,
    typer.Option(help="What a square NIfTI's first axis counts beside a PNG, where no image shows it."),
]
DeviceName = Annotated[
    Literal["cpu", "cuda", "mps"] | None,
    typer.Option("--device", help="Where the network runs. The default is the fastest that works."),
]
Precision = Annotated[
    Literal["float32", "bfloat16", "float16"] | None,
    typer.Option(help="The default is 16 bits where the hardware has them."),
]

DATA_OPTIONS = {
    "labels": Labels,
    "group": Group,
    "instances": Instances,
    "background": Background,
    "unlabelled": Unlabelled,
    "mask_folder": MaskFolder,
    "channels": Channels,
    "pixel_size": PixelSize,
    "nifti_axes": NiftiAxes,
}


def with_data_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command an option for each field of `DataOptions`. They arrive in its `**` parameter."""
    signature = inspect.signature(command)
    own = [each for each in signature.parameters.values() if each.kind is not each.VAR_KEYWORD]
    shared = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=option)
        for name, option in DATA_OPTIONS.items()
    ]
    vars(command)["__signature__"] = signature.replace(parameters=[*own, *shared])
    return command
