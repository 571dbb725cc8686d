"""The parts of a node of Residual-Attention UNet++ (Li et al., 2022)."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from nestseg.networks.layers import conv, conv_norm, conv_norm_relu, resize


class ByteDropout(nn.Module):
    """Dropout that draws eight decisions from each random number.

    On a processor, `nn.Dropout` spends an eighth of a training step on drawing one for each.
    """

    def __init__(self, share: float) -> None:
        super().__init__()
        self.dropped_bytes = min(round(256 * share), 255)

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or not self.dropped_bytes:
            return x
        if x.device.type != "cpu":
            return F.dropout(x, self.dropped_bytes / 256)
        words = torch.empty(x.numel() // 8 + 1, dtype=torch.int64, device=x.device).random_(-(2**63), None)
        drawn = words.view(torch.uint8)[: x.numel()].view(x.movedim(1, -1).shape).movedim(-1, 1)
        kept = drawn.clamp_(self.dropped_bytes - 1, self.dropped_bytes).sub_(self.dropped_bytes - 1)
        return x * kept.to(x.dtype).mul_(256 / (256 - self.dropped_bytes))


class ResidualUnit(nn.Module):
    """Eq. 1, with a projection for its identity shortcut, since every node changes width."""

    def __init__(self, dims: int, inputs: int, outputs: int, dropout: float) -> None:
        super().__init__()
        self.main = nn.Sequential(
            conv_norm_relu(dims, inputs, outputs), ByteDropout(dropout), conv_norm(dims, outputs, outputs)
        )
        self.shortcut = conv_norm(dims, inputs, outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        return (self.main(x) + self.shortcut(x)).relu_()


class AttentionGate(nn.Module):
    """Scales a skip tensor by a map in 0…1, drawn from it and from a guide on the same grid."""

    def __init__(self, dims: int, skip_channels: int, guide_channels: int) -> None:
        super().__init__()
        inner = max(skip_channels // 2, 1)
        self.from_skip = conv_norm(dims, skip_channels, inner, 1)
        self.from_guide = conv_norm(dims, guide_channels, inner, 1)
        self.attention = conv_norm(dims, inner, 1, 1).append(nn.Sigmoid())

    def forward(self, skip: Tensor, guide: Tensor) -> Tensor:
        return skip * self.attention((self.from_skip(skip) + self.from_guide(guide)).relu_())


class NestedNode(nn.Module):
    """Eq. 2: a unit on the row's earlier nodes, each through its own gate, and the node below."""

    def __init__(self, unit: nn.Module, gates: Sequence[AttentionGate]) -> None:
        super().__init__()
        self.unit = unit
        self.gates = nn.ModuleList(gates)

    def forward(self, skips: list[Tensor], below: Tensor) -> Tensor:
        guide = resize(below, skips[0])
        if self.gates:
            skips = [gate(skip, guide) for gate, skip in zip(self.gates, skips, strict=True)]
        return self.unit(torch.cat([*skips, guide], 1))


class LeanGate(nn.Module):
    """An attention gate for a guide that is as wide as the skip tensor, so that neither needs projecting."""

    def __init__(self, dims: int, channels: int) -> None:
        super().__init__()
        self.attention = nn.Sequential(conv(dims, channels, 1, 1), nn.Sigmoid())

    def forward(self, skip: Tensor, guide: Tensor) -> Tensor:
        return skip * self.attention((skip + guide).relu_())


class LeanNode(nn.Module):
    """Eq. 2 with a sum for its concatenation, so that the unit stays narrow and its shortcut is Eq. 1's."""

    def __init__(self, dims: int, width: int, skips: int, *, gated: bool, dropout: float) -> None:
        super().__init__()
        self.narrow = conv_norm(dims, 2 * width, width, 1)
        self.gates = nn.ModuleList(LeanGate(dims, width) for _ in range(skips if gated else 0))
        self.main = nn.Sequential(
            conv_norm_relu(dims, width, width), ByteDropout(dropout), conv_norm(dims, width, width)
        )

    def forward(self, skips: list[Tensor], below: Tensor) -> Tensor:
        guide = resize(self.narrow(below), skips[0])
        if self.gates:
            skips = [gate(skip, guide) for gate, skip in zip(self.gates, skips, strict=True)]
        joined = sum(skips, guide)
        return (self.main(joined) + joined).relu_()


class SubpixelHead(nn.Module):
    """Full-resolution logits from a strided grid: each position predicts the block of pixels it covers."""

    def __init__(self, dims: int, inputs: int, classes: int, stride: int) -> None:
        super().__init__()
        self.block = (stride,) * dims
        self.scores = conv(dims, inputs, classes * math.prod(self.block), 1 if stride == 1 else 3)
        with torch.no_grad():  # a block's pixels start alike, or early masks are chequered
            for parameter in self.scores.parameters():
                parameter.copy_(parameter[:classes].repeat_interleave(math.prod(self.block), 0))

    def forward(self, x: Tensor) -> Tensor:
        scores = self.scores(x)
        if self.block[0] == 1:
            return scores
        dims = len(self.block)
        blocks = scores.unflatten(1, (-1, *self.block))
        interleaved = [axis for n in range(2, 2 + dims) for axis in (n + dims, n)]
        grid = [size * self.block[0] for size in scores.shape[2:]]
        return blocks.permute(0, 1, *interleaved).reshape(*blocks.shape[:2], *grid)
