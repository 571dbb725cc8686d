"""ResNet encoders (He et al., 2016), whose parameters are named as in the published ImageNet weights."""

from collections.abc import Iterator, Mapping, Sequence

import torch.nn.functional as F
from torch import Tensor, nn

from nestseg.networks.encoders.base import Encoder, for_channels
from nestseg.networks.layers import conv, conv_norm, conv_norm_relu


class BasicBlock(nn.Module):
    expansion = 1

    def __init__(self, inputs: int, inner: int, stride: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = conv_norm(2, inputs, inner, stride=stride)
        self.conv2, self.bn2 = conv_norm(2, inner, inner)
        self.downsample = _shortcut(inputs, inner, stride)

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn1(self.conv1(x)).relu_()
        return (self.bn2(self.conv2(y)) + self.downsample(x)).relu_()


class Bottleneck(nn.Module):
    expansion = 4

    def __init__(self, inputs: int, inner: int, stride: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = conv_norm(2, inputs, inner, 1)
        self.conv2, self.bn2 = conv_norm(2, inner, inner, stride=stride)
        self.conv3, self.bn3 = conv_norm(2, inner, 4 * inner, 1)
        self.downsample = _shortcut(inputs, 4 * inner, stride)

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn1(self.conv1(x)).relu_()
        y = self.bn2(self.conv2(y)).relu_()
        return (self.bn3(self.conv3(y)) + self.downsample(x)).relu_()


def _shortcut(inputs: int, outputs: int, stride: int) -> nn.Module:
    return (
        nn.Identity() if (inputs, stride) == (outputs, 1) else conv_norm(2, inputs, outputs, 1, stride=stride)
    )


LAYOUTS: dict[str, tuple[type[BasicBlock] | type[Bottleneck], tuple[int, ...]]] = {
    "resnet18": (BasicBlock, (2, 2, 2, 2)),
    "resnet34": (BasicBlock, (3, 4, 6, 3)),
    "resnet50": (Bottleneck, (3, 4, 6, 3)),
}


class ResNet(nn.Module):
    """The stem and the first `stages` stages. Each stage halves the resolution."""

    def __init__(self, name: str, channels: int, stages: int, stem_stride: int) -> None:
        super().__init__()
        block, counts = LAYOUTS[name]
        if stages > len(counts):
            raise ValueError(f"a ResNet has {len(counts)} stages, so the depth cannot be {stages}")
        self.conv1 = conv(2, channels, 64, 7, stride=stem_stride, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self.widths = [64]
        for stage, count in enumerate(counts[:stages]):
            inner = 64 * 2**stage
            first = block(self.widths[-1], inner, 2 if stage else 1)
            self.widths.append(inner * block.expansion)
            rest = (block(self.widths[-1], inner, 1) for _ in range(count - 1))
            self.add_module(f"layer{stage + 1}", nn.Sequential(first, *rest))

    def forward(self, x: Tensor) -> list[Tensor]:
        features = [self.bn1(self.conv1(x)).relu_()]
        x = F.max_pool2d(features[0], 3, 2, 1)
        for stage in range(1, len(self.widths)):
            x = self.get_submodule(f"layer{stage}")(x)
            features.append(x)
        return features

    def keep_stages(self, stages: int) -> None:
        for stage in range(stages + 1, len(self.widths)):
            delattr(self, f"layer{stage}")
        del self.widths[stages + 1 :]

    def load_pretrained(self, weights: Mapping[str, Tensor], modalities: int = 1) -> None:
        """Take the stages we have from a whole ResNet."""
        kept = {name: weights[name] for name in self.state_dict() if name in weights}
        channels = self.get_parameter("conv1.weight").shape[1]
        kept["conv1.weight"] = for_channels(weights["conv1.weight"], channels, modalities)
        self.load_state_dict(kept)


class ResNetEncoder(Encoder):
    """A ResNet as the first column, narrowed to the grid's widths."""

    def __init__(self, name: str, channels: int, widths: Sequence[int], stride: int) -> None:
        super().__init__()
        if stride not in (1, 2, 4):
            raise ValueError("on a ResNet the stride must be 1, 2 or 4")
        self.first = int(stride == 4)  # then the top row reads the first stage, and not the stem
        self.resnet = ResNet(name, channels, len(widths) - 1 + self.first, min(stride, 2))
        self.narrow = nn.ModuleList(
            conv_norm_relu(2, wide, width, 1)
            for wide, width in zip(self.resnet.widths[self.first :], widths, strict=True)
        )

    def forward(self, x: Tensor) -> list[Tensor]:
        features = self.resnet(x)[self.first :]
        return [narrow(feature) for narrow, feature in zip(self.narrow, features, strict=True)]

    def keep_levels(self, depth: int) -> None:
        self.resnet.keep_stages(depth + self.first)
        del self.narrow[depth + 1 :]

    def load_pretrained(self, weights: Mapping[str, Tensor], modalities: int = 1) -> None:
        self.resnet.load_pretrained(weights, modalities)

    def freeze(self, stages: int) -> None:
        for name, parameter in self.resnet.named_parameters():
            stage = int(name[len("layer")]) if name.startswith("layer") else 0
            parameter.requires_grad_(stage >= stages)

    def pretrained_parameters(self) -> Iterator[nn.Parameter]:
        return self.resnet.parameters()
