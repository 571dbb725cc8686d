"""Learning from strokes and other partial labels.

The target then has more channels: after each class's share of every pixel come its share by the hints, and
then the images. An unlabelled pixel has no share in any class.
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
        shares, hints, images = target.tensor_split([classes, 2 * classes], 1)
        logits, shares = _merging_undrawn(logits, shares == UNDRAWN), shares.clamp(min=0)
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
            + plan.smoothness * _disagreement(p, images, unknown)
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


def _disagreement(p: Tensor, images: Tensor, unknown: Tensor) -> Tensor:
    """The chance that near pixels which look alike get different classes (Obukhov et al., 2019)."""
    terms = []
    for axis in range(2, p.ndim):
        for reach in REACHES:
            if (length := p.shape[axis] - reach) > 0:
                first, second = (
                    [each.narrow(axis, at, length) for each in (p, images, unknown)] for at in (0, reach)
                )
                alike = torch.exp(-(first[1] - second[1]).square().mean(1) / (2 * LIKENESS**2))
                counts = alike * torch.maximum(first[2], second[2])[:, 0]
                terms.append((counts * (1 - (first[0] * second[0]).sum(1))).mean())
    return torch.stack(terms).mean()
