"""What the page of `nestseg label` can ask about the project as a whole."""

import time
from contextlib import suppress

from flask import Blueprint, abort, request
from PIL import ImageColor

from nestseg.errors import InputError
from nestseg.painting.suggesting import Place
from nestseg.scans.slide import Box
from nestseg.viewer import editing
from nestseg.viewer.arguments import Json, asked_screen, asked_step, legend, one_of, shown_slide, whole
from nestseg.viewer.project_session import ProjectSession, labelling
from nestseg.viewer.slides import outlines_in, rectangle_of
from nestseg.workflows.label import masks_folder, written

TAB_SECONDS = 90
"""A tab that is silent for this long has crashed. Browsers let a hidden one speak once a minute."""

routes = Blueprint("labelling", __name__)
routes.register_blueprint(editing.routes)


class Labelling(ProjectSession):
    routes = routes


@routes.get("/progress")
def progress() -> Json:
    session, now, format = labelling(), time.monotonic(), request.args["format"]
    if request.args["tab"] not in session.closed_tabs:  # its last request may come after its farewell
        session.tabs[request.args["tab"]] = now
    project, records = session.project, session.project.history.records()
    files = None
    if found := written(project, format):
        folder = str(masks_folder(project, format))
        files = {"masks": found[0], "isOutOfDate": found[1], "folder": folder}
    return {
        "learning": session.live.state,
        "problem": session.live.problem,
        "notes": project.notes,
        "version": project.version,
        "model": {
            "words": project.shown_model,
            "canGoBack": project.can_go_back,
            "canGoForward": project.can_go_forward,
        },
        "classes": legend(project.folder.settings().classes),
        "scans": (len(project.images.sources), len(session.names)),
        "cases": {
            number: (records[name].state, records[name].revision)
            for number, name in enumerate(session.names)
            if name in records
        },
        "job": session.job.status(format),
        "written": files,
        "tabs": sum(now - heard < TAB_SECONDS for heard in list(session.tabs.values())),
    }


@routes.delete("/progress")
def leave() -> Json:
    labelling().closed_tabs.add(request.args["tab"])
    labelling().tabs.pop(request.args["tab"], None)
    return {}


@routes.route("/classes/<int:number>", methods=["POST", "DELETE"])
def change_class(number: int) -> Json:
    """Class 0 stands for a new one."""
    project = labelling().project
    if request.method == "DELETE":
        if project.classes[number - 1 : number] != (request.args["name"],):
            abort(409, "Another tab has changed the classes, so none was removed.")
        project.remove_class(number)
    elif "colour" in request.args:
        project.recolour_class(number, ImageColor.getrgb(request.args["colour"])[:3])
    elif number:
        project.rename_class(number, request.args["name"])
    else:
        project.add_class(request.args["name"])
    labelling().live.wake()
    return {}


@routes.post("/model/<any(back, forward):way>")
def choose_model(way: str) -> Json:
    project = labelling().project
    (project.go_back if way == "back" else project.go_forward)()
    labelling().live.wake()
    return {}


@routes.post("/masks")
def predict_all() -> Json:
    labelling().job.start(request.args["format"])
    return {}


@routes.delete("/masks")
def stop_predicting() -> Json:
    labelling().job.stop()
    return {}


@routes.get("/cases/<int:number>/outlines")
def slide_outlines(number: int) -> Json:
    """With the slide's regions that have labels, and the one that would be opened here."""
    session, slide = labelling(), shown_slide(number).slide
    objects: list[Json] | None = []
    project, case, settings = session.project, session.names[number], session.project.folder.settings()
    with project.model.turn():
        if model := project.model.shown():
            found = outlines_in(session.slides.segmenter(slide, model), asked_screen())
            indices = settings.indices(model.class_ids)
            objects = found and [each | {"index": at} for each in found if (at := indices[each["index"]])]
    return {
        "classes": legend(settings.classes) if model else [],
        "objects": objects,
        "regions": [rectangle_of(*each) for each in session.slides.regions(case).values()],
        "frame": rectangle_of(*_asked_region(number)),
    }


@routes.post("/cases/<int:number>/region")
def open_region(number: int) -> Json:
    session, region = labelling(), _asked_region(number)
    case = session.project.images.add_region(session.names[number], *region)
    return {"case": session.names.index(case)}


def _asked_region(number: int) -> tuple[Box, int]:
    display, session = shown_slide(number), labelling()
    return session.slides.region_at(session.names[number], display.slide, asked_screen(), asked_step(display))


@routes.post("/suggestion")
def suggestion() -> Json:
    """Where Next leads, with that scan read, predicted and, for `clicks`, encoded."""
    session, shown = labelling(), None
    if "case" in request.args:
        shown = Place(one_of(session.names, whole("case")), session.asked_box(whole("case")))
    if (found := session.project.suggest_place(shown)) is None:
        return {}
    number, place = session.names.index(found.case), None
    with suppress(InputError):  # opening it will say what is wrong
        display = session.displayed(number)
        place = display.first_slice(found.box, request.args.get("wanted", type=int))
        if "clicks" in request.args:
            session.prepare_clicks(number, place["plane"], place["slice"])
        session.project.segmentation(found.case, display.box(place["plane"], place["slice"]))
    return {"case": number, "place": place}
