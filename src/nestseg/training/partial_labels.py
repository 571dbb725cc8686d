"""Learning from strokes and other partial labels."""

import torch
from torch import Tensor

from nestseg.model.target import Batch, LayerLoss
from nestseg.planning.plan import Plan
from nestseg.training.losses import LOSSES, Loss, soft_dice

SURE = 30.0
REACHES = (2, 4)
LIKENESS = 0.15
"""Pixels that differ by about this many deviations of their image are alike."""
BALANCE = 0.5
"""A class counts in a sample by this power of its size, so that full masks do not drown strokes."""
PSEUDO_LABEL_WEIGHT = 0.3


def partial_loss(plan: Plan, own: Loss | None) -> LayerLoss:
    """Only the default loss learns from unlabelled pixels. Any other is kept from seeing them."""

    def loss(logits: Tensor, batch: Batch) -> Tensor:
        shares = batch.shares
        if batch.undrawn.any():
            logits = _merging_undrawn(logits, batch.undrawn)
            shares = shares.masked_fill(batch.undrawn, 0)
        known = shares.sum(1, keepdim=True)
        if own or plan.loss != "ce+dice":
            return (own or LOSSES[plan.loss])(*_as_right_background(logits, shares, known))
        log_p = logits.log_softmax(1)
        p, unknown = log_p.exp(), 1 - known
        # Strokes say nothing of an object's size, so only outlines and pseudo-labels get the Dice loss.
        is_outlined = known.mean(grid := tuple(range(2, p.ndim)), keepdim=True) > 0.5
        sizes = torch.where(is_outlined, known, shares).sum(grid, keepdim=True)
        is_open = unknown * (1 - batch.pseudo_labels.sum(1, keepdim=True))
        predicted = PSEUDO_LABEL_WEIGHT * batch.pseudo_labels * unknown
        weighted = shares * (sizes + 1) ** -BALANCE + predicted * known[0].numel() ** -BALANCE
        dense = shares * is_outlined + predicted
        return (
            -(log_p * weighted).sum() / (weighted.sum() + 1)
            + soft_dice(p * dense.sum(1, keepdim=True), dense)
            + plan.smoothness * _disagreement(p, batch.affinities)
            # Its pull fades where the network is sure, so what looks like a painted object escapes it.
            + plan.background_prior * ((1 - p[:, :1]) * is_open).mean()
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


def affinities_of(images: Tensor, unknown: Tensor) -> Tensor:
    """How alike each pixel is to each of its neighbours, where either is `unknown`."""
    affinities = []
    for axis, reach in _neighbours(images):
        alike = torch.exp((images - images.roll(reach, axis)).square().mean(1) / (-2 * LIKENESS**2))
        alike *= torch.maximum(unknown, unknown.roll(reach, axis - 1))
        alike.narrow(axis - 1, 0, min(reach, images.shape[axis])).zero_()  # these have wrapped round
        affinities.append(alike[:, None])
    return torch.cat(affinities, 1)


def _disagreement(p: Tensor, affinities: Tensor) -> Tensor:
    """The chance that near pixels which look alike get different classes (Obukhov et al., 2019)."""
    near = sum(
        affinities[:, at, None] * p.roll(reach, axis) for at, (axis, reach) in enumerate(_neighbours(p))
    )
    return (affinities.sum() - (p * near).sum()) / affinities.numel()


def _neighbours(batch: Tensor) -> list[tuple[int, int]]:
    return [(axis, reach) for axis in range(2, batch.ndim) for reach in REACHES]
