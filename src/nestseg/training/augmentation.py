"""Random changes of geometry and intensity, made to a whole batch at once on its device."""

import itertools
import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from nestseg.planning.plan import Plan

KNOTS = 4


def warp(images: Tensor, maps: Tensor, plan: Plan, random: np.random.Generator) -> tuple[Tensor, Tensor]:
    """Windows to patches, and with them any `maps` on the same grid."""
    window = np.array(images.shape[2:])
    # affine_grid counts axes from the last, in units of half a side.
    matrices = np.stack([_matrix(plan, random) for _ in images]) * plan.patch / window[:, None]
    theta = np.pad(matrices[:, ::-1, ::-1], [(0, 0), (0, 0), (0, 1)])
    grid = F.affine_grid(_on(images, theta), [len(images), 1, *plan.patch], align_corners=False)
    if plan.elastic:
        # Slices bend only within their plane.
        shifts = _smooth_field(images, 2, plan, random).movedim(1, -1) * _on(
            images, plan.patch[:-3:-1] / window[:-3:-1]
        )
        grid[..., :2] += 2 * plan.elastic * shifts
    warped = F.grid_sample(
        torch.cat([images.float(), maps], 1), grid, padding_mode="reflection", align_corners=False
    )
    return warped[:, : images.shape[1]], warped[:, images.shape[1] :]


def vary_intensities(patches: Tensor, foreground: Tensor, plan: Plan, random: np.random.Generator) -> Tensor:
    if plan.object_contrast:
        patches = _shift_objects(patches, foreground, plan.object_contrast, random)
    if plan.bias_field:
        darkest = patches.flatten(2).amin(2).view(*patches.shape[:2], *[1] * plan.dims)
        patches = (
            darkest + (patches - darkest) * (plan.bias_field * _smooth_field(patches, 1, plan, random)).exp()
        )
    if plan.tone:
        patches = _bend_tones(patches, plan.tone, random)
    return _relight(patches, plan, random)


def _matrix(plan: Plan, random: np.random.Generator) -> np.ndarray:
    matrix = np.eye(plan.dims)
    if random.random() < plan.warp_share:
        # Thick slices turn only within their plane.
        thick = plan.spacing is not None and plan.spacing[0] > 1.5 * plan.spacing[1]
        for a, b in itertools.combinations(range(plan.dims - 2 if thick else 0, plan.dims), 2):
            angle = math.radians(random.uniform(-plan.rotation, plan.rotation))
            cos, sin = math.cos(angle), math.sin(angle)
            matrix[[a, b]] = np.array([[cos, -sin], [sin, cos]]) @ matrix[[a, b]]
        matrix *= plan.zoom ** random.uniform(-1, 1)
        if plan.stretch > 1:
            matrix[:, -2:] *= plan.stretch ** (random.uniform(-1, 1) * np.array([1, -1]))
    for axis in plan.flips:
        matrix[axis] *= random.choice([-1, 1])
    if plan.transpose and random.random() < 0.5:
        matrix[-2:] = matrix[-2:][::-1].copy()
    return matrix


def _smooth_field(like: Tensor, channels: int, plan: Plan, random: np.random.Generator) -> Tensor:
    """Values in −1…1 that vary slowly over a patch, and are 0 in half of the samples."""
    knots = random.uniform(-1, 1, (len(like), channels, *[KNOTS] * plan.dims))
    knots[random.random(len(like)) < 0.5] = 0
    return F.interpolate(
        _on(like, knots), plan.patch, mode="bilinear" if plan.dims == 2 else "trilinear", align_corners=True
    )


def _shift_objects(patches: Tensor, foreground: Tensor, most: float, random: np.random.Generator) -> Tensor:
    """Brighten or darken all that is labelled in half of the samples, as fat or a contrast agent does."""
    shifts = random.uniform(-most, most, len(patches)) * (random.random(len(patches)) < 0.5)
    return patches + _for_samples(patches, shifts) * blurred(foreground)


def blurred(patches: Tensor) -> Tensor:
    return (F.avg_pool2d if patches.ndim == 4 else F.avg_pool3d)(patches, 3, 1, 1, count_include_pad=False)


def _bend_tones(patches: Tensor, most: float, random: np.random.Generator) -> Tensor:
    """A smooth curve that keeps the order of the intensities, but not the gaps between them."""
    height, frequency, phase = (
        _for_samples(patches, random.uniform(low, high, len(patches)))
        for low, high in ((-most, most), (0.4, 0.8), (0, 2 * math.pi))
    )
    return patches + height * torch.sin(patches * frequency + phase)


def _relight(patches: Tensor, plan: Plan, random: np.random.Generator) -> Tensor:
    batch, channels = patches.shape[:2]
    slices = 2 * plan.neighbours + 1

    def spread() -> np.ndarray:
        """For each sample and channel. Neighbouring slices change together."""
        own = random.uniform(-plan.colour, plan.colour, (batch, channels // slices)).repeat(slices, 1)
        return random.uniform(-plan.contrast, plan.contrast, (batch, 1)) + own

    sign = np.where(random.random((batch, 1)) < plan.invert_share, -1, 1)
    shape = (batch, -1, *[1] * plan.dims)
    patches = patches * _on(patches, sign * np.exp(spread())).view(shape) + _on(patches, spread()).view(shape)
    if plan.noise:
        patches += torch.randn_like(patches) * _on(patches, random.uniform(0, plan.noise, batch)).view(shape)
    return patches


def _for_samples(patches: Tensor, values: np.ndarray) -> Tensor:
    return _on(patches, values).view(-1, *[1] * (patches.ndim - 1))


def _on(like: Tensor, values: np.ndarray) -> Tensor:
    return torch.from_numpy(values.astype(np.float32)).to(like.device, non_blocking=like.is_cuda)
