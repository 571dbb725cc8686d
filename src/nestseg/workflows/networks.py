"""`nestseg networks`: the size of every network as published."""

import torch

from nestseg.networks import NETWORKS, build_network
from nestseg.networks.complexity import count_flops, count_parameters

INPUT_SHAPE = (1, 3, 512, 512)


def complexity_table() -> dict[str, dict[str, int]]:
    """Each network's `parameters` for two classes, and its `flops` for one input of `INPUT_SHAPE`."""
    with torch.device("meta"):  # shapes without weights
        networks = {name: build_network(name, channels=INPUT_SHAPE[1]) for name in NETWORKS}
    return {
        name: {"parameters": count_parameters(network), "flops": count_flops(network, INPUT_SHAPE)}
        for name, network in networks.items()
    }
