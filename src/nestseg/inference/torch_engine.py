"""The PyTorch engine, and a run's network."""

import threading
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load
from torch import Tensor, nn

from nestseg.errors import InputError
from nestseg.model.description import ModelDescription
from nestseg.model.digests import MARK, damaged_weights, refuse_damaged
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


class Ensemble(SegmentationNetwork):
    """The networks of several folds, for prediction only."""

    def __init__(self, members: Iterable[nn.Module]) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)

    def forward(self, images: Tensor) -> Tensor:
        first, *others = (member(images) for member in self.members)
        return sum(others, first) / len(self.members)


def untrained_network(model: ModelDescription) -> SegmentationNetwork:
    arguments = model.network, model.preprocessing.network_channels, model.outputs
    settings: dict[str, Any] = model.settings
    members = [build_network(*arguments, **settings) for _ in range(model.members)]
    return members[0] if model.members == 1 else Ensemble(members)


def nested_grids(network: nn.Module) -> list[NestedGrid]:
    """The network or its members, where they have levels."""
    return [module for module in network.modules() if isinstance(module, NestedGrid)]


def load_network(
    run: RunFolder, level: int | None = None, file: Path | None = None
) -> tuple[SegmentationNetwork, ModelDescription]:
    """A run's network in evaluation mode, cut down to the nodes that head `level` needs."""
    model = run.read_description()
    network, file = untrained_network(model), file or run.weights
    try:
        content = file.read_bytes()
        network.load_state_dict(weights := load(content))
    except (OSError, SafetensorError, RuntimeError) as error:
        raise InputError(
            file, "is missing, damaged or from another run", "Copy the whole run folder again"
        ) from error
    refuse_damaged(content, file)
    if not all(tensor.isfinite().all() for tensor in weights.values()):
        raise damaged_weights(file, "some of its weights are not numbers")
    if MARK not in content and not all(tensor.any() for tensor in weights.values() if tensor.ndim > 1):
        raise damaged_weights(file, "a layer of its weights is zeroed")
    if level is None:
        return network.eval(), model
    if not (grids := nested_grids(network)):
        raise InputError(run.path, f"holds {model.network}, which has no levels", "Leave out --level")
    if not 1 <= level <= grids[0].depth:
        raise InputError(run.path, f"has no level {level}", f"Choose a --level from 1 to {grids[0].depth}")
    for grid in grids:
        grid.prune(level)
    return network.eval(), model.model_copy(update={"level": level})
