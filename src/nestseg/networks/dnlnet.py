"""DNLNet (Yin et al., 2020): a disentangled non-local block on a dilated ResNet."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from nestseg.networks.base import SegmentationNetwork
from nestseg.networks.layers import conv, conv_norm_relu, resize
from nestseg.networks.residual import DilatedResNet

TEMPERATURE = 0.05


class DisentangledNonLocal(nn.Module):
    """Attention over all positions, split into a whitened pairwise term and a unary term that all share."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        inner = channels // 2
        self.scale = 1 / (inner**0.5 * TEMPERATURE)
        self.query, self.key, self.value = (conv(2, channels, inner, 1) for _ in range(3))
        self.unary = conv(2, channels, 1, 1)
        self.out = conv_norm_relu(2, inner, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        # (batch, one head, positions, channels): the layout in which attention is computed in blocks.
        query, key, value, unary = (
            layer(x).flatten(2).transpose(1, 2).unsqueeze(1).contiguous()
            for layer in (self.query, self.key, self.value, self.unary)
        )
        query, key = query - query.mean(2, keepdim=True), key - key.mean(2, keepdim=True)
        pairwise = F.scaled_dot_product_attention(query, key, value, scale=self.scale)
        context = pairwise + unary.softmax(2).transpose(2, 3) @ value
        return x + self.out(context.transpose(2, 3).reshape(x.shape[0], -1, *x.shape[2:]))


def _head(inputs: int, inner: int, classes: int) -> nn.Sequential:
    return nn.Sequential(conv_norm_relu(2, inputs, inner), nn.Dropout2d(0.1), conv(2, inner, classes, 1))


class DnlNet(SegmentationNetwork):
    output_weights = (1.0, 0.4)

    def __init__(self, channels: int, classes: int, *, width: int = 64) -> None:
        super().__init__()
        self.backbone = DilatedResNet(channels, width)
        third, fourth = self.backbone.widths[-2:]
        inner = fourth // 4
        self.context = nn.Sequential(
            conv_norm_relu(2, fourth, inner), DisentangledNonLocal(inner), conv_norm_relu(2, inner, inner)
        )
        self.head = _head(fourth + inner, inner, classes)
        self.auxiliary = _head(third, third // 4, classes)

    def forward(self, x: Tensor) -> Tensor | list[Tensor]:
        third, fourth = self.backbone(x)[-2:]
        logits = resize(self.head(torch.cat([fourth, self.context(fourth)], 1)), x)
        return [logits, resize(self.auxiliary(third), x)] if self.training else logits
