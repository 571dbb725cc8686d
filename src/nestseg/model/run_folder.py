"""The files of a run."""

from dataclasses import dataclass
from pathlib import Path

from nestseg.errors import InputError
from nestseg.files import write_text
from nestseg.model.description import ModelDescription, Record


class DataRecord(Record):
    """Which data a run learned from, and how it was split."""

    path: Path
    fingerprint: str
    train: tuple[str, ...]
    validation: tuple[str, ...]
    test: tuple[str, ...]


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def description(self) -> Path:
        return self.path / "model.json"

    @property
    def weights(self) -> Path:
        return self.path / "weights.safetensors"

    @property
    def plan(self) -> Path:
        return self.path / "plan.json"

    @property
    def data(self) -> Path:
        return self.path / "data.json"

    @property
    def history(self) -> Path:
        return self.path / "history.json"

    @property
    def scores(self) -> Path:
        """Written last, so it marks a finished run."""
        return self.path / "validation.json"

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    @property
    def checkpoint(self) -> Path:
        return self.path / "checkpoint.safetensors"

    @property
    def cache(self) -> Path:
        return self.path / ".decoded"

    @property
    def files(self) -> list[Path]:
        """In an order in which they can be deleted without leaving what looks like a whole run."""
        model = [self.description, self.weights]
        return [self.scores, self.plan, self.checkpoint, *model, self.data, self.history, self.report]

    def read_description(self) -> ModelDescription:
        return ModelDescription.parse(self._read(self.description), self.description)

    def read_data(self) -> DataRecord:
        try:
            return DataRecord.model_validate_json(self._read(self.data))
        except ValueError as error:
            raise InputError(self.data, "is damaged", "Copy the run again, or train again") from error

    def _read(self, file: Path) -> bytes:
        if not file.is_file():
            raise InputError(
                self.path,
                f"holds no {file.name}, so it is not a trained run",
                "Give the folder that `nestseg train --out` wrote, or finish it with --resume",
            )
        return file.read_bytes()


def write_record(target: Path, record: Record) -> None:
    write_text(target, record.model_dump_json(indent=2) + "\n")
