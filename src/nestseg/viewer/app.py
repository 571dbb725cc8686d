"""The one application behind `view` and `label`, and what its page can ask in both."""

import mimetypes

from flask import Blueprint, Flask, Response, abort, current_app
from werkzeug.exceptions import HTTPException

from nestseg.errors import InputError
from nestseg.painting.history import NotSavedError
from nestseg.viewer.arguments import (
    Json,
    Served,
    as_bytes,
    asked_slice,
    asked_step,
    one_of,
    served,
    shown_slide,
    whole,
)
from nestseg.viewer.guard import guard
from nestseg.viewer.uploads import MOST_BYTES

routes = Blueprint("scans", __name__)


def create_app(session: Served, token: str) -> Flask:
    # Windows takes these from its registry, where other programs change them, and browsers then refuse them.
    for ending, kind in {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}.items():
        mimetypes.add_type(kind, ending)
    app = Flask(__name__, static_url_path=f"/{token}/static")
    app.config.update(MAX_CONTENT_LENGTH=MOST_BYTES, SESSION=session)
    guard(app, token)
    for each in (routes, session.routes):
        app.register_blueprint(each, url_prefix=f"/{token}")
    return app


@routes.app_errorhandler(InputError)
def refusal(error: InputError) -> Response:
    status = 507 if isinstance(error, NotSavedError) else 422
    return Response(served().explain(error), status, mimetype="text/plain")


@routes.app_errorhandler(HTTPException)
def failure(error: HTTPException) -> Response:
    fault = "nestseg met a fault of its own. The terminal has the details."
    return Response(fault if error.code == 500 else error.description, error.code, mimetype="text/plain")


@routes.get("/")
def page() -> Response:
    return current_app.send_static_file("index.html")


@routes.get("/session")
def contents() -> Json:
    return served().contents()


@routes.get("/cases/<int:number>")
def scan(number: int) -> Json:
    return (served().slide(number) or served().displayed(number)).describe()


@routes.get("/cases/<int:number>/tile")
def tile(number: int) -> Response:
    display = shown_slide(number)
    channel = one_of(range(display.slide.channels), whole("channel"))
    content = display.tile(asked_step(display), whole("row"), whole("column"), channel)
    return Response(content or abort(404, "That lies outside the slide."), mimetype="image/jpeg")


@routes.get("/cases/<int:number>/image")
def image(number: int) -> Response:
    display = served().displayed(number)
    channel = one_of(range(display.scan.channels), whole("channel"))
    return as_bytes(display.image_slice(*asked_slice(display), channel), "<f4")
