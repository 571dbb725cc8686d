"""The PyTorch engine, and a run's network."""

import threading

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn

from nestseg.errors import InputError
from nestseg.model.description import ModelDescription
from nestseg.model.run_folder import RunFolder
from nestseg.networks import build_network
from nestseg.networks.base import SegmentationNetwork
from nestseg.networks.device import Device
from nestseg.networks.nested import NestedGrid


class TorchEngine:
    """Runs a network that is already on the device and in evaluation mode."""

    def __init__(self, network: nn.Module, device: Device) -> None:
        self.network, self.device = network, device
        self._turn = threading.Lock()  # one batch fills the device, so callers take turns

    def __call__(self, images: np.ndarray) -> np.ndarray:
        with self._turn, torch.no_grad(), self.device.autocast():
            logits = self.network(self.device.place_batch(torch.from_numpy(images)))
        return logits.float().contiguous().cpu().numpy()


def untrained_network(model: ModelDescription) -> SegmentationNetwork:
    return build_network(model.network, model.preprocessing.network_channels, model.outputs, **model.settings)


def load_network(run: RunFolder, level: int | None = None) -> tuple[SegmentationNetwork, ModelDescription]:
    """A run's network in evaluation mode, cut down to the nodes that head `level` needs."""
    model = run.read_description()
    network = untrained_network(model)
    try:
        network.load_state_dict(load_file(run.weights))
    except (OSError, SafetensorError, RuntimeError) as error:
        raise InputError(
            run.weights, "is missing, damaged or from another run", "Copy the whole run folder again"
        ) from error
    if level is None:
        return network.eval(), model
    if not isinstance(network, NestedGrid):
        raise InputError(run.path, f"holds {model.network}, which has no levels", "Leave out --level")
    if not 1 <= level <= network.depth:
        raise InputError(run.path, f"has no level {level}", f"Choose a --level from 1 to {network.depth}")
    return network.prune(level).eval(), model.model_copy(update={"level": level})
