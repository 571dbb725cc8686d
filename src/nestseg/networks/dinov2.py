"""What the probe and the encoder share of DINOv2-small (Oquab et al., 2023), a vision transformer."""

from collections.abc import Callable, Mapping

import torch
import torch.nn.functional as F
from torch import Tensor

WEIGHTS, REVISION = "facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056"
WIDTH, HEADS, PATCH, TOKENS, BLOCKS = 384, 6, 14, 16, 12
READ_BLOCKS = (5, 8, 11)
LAYERS = {"qkv": (3, 1), "projection": (1, 1), "widen": (4, 1), "narrow": (1, 4)}
"""Outputs and inputs, in widths."""


def transformer_block(x: Tensor, layer: Callable[[str, Tensor], Tensor]) -> Tensor:
    """`layer` applies one of `LAYERS`, with the gains before and after it."""
    query, key, value = layer("qkv", normalised(x)).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
    # On a processor, `scaled_dot_product_attention` takes three times as long for so few tokens.
    attended = (query * (WIDTH / HEADS) ** -0.5 @ key.mT).softmax(-1) @ value
    x = x + layer("projection", attended.transpose(1, 2).flatten(2))
    return x + layer("narrow", F.gelu(layer("widen", normalised(x))))


def normalised(x: Tensor) -> Tensor:
    return F.layer_norm(x, (WIDTH,), eps=1e-6)


def published_positions(weights: Mapping[str, Tensor]) -> Tensor:
    """What is added to the class token, and then to each patch of a grid of `TOKENS` on a side."""
    positions = weights["embeddings.position_embeddings"][0]
    side = round((len(positions) - 1) ** 0.5)
    grid = F.interpolate(positions[1:].T.reshape(1, WIDTH, side, side), (TOKENS, TOKENS), mode="bicubic")
    first = positions[:1] + weights["embeddings.cls_token"][0]
    return torch.cat([first, grid[0].flatten(1).T + weights["embeddings.patch_embeddings.projection.bias"]])


def published_layers(weights: Mapping[str, Tensor], block: int) -> dict[str, tuple[Tensor, Tensor, Tensor]]:
    """Each layer's weight as published; the gains that fold norms and scales into it; and its folded bias."""

    def own(name: str) -> Tensor:
        return weights[f"encoder.layer.{block}.{name}"]

    def after_norm(norm: str, *layers: str) -> tuple[Tensor, Tensor, Tensor]:
        weight, bias = (
            torch.cat([own(f"{layer}.{part}") for layer in layers]) for part in ("weight", "bias")
        )
        return weight, own(f"{norm}.weight")[None], bias + weight @ own(f"{norm}.bias")

    def scaled(scale: str, layer: str) -> tuple[Tensor, Tensor, Tensor]:
        factors = own(f"{scale}.lambda1")
        return own(f"{layer}.weight"), factors[:, None], own(f"{layer}.bias") * factors

    return {
        "qkv": after_norm("norm1", *(f"attention.attention.{name}" for name in ("query", "key", "value"))),
        "projection": scaled("layer_scale1", "attention.output.dense"),
        "widen": after_norm("norm2", "mlp.fc1"),
        "narrow": scaled("layer_scale2", "mlp.fc2"),
    }
