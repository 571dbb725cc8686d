"""Which models and scans `view` starts with."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from nestseg.model.run_folder import RunFolder

READY_MADE = Path(__file__).parents[1] / "ready_made"


@dataclass(frozen=True)
class OfferedModel:
    title: str
    path: Path


def model_and_inputs(paths: Sequence[Path]) -> tuple[Path | None, Sequence[Path]]:
    """The first path is the model if it is a run folder, an exported file or a ready-made model's name."""
    if not paths:
        return None, []
    first, run = paths[0], RunFolder(paths[0])
    if first.suffix.lower() == ".onnx" or run.description.exists() or run.plan.exists():
        return first, paths[1:]
    if named := [file for file in READY_MADE.glob("*.onnx") if file.stem == str(first)]:
        return named[0], paths[1:]
    return None, paths


def offered_models(given: Path | None) -> list[OfferedModel]:
    """The given model first, then the ready-made ones."""
    titles = {file: f"{file.stem} (ready-made)" for file in sorted(READY_MADE.glob("*.onnx"))}
    if given is not None:
        titles = {given: given.resolve().name} | titles
    return [OfferedModel(title, path) for path, title in titles.items()]
