"""Learning from strokes and other partial labels.

The target then has more channels: after each class's share of every pixel come its share by the hints, and
then its affinities to its neighbours. An unlabelled pixel has no share in any class.
"""

import torch
from torch import Tensor

from nestseg.planning.plan import Plan
from nestseg.training.losses import LOSSES, Loss, soft_dice

UNDRAWN = -1.0
"""The share, throughout a sample, of a class that was not outlined in its case."""
SURE = 30.0
REACHES = (2, 4)
LIKENESS = 0.15
"""Pixels that differ by about this many deviations of their image are alike."""
BALANCE = 0.5
"""A class counts in a sample by this power of its size, so that full masks do not drown strokes."""
HINT_WEIGHT = 0.3


def partial_loss(plan: Plan, own: Loss | None) -> Loss:
    """Only the default loss learns from unlabelled pixels. Any other is kept from seeing them."""

    def loss(logits: Tensor, target: Tensor) -> Tensor:
        classes = logits.shape[1]
        shares, hints, affinities = target.tensor_split([classes, 2 * classes], 1)
        if (is_undrawn := shares[(slice(None),) * 2 + (slice(1),) * (shares.ndim - 2)] == UNDRAWN).any():
            logits, shares = _merging_undrawn(logits, is_undrawn), shares.clamp(min=0)
        known = shares.sum(1, keepdim=True)
        if own or plan.loss != "ce+dice":
            return (own or LOSSES[plan.loss])(*_as_right_background(logits, shares, known))
        log_p = logits.log_softmax(1)
        p, unknown = log_p.exp(), 1 - known
        # Strokes say nothing of an object's size, so only outlines and hints get the Dice loss.
        is_outlined = known.mean(grid := tuple(range(2, p.ndim)), keepdim=True) > 0.5
        sizes = torch.where(is_outlined, known, shares).sum(grid, keepdim=True)
        unhinted, hints = unknown * (1 - hints.sum(1, keepdim=True)), HINT_WEIGHT * hints * unknown
        weighted = shares * (sizes + 1) ** -BALANCE + hints * known[0].numel() ** -BALANCE
        dense = shares * is_outlined + hints
        return (
            -(log_p * weighted).sum() / (weighted.sum() + 1)
            + soft_dice(p * dense.sum(1, keepdim=True), dense)
            + plan.smoothness * _disagreement(p, affinities)
            # Its pull fades where the network is sure, so what looks like a painted object escapes it.
            + plan.background_prior * ((1 - p[:, :1]) * unhinted).mean()
        )

    return loss


def _merging_undrawn(logits: Tensor, is_undrawn: Tensor) -> Tensor:
    """An undrawn class may lie anywhere in the background, so the two count as one."""
    hidden = logits.masked_fill(~is_undrawn, -SURE).logsumexp(1, keepdim=True)
    return torch.cat([logits[:, :1].logaddexp(hidden), logits.masked_fill(is_undrawn, -SURE)[:, 1:]], 1)


def _as_right_background(logits: Tensor, shares: Tensor, known: Tensor) -> tuple[Tensor, Tensor]:
    background, is_known = torch.zeros_like(shares), known > 0.5
    background[:, 0] = 1
    return logits.where(is_known, SURE * background), (shares / known.clamp(min=0.5)).where(
        is_known, background
    )


def with_affinities(target: Tensor, classes: int) -> Tensor:
    """The images of `augment`'s target, turned into how alike each pixel is to each of its neighbours."""
    shares, images = target.tensor_split([2 * classes], 1)
    unknown = 1 - shares[:, :classes].sum(1)
    affinities = []
    for axis, reach in _neighbours(target):
        alike = torch.exp((images - images.roll(reach, axis)).square().mean(1) / (-2 * LIKENESS**2))
        alike *= torch.maximum(unknown, unknown.roll(reach, axis - 1))
        alike.narrow(axis - 1, 0, min(reach, target.shape[axis])).zero_()  # these have wrapped round
        affinities.append(alike[:, None])
    return torch.cat([shares, *affinities], 1)


def _disagreement(p: Tensor, affinities: Tensor) -> Tensor:
    """The chance that near pixels which look alike get different classes (Obukhov et al., 2019)."""
    near = sum(
        affinities[:, at, None] * p.roll(reach, axis) for at, (axis, reach) in enumerate(_neighbours(p))
    )
    return (affinities.sum() - (p * near).sum()) / affinities.numel()


def _neighbours(batch: Tensor) -> list[tuple[int, int]]:
    return [(axis, reach) for axis in range(2, batch.ndim) for reach in REACHES]
