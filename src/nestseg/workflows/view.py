"""Which models and scans `view` starts with."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from nestseg.inference.loading import ready_made
from nestseg.inference.packages import is_package, package_in
from nestseg.model.run_folder import RunFolder
from nestseg.project_folder import ProjectFolder


@dataclass(frozen=True)
class OfferedModel:
    title: str
    path: Path


def model_and_inputs(paths: Sequence[Path]) -> tuple[Path | None, Sequence[Path]]:
    """The first path is the model if it is a run, a project, an exported file or a ready-made model."""
    if not paths:
        return None, []
    first, run = paths[0], RunFolder(paths[0])
    if (project := ProjectFolder(first)).exists():
        return first, paths[1:] or [project.settings().images.follow(first)]
    if (
        first.suffix.lower() == ".onnx"
        or is_package(first)
        or package_in(first)
        or run.description.exists()
        or run.plan.exists()
    ):
        return first, paths[1:]
    # Alone, a folder that is named like a ready-made model is there to be looked at.
    if str(first) in ready_made() and (paths[1:] or not first.exists()):
        return ready_made()[str(first)], paths[1:]
    return None, paths


def offered_models(given: Path | None) -> list[OfferedModel]:
    """The given model first, then the ready-made ones."""
    titles = {file: f"{name} (ready-made)" for name, file in ready_made().items()}
    if given is not None:
        titles = {given: given.resolve().name} | titles
    return [OfferedModel(title, path) for path, title in titles.items()]
