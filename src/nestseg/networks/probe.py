"""A linear classifier on the frozen features of DINOv2 (Oquab et al., 2023), which sees a whole picture.

From a few pictures it learns which large object is meant, where a convolutional network learns only edges.
"""

from collections.abc import Mapping
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from nestseg.networks import dinov2
from nestseg.networks.dinov2 import BLOCKS, LAYERS, PATCH, READ_BLOCKS, TOKENS, WIDTH

PROBES = {"dinov2-small": (dinov2.WEIGHTS, dinov2.REVISION)}
"""The Hugging Face name of each one's weights, and their revision."""


class LinearProbe(nn.Module):
    """Everything is a buffer, since gradient descent leaves it alone. The frozen ones are in bfloat16."""

    weight: Tensor
    bias: Tensor

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.register_buffer("weight", torch.zeros(classes, len(READ_BLOCKS) * WIDTH))
        self.register_buffer("bias", torch.zeros(classes))
        shapes = {"embedding": (WIDTH, 3 * PATCH**2), "positions": (1 + TOKENS**2, WIDTH), "norm": (2, WIDTH)}
        for block in range(BLOCKS):
            for layer, (outputs, inputs) in LAYERS.items():
                shapes[f"{layer}{block}"] = outputs * WIDTH, inputs * WIDTH
                shapes[f"{layer}{block}_bias"] = 1, outputs * WIDTH
        for name, shape in shapes.items():
            self.register_buffer(name, torch.zeros(shape, dtype=torch.bfloat16))

    def forward(self, images: Tensor) -> Tensor:
        scores = F.linear(self.features(images), self.weight, self.bias).permute(0, 3, 1, 2)
        return F.interpolate(scores.float(), images.shape[2:], mode="bilinear")

    def features(self, images: Tensor) -> Tensor:
        """(batch, rows, columns, features) of unit length, for grey or colour pictures of any size."""
        pixels = F.interpolate(images.float(), (TOKENS * PATCH,) * 2, mode="bilinear").expand(-1, 3, -1, -1)
        patches = pixels.reshape(-1, 3, TOKENS, PATCH, TOKENS, PATCH).permute(0, 2, 4, 1, 3, 5)
        x = F.linear(patches.reshape(-1, TOKENS**2, 3 * PATCH**2), self._frozen("embedding"))
        x, read = F.pad(x, (0, 0, 1, 0)) + self.get_buffer("positions").float(), []
        for block in range(BLOCKS):
            x = dinov2.transformer_block(x, partial(self._linear, block))
            if block in READ_BLOCKS:
                gain, shift = self.get_buffer("norm").float()
                read.append(dinov2.normalised(x[:, 1:]) * gain + shift)
        return F.normalize(torch.cat(read, 2), dim=2).unflatten(1, (TOKENS, TOKENS))

    def load_pretrained(self, weights: Mapping[str, Tensor]) -> None:
        """Take the published weights, with each block's norms and scales folded into its layers."""
        taken = {
            "embedding": weights["embeddings.patch_embeddings.projection.weight"].flatten(1),
            "positions": dinov2.published_positions(weights),
            "norm": torch.stack([weights["layernorm.weight"], weights["layernorm.bias"]]),
        }
        for block in range(BLOCKS):
            for layer, (weight, gain, bias) in dinov2.published_layers(weights, block).items():
                taken[f"{layer}{block}"], taken[f"{layer}{block}_bias"] = weight * gain, bias[None]
        self.load_state_dict(self.state_dict() | taken)

    def _frozen(self, name: str) -> Tensor:
        tensor = self.get_buffer(name)
        return tensor if torch.is_autocast_enabled(tensor.device.type) else tensor.float()

    def _linear(self, block: int, layer: str, x: Tensor) -> Tensor:
        return F.linear(x, self._frozen(f"{layer}{block}"), self._frozen(f"{layer}{block}_bias")[0])
