"""What GSCNN (Takikawa et al., 2019) adds to the segmentation loss."""

import torch
import torch.nn.functional as F
from torch import Tensor

EDGE_WEIGHT = 20
CONFIDENT_EDGE = 0.8
BOUNDARY_RADIUS = 2
SMOOTHING_RADIUS = 4
GUMBEL_TEMPERATURE = 0.5
FLAT = 1e-4
"""A slope below this is rounding noise."""


def edge_loss(logits: Tensor, edge_logits: Tensor, labels: Tensor) -> Tensor:
    """The weighted sum of the edge attention, edge and dual-task terms.

    `logits` is (batch, classes, height, width), `edge_logits` has one channel, and `labels` holds class
    indices as (batch, height, width).
    """
    with torch.autocast(logits.device.type, enabled=False):
        logits, edge_logits, labels = logits.float(), edge_logits.float(), labels.long()
        one_hot = torch.zeros_like(logits).scatter_(1, labels.unsqueeze(1), 1.0)
        on_edges = edge_logits[:, 0].sigmoid() > CONFIDENT_EDGE
        attention = _mean_where(F.cross_entropy(logits, labels, reduction="none"), on_edges)
        edge = F.binary_cross_entropy_with_logits(edge_logits, boundaries(one_hot))
        return attention + EDGE_WEIGHT * edge + _dual_task(logits, one_hot)


def boundaries(one_hot: Tensor) -> Tensor:
    """One channel that is 1 where another class lies within `BOUNDARY_RADIUS` pixels."""
    squares = torch.arange(-BOUNDARY_RADIUS, BOUNDARY_RADIUS + 1, device=one_hot.device) ** 2
    disc = (squares[:, None] + squares <= BOUNDARY_RADIUS**2).float()
    return ((_filter(one_hot, disc) > 0.5).sum(1, keepdim=True) > 1).float()


def _dual_task(logits: Tensor, one_hot: Tensor) -> Tensor:
    predicted, true = _slopes(F.gumbel_softmax(logits, GUMBEL_TEMPERATURE, dim=1)), _slopes(one_hot)
    distance = (predicted - true).abs()
    return (_mean_where(distance, predicted > 0) + _mean_where(distance, true > 0)) / 2


def _slopes(maps: Tensor) -> Tensor:
    """The gradient magnitude after a triangle filter, as a share of the largest."""
    offsets = torch.arange(-SMOOTHING_RADIUS, SMOOTHING_RADIUS + 1, device=maps.device)
    triangle = (SMOOTHING_RADIUS + 1 - offsets.abs()) / (SMOOTHING_RADIUS + 1) ** 2
    smooth = _filter(_filter(maps, triangle[None]), triangle[:, None])
    difference = torch.arange(-1, 2, device=maps.device) / 2
    squared = _filter(smooth, difference[None]) ** 2 + _filter(smooth, difference[:, None]) ** 2
    magnitude = squared.clamp_min(FLAT**2).sqrt() * (squared > FLAT**2)  # the root has no gradient at 0
    return magnitude / magnitude.max().clamp_min(FLAT)


def _filter(maps: Tensor, kernel: Tensor) -> Tensor:
    """Filter each channel. The border is repeated, so that it is no edge."""
    rows, columns = (size // 2 for size in kernel.shape)
    padded = F.pad(maps, (columns, columns, rows, rows), "replicate")
    return F.conv2d(padded, kernel.repeat(maps.shape[1], 1, 1, 1), groups=maps.shape[1])


def _mean_where(values: Tensor, chosen: Tensor) -> Tensor:
    return (values * chosen).sum() / chosen.sum().clamp_min(1)
