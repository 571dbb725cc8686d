"""Reading requests and packing answers. Things go by number, so no request can name a file to be read."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, TypeVar

import numpy as np
from flask import Blueprint, Response, abort, current_app, request

from nestseg.errors import InputError
from nestseg.labels import MaskClass
from nestseg.labels.classes import CLASS_COLOURS
from nestseg.viewer.display import Display

T = TypeVar("T")
Json = dict[str, Any]


class Served(Protocol):
    """What `view` and `label` each put behind the page."""

    @property
    def routes(self) -> Blueprint: ...

    def contents(self) -> Json: ...

    def displayed(self, number: int) -> Display: ...

    def explain(self, error: InputError) -> str: ...


def served() -> Served:
    return current_app.config["SESSION"]


def one_of(choices: Mapping[int, T] | Sequence[T], number: int) -> T:
    try:
        return choices[number]
    except LookupError:
        abort(404, "That is no longer here. Reload the page.")


def whole(name: str) -> int:
    number = request.args.get(name, type=int)
    if number is None or number < 0:
        abort(400, f"{name} must be a whole number.")
    return number


def asked_slice(display: Display) -> tuple[int, int]:
    axis = one_of(display.axes, whole("plane"))
    return axis, one_of(range(display.shape[axis]), whole("slice"))


def as_bytes(array: np.ndarray, kind: str) -> Response:
    return Response(array.astype(kind).tobytes(), mimetype="application/octet-stream")


def as_codes(labels: np.ndarray, objects: np.ndarray | None) -> Response:
    """The class in each pixel's lowest byte, and above it the object's number where there is one."""
    return as_bytes(labels if objects is None else labels | objects.astype(np.uint32) << 8, "<u4")


def legend(classes: Sequence[MaskClass]) -> list[Json]:
    return [
        {"key": each.key, "name": each.name, "colour": CLASS_COLOURS[index % len(CLASS_COLOURS)]}
        for index, each in enumerate(classes[1:])
    ]
