"""Synthetic lesions, painted into an organ. A few patients show too few real ones to learn their variety."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from nestseg.planning.plan import Plan

SMALLEST_RADIUS = 2.5
GRAIN = 6
"""The size in pixels of a lesion's lobes and of its texture."""


def paint_lesions(
    patches: Tensor, target: Tensor, channels: tuple[int, int, int], plan: Plan, random: np.random.Generator
) -> None:
    """Change the patches and their classes' shares in place, without waiting for the device.

    `channels` are those of the organ, of the lesion, and of the class that gives way to it.
    """
    organ, lesion, donor = channels
    least, most = sorted(plan.lesion_contrast)
    for patch, shares in zip(patches, target, strict=True):
        if random.random() >= plan.lesion_share:
            continue
        # Neighbouring slices make a thin volume, whose middle slice is the labelled one.
        volume = patch.unflatten(0, (-1, 2 * plan.neighbours + 1)) if plan.dims == 2 else patch
        for _ in range(random.integers(1, 3)):
            radius = math.exp(random.uniform(*np.log(sorted([SMALLEST_RADIUS, max(plan.patch) / 6]))))
            depth = _depth_inside(shares[organ], radius, plan, random)
            fade = torch.sigmoid(depth / random.uniform(0.4, 0.5 + radius / 10)) * shares[organ]
            volume += fade * random.uniform(least, most) * (1 + 0.35 * _grain(fade))
            labelled = depth[plan.neighbours] if plan.dims == 2 else depth
            taken = (labelled + 0.5).clamp(0, 1) * shares[organ].minimum(shares[donor])
            shares[donor] -= taken
            shares[lesion] += taken


def _depth_inside(organ: Tensor, radius: float, plan: Plan, random: np.random.Generator) -> Tensor:
    """How far each voxel lies inside a lumpy ball around a random place in the organ, in pixels."""
    place = (organ * torch.rand_like(organ)).argmax()
    height, width = organ.shape[-2:]
    middle: float | Tensor
    if plan.dims == 2:
        slices = 2 * plan.neighbours + 1
        middle = plan.neighbours + random.uniform(-0.7, 0.7) * radius / _slice_step(plan)
    else:
        slices, middle = len(organ), place // (height * width)
    z, y, x = (torch.arange(length, device=organ.device) for length in (slices, height, width))
    z, y, x = (z - middle) * _slice_step(plan), y[:, None] - place // width % height, x - place % width
    angle, stretch = random.uniform(0, math.pi), random.uniform(1, 1.5)
    along, across = x * math.cos(angle) + y * math.sin(angle), y * math.cos(angle) - x * math.sin(angle)
    distance = (z[:, None, None] ** 2 + along**2 + (stretch * across) ** 2).sqrt()
    return radius - distance * (1 + 0.12 * _grain(distance))


def _slice_step(plan: Plan) -> float:
    return plan.spacing[0] / plan.spacing[1] if plan.spacing else 1.0


def _grain(like: Tensor) -> Tensor:
    """Smooth noise over a plane."""
    plane = like.shape[-2:]
    coarse = torch.randn(1, 1, *(side // GRAIN + 1 for side in plane), device=like.device)
    return F.interpolate(coarse, plane, mode="bilinear")[0]
