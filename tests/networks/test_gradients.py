"""Every kind of layer gives the same results and gradients in 16 bits as in float32, on small grids too."""

import copy
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from nestseg.networks.attention import channel_means
from nestseg.networks.ddrnet import OverlappingAverage
from nestseg.networks.device import Device
from nestseg.networks.layers import conv, norm, pool, resize

DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")),
]


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.forward = function


def enlarge(x, factor):
    return resize(x, torch.empty(0, 0, *(factor * side for side in x.shape[2:])))


def attend(x):
    positions = x.flatten(2).mT[:, None].contiguous()
    return F.scaled_dot_product_attention(positions, positions, positions, scale=0.1)


# Each takes the numbers of axes, inputs and outputs.
LAYERS = {
    "3": conv,
    "1": partial(conv, kernel=1),
    "7": partial(conv, kernel=7),
    "1, strided": partial(conv, kernel=1, stride=2),
    "3, strided": partial(conv, stride=2),
    "5, strided": partial(conv, kernel=5, stride=2),
    "7, strided": lambda dims, *widths: conv(dims, *widths, 7, stride=dims),  # a ResNet's stem is 2-D
    "9, strided": partial(conv, kernel=9, stride=4),
    "dilated": partial(conv, dilation=2),
    "far dilated": partial(conv, dilation=8),
    "depthwise": lambda dims, inputs, _: conv(dims, inputs, inputs, groups=inputs),
    "transposed": lambda dims, *widths: getattr(nn, f"ConvTranspose{dims}d")(*widths, 2, 2),
    "norm": lambda dims, inputs, _: norm(dims, inputs),
    "pool": lambda *_: Function(pool),
    "overlapping pool": lambda dims, *_: getattr(nn, f"MaxPool{dims}d")(3, 2, 1),
    "average": lambda *_: OverlappingAverage(2),
    "shortcut's average": lambda *_: nn.AvgPool2d(2, ceil_mode=True, count_include_pad=False),
    "global average": lambda *_: Function(channel_means),
    "resize": lambda *_: Function(partial(enlarge, factor=2)),
    "far resize": lambda dims, *_: Function(partial(enlarge, factor=32 if dims == 2 else 4)),
    "attention": lambda *_: Function(attend),
}
ONLY_2D = ("average", "shortcut's average")
KINDS = [(kind, dims) for kind in LAYERS for dims in (2, 3) if dims == 2 or kind not in ONLY_2D]


def grids(dims):
    """Depths 1 to 5 and beyond, then each other axis as short."""
    yield from ((depth, *[8] * (dims - 1)) for depth in (1, 2, 3, 4, 5, 7, 10))
    for axis in range(1, dims):
        yield from (tuple(side if n == axis else 8 for n in range(dims)) for side in (1, 2, 3))


def passes(layer, x, device):
    layer = device.place(copy.deepcopy(layer))
    x = device.place_batch(x.to(device.precision)).detach().requires_grad_()
    with device.autocast():
        y = layer(x)
    weights = torch.rand(y.shape, generator=torch.Generator().manual_seed(1)).bfloat16()
    y.backward(device.place_batch(weights.to(y.dtype)))
    return [each.detach().float().cpu() for each in (y, x.grad, *(p.grad for p in layer.parameters()))]


def check(layer, shape, device):
    x = torch.randn(shape).bfloat16()
    exact, reduced = passes(layer, x, Device.select("cpu", "float32")), passes(layer, x, device)
    for wanted, got in zip(exact, reduced, strict=True):
        assert (got - wanted).norm() <= 0.03 * wanted.norm() + 0.02, shape


@pytest.mark.parametrize("where", DEVICES)
@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
@pytest.mark.parametrize(("kind", "dims"), KINDS)
def test_16_bits_agree_with_float32(kind, dims, precision, where):
    torch.manual_seed(0)
    for inputs, outputs in [(1, 8), (8, 2)]:
        layer = LAYERS[kind](dims, inputs, outputs)
        for grid in grids(dims):
            check(layer, (2, inputs, *grid), Device.select(where, precision))


@pytest.mark.parametrize("channels_last", [True, False])
@pytest.mark.parametrize("options", [{}, {"stride": 2}, {"dilation": 4, "bias": False}])
def test_wide_layers_on_few_pixels_agree_with_float32(options, channels_last):
    torch.manual_seed(0)
    device = Device(torch.device("cpu"), torch.bfloat16, channels_last)
    for grid in grids(2):
        check(conv(2, 16, 128, **options), (2, 16, *grid), device)


def test_a_users_own_layer_is_mended_too():
    torch.manual_seed(0)
    check(
        nn.Sequential(nn.Conv3d(8, 8, 3, padding="same")), (2, 8, 2, 16, 16), Device.select("cpu", "bfloat16")
    )
