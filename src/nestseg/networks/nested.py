"""The nested grid of UNet++, Attention UNet++ and Residual-Attention UNet++ (Li et al., 2022)."""

from collections.abc import Callable, Sequence

from torch import Tensor, nn

from nestseg.networks.base import SegmentationNetwork
from nestseg.networks.encoders import BACKBONES, Encoder, PlainEncoder
from nestseg.networks.layers import conv_norm_relu, double_conv
from nestseg.networks.nested_blocks import AttentionGate, LeanNode, NestedNode, ResidualUnit, SubpixelHead
from nestseg.networks.probe import LinearProbe


class NestedGrid(SegmentationNetwork):
    """Node X(i, j) exists for i + j ≤ depth, and has width·2ⁱ channels at scale 1 / (stride·2ⁱ).

    A head on each of X(0, 1) … X(0, depth) is supervised, and the last one predicts. `pooling` gives the
    factor for each axis between each pair of levels, where it is not 2.
    """

    def __init__(
        self,
        channels: int,
        classes: int,
        *,
        residual: bool,
        gated: bool,
        width: int = 32,
        depth: int = 4,
        dims: int = 2,
        dropout: float = 0.5,
        stride: int = 1,
        encoder: str | None = None,
        probe: str | None = None,
        lean: bool = False,
        pooling: Sequence[Sequence[int]] | None = None,
    ) -> None:
        super().__init__()
        if encoder and dims != 2:
            raise ValueError(f"the encoder {encoder} is 2-D")
        if probe and (dims != 2 or channels not in (1, 3)):
            raise ValueError(f"the probe {probe} takes grey or colour pictures")
        self.stride, self.probe = stride, LinearProbe(classes) if probe else None
        widths = [width * 2**i for i in range(depth + 1)]

        def dropout_at(channels: int) -> float:
            """Only in the two widest rows, which hold most parameters. In narrow ones it slows learning."""
            return dropout if channels in widths[-2:] else 0.0

        def unit(inputs: int, outputs: int) -> nn.Module:
            if residual:
                return ResidualUnit(dims, inputs, outputs, dropout_at(outputs))
            return double_conv(dims, inputs, outputs)

        def node(i: int, j: int) -> nn.Module:
            if lean:
                return LeanNode(dims, widths[i], j, gated=gated, dropout=dropout_at(widths[i]))
            gates = [AttentionGate(dims, widths[i], widths[i + 1]) for _ in range(j if gated else 0)]
            return NestedNode(unit(j * widths[i] + widths[i + 1], widths[i]), gates)

        self.encoder: Encoder
        if encoder:
            self.encoder = BACKBONES[encoder].build(channels, widths, stride)
        else:
            self.encoder = _plain_encoder(dims, channels, widths, stride, unit, pooling or [2] * depth)
        # rows[i][j - 1] is X(i, j), and heads[str(j)] reads X(0, j).
        self.rows = nn.ModuleList(
            nn.ModuleList(node(i, j) for j in range(1, depth - i + 1)) for i in range(depth)
        )
        self.heads = nn.ModuleDict(
            {str(j): SubpixelHead(dims, width, classes, stride) for j in range(1, depth + 1)}
        )
        self.output_weights = (1 / depth,) * depth

    @property
    def depth(self) -> int:
        return len(self.rows)

    def forward(self, x: Tensor) -> Tensor | list[Tensor]:
        grid = [[feature] for feature in self.encoder(x)]
        for j in range(1, self.depth + 1):
            for i in range(self.depth - j + 1):
                grid[i].append(self.get_submodule(f"rows.{i}.{j - 1}")(grid[i], grid[i + 1][j - 1]))
        levels = list(reversed(list(self.heads))) if self.training else [str(self.depth)]
        logits = [self.heads[level](grid[0][int(level)]) for level in levels]
        if self.stride > 1:  # the last block of pixels may overhang
            logits = [each[(..., *(slice(size) for size in x.shape[2:]))] for each in logits]
        if self.probe and not self.training:  # it is fitted apart, so that the two err differently
            logits[0] = logits[0] + self.probe(x)
        return self._outputs(*logits)

    def prune(self, level: int) -> "NestedGrid":
        """Drop, in place, everything that head `level` does not need."""
        if not 1 <= level <= self.depth:
            raise ValueError(f"the level must be between 1 and {self.depth}")
        self.encoder.keep_levels(level)
        self.rows = nn.ModuleList(
            nn.ModuleList(list(row.children())[: level - i]) for i, row in enumerate(self.rows[:level])
        )
        self.heads = nn.ModuleDict({str(level): self.heads[str(level)]})
        self.output_weights = (1.0,)
        return self


def _plain_encoder(
    dims: int,
    channels: int,
    widths: Sequence[int],
    stride: int,
    unit: Callable[[int, int], nn.Module],
    pooling: Sequence[int | Sequence[int]],
) -> PlainEncoder:
    stem: nn.Module = nn.Identity()
    if stride > 1:
        stem, channels = conv_norm_relu(dims, channels, widths[0], 2 * stride + 1, stride=stride), widths[0]
    units = [unit(inputs, outputs) for inputs, outputs in zip([channels, *widths], widths, strict=False)]
    return PlainEncoder(stem, units, pooling)
