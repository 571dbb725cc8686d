"""What the page can ask. Scans and models go by number, so no request can name a file to be read."""

import mimetypes
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

import numpy as np
from flask import Blueprint, Flask, Response, abort, current_app, request
from werkzeug.exceptions import HTTPException

from nestseg.errors import InputError
from nestseg.inference.thresholds import own_threshold
from nestseg.scans import MaskClass
from nestseg.scans.classes import CLASS_COLOURS
from nestseg.viewer.guard import guard
from nestseg.viewer.session import Case, Session
from nestseg.viewer.uploads import MOST_BYTES

T = TypeVar("T")
Json = dict[str, Any]

routes = Blueprint("viewer", __name__)


def create_app(session: Session, token: str) -> Flask:
    # Windows takes these from its registry, where other programs change them, and browsers then refuse them.
    for ending, kind in {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}.items():
        mimetypes.add_type(kind, ending)
    app = Flask(__name__, static_url_path=f"/{token}/static")
    app.config.update(MAX_CONTENT_LENGTH=MOST_BYTES, VIEWER=session)
    guard(app, token)
    app.register_blueprint(routes, url_prefix=f"/{token}")
    return app


@routes.app_errorhandler(InputError)
def refusal(error: InputError) -> Response:
    return Response(_session().uploads.as_dropped(str(error)), 422, mimetype="text/plain")


@routes.app_errorhandler(HTTPException)
def failure(error: HTTPException) -> Response:
    fault = "nestseg met a fault of its own. The terminal has the details."
    return Response(fault if error.code == 500 else error.description, error.code, mimetype="text/plain")


@routes.get("/")
def page() -> Response:
    return current_app.send_static_file("index.html")


@routes.get("/session")
def contents() -> Json:
    session = _session()
    return {
        "models": [model.title for model in session.models],
        "hasModel": session.has_model,
        "cases": [{"number": n, "name": case.source.name} for n, case in list(session.cases.items())],
    }


@routes.post("/uploads")
def begin_upload() -> Json:
    """Told what is to come, so that too much is refused before any of it is sent."""
    uploads = _session().uploads
    uploads.check_room("What you dropped", _whole("files"), _whole("bytes"))
    return {"upload": uploads.begin()}


@routes.put("/uploads/<int:number>")
def add_file(number: int) -> Json:
    uploads, size = _session().uploads, request.content_length or 0
    uploads.add(_one_of(uploads.held, number), request.args["name"], request.stream, size)
    return {}


@routes.post("/uploads/<int:number>")
def finish_upload(number: int) -> Json:
    _one_of(_session().uploads.held, number)
    cases, problems = _session().finish_upload(number)
    return {"cases": cases, "problems": [_session().uploads.as_dropped(str(each)) for each in problems]}


@routes.get("/cases/<int:number>")
def scan(number: int) -> Json:
    return _session().display(_case(number)).describe()


@routes.delete("/cases/<int:number>")
def close(number: int) -> Json:
    _case(number)
    _session().close(number)
    return {}


@routes.get("/cases/<int:number>/result")
def result(number: int) -> Json:
    session, case, model = _session(), _case(number), _model()
    description, display = session.model(model).description, session.display(case)
    prediction = session.thresholded(case, model, _threshold())
    found = session.measured(case, model, _threshold())
    return {
        "threshold": _threshold(),
        "ownThreshold": own_threshold(description),
        "doubt": prediction.doubt,
        "unlike": prediction.differences,
        "classes": legend(description.classes),
        "objects": [row._asdict() | {"place": display.place_of(row)} for row in found],
        "profiles": display.profiles(prediction.labels),
        "gates": session.gates(model).titles,
        "noGates": session.gates(model).absence,
    }


@routes.get("/cases/<int:number>/doubt")
def doubt(number: int) -> Json:
    found, is_unlike = _session().doubt(_case(number), _model())
    return {"doubt": found, "isUnlike": is_unlike}


@routes.get("/cases/<int:number>/image")
def image(number: int) -> Response:
    display = _session().display(_case(number))
    channel = _one_of(range(display.scan.channels), _whole("channel"))
    return _numbers(display.image_slice(*_slice(number), channel), "<f4")


@routes.get("/cases/<int:number>/labels")
def labels(number: int) -> Response:
    """The class in each pixel's lowest byte, and above it the object's number where there is one."""
    display, where = _session().display(_case(number)), _slice(number)
    prediction = _session().thresholded(_case(number), _model(), _threshold())
    codes = display.slice_of(prediction.labels, *where).astype(np.uint32)
    if prediction.objects is not None:
        codes |= display.slice_of(prediction.objects, *where).astype(np.uint32) << 8
    return _numbers(codes, "<u4")


@routes.get("/cases/<int:number>/probability/<int:index>")
def probability(number: int, index: int) -> Response:
    chances = np.asarray(_session().prediction(_case(number), _model()).probabilities)
    chosen = chances[..., _one_of(range(chances.shape[-1]), index)]
    return _numbers(_session().display(_case(number)).slice_of(chosen, *_slice(number)), "u1")


@routes.get("/cases/<int:number>/gate/<int:index>")
def gate(number: int, index: int) -> Response:
    gates = _session().gates(_model())
    _one_of(gates.titles, index)
    shares = _session().gate_map(_case(number), gates, index)
    return _numbers(_session().display(_case(number)).slice_of(shares, *_slice(number)), "u1")


@routes.get("/cases/<int:number>/<any(mask, table):what>")
def download(number: int, what: str) -> Response:
    name, content = _session().download(_case(number), _model(), _threshold(), table=what == "table")
    name = "".join(letter if letter.isprintable() else "_" for letter in name)
    return Response(content, headers={"File-Name": quote(name)}, mimetype="application/octet-stream")


def legend(classes: Sequence[MaskClass]) -> list[Json]:
    return [
        {"key": each.key, "name": each.name, "colour": CLASS_COLOURS[index % len(CLASS_COLOURS)]}
        for index, each in enumerate(classes[1:])
    ]


def _session() -> Session:
    return current_app.config["VIEWER"]


def _one_of(choices: Mapping[int, T] | Sequence[T], number: int) -> T:
    try:
        return choices[number]
    except LookupError:
        abort(404, "That is no longer here. Reload the page.")


def _whole(name: str) -> int:
    number = request.args.get(name, type=int)
    if number is None or number < 0:
        abort(400, f"{name} must be a whole number.")
    return number


def _case(number: int) -> Case:
    if not (case := _session().cases.get(number)):
        abort(404, "That scan has been closed, perhaps in another tab.")
    return case


def _model() -> Path:
    return _one_of(_session().models, _whole("model")).path


def _threshold() -> float:
    if "threshold" not in request.args:
        return own_threshold(_session().model(_model()).description)
    threshold = request.args.get("threshold", 0.0, float)
    if not 0 < threshold < 1:
        abort(400, "The threshold must lie between 0 and 1.")
    return threshold


def _slice(number: int) -> tuple[int, int]:
    display = _session().display(_case(number))
    axis = _one_of(display.axes, _whole("plane"))
    return axis, _one_of(range(display.shape[axis]), _whole("slice"))


def _numbers(array: np.ndarray, kind: str) -> Response:
    return Response(array.astype(kind).tobytes(), mimetype="application/octet-stream")
