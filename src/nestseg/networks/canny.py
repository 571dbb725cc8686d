"""Canny's edge detector in tensor operations, so that it runs on any device and exports with GSCNN."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

WEAK, STRONG = 10, 100
GROWTH_STEPS = 16
"""How many pixels a weak edge is followed from a strong one. A fixed count needs no loop in ONNX."""


def _neighbours(x: Tensor, padding: str) -> list[Tensor]:
    """The 3×3 pixels around each pixel, row by row."""
    padded = F.pad(x, (1, 1, 1, 1), padding)
    shifts = slice(None, -2), slice(1, -1), slice(2, None)
    return [padded[:, :, rows, columns] for rows in shifts for columns in shifts]


def canny(images: Tensor) -> Tensor:
    """Edges as 0 or 1, (batch, 1, height, width), of each image in grey, stretched to 8 bits."""
    grey = images.detach().float().mean(1, keepdim=True)
    grey = grey - grey.amin((2, 3), keepdim=True)
    grey = (255 * grey / grey.amax((2, 3), keepdim=True).clamp_min(1e-6)).round()

    nw, n, ne, w, _, e, sw, s, se = _neighbours(grey, "replicate")
    dx, dy = (ne + 2 * e + se) - (nw + 2 * w + sw), (sw + 2 * s + se) - (nw + 2 * n + ne)
    strength = dx.abs() + dy.abs()

    # Keep what is stronger than both neighbours along the gradient, to the nearest 45°.
    nw, n, ne, w, _, e, sw, s, se = _neighbours(strength, "constant")
    slope = math.tan(math.pi / 8)
    across, upright, falling = dy.abs() < slope * dx.abs(), dx.abs() < slope * dy.abs(), dx * dy > 0
    before = torch.where(across, w, torch.where(upright, n, torch.where(falling, nw, ne)))
    after = torch.where(across, e, torch.where(upright, s, torch.where(falling, se, sw)))
    ridges = ((strength > before) & (strength >= after) & (strength > WEAK)).float()

    edges = ridges * (strength > STRONG).float()
    for _step in range(GROWTH_STEPS):
        edges = ridges * F.max_pool2d(edges, 3, 1, 1)
    return edges
