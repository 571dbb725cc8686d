"""Reading requests and packing answers. Things go by number, so no request can name a file to be read."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, TypeVar

import numpy as np
from flask import Blueprint, Response, abort, current_app, request

from nestseg.errors import InputError
from nestseg.labels import MaskClass
from nestseg.labels.classes import class_colours
from nestseg.labels.segmentation import Segmentation
from nestseg.measuring.objects import ObjectMeasurement
from nestseg.scans.slide import Box
from nestseg.viewer.display import Display
from nestseg.viewer.slides import SlideDisplay

T = TypeVar("T")
Json = dict[str, Any]
COLUMNS = ("class_value", "object", "area", "volume", "diameter", "mean_intensity", "unit", "frame", *"xyz")


class Served(Protocol):
    """What `view` and `label` each put behind the page."""

    @property
    def routes(self) -> Blueprint: ...

    def contents(self) -> Json: ...

    def displayed(self, number: int) -> Display: ...

    def slide(self, number: int) -> SlideDisplay | None: ...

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


def shown_slide(number: int) -> SlideDisplay:
    return served().slide(number) or abort(404, "That is no slide.")


def asked_screen() -> Box:
    """In the slide's own pixels."""
    return np.s_[whole("top") : whole("bottom"), whole("left") : whole("right")]


def asked_step(display: SlideDisplay) -> int:
    if not 0 < (step := whole("step")) <= max(display.slide.shape):
        abort(400, "The slide has no such level.")
    return step


def as_bytes(array: np.ndarray, kind: str) -> Response:
    return Response(array.astype(kind).tobytes(), mimetype="application/octet-stream")


def as_codes(mask: Segmentation, display: Display, axis: int, index: int) -> Response:
    """A slice of each layer: the class in a pixel's lowest byte, and above it any object's number."""
    planes = np.stack([display.slice_of(layer, axis, index) for layer in mask.layers])
    return as_bytes(
        mask.classes_in(planes) | planes.astype("<u4") << 8 if mask.has_objects else planes, "<u4"
    )


def findings(mask: Segmentation, objects: Sequence[ObjectMeasurement], display: Display) -> Json:
    rows = [
        {name: getattr(row, name) for name in COLUMNS} | {"place": display.place_of(row)} for row in objects
    ]
    return {"classes": legend(mask.classes), "objects": rows, "profiles": display.profiles(mask.labels)}


def legend(classes: Sequence[MaskClass]) -> list[Json]:
    coloured = zip(classes, class_colours(classes), strict=True)
    return [{"key": each.key, "name": each.name, "colour": colour} for each, colour in coloured][1:]
