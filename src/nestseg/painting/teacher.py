"""Keeping the network up to date with the labels on disk, and sharing it between learning and predicting."""

import logging
import threading
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from nestseg.errors import InputError
from nestseg.inference.frames import goes_frame_by_frame
from nestseg.inference.loading import open_predictor
from nestseg.inference.predictor import Predictor
from nestseg.labels import UNLABELLED
from nestseg.model.run_folder import RunFolder, write_record
from nestseg.painting.history import EditHistory
from nestseg.painting.images import Images
from nestseg.project_folder import CaseRecord
from nestseg.scans import Scan

if TYPE_CHECKING:
    from nestseg.networks.device import Device
    from nestseg.painting.learning import Learning

logger = logging.getLogger(__name__)

SHORTEST_LESSON = 0.2
MOST_IMPORTED = 24
"""Of the imported masks that nobody has touched. Memory and the wait would otherwise grow with the folder."""


def select_device(name: str | None) -> "Device":
    """torch loads only when it is needed, so that the page opens at once."""
    from nestseg.networks.device import Device

    return Device.select(name, None)


def new_learning(teacher: "Teacher", start: Predictor | None) -> "Learning":
    from nestseg.painting.learning import Learning

    images, folder = teacher.images, teacher.folder
    painted = set(folder.labelled_cases())
    unpainted = [partial(images.scan, case, keep=False) for case in images.sources if case not in painted]
    device = select_device(teacher.device)
    return Learning(folder.path, folder.settings().class_names, unpainted, start=start, device=device)


class Teacher:
    def __init__(
        self, history: EditHistory, images: Images, start: Predictor | None, device: str | None
    ) -> None:
        self.history, self.images, self.folder, self.device = history, images, history.folder, device
        self.version = 0
        """Counts the changes of the model."""
        self._refusals: dict[str, str] = {}
        self._run = RunFolder(self.folder.path)
        self._start, self._model = start, None if self._run.description.exists() else start
        self._learning: Learning | None = None
        self._names: tuple[str, ...] = ()
        self._given: dict[str, object] = {}
        self._values: dict[str, set[int]] = {}
        self._parts: dict[str, dict[str, int]] = {}
        """For each case, the names that the learner knows it by, with a checksum where they are frames."""
        self._saved_version = 0
        self._preparing, self._queue, self._turn = threading.Lock(), threading.Lock(), threading.Lock()

    @contextmanager
    def turn(self) -> Iterator[None]:
        """One user of the processor at a time. Whoever waits is next, however soon the last asks again."""
        with self._queue:
            self._turn.acquire()
        try:
            yield
        finally:
            self._turn.release()

    @property
    def problems(self) -> list[str]:
        """Why some cases are not learned from."""
        return [*self.history.damage, *list(self._refusals.values())]

    @property
    def has_model(self) -> bool:
        return self._model is not None or self._run.description.exists()

    def model(self) -> Predictor | None:
        if self._model is None and self.has_model:
            self._model = open_predictor(self.folder.path, device=self.device)
        return self._model

    def prepare(self) -> "Learning":
        """Takes a few seconds the first time."""
        with self._preparing:
            if self._learning is None:
                self._set_aside_if_damaged()
                self._learning = new_learning(self, self._start)
            return self._learning

    def lacks(self) -> str | None:
        """What must be painted before there is anything to learn: "strokes", "background" or "class"."""
        values = set().union(*self._values.values())
        if not values:
            return "strokes"
        if len(values) > 1 or self.folder.settings().start:
            return None
        return "class" if 0 in values else "background"

    def catch_up(self, seconds: float = np.inf) -> bool:
        """Hand over the cases that have changed, the latest first. Returns whether that was all of them."""
        learning, deadline = self.prepare(), time.monotonic() + seconds
        wanted, predicted = self._to_teach()
        if (names := self.folder.settings().class_names) != self._names:
            with self.turn():
                learning.set_classes(names)
                self._names = names
        for case in self._given.keys() - wanted.keys():
            self._forget(case)
        for case, record in wanted.items():
            stamp = record.revision, predicted and "predicted" in record.layers
            # A case that was refused is tried again once its image has been mended.
            if self._given.get(case) == (stamp, case in self._refusals and self.images.stamp(case)):
                continue
            if time.monotonic() > deadline:
                return False
            try:
                self._hand_over(case, predicted)
            except InputError as error:
                self._forget(case)
                self._refusals[case] = str(error)
            self._given[case] = stamp, case in self._refusals and self.images.stamp(case)
        return True

    def learn(self, seconds: float) -> None:
        learning = self.prepare()
        with self.turn():
            learning.learn(max(seconds, SHORTEST_LESSON))
            if model := learning.model():
                self._model, self.version = model, self.version + 1

    def save(self) -> None:
        """The model, if it has changed, under the classes' present names."""
        with self.turn(), self.history.locked():
            if self._learning is not None and self._saved_version != self.version:
                self._learning.save()
                self._saved_version = self.version
        self.rename_saved()

    def rename_saved(self) -> None:
        with self.history.locked():
            if self._run.description.exists():
                saved = self._run.read_description()
                classes = self.folder.settings().classes[: len(saved.classes)]
                if classes != saved.classes:
                    write_record(self._run.description, saved.model_copy(update={"classes": classes}))

    def _set_aside_if_damaged(self) -> None:
        """A kill may fall between the model's two files. The strokes can teach all of it again."""
        if self._run.description.exists():
            try:
                open_predictor(self.folder.path, device="cpu")
            except InputError as error:
                aside = self.history.set_aside(self._run.description, self._run.weights)
                logger.warning("%s\nThe model has been moved to %s, and is learned anew.", error, aside)

    def _to_teach(self) -> tuple[dict[str, CaseRecord], bool]:
        """And whether imported predictions count. They give a start, but would drown the corrections."""
        records = {case: each for case, each in self.history.records().items() if case in self.images.sources}
        predicted = not self.folder.settings().start and all(
            record.state != "accepted" for record in records.values()
        )
        touched = {case: each for case, each in records.items() if each.state in ("painted", "accepted")}
        imported = sorted(
            case
            for case, each in records.items()
            if each.state == "imported" and (each.has_labels or predicted)
        )
        spread = imported[:: max(len(imported) // MOST_IMPORTED, 1)][:MOST_IMPORTED]
        return touched | {case: records[case] for case in spread}, predicted

    def _hand_over(self, case: str, predicted: bool) -> None:
        scan = self.images.scan(case, keep=False)
        layers = self.history.read(case, self.images.fingerprint(scan))[1]
        labels = layers.labels(predicted=predicted)
        objects = layers.objects(labels) if len(self._names) == 1 else None
        if (model := self.model()) and goes_frame_by_frame(scan, model.model):
            self._hand_over_frames(case, scan, labels, objects)
        else:
            with self.turn():
                self.prepare().set_case(case, scan, labels, objects)
            self._parts[case] = {case: 0}
        used = [runs.values for name, runs in layers.runs.items() if name != "objects"]
        self._values[case] = {int(value) for values in used for value in np.unique(values)} - {UNLABELLED}
        self._refusals.pop(case, None)

    def _hand_over_frames(
        self, case: str, scan: Scan, labels: np.ndarray, objects: np.ndarray | None
    ) -> None:
        """To a model of pictures, each labelled picture of a stack is a case."""
        parts = self._parts.setdefault(case, {})
        frames = {f"{case}/{k}": k for k in np.flatnonzero((labels != UNLABELLED).any((0, 1))).tolist()}
        self._remove(case, parts.keys() - frames.keys())
        for name, k in frames.items():
            own = labels[:, :, k].T, None if objects is None else objects[:, :, k].T
            checksum = zlib.crc32(b"".join(each.tobytes() for each in own if each is not None))
            if parts.get(name) != checksum:
                with self.turn():
                    self.prepare().set_case(name, scan.frame(k), *own)
                parts[name] = checksum

    def _remove(self, case: str, parts: Iterable[str]) -> None:
        for name in list(parts):
            del self._parts[case][name]
            with self.turn():
                self.prepare().remove_case(name)

    def _forget(self, case: str) -> None:
        self._given.pop(case, None)
        self._refusals.pop(case, None)
        self._values.pop(case, None)
        self._remove(case, self._parts.get(case, ()))
