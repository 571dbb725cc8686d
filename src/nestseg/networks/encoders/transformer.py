"""DINOv2 as an encoder: its tokens say what lies where, and a few convolutions supply the edges."""

from collections.abc import Iterator, Mapping, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from nestseg.networks import dinov2
from nestseg.networks.dinov2 import BLOCKS, LAYERS, PATCH, READ_BLOCKS, TOKENS, WIDTH
from nestseg.networks.encoders.base import Encoder, for_channels
from nestseg.networks.layers import conv_norm, conv_norm_relu, resize

TOKEN_STRIDES = 4
"""A token's side, in pixels of the top row."""
STAGE_BLOCKS = 3


class GainedLinear(nn.Module):
    """The gains span two orders of magnitude. Folded into the weight, no one learning rate would suit it."""

    gain: Tensor
    bias: Tensor

    def __init__(self, outputs: int, inputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(0.02 * torch.randn(outputs, inputs))
        self.is_before = outputs > inputs
        self.register_buffer("gain", torch.ones(WIDTH))
        self.register_buffer("bias", torch.zeros(outputs))

    def forward(self, x: Tensor) -> Tensor:
        if self.is_before:
            return F.linear(x * self.gain, self.weight, self.bias)
        return self.bias.addcmul(F.linear(x, self.weight), self.gain)


class Block(nn.ModuleDict):
    def __init__(self) -> None:
        super().__init__({name: GainedLinear(a * WIDTH, b * WIDTH) for name, (a, b) in LAYERS.items()})

    def forward(self, x: Tensor) -> Tensor:
        return dinov2.transformer_block(x, lambda name, y: self[name](y))


class VisionTransformer(nn.Module):
    positions: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.embedding = nn.Conv2d(channels, WIDTH, PATCH, PATCH, bias=False)
        self.register_buffer("positions", 0.02 * torch.randn(1 + TOKENS**2, WIDTH))
        self.blocks = nn.ModuleList(Block() for _ in range(BLOCKS))

    def forward(self, images: Tensor, grid: Sequence[int]) -> Tensor:
        """The tokens after each of `READ_BLOCKS`, as the channels of a `grid` that covers the images."""
        patches = self.embedding(F.interpolate(images, [PATCH * side for side in grid], mode="bilinear"))
        places = F.interpolate(self.positions[1:].T.reshape(1, WIDTH, TOKENS, TOKENS), grid, mode="bilinear")
        x = (patches + places).flatten(2).transpose(1, 2)
        x, read = torch.cat([self.positions[:1].expand(x.shape[0], -1, -1), x], 1), []
        for number, block in enumerate(self.blocks):
            x = block(x)
            if number in READ_BLOCKS:
                read.append(dinov2.normalised(x[:, 1:]))
        return torch.cat(read, 2).unflatten(1, grid).permute(0, 3, 1, 2)


class TransformerEncoder(Encoder):
    def __init__(self, channels: int, widths: Sequence[int], stride: int) -> None:
        super().__init__()
        self.token_side, self.transformer = TOKEN_STRIDES * stride, VisionTransformer(channels)
        self.stem = conv_norm_relu(2, channels, widths[0], 2 * stride - 1 + 2 * (stride == 1), stride=stride)
        self.details = nn.ModuleList(
            conv_norm(2, inputs, outputs, stride=2 if row else 1)
            for row, (inputs, outputs) in enumerate(zip([widths[0], *widths], widths, strict=False))
        )
        self.narrow = nn.ModuleList(conv_norm(2, len(READ_BLOCKS) * WIDTH, width, 1) for width in widths)

    def forward(self, x: Tensor) -> list[Tensor]:
        tokens = self.transformer(x, [(side - 1) // self.token_side + 1 for side in x.shape[2:]])
        features = [self.stem(x)]
        for details, narrow in zip(self.details, self.narrow, strict=True):
            found = details(features[-1])
            features.append((found + resize(narrow(tokens), found)).relu_())
        return features[1:]

    def keep_levels(self, depth: int) -> None:
        del self.details[depth + 1 :], self.narrow[depth + 1 :]

    def load_pretrained(self, weights: Mapping[str, Tensor], modalities: int = 1) -> None:
        stem = weights["embeddings.patch_embeddings.projection.weight"]
        taken = {
            "embedding.weight": for_channels(stem, self.transformer.embedding.in_channels, modalities),
            "positions": dinov2.published_positions(weights),
        }
        for block in range(BLOCKS):
            for layer, (weight, gain, bias) in dinov2.published_layers(weights, block).items():
                parts = {"weight": weight, "gain": gain.flatten(), "bias": bias}
                taken |= {f"blocks.{block}.{layer}.{name}": tensor for name, tensor in parts.items()}
        self.transformer.load_state_dict(taken)

    def freeze(self, stages: int) -> None:
        self.transformer.embedding.requires_grad_(not stages)
        for number, block in enumerate(self.transformer.blocks):
            block.requires_grad_(1 + number // STAGE_BLOCKS >= stages)

    def pretrained_parameters(self) -> Iterator[nn.Parameter]:
        return self.transformer.parameters()
