"""A project's network on disk. Only the one that is shown lies at the top, where other commands look."""

import logging
from pathlib import Path

from nestseg.errors import InputError
from nestseg.inference.loading import open_predictor
from nestseg.model.description import Record
from nestseg.model.run_folder import RunFolder, write_record
from nestseg.painting.history import EditHistory
from nestseg.painting.predictions import Snapshot

logger = logging.getLogger(__name__)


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
