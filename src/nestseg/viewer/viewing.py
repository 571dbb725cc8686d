"""What the page of `nestseg view` can ask."""

from pathlib import Path
from typing import cast
from urllib.parse import quote

import numpy as np
from flask import Blueprint, Response, abort, request

from nestseg.errors import InputError
from nestseg.inference.thresholds import own_threshold
from nestseg.measuring.objects import measure_objects
from nestseg.viewer.arguments import (
    Json,
    as_bytes,
    as_codes,
    asked_screen,
    asked_slice,
    findings,
    legend,
    one_of,
    served,
    shown_slide,
    whole,
)
from nestseg.viewer.display import Display
from nestseg.viewer.session import OpenScan, Session
from nestseg.viewer.slides import SlideDisplay

routes = Blueprint("viewing", __name__)


class Viewing(Session):
    routes = routes

    def contents(self) -> Json:
        return {
            "models": [model.title for model in self.models],
            "hasModel": self.has_model,
            "cases": [{"number": n, "name": case.source.name} for n, case in list(self.cases.items())],
        }

    def displayed(self, number: int) -> Display:
        return self.display(_case(number))

    def slide(self, number: int) -> SlideDisplay | None:
        return self.slide_display(_case(number))

    def explain(self, error: InputError) -> str:
        return self.uploads.as_dropped(str(error))


@routes.post("/uploads")
def begin_upload() -> Json:
    """Told what is to come, so that too much is refused before any of it is sent."""
    uploads = _session().uploads
    uploads.check_room("What you dropped", whole("files"), whole("bytes"))
    return {"upload": uploads.begin()}


@routes.put("/uploads/<int:number>")
def add_file(number: int) -> Json:
    uploads, size = _session().uploads, request.content_length or 0
    uploads.add(one_of(uploads.held, number), request.args["name"], request.stream, size)
    return {}


@routes.post("/uploads/<int:number>")
def finish_upload(number: int) -> Json:
    one_of(_session().uploads.held, number)
    cases, problems = _session().finish_upload(number)
    return {"cases": cases, "problems": list(map(_session().explain, problems))}


@routes.delete("/cases/<int:number>")
def close(number: int) -> Json:
    _case(number)
    _session().close(number)
    return {}


@routes.get("/cases/<int:number>/check")
def check(number: int) -> Json:
    """Reads the scan, and leaves the one on the screen in memory."""
    if not _session().slide(number):
        _case(number).source.read()
    return {}


@routes.get("/cases/<int:number>/outlines")
def outlines(number: int) -> Json:
    found = _session().slide_outlines(shown_slide(number), _model(), asked_screen())
    return {"classes": legend(_session().model(_model()).description.classes), "objects": found}


@routes.get("/cases/<int:number>/result")
def result(number: int) -> Json:
    session, case, model = _session(), _case(number), _model()
    description, display = session.model(model).description, session.display(case)
    prediction = session.thresholded(case, model, _threshold())
    mask = prediction.segmentation
    return findings(mask, measure_objects(display.scan, mask, prediction.is_by_frame), display) | {
        "threshold": _threshold(),
        "ownThreshold": own_threshold(description),
        "uncertainty": prediction.doubt,
        "unlike": prediction.differences,
        "gates": session.gates(model).titles,
        "noGates": session.gates(model).absence,
    }


@routes.get("/cases/<int:number>/uncertainty")
def uncertainty(number: int) -> Json:
    found, is_unlike = _session().uncertainty(_case(number), _model())
    return {"uncertainty": found, "isUnlike": is_unlike}


@routes.get("/cases/<int:number>/labels")
def labels(number: int) -> Response:
    display, found = (
        _session().displayed(number),
        _session().thresholded(_case(number), _model(), _threshold()),
    )
    return as_codes(found.segmentation, display, *asked_slice(display))


@routes.get("/cases/<int:number>/probability/<int:index>")
def probability(number: int, index: int) -> Response:
    chances = np.asarray(_session().prediction(_case(number), _model()).probabilities)
    return as_bytes(_slice_of(chances[..., one_of(range(chances.shape[-1]), index)], number), "u1")


@routes.get("/cases/<int:number>/gate/<int:index>")
def gate(number: int, index: int) -> Response:
    gates = _session().gates(_model())
    one_of(gates.titles, index)
    return as_bytes(_slice_of(_session().gate_map(_case(number), gates, index), number), "u1")


@routes.get("/cases/<int:number>/<any(mask, table):what>")
def download(number: int, what: str) -> Response:
    name, content = _session().download(_case(number), _model(), _threshold(), table=what == "table")
    name = "".join(letter if letter.isprintable() else "_" for letter in name)
    return Response(content, headers={"File-Name": quote(name)}, mimetype="application/octet-stream")


def _session() -> Viewing:
    return cast(Viewing, served())


def _case(number: int) -> OpenScan:
    if not (case := _session().cases.get(number)):
        abort(410, "That scan has been closed, perhaps in another tab.")
    return case


def _model() -> Path:
    return one_of(_session().models, whole("model")).path


def _threshold() -> float:
    if "threshold" not in request.args:
        return own_threshold(_session().model(_model()).description)
    threshold = request.args.get("threshold", 0.0, float)
    if not 0 < threshold < 1:
        abort(400, "The threshold must lie between 0 and 1.")
    return threshold


def _slice_of(array: np.ndarray, number: int) -> np.ndarray:
    display = _session().displayed(number)
    return display.slice_of(array, *asked_slice(display))
