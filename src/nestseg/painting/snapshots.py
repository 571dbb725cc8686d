"""The states of a project's network: the newest, the one that is shown, and earlier ones for Undo."""

import logging
import threading
from collections import deque
from collections.abc import Callable
from pathlib import Path

from nestseg.errors import InputError
from nestseg.inference.loading import open_predictor
from nestseg.model.description import Record
from nestseg.model.run_folder import RunFolder, write_record
from nestseg.painting.history import EditHistory
from nestseg.painting.predictions import Snapshot

logger = logging.getLogger(__name__)

KEPT_FOR_UNDO = 8


class Learned(Record):
    class_ids: tuple[int, ...]
    steps: dict[str, int]
    identity: str = "version 1"


class SavedModel:
    def __init__(self, history: EditHistory, path: Path) -> None:
        self._history, self.run, self._learned = history, RunFolder(path), path / "learned.json"

    def exists(self) -> bool:
        return self.run.description.exists()

    def learned(self) -> Learned:
        """Format version 1 has no such file, and has removed no class."""
        if self._learned.exists():
            return Learned.model_validate_json(self._learned.read_bytes())
        return Learned(class_ids=tuple(range(len(self.run.read_description().classes))), steps={})

    def load(self, device: str | None) -> Snapshot | None:
        """A kill may fall between its files. The labels can teach all of it again."""
        try:
            if self.exists():
                return Snapshot(open_predictor(self.run.path, device=device), **dict(self.learned()))
        except (InputError, ValueError) as error:
            aside = self._history.set_aside(self.run.description, self.run.weights, self._learned)
            logger.warning("%s\nThe model has been moved to %s, and is learned anew.", error, aside)
        return None

    def write(self, model: Snapshot | None) -> None:
        with self._history.locked():
            if model is None:
                for file in (self.run.description, self.run.weights, self._learned):
                    file.unlink(missing_ok=True)
                return
            from nestseg.inference.torch_engine import TorchEngine
            from nestseg.training.checkpoint import write_weights

            assert isinstance(model.predictor.engine, TorchEngine)
            self.run.path.mkdir(exist_ok=True)
            write_record(
                self._learned,
                Learned(class_ids=model.class_ids, steps=dict(model.steps), identity=model.identity),
            )
            write_weights(self.run.weights, model.predictor.engine.network.state_dict())
            write_record(self.run.description, model.predictor.model)
            self.rename_classes()

    def rename_classes(self) -> None:
        """One that has been removed stays until the network has learned again."""
        with self._history.locked():
            if self.exists():
                saved, settings = self.run.read_description(), self._history.folder.settings()
                indices = settings.indices(self.learned().class_ids)
                classes = tuple(settings.classes[index] for index in indices)
                if all(indices[1:]) and classes != saved.classes:
                    write_record(self.run.description, saved.model_copy(update={"classes": classes}))


class Snapshots:
    """Only the one that is shown is saved at the project's top, where other commands look for a model."""

    def __init__(self, history: EditHistory, device: str | None) -> None:
        path, self._device = history.folder.path, device
        self.files = SavedModel(history, path), SavedModel(history, path / "candidate")
        self.newest: Snapshot | None = None
        self.shown: Snapshot | None = None
        """The last that has passed. Until one has, the starting model is shown."""
        self._saved: tuple[Snapshot | None, Snapshot | None] | None = None
        self._earlier = deque[tuple[Snapshot | None, Snapshot | None]](maxlen=KEPT_FOR_UNDO)
        self._loading = threading.Lock()

    def load(self) -> None:
        """This imports torch, for which the properties do not wait."""
        with self._loading:
            if self._saved is None:
                shown, candidate = (each.load(self._device) for each in self.files)
                self.newest, self.shown, self._saved = candidate or shown, shown, (shown, candidate)

    @property
    def has_shown(self) -> bool:
        return bool(self.shown) if self._saved else self.files[0].exists()

    @property
    def has_newer(self) -> bool:
        return self.newest is not self.shown if self._saved else self.files[1].exists()

    @property
    def identity(self) -> str | None:
        """Of the one that is shown. It outlasts a restart."""
        if not self._saved and self.has_shown:
            return self.files[0].learned().identity
        return self.shown.identity if self.shown else None

    def save(self, finished: Callable[[Snapshot], Snapshot]) -> None:
        """Those that have changed."""
        if self._saved:
            wanted = self.shown, self.newest if self.has_newer else None
            for at in (1, 0):
                if (model := wanted[at]) is not self._saved[at]:
                    self.files[at].write(model and finished(model))
            self._saved = wanted

    def remember(self) -> None:
        if not self._earlier or self._earlier[-1][0] is not self.newest:
            self._earlier.append((self.newest, self.shown))

    def before(self, case: str, step: int) -> tuple[Snapshot | None, Snapshot | None]:
        """The last `newest` and `shown` that knew no later edit of the case, if any are left."""

        def knows_later(models: tuple[Snapshot | None, ...]) -> bool:
            return any(model and model.steps.get(case, 0) > step for model in models)

        while self._earlier and knows_later(self._earlier[-1]):
            self._earlier.pop()
        if not knows_later((self.newest, self.shown)):
            return self.newest, self.shown
        return self._earlier[-1] if self._earlier else (None, None)
