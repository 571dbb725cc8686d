"""DDRNet-23 (Hong et al., 2021): a branch at 1/8 and a deepening one, which exchange features twice."""

import torch
from torch import Tensor, nn

from nestseg.networks.base import SegmentationNetwork
from nestseg.networks.layers import conv, conv_norm, conv_norm_relu, norm, resize
from nestseg.networks.residual import Sum, basic_block, bottleneck_path


def _layer(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(basic_block(inputs, outputs, stride), nn.ReLU(), basic_block(outputs, outputs))


def _bottleneck(inputs: int, stride: int) -> Sum:
    shortcut = conv_norm(2, inputs, 2 * inputs, 1, stride=stride)
    return Sum(bottleneck_path(inputs, inputs, 2 * inputs, stride), shortcut)


def _norm_relu_conv(inputs: int, outputs: int, kernel: int = 1) -> nn.Sequential:
    return nn.Sequential(norm(2, inputs), nn.ReLU(inplace=True), conv(2, inputs, outputs, kernel, bias=False))


class BilateralStage(nn.Module):
    """A layer on each branch, then each adds the other. `down` brings the high branch to the low one."""

    def __init__(self, high: int, low: int, down: nn.Module) -> None:
        super().__init__()
        self.high, self.low = _layer(high, high), _layer(low, 2 * low, 2)
        self.down, self.up = down, conv_norm(2, 2 * low, high, 1)

    def forward(self, high: Tensor, low: Tensor) -> tuple[Tensor, Tensor]:
        high, low = self.high(high.relu()), self.low(low.relu())
        return high + resize(self.up(low.relu()), high), low + self.down(high.relu())


class OverlappingAverage(nn.AvgPool2d):
    def __init__(self, step: int) -> None:
        super().__init__(2 * step + 1, step, step, count_include_pad=False)

    def forward(self, x: Tensor) -> Tensor:
        # With channels last, CUDA shifts the gradient by the padding (pytorch/pytorch#188344).
        return super().forward(x.clone(memory_format=torch.contiguous_format) if x.is_cuda else x)


class Pyramid(nn.Module):
    """DAPPM: ever wider averages, each refined together with the one before."""

    def __init__(self, inputs: int, inner: int, outputs: int) -> None:
        super().__init__()
        averages = [OverlappingAverage(step) for step in (2, 4, 8)]
        self.first = _norm_relu_conv(inputs, inner)
        self.pooled = nn.ModuleList(
            nn.Sequential(average, _norm_relu_conv(inputs, inner))
            for average in [*averages, nn.AdaptiveAvgPool2d(1)]
        )
        self.refine = nn.ModuleList(_norm_relu_conv(inner, inner, 3) for _ in self.pooled)
        self.fuse, self.shortcut = _norm_relu_conv(5 * inner, outputs), _norm_relu_conv(inputs, outputs)

    def forward(self, x: Tensor) -> Tensor:
        branches = [self.first(x)]
        for pooled, refine in zip(self.pooled, self.refine, strict=True):
            branches.append(refine(resize(pooled(x), x) + branches[-1]))
        return self.fuse(torch.cat(branches, 1)) + self.shortcut(x)


class DdrNet(SegmentationNetwork):
    def __init__(self, channels: int, classes: int, *, width: int = 64) -> None:
        super().__init__()
        high = 2 * width
        self.trunk = nn.Sequential(
            conv_norm_relu(2, channels, width, stride=2),
            conv_norm_relu(2, width, width, stride=2),
            _layer(width, width),
            nn.ReLU(),
            _layer(width, high, 2),
        )
        self.third = BilateralStage(high, high, conv_norm(2, high, 2 * high, stride=2))
        down_twice = conv_norm_relu(2, high, 2 * high, stride=2) + conv_norm(2, 2 * high, 4 * high, stride=2)
        self.fourth = BilateralStage(high, 2 * high, down_twice)
        self.last_high = _bottleneck(high, 1)
        self.last_low = nn.Sequential(_bottleneck(4 * high, 2), Pyramid(8 * high, high, 2 * high))
        self.head = nn.Sequential(
            norm(2, 2 * high), nn.ReLU(), conv_norm_relu(2, 2 * high, high), conv(2, high, classes, 1)
        )

    def forward(self, x: Tensor) -> Tensor | list[Tensor]:
        shared = self.trunk(x)
        high, low = self.fourth(*self.third(shared, shared))
        joined = self.last_high(high.relu()) + resize(self.last_low(low.relu()), high)
        return self._outputs(resize(self.head(joined), x))
