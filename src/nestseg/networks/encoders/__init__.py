"""The first column of a nested grid: the papers' plain one, or a backbone with published weights."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from nestseg.networks import dinov2
from nestseg.networks.encoders.base import Encoder
from nestseg.networks.encoders.plain import PlainEncoder
from nestseg.networks.encoders.resnet import ResNetEncoder
from nestseg.networks.encoders.transformer import TransformerEncoder

__all__ = ["BACKBONES", "DEFAULT_BACKBONE", "TRANSFORMER", "Backbone", "Encoder", "PlainEncoder"]


class Backbone(NamedTuple):
    build: Callable[[int, Sequence[int], int], Encoder]
    """From the image's channels, the rows' widths and the top row's stride. All are 2-D."""
    weights: str
    """The Hugging Face name of its published weights."""
    revision: str


TRANSFORMER = "dinov2-small"
BACKBONES = {
    name: Backbone(partial(ResNetEncoder, name), f"timm/{name}.a1_in1k", revision)
    for name, revision in {
        "resnet18": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
        "resnet34": "0e8757122c4c09b15fb9300c0fd09b3fe89e28bf",
        "resnet50": "767268603ca0cb0bfe326fa87277f19c419566ef",
    }.items()
} | {TRANSFORMER: Backbone(TransformerEncoder, dinov2.WEIGHTS, dinov2.REVISION)}
DEFAULT_BACKBONE = "resnet18"
