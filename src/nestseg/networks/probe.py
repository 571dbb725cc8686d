"""A linear classifier on the frozen features of DINOv2 (Oquab et al., 2023), which sees a whole picture.

From a few pictures it learns which large object is meant, where a convolutional network learns only edges.
"""

from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor, nn

PROBES = {"dinov2-small": ("facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056")}
"""The Hugging Face name of each one's weights, and their revision."""
WIDTH, HEADS, PATCH, TOKENS = 384, 6, 14, 16
READ_BLOCKS = (5, 8, 11)
LAYERS = {"qkv": (3, 1), "projection": (1, 1), "widen": (4, 1), "narrow": (1, 4)}
"""Outputs and inputs, in widths."""


class LinearProbe(nn.Module):
    """Everything is a buffer, since gradient descent leaves it alone. The frozen ones are in bfloat16."""

    weight: Tensor
    bias: Tensor

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.register_buffer("weight", torch.zeros(classes, len(READ_BLOCKS) * WIDTH))
        self.register_buffer("bias", torch.zeros(classes))
        shapes = {"embedding": (WIDTH, 3 * PATCH**2), "positions": (1 + TOKENS**2, WIDTH), "norm": (2, WIDTH)}
        for block in range(READ_BLOCKS[-1] + 1):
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
        for block in range(READ_BLOCKS[-1] + 1):
            query, key, value = (
                self._linear("qkv", block, _normalised(x)).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
            )
            attended = F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
            x = x + self._linear("projection", block, attended)
            x = x + self._linear("narrow", block, F.gelu(self._linear("widen", block, _normalised(x))))
            if block in READ_BLOCKS:
                gain, shift = self.get_buffer("norm").float()
                read.append(_normalised(x[:, 1:]) * gain + shift)
        return F.normalize(torch.cat(read, 2), dim=2).unflatten(1, (TOKENS, TOKENS))

    def load_pretrained(self, weights: Mapping[str, Tensor]) -> None:
        """Take the published weights, with each block's norms and scales folded into its layers."""
        positions = weights["embeddings.position_embeddings"][0]
        side = round((len(positions) - 1) ** 0.5)
        grid = F.interpolate(positions[1:].T.reshape(1, WIDTH, side, side), (TOKENS, TOKENS), mode="bicubic")
        first = positions[:1] + weights["embeddings.cls_token"][0]
        others = grid[0].flatten(1).T + weights["embeddings.patch_embeddings.projection.bias"]
        taken = {
            "embedding": weights["embeddings.patch_embeddings.projection.weight"].flatten(1),
            "positions": torch.cat([first, others]),
            "norm": torch.stack([weights["layernorm.weight"], weights["layernorm.bias"]]),
        }
        for block in range(READ_BLOCKS[-1] + 1):
            prefix = f"encoder.layer.{block}."
            own = {name.removeprefix(prefix): t for name, t in weights.items() if name.startswith(prefix)}
            for layer, (weight, bias) in _folded(own).items():
                taken[f"{layer}{block}"], taken[f"{layer}{block}_bias"] = weight, bias[None]
        self.load_state_dict(self.state_dict() | taken)

    def _frozen(self, name: str) -> Tensor:
        tensor = self.get_buffer(name)
        return tensor if torch.is_autocast_enabled(tensor.device.type) else tensor.float()

    def _linear(self, layer: str, block: int, x: Tensor) -> Tensor:
        return F.linear(x, self._frozen(f"{layer}{block}"), self._frozen(f"{layer}{block}_bias")[0])


def _normalised(x: Tensor) -> Tensor:
    return F.layer_norm(x, (WIDTH,), eps=1e-6)


def _folded(block: Mapping[str, Tensor]) -> dict[str, tuple[Tensor, Tensor]]:
    def after_norm(norm: str, *layers: str) -> tuple[Tensor, Tensor]:
        weight, bias = (
            torch.cat([block[f"{layer}.{part}"] for layer in layers]) for part in ("weight", "bias")
        )
        return weight * block[f"{norm}.weight"], bias + weight @ block[f"{norm}.bias"]

    def scaled(scale: str, layer: str) -> tuple[Tensor, Tensor]:
        factors = block[f"{scale}.lambda1"]
        return block[f"{layer}.weight"] * factors[:, None], block[f"{layer}.bias"] * factors

    return {
        "qkv": after_norm("norm1", *(f"attention.attention.{name}" for name in ("query", "key", "value"))),
        "projection": scaled("layer_scale1", "attention.output.dense"),
        "widen": after_norm("norm2", "mlp.fc1"),
        "narrow": scaled("layer_scale2", "mlp.fc2"),
    }
