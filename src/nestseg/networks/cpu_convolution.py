"""Convolutions in 16 bits on a processor, where PyTorch's own kernels are wrong or slow on small grids."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

MOST_POSITIONS, LEAST_FILTERS = 200, 128
"""With so few pixels in a batch and so many filters, rearranging the weights costs more than using them."""


class Gather(torch.autograd.Function):
    """Concatenates slices of a tensor. Autograd would fill a whole tensor for each slice's gradient."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, slices: list[Any]) -> Tensor:
        ctx.shape, ctx.slices = x.shape, slices
        return torch.cat([x[each] for each in slices], -1)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        total = gradient.new_zeros(ctx.shape)
        for each, part in zip(ctx.slices, gradient.chunk(len(ctx.slices), -1), strict=True):
            total[each].add_(part)
        return total, None


class SmallGridConvolution(nn.modules.conv._ConvNd):
    def _conv_forward(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        if x.is_cpu and torch.is_autocast_enabled("cpu") and x.ndim == weight.ndim:
            precision, grid = torch.get_autocast_dtype("cpu"), x.shape[2:]
            if self._is_matrix_product(len(x) * math.prod(grid)):
                return self._as_matrix_product(x.to(precision), weight, bias)
            # Where a side is no longer than the kernel, oneDNN's 16-bit kernels can read and write out of
            # bounds. In torch 2.13, a 3×3×3 kernel on a volume 2 deep gets gradients of 1e36.
            if any(side <= size > 1 for side, size in zip(grid, self.kernel_size, strict=True)):
                with torch.autocast("cpu", enabled=False):
                    return super()._conv_forward(x.float(), weight, bias).to(precision)
        return super()._conv_forward(x, weight, bias)

    def _is_matrix_product(self, positions: int) -> bool:
        return (
            positions <= MOST_POSITIONS
            and self.out_channels >= LEAST_FILTERS
            and (self.kernel_size, self.groups, self.padding_mode) == ((3, 3), 1, "zeros")
            and self.padding == self.dilation
        )

    def _as_matrix_product(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        (height, width), (down, across) = x.shape[2:], self.dilation
        padded = F.pad(x.movedim(1, -1), (0, 0, across, across, down, down))
        taps = [
            (
                ...,
                slice(top, top + height, self.stride[0]),
                slice(left, left + width, self.stride[1]),
                slice(None),
            )
            for top in (0, down, 2 * down)
            for left in (0, across, 2 * across)
        ]
        result = F.linear(Gather.apply(padded, taps), weight.movedim(1, -1).flatten(1), bias).movedim(-1, 1)
        # As a convolution does, keep the layout that the network was given.
        return result.contiguous() if weight.is_contiguous() else result


class Conv2d(SmallGridConvolution, nn.Conv2d):
    pass


class Conv3d(SmallGridConvolution, nn.Conv3d):
    pass


def mend_convolutions(network: nn.Module) -> None:
    """Names, weights and float32 results stay as they are."""
    for module in network.modules():
        if type(module) in (nn.Conv2d, nn.Conv3d):
            module.__class__ = Conv2d if isinstance(module, nn.Conv2d) else Conv3d
