"""U²-Net (Qin et al., 2020) and SEU²-Net (Liu et al., 2024), in their full and small forms."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from nestseg.networks.attention import attention_block
from nestseg.networks.base import SegmentationNetwork
from nestseg.networks.layers import conv, conv_norm_relu, pool, resize
from nestseg.networks.widths import scaled

# The published (mid, out) channels of En1 … En6, and of De1 … De5.
FULL_STAGES = (
    ((32, 64), (32, 128), (64, 256), (128, 512), (256, 512), (256, 512)),
    ((16, 64), (32, 64), (64, 128), (128, 256), (256, 512)),
)
SMALL_STAGES = (((16, 64),) * 6, ((16, 64),) * 5)


class ResidualUBlock(nn.Module):
    """A stem s and a small U on it: U(s) + attention(s).

    The U pools once for each entry of `pooling` (RSU-L has L − 2). With none it dilates instead (RSU-4F).
    """

    def __init__(
        self,
        dims: int,
        inputs: int,
        mid: int,
        outputs: int,
        pooling: Sequence[int | Sequence[int]],
        attention: nn.Module,
    ) -> None:
        super().__init__()
        dilations = [1] * (len(pooling) + 1) if pooling else [1, 2, 4]
        outer = [outputs] + [mid] * (len(dilations) - 1)
        levels = list(zip(outer, dilations, strict=True))
        self.pooling, self.attention = pooling, attention
        self.stem = conv_norm_relu(dims, inputs, outputs)
        self.down = nn.ModuleList(conv_norm_relu(dims, c, mid, dilation=d) for c, d in levels)
        self.bottom = conv_norm_relu(dims, mid, mid, dilation=2 * dilations[-1])
        self.up = nn.ModuleList(conv_norm_relu(dims, 2 * mid, c, dilation=d) for c, d in reversed(levels))

    def forward(self, x: Tensor) -> Tensor:
        x = stem = self.stem(x)
        skips = []
        for level, layer in enumerate(self.down):
            x = layer(pool(x, self.pooling[level - 1]) if level and self.pooling else x)
            skips.append(x)
        x = self.bottom(x)
        for step, layer in enumerate(self.up):
            skip = skips.pop()
            x = layer(torch.cat([resize(x, skip) if step and self.pooling else x, skip], 1))
        return x + self.attention(stem)


class U2Net(SegmentationNetwork):
    """A U of `depth` residual U-blocks, with a supervised side head at each scale and their fusion.

    Every inner U reaches down to the scale of the deepest stage. The two deepest stages dilate rather than
    pool, and have no attention. `pooling` gives the factor for each axis between each pair of stages.
    """

    def __init__(
        self,
        channels: int,
        classes: int,
        *,
        small: bool,
        width: int = 64,
        depth: int = 6,
        dims: int = 2,
        pooling: Sequence[Sequence[int]] | None = None,
        attention: str = "none",
        attention_ratio: int = 16,
    ) -> None:
        super().__init__()
        down, up = SMALL_STAGES if small else FULL_STAGES
        if not 3 <= depth <= len(down):
            raise ValueError(f"the depth is {depth}, but it must be between 3 and {len(down)} stages")
        self.pooling: Sequence[int | Sequence[int]] = pooling[: depth - 1] if pooling else [2] * (depth - 1)

        def block(stage: int, inputs: int, published: tuple[int, int]) -> tuple[nn.Module, int]:
            mid, outputs = (scaled(each, width) for each in published)
            inner = self.pooling[stage:] if stage < depth - 2 else []
            attend = attention_block(attention if inner else "none", dims, outputs, attention_ratio)
            return ResidualUBlock(dims, inputs, mid, outputs, inner, attend), outputs

        self.encoder, self.decoder = nn.ModuleList(), nn.ModuleList()
        skip_widths = []
        for stage in range(depth):
            layer, channels = block(stage, channels, down[stage])
            self.encoder.append(layer)
            skip_widths.append(channels)
        # Like the decoder, the side heads run from the deepest stage up.
        self.sides = nn.ModuleList([conv(dims, channels, classes)])
        for stage in reversed(range(depth - 1)):
            layer, channels = block(stage, channels + skip_widths[stage], up[stage])
            self.decoder.append(layer)
            self.sides.append(conv(dims, channels, classes))
        self.fuse = conv(dims, depth * classes, classes, 1)
        self.output_weights = (1.0,) * (depth + 1)

    def forward(self, x: Tensor) -> Tensor | list[Tensor]:
        skips = [self.encoder[0](x)]
        for block, factors in zip(self.encoder[1:], self.pooling, strict=True):
            skips.append(block(pool(skips[-1], factors)))
        features = [skips.pop()]
        for block, skip in zip(self.decoder, reversed(skips), strict=True):
            features.append(block(torch.cat([resize(features[-1], skip), skip], 1)))
        *coarse, finest = (side(feature) for side, feature in zip(self.sides, features, strict=True))
        sides = [finest, *(resize(logits, x) for logits in reversed(coarse))]
        return self._outputs(self.fuse(torch.cat(sides, 1)), *sides)
