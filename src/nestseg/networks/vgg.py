"""The two baselines on VGG-16's thirteen convolutions: FCN-8s and SegNet."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from nestseg.networks.base import SegmentationNetwork
from nestseg.networks.layers import conv, conv_norm_relu, pool, resize
from nestseg.networks.widths import scaled

VGG_GROUPS = ((64, 64), (128, 128), (256, 256, 256), (512, 512, 512), (512, 512, 512))
SEGNET_DECODER_GROUPS = ((512, 512, 512), (512, 512, 256), (256, 256, 128), (128, 64), (64,))


def _groups(
    layer: Callable[[int, int], nn.Module], inputs: int, published: Sequence[Sequence[int]], width: int
) -> nn.ModuleList:
    groups = nn.ModuleList()
    for group in published:
        widths = [inputs, *(scaled(each, width) for each in group)]
        groups.append(nn.Sequential(*(layer(a, b) for a, b in pairwise(widths))))
        inputs = widths[-1]
    return groups


def _conv_relu(inputs: int, outputs: int, kernel: int = 3) -> nn.Sequential:
    """Without batch norm, only He's initialisation carries a signal through fifteen of these."""
    layer = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2)
    nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
    nn.init.zeros_(layer.get_parameter("bias"))
    return nn.Sequential(layer, nn.ReLU(inplace=True))


class Fcn(SegmentationNetwork):
    """FCN-8s (Long et al., 2015): scores at 1/32, 1/16 and 1/8, summed with fixed up-sampling."""

    def __init__(self, channels: int, classes: int, *, width: int = 64) -> None:
        super().__init__()
        dense = scaled(4096, width)
        self.groups = _groups(_conv_relu, channels, VGG_GROUPS, width)
        self.dense = nn.Sequential(
            _conv_relu(8 * width, dense, 7), nn.Dropout(0.5), _conv_relu(dense, dense, 1), nn.Dropout(0.5)
        )
        self.score32, self.score16, self.score8 = (
            conv(2, inputs, classes, 1) for inputs in (dense, 8 * width, 4 * width)
        )

    def forward(self, x: Tensor) -> Tensor | list[Tensor]:
        features = [x]
        for group in self.groups:
            features.append(pool(group(features[-1])))
        eighth, sixteenth, deepest = features[-3:]
        scores = self.score32(self.dense(deepest))
        scores = resize(scores, sixteenth) + self.score16(sixteenth)
        scores = resize(scores, eighth) + self.score8(eighth)
        return self._outputs(resize(scores, x))


class SegNet(SegmentationNetwork):
    """SegNet (Badrinarayanan et al., 2017): only the places of the maxima cross to the decoder."""

    def __init__(self, channels: int, classes: int, *, width: int = 64) -> None:
        super().__init__()
        layer = partial(conv_norm_relu, 2)
        self.encoder = _groups(layer, channels, VGG_GROUPS, width)
        self.decoder = _groups(layer, 8 * width, SEGNET_DECODER_GROUPS, width)
        self.head = conv(2, width, classes)

    def forward(self, x: Tensor) -> Tensor | list[Tensor]:
        poolings = []
        for group in self.encoder:
            before = group(x)
            x, places = F.max_pool2d(before, 2, ceil_mode=True, return_indices=True)
            poolings.append((places, before))
        for group in self.decoder:
            x = group(unpool(x, *poolings.pop()))
        return self._outputs(self.head(x))


def unpool(x: Tensor, places: Tensor, like: Tensor) -> Tensor:
    """`max_unpool2d`, as a scatter, which has an ONNX form."""
    return torch.zeros_like(like).flatten(2).scatter(2, places.flatten(2), x.flatten(2)).reshape_as(like)
