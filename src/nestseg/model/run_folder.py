"""The files of a run."""

from dataclasses import dataclass
from pathlib import Path

from nestseg.errors import InputError
from nestseg.files import write_text
from nestseg.model.description import ModelDescription, Record


class FoldRecord(Record):
    train: tuple[str, ...]
    validation: tuple[str, ...]


class DataRecord(Record):
    """Which data a run learned from, and how it was split."""

    path: Path | None
    """None for arrays."""
    more_paths: tuple[Path, ...] = ()
    """Any further DATA."""
    fingerprint: str
    train: tuple[str, ...]
    validation: tuple[str, ...]
    """Those that the run's `validated_weights` have not learned from."""
    test: tuple[str, ...]
    folds: tuple[FoldRecord, ...] = ()
    learned: tuple[str, ...] = ()
    """Digests of the images that the weights have seen, in the runs that they started from too."""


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
    def held_out_weights(self) -> Path:
        """Where a run ends by learning its validation cases, the weights from before that."""
        return self.path / "held-out.safetensors"

    @property
    def validated_weights(self) -> Path:
        """Those that have seen no validation case."""
        return self.held_out_weights if self.held_out_weights.exists() else self.weights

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
    def test_scores(self) -> Path:
        return self.path / "test.json"

    @property
    def case_scores(self) -> Path:
        """Each validation and test case's own."""
        return self.path / "case-scores.json"

    @property
    def graph(self) -> Path:
        """The user's own network, which cannot be built again without their code."""
        return self.path / "network.onnx"

    def checkpoint(self, fit: int = 0) -> Path:
        """A run has one for each network that it has begun."""
        return self.path / f"checkpoint{f'-{fit}' if fit else ''}.safetensors"

    @property
    def files(self) -> list[Path]:
        """In an order in which they can be deleted without leaving what looks like a whole run."""
        results = [self.description, self.weights, self.history, self.case_scores, self.report]
        return [self.scores, self.checkpoint(), *results, self.plan, self.data]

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
