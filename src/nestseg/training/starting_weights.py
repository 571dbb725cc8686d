"""The weights that training starts from: random, with a pretrained encoder, or an earlier run's."""

from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from nestseg.errors import InputError
from nestseg.inference.torch_engine import load_network, untrained_network
from nestseg.model.description import ModelDescription
from nestseg.model.run_folder import RunFolder
from nestseg.networks.base import SegmentationNetwork
from nestseg.networks.resnet import ResNet
from nestseg.planning.plan import Plan
from nestseg.planning.pretrained import find_weights


def starting_network(plan: Plan, model: ModelDescription) -> SegmentationNetwork:
    torch.manual_seed(plan.seed)
    network = untrained_network(model)
    if plan.pretrained:
        _load_encoder(network, plan.pretrained, str(plan.encoder))
    if plan.init:
        _load_earlier(network, model, RunFolder(Path(plan.init)))
    return network


def _load_encoder(network: SegmentationNetwork, source: str, encoder: str) -> None:
    (resnet,) = (module for module in network.modules() if isinstance(module, ResNet))
    try:
        resnet.load_pretrained(load_file(find_weights(source) or source))
    except (OSError, SafetensorError, KeyError, RuntimeError) as error:
        raise InputError(
            source,
            f"does not hold the weights of a {encoder}",
            "Give a .safetensors file with timm's or torchvision's names, or set encoder to match",
        ) from error


def _load_earlier(network: SegmentationNetwork, model: ModelDescription, run: RunFolder) -> None:
    """Layers that score the classes start afresh where the number of classes differs."""
    earlier, description = load_network(run)
    weights, same_outputs = network.state_dict(), description.outputs == model.outputs
    same_inputs = description.preprocessing.channels == model.preprocessing.channels
    for name, tensor in earlier.state_dict().items():
        shape = weights[name].shape
        if tensor.shape == shape:
            weights[name] = tensor
        elif not same_inputs and (same_outputs or shape[0] == len(tensor)):  # between grey and colour
            weights[name] = tensor.sum(1, keepdim=True).expand(shape) / shape[1]
    network.load_state_dict(weights)
