"""What SEU²-Net may put on a block's residual connection. Each returns its input plus a weighted copy."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from nestseg.networks.layers import conv, conv_norm, conv_norm_relu, norm


def channel_means(x: Tensor) -> Tensor:
    """Taken with the channels last, so that the gradient comes back in that layout too."""
    return x.movedim(1, -1).mean(tuple(range(1, x.ndim - 1)), keepdim=True).movedim(-1, 1)


def _channel_scores(dims: int, channels: int, hidden: int, bias: bool = True) -> nn.Sequential:
    squeeze = conv(dims, channels, hidden, 1)
    # Channel means differ little between images, so a unit that started below zero would never learn.
    nn.init.constant_(squeeze.get_parameter("bias"), 0.5)
    return nn.Sequential(squeeze, nn.ReLU(), conv(dims, hidden, channels, 1, bias=bias))


class SqueezeExcitation(nn.Module):
    """Eq. 1 of Liu et al. (2024): x·w + x, with one weight w for each channel."""

    def __init__(self, dims: int, channels: int, hidden: int) -> None:
        super().__init__()
        self.channel = _channel_scores(dims, channels, hidden)

    def forward(self, x: Tensor) -> Tensor:
        return x * (1 + self.channel(channel_means(x)).sigmoid())


class Cbam(nn.Module):
    """CBAM (Woo et al., 2018): channels, then positions, each weighted from their mean and maximum."""

    def __init__(self, dims: int, channels: int, hidden: int) -> None:
        super().__init__()
        self.channel = _channel_scores(dims, channels, hidden)
        self.spatial = conv_norm(dims, 2, 1, 7)

    def forward(self, x: Tensor) -> Tensor:
        scores = self.channel(channel_means(x)) + self.channel(x.amax(tuple(range(2, x.ndim)), keepdim=True))
        y = x * scores.sigmoid()
        summary = torch.cat([y.mean(1, keepdim=True), y.amax(1, keepdim=True)], 1)
        return x + y * self.spatial(summary).sigmoid()


class Bam(nn.Module):
    """BAM (Park et al., 2018): scores for channels and for positions are summed under one sigmoid."""

    def __init__(self, dims: int, channels: int, hidden: int) -> None:
        super().__init__()
        self.channel = _channel_scores(dims, channels, hidden, bias=False).append(norm(dims, channels))
        self.spatial = nn.Sequential(
            conv_norm_relu(dims, channels, hidden, 1),
            conv_norm_relu(dims, hidden, hidden, dilation=4),
            conv_norm_relu(dims, hidden, hidden, dilation=4),
            conv_norm(dims, hidden, 1, 1),
        )

    def forward(self, x: Tensor) -> Tensor:
        return x * (1 + (self.channel(channel_means(x)) + self.spatial(x)).sigmoid())


ATTENTION: dict[str, Callable[[int, int, int], nn.Module]] = {
    "none": nn.Identity,
    "se": SqueezeExcitation,
    "cbam": Cbam,
    "bam": Bam,
}


def attention_block(kind: str, dims: int, channels: int, ratio: int) -> nn.Module:
    """A narrow network keeps the four hidden units of the published network's narrowest block."""
    return ATTENTION[kind](dims, channels, max(channels // ratio, 4))
