"""The papers' encoder, which starts from fresh weights."""

from collections.abc import Sequence

from torch import Tensor, nn

from nestseg.networks.encoders.base import Encoder
from nestseg.networks.layers import pool


class PlainEncoder(Encoder):
    """A unit at each level, with pooling between."""

    def __init__(
        self, stem: nn.Module, units: Sequence[nn.Module], pooling: Sequence[int | Sequence[int]]
    ) -> None:
        super().__init__()
        self.stem, self.units, self.pooling = stem, nn.ModuleList(units), pooling

    def forward(self, x: Tensor) -> list[Tensor]:
        features = [self.units[0](self.stem(x))]
        for unit, factors in zip(self.units[1:], self.pooling, strict=False):
            features.append(unit(pool(features[-1], factors)))
        return features

    def keep_levels(self, depth: int) -> None:
        del self.units[depth + 1 :]
