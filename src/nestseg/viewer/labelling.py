"""What the page of `nestseg label` can ask. Each request is a call of `Project`."""

import time
from collections.abc import Callable
from typing import Literal, cast

import numpy as np
from flask import Blueprint, Response, abort, request
from pydantic import BaseModel, Field, ValidationError

from nestseg.errors import InputError
from nestseg.labels import UNLABELLED
from nestseg.painting import shapes
from nestseg.painting.live import LiveLearning
from nestseg.painting.project import Project
from nestseg.painting.run_lengths import Box, labelled_slices, shape_of, within
from nestseg.painting.suggesting import Place
from nestseg.viewer.arguments import Json, as_bytes, as_codes, asked_slice, legend, one_of, served, whole
from nestseg.viewer.display import Display
from nestseg.viewer.folder_job import FolderJob
from nestseg.workflows.label import offered_formats

TAB_SECONDS = 90
"""A tab that is silent for this long has crashed. Browsers let a hidden one speak once a minute."""
FARTHEST = 100
"""In lengths of the slice."""

routes = Blueprint("labelling", __name__)


class Gesture(BaseModel):
    tool: Literal["brush", "eraser", "outline", "cut", "join", "delete"]
    value: int = Field(ge=0, lt=UNLABELLED)
    points: list[tuple[float, float]] = Field(min_length=1)
    """Down and across, as shares of the slice's height and width."""
    radii: tuple[float, float]


class Labelling:
    routes = routes

    def __init__(self, project: Project, live: LiveLearning) -> None:
        self.project, self.live, self.job = project, live, FolderJob(project, live)
        self.names = list(project.images.sources)
        self.tabs: dict[str, float] = {}
        self.closed_tabs: set[str] = set()

    def contents(self) -> Json:
        return {
            "project": self.project.folder.path.name,
            "cases": [{"number": number, "name": name} for number, name in enumerate(self.names)],
            "formats": [(each.title, each.name) for each in offered_formats(self.project)],
        }

    def displayed(self, number: int) -> Display:
        return Display(self.project.images.scan(one_of(self.names, number)))

    def explain(self, error: InputError) -> str:
        return str(error)


@routes.get("/progress")
def progress() -> Json:
    session, now = _session(), time.monotonic()
    if request.args["tab"] not in session.closed_tabs:  # its last request may come after its farewell
        session.tabs[request.args["tab"]] = now
    project, records = session.project, session.project.history.records()
    return {
        "learning": session.live.state,
        "problem": session.live.problem,
        "unused": project.teacher.problems,
        "version": project.teacher.version if project.teacher.has_model else None,
        "classes": legend(project.folder.settings().classes),
        "cases": {
            number: (records[name].state, records[name].revision)
            for number, name in enumerate(session.names)
            if name in records
        },
        "job": session.job.status,
        "tabs": sum(now - heard < TAB_SECONDS for heard in list(session.tabs.values())),
    }


@routes.delete("/progress")
def leave() -> Json:
    _session().closed_tabs.add(request.args["tab"])
    _session().tabs.pop(request.args["tab"], None)
    return {}


@routes.post("/classes")
def name_class() -> Json:
    """Class 0 stands for a new one."""
    project, name = _session().project, request.args["name"]
    if number := whole("class"):
        project.rename_class(number, name)
    else:
        project.add_class(name)
    _session().live.wake()
    return {"classes": legend(project.folder.settings().classes)}


@routes.post("/masks")
def predict_all() -> Json:
    _session().job.start(request.args["format"])
    return {}


@routes.delete("/masks")
def stop_predicting() -> Json:
    _session().job.stop()
    return {}


@routes.post("/suggestion")
def suggestion() -> Json:
    session, shown = _session(), None
    if "case" in request.args:
        shown = Place(_case(whole("case")), _box(whole("case")))
    if (place := session.project.suggest_place(shown)) is None:
        return {}
    number = session.names.index(place.case)
    return {"case": number, "place": session.displayed(number).slice_at(place.box) if place.box else None}


@routes.get("/cases/<int:number>/record")
def record(number: int) -> Json:
    project, case = _session().project, _case(number)
    image, found = project.images.fingerprint(project.images.scan(case)), project.history.record(case)
    if found is None:
        return {"image": image.checksum, "revision": "", "state": "untouched"}
    return {
        "image": image.checksum,
        "revision": found.revision,
        "state": found.state,
        "origin": found.origin,
        "canUndo": found.step > 0,
        "canRedo": project.history.can_redo(case, found.step),
        "hasChanged": (found.shape, found.checksum) != (image.shape, image.checksum),
        "fits": found.shape == image.shape,
    }


@routes.get("/cases/<int:number>/profile")
def profile(number: int) -> Json:
    layers, display = _session().project.layers(_case(number)), _session().displayed(number)
    own_axes = map(display.own_axis, display.axes)
    return {"profiles": [labelled_slices(layers, axis)[order].tolist() for axis, order in own_axes]}


@routes.get("/cases/<int:number>/strokes")
def strokes(number: int) -> Response:
    layers = within(_session().project.layers(_case(number)), _box(number))
    return as_bytes(_shown(layers["strokes"], number), "u1")


@routes.get("/cases/<int:number>/labels")
def labels(number: int) -> Response:
    """At once, with the model's last guess for this slice."""
    mask = _session().project.mask(_case(number), _box(number), wait=False)
    return as_codes(
        _shown(mask.labels, number), _shown(mask.objects, number) if mask.separates_objects else None
    )


@routes.post("/cases/<int:number>/guess")
def guess(number: int) -> Json:
    """Answers once the newest model has guessed this slice."""
    _session().project.mask(_case(number), _box(number))
    return {}


@routes.post("/cases/<int:number>/gesture")
def gesture(number: int) -> Json:
    project, case, box = _session().project, _case(number), _box(number)
    made, where = _gesture(number)
    if made.tool in ("brush", "outline"):
        painted = np.where(where, np.uint8(made.value), np.uint8(UNLABELLED))
        return _edited(number, lambda: project.paint(case, painted, box))
    tool = {"eraser": project.erase, "cut": project.cut, "join": project.join, "delete": project.delete}
    return _edited(number, lambda: tool[made.tool](case, where, box))


@routes.post("/cases/<int:number>/<action>")
def act(number: int, action: str) -> Json:
    """These act on what the tab shows, so they are refused if another tab has changed that."""
    project, case, box = _session().project, _case(number), _box(number)
    actions = {
        "undo": lambda: project.undo(case),
        "redo": lambda: project.redo(case),
        "accept": lambda: project.accept(case, as_shown=not box),
        "accept-slice": lambda: project.accept(case, box, as_shown=True),
        "clear": lambda: project.erase(case),
        "keep-strokes": lambda: project.keep_strokes(case),
        "set-aside": lambda: project.set_aside(case),
    }
    if action not in actions:
        abort(404)
    if request.args["revision"] != record(number)["revision"]:
        abort(409, "Another tab has changed this scan, so that was not done. It now shows both tabs' work.")
    return _edited(number, actions[action])


def _edited(number: int, edit: Callable[[], object]) -> Json:
    if whole("image") != record(number)["image"]:
        abort(409, "This scan's file has changed since it was shown, so that was not done. Here it is anew.")
    edit()
    _session().live.wake()
    return record(number)


def _gesture(number: int) -> tuple[Gesture, np.ndarray]:
    """And the voxels that it covers, within the slice's box."""
    try:
        made = Gesture.model_validate_json(request.get_data())
    except ValidationError:
        abort(400, "That is no stroke.")
    if not (np.abs([*made.points, made.radii]) < FARTHEST).all() or min(made.radii) <= 0:
        abort(400, "That stroke lies too far from the scan.")
    display = _session().displayed(number)
    where = np.zeros(shape_of(_box(number), display.scan.shape), bool)
    plane = np.moveaxis(display.upright(where), whole("plane"), 0)[0]
    points = np.array(made.points) * plane.shape
    if made.tool in ("brush", "eraser"):
        plane[:] = shapes.brushed(points, np.array(made.radii) * plane.shape, plane.shape)
    else:
        plane[:] = (shapes.outlined if made.tool == "outline" else shapes.line)(points, plane.shape)
    return made, where


def _session() -> Labelling:
    return cast(Labelling, served())


def _case(number: int) -> str:
    return one_of(_session().names, number)


def _box(number: int) -> Box:
    display = _session().displayed(number)
    return display.box(*asked_slice(display))


def _shown(array: np.ndarray, number: int) -> np.ndarray:
    """An array that covers the slice's box, as it lies on the screen."""
    return _session().displayed(number).slice_of(array, whole("plane"), 0)
