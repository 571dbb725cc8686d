"""Another program's BioImage.IO description, checked, and what it means for nestseg."""

import io
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from bioimageio.spec import InvalidDescr, ValidationContext, build_description
from bioimageio.spec.utils import read_yaml

from nestseg.errors import InputError
from nestseg.inference.packages import WHOLE, Package
from nestseg.labels import UNLABELLED, MaskClass
from nestseg.model.description import ModelDescription, Preprocessing, Tiling

PLAIN_STEPS = {
    *("binarize", "clip", "ensure_dtype", "fixed_zero_mean_unit_variance", "scale_linear"),
    *("scale_mean_variance", "scale_range", "sigmoid", "softmax", "zero_mean_unit_variance"),
}
"""The standard's arithmetic. Its other steps run the package's code, or another library's."""
MILLIMETRES = {"angstrom": 1e-7, "nanometer": 1e-6, "micrometer": 1e-3, "millimeter": 1, "centimeter": 10}
MOST_TILE = {2: 1536, 3: 160}
BACKGROUND = re.compile(r"background|bg", re.IGNORECASE)
ELSEWHERE = "Run it in a program that it was made for"


def read_description(package: Package) -> Any:
    """In the latest format, with only the output that lies on the image."""
    text = package.description()
    try:
        content: Any = read_yaml(io.BytesIO(text))
        inputs, formats = list(content["inputs"]), [name for name, each in content["weights"].items() if each]
        is_chained = any(each.get("output_of") for each in inputs)
        sources = list(_sources(content))
    except Exception as error:  # the parser's errors share no narrower base
        raise InputError(package.path, "describes no model, or is damaged", WHOLE) from error
    if "onnx" not in formats:
        cause = (
            f"has no ONNX weights, only {', '.join(formats)}, and a package's code and pickles are never run"
        )
        raise InputError(package.path, cause, "If you trust it, convert it with `bioimageio add-weights`")
    # Validation would download the model that an input comes from.
    if is_chained or len(inputs) != 1:
        raise InputError(package.path, "needs other inputs than one image", ELSEWHERE)
    for source in sources:
        package.check_within(source)
    context = ValidationContext(perform_io_checks=False, log_warnings=False)
    described: Any = build_description(content, context=context, format_version="latest")
    if isinstance(described, InvalidDescr):
        first = described.validation_summary.errors[0]
        cause = f"has an invalid description ({'.'.join(map(str, first.loc))}: {first.msg})"
        raise InputError(package.path, cause, "Check it with `bioimageio test`")
    grid = set(space_axes(described.inputs[0]))
    if len(grid) not in MOST_TILE or not any(set(space_axes(each)) == grid for each in described.outputs):
        raise InputError(package.path, "has no output that lies on a 2-D or 3-D image", ELSEWHERE)
    steps = [
        *described.inputs[0].preprocessing,
        *(s for each in described.outputs for s in each.postprocessing),
    ]
    if others := [step.id for step in steps if step.id not in PLAIN_STEPS]:
        raise InputError(
            package.path, f"needs Python code for its step {others[0]!r}, which is never run", ELSEWHERE
        )
    return described


def _sources(content: Any, key: object = None) -> Iterator[str]:
    """The local files that a description names. Links are never followed."""
    if isinstance(content, dict):
        for name, value in content.items():
            yield from _sources(value, name) if name != "config" else ()
    elif isinstance(content, list):
        for value in content:
            yield from _sources(value, key)
    elif key in ("source", "documentation", "covers", "files", "test_inputs", "test_outputs"):
        yield from [content] if isinstance(content, str) and "://" not in content else ()


def space_axes(tensor: Any) -> dict[str, Any]:
    """As (z,) y, x, where they have those names. One of a fixed length of 1 does not count."""
    axes = {str(axis.id): axis for axis in tensor.axes if axis.type == "space" and axis.size != 1}
    return dict(sorted(axes.items(), reverse=True)) if axes.keys() <= set("xyz") else axes


def channel_names(tensor: Any) -> list[str]:
    named = (axis.channel_names for axis in tensor.axes if axis.type == "channel")
    return [str(name) for name in next(named, [tensor.id])]


def label_values(tensor: Any) -> list[MaskClass]:
    """The classes of an output that is a label map, and otherwise none."""
    if len(channel_names(tensor)) > 1 or not (values := getattr(tensor.data, "values", None)):
        return []
    if isinstance(values[0], str):
        return [MaskClass(value=index, name=name) for index, name in enumerate(values)]
    return [MaskClass(value=value) for value in sorted({0, *map(int, values)})]


def output_meaning(package: Package, tensor: Any, probe: np.ndarray) -> tuple[bool, int | None]:
    """Whether the channels hold probabilities and, if they exclude each other, which is the background.

    The standard states neither, so they are read from the `probe`, an output with its channels first.
    """
    names = channel_names(tensor)
    is_probability = bool(probe.min() >= 0 and probe.max() <= 1)
    if not np.issubdtype(tensor.dtype, np.floating) and not is_probability and not label_values(tensor):
        raise InputError(package.path, "gives whole numbers, and does not list them as classes", ELSEWHERE)
    if len(names) == 1 or (is_probability and not np.allclose(probe.sum(0), 1, atol=1e-3)):
        return is_probability, None
    return is_probability, next((at for at, name in enumerate(names) if BACKGROUND.fullmatch(name)), 0)


def model_description(
    package: Package, image: Any, classes: list[MaskClass], overlap: bool
) -> ModelDescription:
    """Scans are brought to the size of a pixel that the input states, where they state theirs."""
    if len(classes) > UNLABELLED:
        raise InputError(package.path, f"has over {UNLABELLED} classes", ELSEWHERE)
    axes, channels = space_axes(image).values(), len(channel_names(image))
    is_volume, is_stated = len(axes) == 3, all(axis.unit in MILLIMETRES for axis in axes)
    size = tuple(axis.scale * MILLIMETRES[axis.unit] for axis in axes) if is_stated else None
    recipe = {"volume": is_volume, "dims": len(axes), "channels": channels, "windows": (None,) * channels}
    return ModelDescription(
        network="a BioImage.IO package",
        settings={},
        classes=tuple(classes),
        overlapping=tuple((at,) for at in range(1, len(classes))) if overlap and len(classes) > 2 else (),
        preprocessing=Preprocessing.model_validate(
            recipe | {"pixel_size": size, "spacing": size if is_volume else None}
        ),
        tiling=Tiling(size=(MOST_TILE[len(axes)],) * len(axes), multiple=(1,) * len(axes)),
    )
