"""Synthetic arrays that a tiny network learns in a few steps."""

import numpy as np

from nestseg.metrics.overlap import dice_per_class


def ball(shape, centre, radius):
    return np.linalg.norm(np.moveaxis(np.indices(shape), 0, -1) - centre, axis=-1) < radius


def discs(count, side=32, seed=0, dims=2):
    """Images and masks."""
    chance = np.random.default_rng(seed)
    masks = [ball((side,) * dims, chance.uniform(0.3, 0.7, dims) * side, side / 5) for _ in range(count)]
    return [np.float32(mask + chance.normal(0, 0.2, mask.shape)) for mask in masks], list(
        map(np.uint8, masks)
    )


def dice(predicted, reference, classes=2):
    return np.nanmean(dice_per_class(np.uint8(predicted), np.uint8(reference), classes))
