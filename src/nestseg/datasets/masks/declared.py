"""What the files beside masks say of their values: a list of classes, or the legend of `predict`."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from pydantic import BaseModel, ValidationError

from nestseg.datasets.masks.values import colour_codes
from nestseg.errors import InputError
from nestseg.files import write_text
from nestseg.labels import MaskClass

LEGEND = Path(".nestseg", "legend.json")
LABEL_MAP_ROW = re.compile(r"^([^#:\n][^:\n]*?) *: *(\d{1,3}) *, *(\d{1,3}) *, *(\d{1,3})", re.MULTILINE)
ORIGINS = "origins.csv"
"""`label` writes it beside the masks that it exports."""


@dataclass(frozen=True)
class Declared:
    names: Mapping[int, str] = field(default_factory=dict)
    values: frozenset[int] = frozenset()
    """Every value that may occur, if any are listed."""
    instances: bool | None = None
    """Whether the masks number objects, where the layout says."""
    classes: tuple[MaskClass, ...] = ()
    """Where the masks are a model's, its classes."""
    file_name: str | None = None
    """What every case's only mask is called, which may or may not be the name of a structure."""
    is_assisted: bool = False
    """Whether they are those of a painting project."""


class Legend(BaseModel):
    """What a folder of predictions holds, which a PNG or a NIfTI file cannot say."""

    classes: tuple[MaskClass, ...]
    numbers_objects: bool


def write_legend(folder: Path, classes: Sequence[MaskClass], numbers_objects: bool) -> None:
    legend = Legend(classes=tuple(classes), numbers_objects=numbers_objects)
    write_text(folder / LEGEND, legend.model_dump_json())


def with_legend(declared: Declared, masks: Sequence[Path]) -> Declared:
    """A legend counts only if every mask lies beside it."""
    folders = {mask.parent for mask in masks}
    declared = replace(declared, is_assisted=any((folder / ORIGINS).is_file() for folder in folders))
    if len(folders) != 1 or not (path := folders.pop() / LEGEND).is_file():
        return declared
    try:
        legend = Legend.model_validate_json(path.read_bytes())
    except (OSError, ValidationError) as error:
        raise InputError(path, "is damaged", "Delete it") from error
    return replace(declared, classes=legend.classes, instances=legend.numbers_objects)


def with_class_names(declared: Declared, folder: Path) -> Declared:
    return _with_label_map(_with_dataset_json(declared, folder), folder / "labelmap.txt")


def _with_label_map(declared: Declared, path: Path) -> Declared:
    """CVAT lists `name:red,green,blue::`. Its masks hold those colours, or the places in the list."""
    if not path.is_file():
        return declared
    rows = LABEL_MAP_ROW.findall(path.read_text(encoding="utf-8-sig", errors="replace"))
    colours = {int(colour_codes(np.array(colour, int))): name for name, *colour in rows}
    return replace(declared, names={**declared.names, **dict(enumerate(row[0] for row in rows)), **colours})


def _with_dataset_json(declared: Declared, folder: Path) -> Declared:
    """Decathlon maps values to names, and nnU-Net names to values, or to regions of several."""
    path = folder / "dataset.json"
    if not path.is_file():
        return declared
    try:
        description = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(path, f"is not valid JSON ({error})", "Fix it, or remove it") from error
    labels = description.get("labels") if isinstance(description, dict) else None
    names, values = dict(declared.names), set(declared.values)
    for key, value in labels.items() if isinstance(labels, dict) else ():
        region, name = (key, value) if key.strip().isdecimal() else (value, key)
        members = region if isinstance(region, list) else [region]
        spelled = [str(each).strip().removesuffix(".0") for each in members]
        numbers = [int(digits) for digits in spelled if digits.isdecimal()]
        values.update(numbers)
        if len(numbers) == 1:
            names[numbers[0]] = str(name).strip()
    return replace(declared, names=names, values=frozenset(values))
