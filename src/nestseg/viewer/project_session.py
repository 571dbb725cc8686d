"""The project behind the page of `nestseg label`, and what is remembered for its tabs."""

import hashlib
import secrets
from functools import lru_cache
from typing import cast

from nestseg.errors import InputError
from nestseg.painting.live import LiveLearning
from nestseg.painting.project import Project
from nestseg.painting.slides import ProjectSlides
from nestseg.project_folder import Box
from nestseg.viewer.arguments import Json, asked_slice, one_of, served
from nestseg.viewer.display import Display
from nestseg.viewer.folder_job import FolderJob
from nestseg.viewer.shown_masks import ShownMasks
from nestseg.viewer.slides import SlideDisplay
from nestseg.workflows.label import offered_formats


class ProjectSession:
    def __init__(self, project: Project, live: LiveLearning) -> None:
        self.project, self.live, self.job = project, live, FolderJob(project, live)
        self._names, self.shown = dict[str, None](), ShownMasks()
        self.slides, self._slide_display = ProjectSlides(project.model), lru_cache(2)(SlideDisplay)
        self.tabs: dict[str, float] = {}
        self.closed_tabs: set[str] = set()
        self._started_as = secrets.token_hex(8)

    @property
    def names(self) -> list[str]:
        """Each case keeps its number when the folder is read again."""
        self._names = self._names | dict.fromkeys(self.project.images.sources)
        return list(self._names)

    def contents(self) -> Json:
        """A case's key is what the browser stores with an unsaved stroke, as its name may be a patient's."""
        folder, sources = self.project.folder.path.resolve(), self.project.images.sources
        cases = [
            {
                "number": number,
                "name": name,
                "key": hashlib.sha256(bytes(folder / name)).hexdigest()[:16],
                "slide": sources[name].slide_name,
            }
            for number, name in enumerate(self.names)
            if name in sources
        ]
        return {
            "project": folder.name,
            "startedAs": self._started_as,
            "cases": cases,
            "formats": [(each.title, each.name) for each in offered_formats(self.project)],
        }

    def displayed(self, number: int) -> Display:
        return Display(self.project.images.scan(one_of(self.names, number)))

    def slide(self, number: int) -> SlideDisplay | None:
        slide = self.project.images.slide(one_of(self.names, number))
        return self._slide_display(slide) if slide else None

    def explain(self, error: InputError) -> str:
        return str(error)

    def asked_box(self, number: int) -> Box:
        display = self.displayed(number)
        return display.box(*asked_slice(display))

    def prepare_clicks(self, number: int, plane: int, index: int) -> None:
        display = self.displayed(number)
        self.project.prepare(self.names[number], display.box(plane, index))


def labelling() -> ProjectSession:
    return cast(ProjectSession, served())
