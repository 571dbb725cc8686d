"""Opening a model, whatever form it is stored in."""

from dataclasses import replace
from pathlib import Path

from nestseg.errors import InputError
from nestseg.inference.packages import package_in
from nestseg.inference.predictor import Predictor
from nestseg.model.description import OWN
from nestseg.model.run_folder import RunFolder
from nestseg.project_folder import ProjectFolder

READY_MADE = Path(__file__).parents[1] / "ready_made"


def ready_made() -> dict[str, Path]:
    """The models that come with nestseg, by name."""
    return {file.stem: file for file in sorted(READY_MADE.glob("*.onnx"))}


def find_model(source: Path) -> Path:
    """The user's own model wins over a ready-made one of that name. A folder of data does not."""
    run, named = RunFolder(source), ready_made()
    if source.is_file() or run.description.exists() or run.plan.exists():
        return source
    if (project := ProjectFolder(source)).exists():
        if start := project.start():
            return find_model(start)
        raise InputError(source, "has learned nothing yet", "Paint some strokes in `nestseg label`")
    if described := package_in(source):
        return described
    if str(source) in named:
        return named[str(source)]
    raise InputError(
        source,
        "holds no trained run" if source.is_dir() else "does not exist, and is no ready-made model",
        "Give the folder that `nestseg train --out` wrote, an exported file or a BioImage.IO package"
        + (f", or name a ready-made model: {', '.join(named)}" if named else ""),
    )


def open_predictor(
    source: Path, level: int | None = None, device: str | None = None, precision: str | None = None
) -> Predictor:
    found = find_model(source)
    if found.is_dir():
        # Reading the description first refuses an unfinished run without the wait for torch.
        if RunFolder(found).read_description().network != OWN:
            return _open_run(RunFolder(found), level, device, precision)
        found = RunFolder(found).graph
    if device not in (None, "cpu") or precision not in (None, "float32"):
        raise InputError(
            source,
            "is an exported model, which runs on the processor in the precision that it was exported in",
            "Leave out --device and --precision, or give a run folder",
        )

    from nestseg.inference.exported import open_exported

    predictor = open_exported(found)
    if level not in (None, predictor.model.level):
        holds = f"holds only level {predictor.model.level}" if predictor.model.level else "has no levels"
        raise InputError(source, holds, "Leave out --level, or give it to `nestseg export`")
    return replace(predictor, source=find_model(source))


def _open_run(run: RunFolder, level: int | None, device: str | None, precision: str | None) -> Predictor:
    from nestseg.inference.torch_engine import TorchEngine, load_network
    from nestseg.networks.device import Device

    network, model = load_network(run, level)
    chosen = Device.select(device, precision)
    return Predictor(model, TorchEngine(chosen.place(network), chosen), run.path)
