"""How large a network is, counted from its modules."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode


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
        with torch.no_grad(), _MultiplyAdds() as counter:
            torch.func.functional_call(network.eval(), shapes, torch.empty(*input_shape, device="meta"))
    finally:
        network.train(was_training)
    return 2 * counter.total


class _MultiplyAdds(TorchFunctionMode):
    """Counts as torch's `FlopCounterMode` does, but skips two operations that are slow on bare shapes."""

    total = 0

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function is F.batch_norm:
            return args[0]
        if function is F.interpolate:
            return args[0].new_empty(*args[0].shape[:2], *kwargs["size"])
        result = function(*args, **kwargs or {})
        if function in (F.conv2d, F.conv3d):
            self.total += result.numel() * args[1].shape[1:].numel()
        elif function in (F.conv_transpose2d, F.conv_transpose3d):
            self.total += args[0].numel() * args[1].shape[1:].numel()
        elif function is Tensor.matmul:
            self.total += result.numel() * args[0].shape[-1]
        elif function is F.scaled_dot_product_attention:
            self.total += (args[0].numel() + result.numel()) * args[1].shape[-2]
        return result
