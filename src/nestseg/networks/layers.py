"""Layers that take the number of spatial axes as an argument."""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

LEAST_LAST_CHANNELS = 8
"""Fewer make too narrow a matrix for a GPU."""


def conv(
    dims: int, inputs: int, outputs: int, kernel: int = 3, *, dilation: int = 1, **more: Any
) -> nn.Module:
    """A convolution with size-preserving padding."""
    kind = nn.Conv2d if dims == 2 else nn.Conv3d
    return kind(inputs, outputs, kernel, padding=dilation * (kernel // 2), dilation=dilation, **more)


def norm(dims: int, channels: int) -> nn.Module:
    return nn.BatchNorm2d(channels) if dims == 2 else nn.BatchNorm3d(channels)


def conv_norm(dims: int, inputs: int, outputs: int, kernel: int = 3, **more: Any) -> nn.Sequential:
    """Convolution and batch norm. A bias in front of the norm would have no effect, so there is none."""
    return nn.Sequential(conv(dims, inputs, outputs, kernel, bias=False, **more), norm(dims, outputs))


def conv_norm_relu(dims: int, inputs: int, outputs: int, kernel: int = 3, **more: Any) -> nn.Sequential:
    return conv_norm(dims, inputs, outputs, kernel, **more).append(nn.ReLU(inplace=True))


def double_conv(dims: int, inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(conv_norm_relu(dims, inputs, outputs), conv_norm_relu(dims, outputs, outputs))


def pool(x: Tensor, factors: int | Sequence[int] = 2) -> Tensor:
    """Max pooling that rounds odd sizes up. A factor of 1 spares an axis, such as that of thick slices."""
    window = factors if isinstance(factors, int) else tuple(factors)
    return (F.max_pool2d if x.ndim == 4 else F.max_pool3d)(x, window, ceil_mode=True)


def resize(x: Tensor, like: Tensor) -> Tensor:
    """Interpolate linearly to the grid of `like`."""
    if x.is_cuda and x.requires_grad and x.ndim == 4 and x.dtype != torch.float32:
        return resize_by_products(x, *like.shape[2:])
    interpolate = partial(F.interpolate, x, like.shape[2:], mode="bilinear" if x.ndim == 4 else "trilinear")
    if x.is_cuda and like.shape[2:].numel() <= 2 ** (x.ndim - 2) * x.shape[2:].numel():
        # CUDA's autocast would take float32, which only the long sums of a larger factor need.
        with torch.autocast("cuda", enabled=False):
            return interpolate()
    resized = interpolate()
    if resized.requires_grad and resized.is_cpu and resized.stride(1) == 1:
        # A concatenation hands back a slice, which would take a kernel that is ten times slower.
        resized.register_hook(lambda gradient: gradient.movedim(1, -1).contiguous().movedim(-1, 1))
    return resized


def resize_by_products(x: Tensor, height: int, width: int) -> Tensor:
    """Bilinear, as two matrix products. CUDA's own kernels are far slower, above all for the gradient."""
    batch, channels, rows, columns = x.shape
    down, across = (_interpolation(*sides, x.dtype, x.device) for sides in ((rows, height), (columns, width)))
    if channels < LEAST_LAST_CHANNELS:
        return down @ x @ across.T
    wide = across.expand(batch * rows, -1, -1).bmm(x.movedim(1, -1).reshape(-1, columns, channels))
    whole = down.expand(batch, -1, -1).bmm(wide.view(batch, rows, -1))
    return whole.view(batch, height, width, channels).movedim(-1, 1)


@cache
def _interpolation(old: int, new: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    return F.interpolate(torch.eye(old, device=device)[None], new, mode="linear")[0].T.contiguous().to(dtype)
