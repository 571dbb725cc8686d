"""Gated-SCNN (Takikawa et al., 2019): a shape stream that finds edges, beside a DeepLab-like network."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from nestseg.networks.base import SegmentationNetwork
from nestseg.networks.canny import canny
from nestseg.networks.layers import conv, conv_norm, conv_norm_relu, norm, resize
from nestseg.networks.residual import DilatedResNet, basic_block
from nestseg.networks.widths import scaled


class ShapeStep(nn.Module):
    """A residual block, then a convolution gated by one stage of the backbone."""

    def __init__(self, inputs: int, outputs: int, guide: int) -> None:
        super().__init__()
        both = outputs + 1
        self.features = nn.Sequential(basic_block(inputs, inputs), nn.ReLU(), conv(2, inputs, outputs, 1))
        self.guide = conv(2, guide, 1, 1)
        self.gate = nn.Sequential(
            norm(2, both), conv(2, both, both, 1), nn.ReLU(), conv_norm(2, both, 1, 1), nn.Sigmoid()
        )
        self.out = conv(2, outputs, outputs, 1, bias=False)

    def forward(self, x: Tensor, stage: Tensor) -> Tensor:
        x = self.features(x)
        return self.out(x * (1 + self.gate(torch.cat([x, resize(self.guide(stage), x)], 1))))


class ShapeStream(nn.Module):
    """Returns edge logits, and the edge attention that joins them with the image's Canny edges."""

    def __init__(self, width: int, guides: Sequence[int]) -> None:
        super().__init__()
        widths = [scaled(each, width) for each in (64, 32, 16, 8)]
        self.steps = nn.ModuleList(
            ShapeStep(*pair, guide) for pair, guide in zip(pairwise(widths), guides, strict=True)
        )
        self.edges = conv(2, widths[-1], 1, 1, bias=False)
        self.attention = conv(2, 2, 1, 1, bias=False)

    def forward(self, images: Tensor, stem: Tensor, guides: list[Tensor]) -> tuple[Tensor, Tensor]:
        x = resize(stem, images)
        for step, guide in zip(self.steps, guides, strict=True):
            x = step(x, guide)
        logits = self.edges(x)
        return logits, self.attention(
            torch.cat([logits.sigmoid(), canny(images).type_as(logits)], 1)
        ).sigmoid()


class EdgeAwarePyramid(nn.Module):
    """Atrous spatial pyramid pooling, with a sixth branch for the edge attention."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.local = nn.ModuleList([conv_norm_relu(2, inputs, outputs, 1)])
        self.local.extend(conv_norm_relu(2, inputs, outputs, dilation=d) for d in (12, 24, 36))
        self.whole = nn.Sequential(nn.AdaptiveAvgPool2d(1), conv_norm_relu(2, inputs, outputs, 1))
        self.edges = conv_norm_relu(2, 1, outputs, 1)
        self.fuse = nn.Sequential(conv_norm_relu(2, 6 * outputs, outputs, 1), nn.Dropout(0.1))

    def forward(self, x: Tensor, attention: Tensor) -> Tensor:
        local = [branch(x) for branch in self.local]
        return self.fuse(torch.cat([*local, resize(self.whole(x), x), self.edges(resize(attention, x))], 1))


def _separable(inputs: int, outputs: int) -> nn.Sequential:
    return conv_norm(2, inputs, inputs, groups=inputs) + conv_norm_relu(2, inputs, outputs, 1)


class Gscnn(SegmentationNetwork):
    predicts_edges = True

    def __init__(self, channels: int, classes: int, *, width: int = 64) -> None:
        super().__init__()
        inner, detail = scaled(256, width), scaled(48, width)
        self.backbone = DilatedResNet(channels, width, last_dilations=(4, 8, 16))
        _, first, *guides = self.backbone.widths
        self.shape_stream = ShapeStream(width, guides)
        self.pyramid = EdgeAwarePyramid(guides[-1], inner)
        self.detail = conv_norm_relu(2, first, detail, 1)
        self.head = nn.Sequential(
            _separable(inner + detail, inner), _separable(inner, inner), conv(2, inner, classes, 1)
        )

    def forward(self, x: Tensor) -> Tensor | list[Tensor]:
        stem, first, *guides = self.backbone(x)
        edge_logits, attention = self.shape_stream(x, stem, guides)
        context = resize(self.pyramid(guides[-1], attention), first)
        logits = self.head(torch.cat([context, self.detail(first)], 1))
        return self._outputs(resize(logits, x), edge_logits)
