"""The baselines on the classic U-Net's encoder: U-Net, Attention U-Net and UNet 3+."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from nestseg.networks.base import SegmentationNetwork
from nestseg.networks.encoders import PlainEncoder
from nestseg.networks.layers import conv, conv_norm_relu, double_conv, pool, resize
from nestseg.networks.nested_blocks import AttentionGate

LEVELS = 5


def _encoder(
    dims: int, channels: int, widths: Sequence[int], pooling: Sequence[int | Sequence[int]] = (2,) * 4
) -> PlainEncoder:
    units = [double_conv(dims, inputs, outputs) for inputs, outputs in pairwise([channels, *widths])]
    return PlainEncoder(nn.Identity(), units, pooling)


class TransposedStep(nn.Module):
    def __init__(self, dims: int, width: int, factors: int | Sequence[int]) -> None:
        super().__init__()
        kind: type[nn.Module] = nn.ConvTranspose2d if dims == 2 else nn.ConvTranspose3d
        self.up = kind(2 * width, width, factors, factors)
        self.unit = double_conv(dims, 2 * width, width)

    def forward(self, skip: Tensor, below: Tensor) -> Tensor:
        # Pooling rounded odd sizes up, so the last block of pixels may overhang.
        up = self.up(below)[(..., *(slice(size) for size in skip.shape[2:]))]
        return self.unit(torch.cat([up, skip], 1))


class GatedStep(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.up = conv_norm_relu(2, 2 * width, width)
        self.gate = AttentionGate(2, width, width)
        self.unit = double_conv(2, 2 * width, width)

    def forward(self, skip: Tensor, below: Tensor) -> Tensor:
        guide = self.up(resize(below, skip))
        return self.unit(torch.cat([self.gate(skip, guide), guide], 1))


class EncoderDecoder(SegmentationNetwork):
    """An encoder, then one step for each of its skip tensors. `steps` has the finest first."""

    def __init__(self, encoder: nn.Module, steps: Sequence[nn.Module], head: nn.Module) -> None:
        super().__init__()
        self.encoder, self.steps, self.head = encoder, nn.ModuleList(steps), head

    def forward(self, x: Tensor) -> Tensor | list[Tensor]:
        *skips, x = self.encoder(x)
        for step in reversed(self.steps):
            x = step(skips.pop(), x)
        return self._outputs(self.head(x))


class UNet(EncoderDecoder):
    """U-Net (Ronneberger et al., 2015) with padding and batch norm. It pools `depth` times."""

    def __init__(
        self,
        channels: int,
        classes: int,
        *,
        width: int = 64,
        depth: int = 4,
        dims: int = 2,
        pooling: Sequence[Sequence[int]] | None = None,
    ) -> None:
        factors: Sequence[int | Sequence[int]] = pooling or [2] * depth
        widths = [width * 2**i for i in range(depth + 1)]
        steps = [TransposedStep(dims, widths[i], factors[i]) for i in range(depth)]
        super().__init__(_encoder(dims, channels, widths, factors), steps, conv(dims, width, classes, 1))


class AttentionUNet(EncoderDecoder):
    """Attention U-Net (Oktay et al., 2018), in the 2-D form that gates at the skip tensor's resolution."""

    def __init__(self, channels: int, classes: int, *, width: int = 64) -> None:
        widths = [width * 2**i for i in range(LEVELS)]
        steps = [GatedStep(each) for each in widths[:-1]]
        super().__init__(_encoder(2, channels, widths), steps, conv(2, width, classes, 1))


class FullScaleStep(nn.Module):
    """Brings a tensor from every level to the scale of `level`, narrows each to `width` and fuses them."""

    def __init__(self, level: int, inputs: Sequence[int], width: int) -> None:
        super().__init__()
        self.level = level
        self.branches = nn.ModuleList(conv_norm_relu(2, each, width) for each in inputs)
        self.fuse = conv_norm_relu(2, LEVELS * width, LEVELS * width)

    def forward(self, features: list[Tensor]) -> Tensor:
        here = features[self.level]
        finer = [pool(x, 2 ** (self.level - i)) for i, x in enumerate(features[: self.level])]
        coarser = [resize(x, here) for x in features[self.level + 1 :]]
        gathered = zip(self.branches, [*finer, here, *coarser], strict=True)
        return self.fuse(torch.cat([branch(x) for branch, x in gathered], 1))


class UNet3Plus(SegmentationNetwork):
    """UNet 3+ (Huang et al., 2020), without its optional deep supervision and classifier."""

    def __init__(self, channels: int, classes: int, *, width: int = 64) -> None:
        super().__init__()
        widths = [width * 2**i for i in range(LEVELS)]
        self.encoder = _encoder(2, channels, widths)
        self.steps = nn.ModuleList()
        for level in reversed(range(LEVELS - 1)):
            self.steps.append(FullScaleStep(level, widths, width))
            widths[level] = LEVELS * width
        self.head = conv(2, LEVELS * width, classes)

    def forward(self, x: Tensor) -> Tensor | list[Tensor]:
        features = self.encoder(x)
        # For the finer levels, a decoded level takes the place of the encoder's.
        for level, step in zip(reversed(range(LEVELS - 1)), self.steps, strict=True):
            features[level] = step(features)
        return self._outputs(self.head(features[0]))
