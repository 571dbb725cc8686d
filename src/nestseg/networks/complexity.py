"""How large a network is, counted from its modules."""

from collections.abc import Sequence

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode


def count_parameters(network: nn.Module) -> int:
    """Batch norm's running statistics are not parameters."""
    return sum(parameter.numel() for parameter in network.parameters())


def count_flops(network: nn.Module, input_shape: Sequence[int]) -> int:
    """Two for each multiply-add of the convolutions and matrix products that predict a batch.

    `input_shape` is (batch, channels, *grid). Only shapes pass through the network, which stays as it is.
    """
    shapes = {name: tensor.to("meta") for name, tensor in network.state_dict().items()}
    was_training = network.training
    try:
        with FlopCounterMode(display=False) as counter:
            torch.func.functional_call(network.eval(), shapes, torch.empty(*input_shape, device="meta"))
    finally:
        network.train(was_training)
    return counter.get_total_flops()
