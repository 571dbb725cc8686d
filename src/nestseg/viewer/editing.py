"""What the page of `nestseg label` can ask about one scan, and do to it. Each is a call of `Project`."""

from collections.abc import Callable
from typing import Literal

import numpy as np
from flask import Blueprint, Response, abort, request
from pydantic import BaseModel, Field, ValidationError

from nestseg.errors import InputError
from nestseg.labels import UNLABELLED
from nestseg.labels.segmentation import Segmentation
from nestseg.measuring.objects import measure_objects
from nestseg.painting import shapes
from nestseg.painting.prompts import Prompt
from nestseg.project_folder.run_lengths import shape_of
from nestseg.viewer.arguments import Json, as_bytes, as_codes, asked_slice, findings, one_of, whole
from nestseg.viewer.project_session import labelling
from nestseg.viewer.shown_masks import ShownMask

FARTHEST = 100
"""In lengths of the slice."""

routes = Blueprint("editing", __name__, url_prefix="/cases/<int:number>")


class Gesture(BaseModel):
    tool: Literal["click", "box", "brush", "eraser", "outline", "cut", "join", "delete"]
    value: int = Field(ge=0, lt=UNLABELLED)
    name: str | None = None
    classes: int | None = None
    """The class's name and the number of classes when it was drawn. Since then, one may have been removed."""
    points: list[tuple[float, float]] = Field(min_length=1)
    """Down and across, as shares of the slice's height and width."""
    radii: tuple[float, float]

    def label(self, names: tuple[str, ...]) -> int:
        if self.value and self.name in names:
            return names.index(self.name) + 1
        if self.value and len(names) < (self.classes or 0):
            abort(409, f"There is no class “{self.name}” now, so that was not painted.")
        return self.value


@routes.get("/record")
def record(number: int) -> Json:
    project, case, display = labelling().project, _case(number), labelling().displayed(number)
    image, found = project.images.fingerprint(display.scan), project.history.record(case)
    if found is None:
        return {"image": image.checksum, "revision": "", "state": "untouched", "clicks": []}
    has_changed = (found.shape, found.checksum) != (image.shape, image.checksum)
    clicks = () if has_changed or found.state == "accepted" else project.clicks(case)
    return {
        "image": image.checksum,
        "revision": found.revision,
        "state": found.state,
        "origin": found.origin,
        "hasOnlyStrokes": found.layers == ("strokes",),
        "clicks": [{"place": display.place_at(each.point), "label": each.label} for each in clicks],
        "canUndo": found.step > 0,
        "canRedo": project.history.can_redo(case, found.step),
        "hasChanged": has_changed,
        "fits": found.shape == image.shape,
    }


@routes.get("/marks")
def marks(number: int) -> Json:
    project, case, display = labelling().project, _case(number), labelling().displayed(number)
    own_axes = map(display.own_axis, display.axes)
    return {"marks": [project.labelled_slices(case, axis)[order].tolist() for axis, order in own_axes]}


@routes.get("/strokes")
def strokes(number: int) -> Response:
    painted = labelling().project.strokes(_case(number), labelling().asked_box(number))
    return as_bytes(labelling().displayed(number).slice_of(painted, whole("plane"), 0), "u1")


@routes.get("/labels")
def labels(number: int) -> Response:
    """At once: a slice of the `shown` mask, or else the labels over this slice's last prediction."""
    session, case, box = labelling(), _case(number), labelling().asked_box(number)
    if not (shown := session.shown.get(name := request.args.get("shown", ""), case)):
        shown = ShownMask(case, _revision(case), box, session.project.segmentation(case, box, wait=False))
        name = session.shown.add(shown)
    answer = as_codes(
        shown.mask, session.displayed(number), whole("plane"), 0 if shown.box else whole("slice")
    )
    answer.headers["Shown"] = name
    return answer


@routes.post("/prediction")
def prediction(number: int) -> Json:
    """Answers once the newest model has predicted this slice."""
    labelling().project.segmentation(_case(number), labelling().asked_box(number))
    return {}


@routes.post("/measurements")
def measurements(number: int) -> Json:
    """Of the `shown` mask, or else of the newest for the whole scan."""
    session, case, version = labelling(), _case(number), labelling().project.version
    if not (shown := session.shown.get(name := request.args.get("shown", ""), case)) or shown.box:
        name = session.shown.add(
            shown := ShownMask(case, _revision(case), (), session.project.segmentation(case))
        )
    display = session.displayed(number)
    objects = measure_objects(display.scan, shown.mask, session.project.is_by_frame(case))
    return findings(shown.mask, objects, display) | {
        "shown": name,
        "revision": shown.revision,
        "version": version,
    }


@routes.post("/encoding")
def encoding(number: int) -> Json:
    """Answers once a click on this slice will be quick, or says why there can be none."""
    try:
        labelling().prepare_clicks(number, *asked_slice(labelling().displayed(number)))
    except InputError as error:
        return {"problem": str(error)}
    return {"problem": None}


@routes.post("/gesture")
def gesture(number: int) -> Json:
    project, case, box = labelling().project, _case(number), labelling().asked_box(number)
    try:
        made = Gesture.model_validate_json(request.get_data())
    except ValidationError:
        abort(400, "That is no stroke.")
    if not (np.abs([*made.points, made.radii]) < FARTHEST).all() or min(made.radii) <= 0:
        abort(400, "That stroke lies too far from the scan.")
    if made.tool in ("click", "box"):
        return _edited(number, lambda: project.prompt(case, _prompt(number, made)))
    where = _covered(number, made)
    if made.tool in ("brush", "outline"):
        painted = np.where(where, np.uint8(made.label(project.classes)), np.uint8(UNLABELLED))
        return _edited(number, lambda: project.paint(case, painted, box))
    if made.tool == "eraser":
        return _edited(number, lambda: project.erase(case, where, box))
    tool = {"cut": project.cut, "join": project.join, "delete": project.delete}[made.tool]
    return _edited(number, lambda: tool(case, where, box, shown=None if box else _shown(number)))


@routes.post("/<action>")
def act(number: int, action: str) -> Json:
    """These act on what the tab shows, so they are refused if another tab has changed that."""
    project, case = labelling().project, _case(number)
    actions = {
        "undo": lambda: project.undo(case),
        "redo": lambda: project.redo(case),
        "accept": lambda: _accept(number, is_whole=True),
        "accept-slice": lambda: _accept(number, is_whole=False),
        "clear": lambda: project.erase(case),
        "keep-strokes": lambda: project.keep_strokes(case),
        "set-aside": lambda: project.set_aside(case),
    }
    if action not in actions:
        abort(404)
    if request.args["revision"] != _revision(case):
        abort(409, "Another tab has changed this scan, so that was not done. It now shows both tabs' work.")
    changed = project.changed_box(case, forwards=action == "redo") if action in ("undo", "redo") else None
    display = labelling().displayed(number)
    place = display.slice_to_see(changed, *asked_slice(display)) if changed else None
    return _edited(number, actions[action]) | {"place": place}


def _accept(number: int, is_whole: bool) -> None:
    if (mask := _shown(number, is_whole)) is None:
        abort(409, "That mask is out of date, so it was not accepted. Here is the newest.")
    labelling().project.accept(_case(number), () if is_whole else labelling().asked_box(number), shown=mask)


def _shown(number: int, is_whole: bool = True) -> Segmentation | None:
    """The mask that the page names, if it covers the scan or the slice, and no edit has come after it."""
    case, box = _case(number), () if is_whole else labelling().asked_box(number)
    shown = labelling().shown.get(request.args.get("shown", ""), case)
    if not shown or shown.revision != _revision(case) or shown.box not in (box, ()):
        return None
    if len(shown.mask.classes) != len(labelling().project.classes) + 1:
        return None
    return shown.mask


def _edited(number: int, edit: Callable[[], object]) -> Json:
    if whole("image") != labelling().project.images.fingerprint(labelling().displayed(number).scan).checksum:
        abort(409, "This scan's file has changed since it was shown, so that was not done. Here it is anew.")
    edit()
    labelling().live.wake()
    return record(number)


def _prompt(number: int, made: Gesture) -> Prompt:
    display, ends = labelling().displayed(number), np.array([made.points[0], made.points[-1]])
    ends = ends if made.tool == "box" else ends[:1]
    if (ends.max(0) < 0).any() or (ends.min(0) >= 1).any():
        abort(400, "That lies beside the scan.")
    plane, index = asked_slice(display)
    point, *opposite = (display.point_at(plane, index, shares) for shares in ends)
    axis = display.own_axis(plane)[0] if display.scan.is_volume else None
    return Prompt(point, made.label(labelling().project.classes), next(iter(opposite), None), axis)


def _covered(number: int, made: Gesture) -> np.ndarray:
    """The voxels under a gesture, within the slice's box."""
    display = labelling().displayed(number)
    where = np.zeros(shape_of(labelling().asked_box(number), display.scan.shape), bool)
    plane = np.moveaxis(display.upright(where), whole("plane"), 0)[0]
    points = np.array(made.points) * plane.shape
    if made.tool in ("brush", "eraser"):
        plane[:] = shapes.brushed(points, np.array(made.radii) * plane.shape, plane.shape)
    else:
        plane[:] = (shapes.outlined if made.tool == "outline" else shapes.line)(points, plane.shape)
    return where


def _case(number: int) -> str:
    return one_of(labelling().names, number)


def _revision(case: str) -> str:
    found = labelling().project.history.record(case)
    return found.revision if found else ""
