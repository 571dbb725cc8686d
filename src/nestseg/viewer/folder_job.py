"""Predicting a project's whole folder in the background, with progress for the page."""

import logging
import threading
from typing import Any

from nestseg.errors import InputError
from nestseg.painting.live import LiveLearning
from nestseg.painting.project import Project
from nestseg.workflows.label import masks_folder, predict_all

logger = logging.getLogger(__name__)


class StoppedError(Exception):
    pass


class FolderJob:
    def __init__(self, project: Project, live: LiveLearning) -> None:
        self.project, self.live = project, live
        self._status: dict[str, Any] = {"isRunning": False}
        self._starting, self._is_stopped = threading.Lock(), False
        self._thread: threading.Thread | None = None
        self._ended_at: object = None

    def status(self, format: str) -> dict[str, Any] | None:
        """What went wrong is told only until something changes that might have fixed it."""
        return self._status if self._status["isRunning"] or self._ended_at == self._state(format) else None

    def start(self, format: str) -> None:
        folder = masks_folder(self.project, format)
        with self._starting:
            if self._status["isRunning"]:
                raise InputError(folder.parent, "is being written", "Wait for that, or stop it")
            total, self._is_stopped = len(self.project.images.sources), False
            self._status = {"isRunning": True, "done": 0, "total": total, "problems": []}
            self._thread = threading.Thread(target=self._run, args=[format, self._status], daemon=True)
            self._thread.start()

    def stop(self) -> None:
        """What is done is kept."""
        self._is_stopped = True
        if self._thread:
            self._thread.join()

    def _run(self, format: str, status: dict[str, Any]) -> None:
        def watch(done: int, _: int) -> None:
            status["done"] = done
            if self._is_stopped:
                raise StoppedError

        try:
            with self.live.paused():
                predict_all(self.project, format, watch)
        except StoppedError:
            pass
        except InputError as error:
            status["problems"] = error.problems
        except Exception:
            logger.exception("Predicting has stopped.")
            status["problems"] = ["nestseg met a fault of its own. The terminal has the details."]
        self._ended_at, status["isRunning"] = self._state(format), False

    def _state(self, format: str) -> object:
        revisions = {each.revision for each in self.project.history.records().values()}
        return format, revisions, self.project.classes, self.project.version is None
