"""Opening a model, whatever form it is stored in."""

from pathlib import Path

from nestseg.errors import InputError
from nestseg.inference.predictor import Predictor
from nestseg.model.run_folder import RunFolder


def open_predictor(source: Path, level: int | None = None) -> Predictor:
    if not source.is_dir():
        raise InputError(source, "is no run folder", "Give the folder that `nestseg train --out` wrote")
    run = RunFolder(source)
    run.read_description()  # refuses a wrong folder without the wait for torch

    from nestseg.inference.torch_engine import TorchEngine, load_network
    from nestseg.networks.device import Device

    network, model = load_network(run, level)
    device = Device.best()
    return Predictor(model, TorchEngine(device.place(network), device))
