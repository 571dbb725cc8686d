"""The 2-D residual blocks of DDRNet, DNLNet and GSCNN, and the dilated ResNet of the last two."""

from collections.abc import Sequence

import torch.nn.functional as F
from torch import Tensor, nn

from nestseg.networks.layers import conv_norm, conv_norm_relu
from nestseg.networks.widths import scaled


class Sum(nn.Module):
    """Two paths from one input, added with no activation."""

    def __init__(self, main: nn.Module, shortcut: nn.Module) -> None:
        super().__init__()
        self.main, self.shortcut = main, shortcut

    def forward(self, x: Tensor) -> Tensor:
        return self.main(x) + self.shortcut(x)


def basic_block(inputs: int, outputs: int, stride: int = 1) -> Sum:
    main = nn.Sequential(conv_norm_relu(2, inputs, outputs, stride=stride), conv_norm(2, outputs, outputs))
    same_shape = (inputs, stride) == (outputs, 1)
    return Sum(main, nn.Identity() if same_shape else conv_norm(2, inputs, outputs, 1, stride=stride))


def bottleneck_path(inputs: int, inner: int, outputs: int, stride: int, dilation: int = 1) -> nn.Sequential:
    return nn.Sequential(
        conv_norm_relu(2, inputs, inner, 1),
        conv_norm_relu(2, inner, inner, stride=stride, dilation=dilation),
        conv_norm(2, inner, outputs, 1),
    )


def _stage(inputs: int, inner: int, stride: int, dilations: Sequence[int]) -> nn.Sequential:
    outputs = 4 * inner
    shortcut = conv_norm(2, inputs, outputs, 1)
    if stride > 1:
        shortcut.insert(0, nn.AvgPool2d(stride, ceil_mode=True, count_include_pad=False))
    blocks = [Sum(bottleneck_path(inputs, inner, outputs, stride, dilations[0]), shortcut)]
    blocks += [Sum(bottleneck_path(outputs, inner, outputs, 1, d), nn.Identity()) for d in dilations[1:]]
    return nn.Sequential(*(nn.Sequential(block, nn.ReLU(inplace=True)) for block in blocks))


class DilatedResNet(nn.Module):
    """ResNet-50-vd at output stride 8. Returns the stem's output (at 1/2) and those of the four stages."""

    def __init__(self, channels: int, width: int, last_dilations: Sequence[int] = (4, 4, 4)) -> None:
        super().__init__()
        narrow = scaled(32, width)
        self.widths = [width, 4 * width, 8 * width, 16 * width, 32 * width]
        self.stem = nn.Sequential(
            conv_norm_relu(2, channels, narrow, stride=2),
            conv_norm_relu(2, narrow, narrow),
            conv_norm_relu(2, narrow, width),
        )
        layout = [(1, (1,) * 3), (2, (1,) * 4), (1, (2,) * 6), (1, last_dilations)]
        self.stages = nn.ModuleList(
            _stage(self.widths[i], width * 2**i, stride, dilations)
            for i, (stride, dilations) in enumerate(layout)
        )

    def forward(self, x: Tensor) -> list[Tensor]:
        features = [self.stem(x)]
        x = F.max_pool2d(features[0], 3, 2, 1)
        for stage in self.stages:
            x = stage(x)
            features.append(x)
        return features
