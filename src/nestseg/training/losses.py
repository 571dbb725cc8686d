"""Losses on logits and on each class's share of every pixel, both (batch, classes, *grid)."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from nestseg.model.target import Batch
from nestseg.networks.base import SegmentationNetwork
from nestseg.planning.plan import LossName
from nestseg.training.edge_losses import edge_loss

Loss = Callable[[Tensor, Tensor], Tensor]

LEAST_PIXELS = 4
"""A patch with no more of a class than this only grazes it."""


def supervised_loss(
    loss: Callable[[Tensor, Batch], Tensor], network: SegmentationNetwork, outputs: list[Tensor], batch: Batch
) -> Tensor:
    """The loss, weighted over all of the network's supervised outputs."""
    outputs = [output.float().contiguous() for output in outputs]
    terms = [
        weight * loss(logits, batch) for weight, logits in zip(network.output_weights, outputs, strict=False)
    ]
    if network.predicts_edges:
        terms.append(
            edge_loss(outputs[0], outputs[-1], batch.shares[:, : outputs[0].shape[1]].max(1).indices)
        )
    return torch.stack(terms).sum()


def cross_entropy_and_dice(logits: Tensor, target: Tensor) -> Tensor:
    """The default."""
    log_p = logits.log_softmax(1)
    return cross_entropy(log_p, target) + soft_dice(log_p.exp(), target)


def soft_dice(p: Tensor, target: Tensor) -> Tensor:
    """Half of this loss pools the batch, which also sees false alarms in empty patches.

    The other half is the mean over the patches that hold a class, so that small objects count as large ones.
    """
    p, truth = p[:, 1:].flatten(2), target[:, 1:].flatten(2)
    shared, sizes = (p * truth).sum(2), truth.sum(2)
    totals, holds = p.sum(2) + sizes, sizes > LEAST_PIXELS
    pooled = 1 - (2 * shared.sum(0) + 1) / (totals.sum(0) + 1)
    each = ((1 - (2 * shared + 1) / (totals + 1)) * holds).sum(0) / holds.sum(0).clamp(min=1)
    return (pooled + each).mean() / 2


def bce_and_dice(logits: Tensor, target: Tensor) -> Tensor:
    """Residual-Attention UNet++, Eq. 3 as mended: 0.5·BCE + 1 − Dice."""
    dice = _dice_loss(logits.softmax(1)[:, 1:], target[:, 1:], 1e-5)
    return 0.5 * binary_cross_entropy(logits, target) + dice


def weighted_cross_entropy_and_dice(logits: Tensor, target: Tensor) -> Tensor:
    """SEU²-Net's 0.7·cross-entropy + 0.3·Dice."""
    log_p = logits.log_softmax(1)
    return 0.7 * cross_entropy(log_p, target) + 0.3 * _dice_loss(log_p.exp(), target, 1)


def pooled_dice(logits: Tensor, target: Tensor) -> Tensor:
    """Over the whole batch. Patch by patch, Dice alone would reward an empty mask for a rare class."""
    return _dice_loss(logits.softmax(1).transpose(0, 1)[None], target.transpose(0, 1)[None], 1)


def binary_cross_entropy(logits: Tensor, target: Tensor) -> Tensor:
    """Each foreground class against the background, through a sigmoid."""
    return F.binary_cross_entropy_with_logits(logits[:, 1:] - logits[:, :1], target[:, 1:])


def cross_entropy(log_p: Tensor, target: Tensor) -> Tensor:
    return log_p.flatten().dot(target.flatten()) * (-target.shape[1] / target.numel())


def _dice_loss(p: Tensor, target: Tensor, smoothing: float) -> Tensor:
    axes = list(range(2, p.ndim))
    return (
        1 - ((2 * (p * target).sum(axes) + smoothing) / (p.sum(axes) + target.sum(axes) + smoothing)).mean()
    )


LOSSES: dict[LossName, Loss] = {
    "ce+dice": cross_entropy_and_dice,
    "bce+dice": bce_and_dice,
    "0.7ce+0.3dice": weighted_cross_entropy_and_dice,
    "ce": lambda logits, target: cross_entropy(logits.log_softmax(1), target),
    "dice": pooled_dice,
    "bce": binary_cross_entropy,
}
