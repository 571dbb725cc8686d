"""The weights that training starts from: random, pretrained, or an earlier run's."""

from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from nestseg.errors import InputError
from nestseg.model.description import ModelDescription
from nestseg.model.run_folder import RunFolder
from nestseg.model.target import Target
from nestseg.networks.base import SegmentationNetwork
from nestseg.networks.encoders import Encoder
from nestseg.networks.encoders.base import for_modalities
from nestseg.networks.probe import PROBES, LinearProbe
from nestseg.planning.plan import Plan
from nestseg.planning.pretrained import SHAPES, SHAPES_FILE, find_weights
from nestseg.training.checkpoint import Weights, read_weights
from nestseg.training.own import OwnParts

UNLIKELY = -4.0
STEM = "encoder.stem.0.weight"


def starting_network(
    plan: Plan, description: ModelDescription, own: OwnParts | None = None, fit: int = 0
) -> SegmentationNetwork:
    torch.manual_seed((plan.seed + fit) % 2**64)
    network = (own or OwnParts()).build(description)
    if plan.pretrained == SHAPES:
        _load_shapes(network, description.preprocessing.channels)
    elif plan.pretrained:
        _load_encoder(network, plan.pretrained, str(plan.encoder), description.preprocessing.channels)
    if plan.probe and not plan.init:
        (probe,) = (module for module in network.modules() if isinstance(module, LinearProbe))
        probe.load_pretrained(load_file(find_weights(source := PROBES[plan.probe][0]) or source))
    if plan.init:
        run = RunFolder(Path(plan.init))
        members = run.read_description().members
        prefix = f"members.{fit % members}." if members > 1 else ""
        earlier = read_weights(run.validated_weights)  # so that the validation cases can serve again
        take_weights(network, {n.removeprefix(prefix): t for n, t in earlier.items() if n.startswith(prefix)})
    return network


def _load_shapes(network: SegmentationNetwork, modalities: int) -> None:
    """The heads, and rows below those that the weights have, start afresh."""
    weights = load_file(SHAPES_FILE)
    carry_over(network, weights | {STEM: for_modalities(weights[STEM], modalities)})


def _load_encoder(network: SegmentationNetwork, source: str, name: str, modalities: int) -> None:
    (encoder,) = (module for module in network.modules() if isinstance(module, Encoder))
    try:
        encoder.load_pretrained(load_file(find_weights(source) or source), modalities)
    except (OSError, SafetensorError, KeyError, RuntimeError) as error:
        raise InputError(
            source,
            f"does not hold the weights of a {name}",
            "Give a .safetensors file with the published weights' names, or set encoder to match",
        ) from error


def take_weights(network: SegmentationNetwork, earlier: Weights) -> None:
    """Layers that score the classes start afresh where the number of classes differs."""
    weights = network.state_dict()
    if earlier.keys() != weights.keys():
        raise InputError("--init", "holds the weights of another network", "Give a whole run of this network")
    for name, tensor in earlier.items():
        shape = weights[name].shape
        if tensor.shape == shape:
            weights[name] = tensor
        elif (
            tensor.ndim > 2 and shape[0] == len(tensor) and {shape[1], tensor.shape[1]} == {1, 3}
        ):  # between grey and colour
            weights[name] = tensor.sum(1, keepdim=True).expand(shape) / shape[1]
    network.load_state_dict(weights)


def carry_over(
    network: SegmentationNetwork, earlier: Weights, targets: tuple[Target, Target] | None = None
) -> None:
    """Take whatever fits from another network. With its target and this one's, heads go output by output."""
    had_names, names = (each.output_names for each in targets) if targets else ([], [])
    with torch.no_grad():
        for name, tensor in network.state_dict().items():
            if (had := earlier.get(name)) is None or had.shape[1:] != tensor.shape[1:]:
                continue
            if had_names != names and name.startswith("heads"):
                rows = dict(zip(had_names, had.chunk(len(had_names)), strict=True))
                for output, own in zip(names, tensor.chunk(len(names)), strict=True):
                    own[:] = rows.get(output, UNLIKELY if tensor.ndim == 1 else 0)
            elif had.shape == tensor.shape:
                tensor.copy_(had)
