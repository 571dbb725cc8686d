"""From a scan to the array that a network works on, and the way back to the scan's own axes."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from nestseg.errors import InputError
from nestseg.labels import Segmentation
from nestseg.model.description import Preprocessing, Window
from nestseg.model.intensities import SAMPLED_VALUES
from nestseg.model.resampling import resample, resample_labels
from nestseg.scans import Scan, from_canonical, to_canonical

WINDOW_SPAN = 6.0
"""A window maps to −3…3, about the range of a standardised image."""
OUTLIER_DEVIATIONS = 20.0
MOST_WORKING_VOXELS = 2**30
MOST_ENLARGEMENT, ABSURD_FACTOR = 12, 100
"""Voxels this much larger than the model's hold nothing that it knows. The second is a mistaken unit."""
LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def working_image(
    scan: Scan, recipe: Preprocessing, part_of: Scan | None = None, kind: type = np.float16
) -> np.ndarray:
    """The scan as (channels, depth, height, width): oriented, resampled and normalised.

    A crop is normalised by the statistics of the scan that it is `part_of`.
    """
    shape = working_shape(scan, recipe)
    is_colour = not recipe.volume and 3 in (recipe.channels, scan.channels)
    planes = channels_first(orient(scan.array, scan, recipe), recipe)
    channels = [
        resample(channel, shape, partial(_bounded, bounds=_bounds(channel, window)))
        for channel, window in zip(planes, recipe.windows, strict=False)
    ]
    typical = channels
    if part_of:
        whole = channels_first(orient(part_of.array, part_of, recipe), recipe)
        step = max(round((whole[0].size / SAMPLED_VALUES) ** (1 / len(part_of.shape))), 1)
        typical = [_bounded(each, _bounds(each, None)) for each in whole[:, ::step, ::step, ::step]]
    result: np.ndarray = np.empty((recipe.channels, *shape), kind)
    # Colours share one mean and deviation, which keeps the hue. MRI sequences each have their own.
    shared = _mean_and_deviation(typical) if is_colour else None
    for index, (channel, window) in enumerate(zip(channels, recipe.windows, strict=False)):
        if window:
            centre, unit = (window.low + window.high) / 2, (window.high - window.low) / WINDOW_SPAN
        else:
            centre, unit = shared or _mean_and_deviation([typical[index]])
        channel -= centre
        channel /= unit
        result[index] = channel.clip(-OUTLIER_DEVIATIONS, OUTLIER_DEVIATIONS, out=channel)
    result[len(channels) :] = result[:1]  # a grey picture for a colour model
    return result


def working_labels(labels: np.ndarray, scan: Scan, recipe: Preprocessing) -> np.ndarray:
    """Labels on the scan's grid, brought to the grid of `working_image`."""
    return resample_labels(orient(labels, scan, recipe), working_shape(scan, recipe))


def working_segmentation(labels: Segmentation, recipe: Preprocessing) -> Segmentation:
    """On the grid of `working_image`, with every stroke: a thin one could fall between the voxels kept."""
    scan, shape = labels.grid, working_shape(labels.grid, recipe)
    working = labels.mapped(
        partial(working_labels, scan=scan, recipe=recipe), plain_grid(shape, recipe.spacing)
    )
    if labels.unlabelled is None or working.unlabelled is None or math.prod(shape) >= math.prod(scan.shape):
        return working
    unknown = orient(labels.unlabelled, scan, recipe)
    planes, rows, columns = (
        ((np.arange(old) + 0.5) * new / old).astype(int)
        for old, new in zip(unknown.shape, shape, strict=True)
    )
    layers, is_open = [orient(layer, scan, recipe) for layer in labels.layers], working.unlabelled.copy()
    for index in np.flatnonzero(~unknown.all((1, 2))):
        y, x = np.nonzero(~unknown[index] & is_open[planes[index]][np.ix_(rows, columns)])
        working.unlabelled[planes[index], rows[y], columns[x]] = False
        for own, layer in zip(working.layers, layers, strict=True):
            own[planes[index], rows[y], columns[x]] = layer[index, y, x]
    return working


def plain_grid(shape: tuple[int, ...], spacing: tuple[float, ...] | None = None) -> Scan:
    """For arrays of (depth, height, width), which have no place in the world."""
    return Scan(np.broadcast_to(False, shape), np.diag([*(spacing or (1, 1, 1)), 1]))


def content_box(image: np.ndarray) -> tuple[slice, ...]:
    """The depth, height and width of a working image without its blank margins, such as padding or air."""
    values = image.view(f"u{image.itemsize}")  # integers compare many times faster than float16
    differs = (values != values[:, :1, :1, :1]).any(0)
    across = differs.any(0)
    filled = [np.flatnonzero(each) for each in (differs.any((1, 2)), across.any(1), across.any(0))]
    return tuple(
        slice(at[0], at[-1] + 1) if len(at) else slice(0, 1) for at in map(np.ndarray.tolist, filled)
    )


def oriented_shape(scan: Scan, recipe: Preprocessing) -> tuple[int, ...]:
    return orient(scan.array, scan, recipe).shape[:3]


def stated_spacing(scan: Scan, recipe: Preprocessing) -> tuple[float, ...] | None:
    """Millimetres along (depth,) height and width, where the scan says."""
    if not scan.is_volume:
        return scan.pixel_spacing
    return None if scan.has_nominal_spacing else affine_spacing(scan, recipe)


def affine_spacing(scan: Scan, recipe: Preprocessing) -> tuple[float, ...]:
    return tuple(np.array(to_canonical(scan).spacing)[list(recipe.axes)].tolist())


def _enlargement(scan: Scan, recipe: Preprocessing) -> np.ndarray:
    """The factors along depth, height and width that bring a scan to the model's pixel size."""
    own = stated_spacing(scan, recipe)
    if recipe.spacing and recipe.counts_voxels:
        return np.divide((1, 1, 1) if own else affine_spacing(scan, recipe), recipe.spacing)
    wanted: tuple[float, ...]
    if recipe.spacing:
        own, wanted = own or recipe.pixel_size or affine_spacing(scan, recipe), recipe.spacing
    elif own and recipe.pixel_size and not recipe.size and not recipe.volume:
        wanted = recipe.pixel_size
    else:
        return np.ones(3)
    factors = np.divide(own, wanted)
    if factors.min() > MOST_ENLARGEMENT or not 1 / ABSURD_FACTOR < factors.max() < ABSURD_FACTOR:
        given, needed = (" x ".join(f"{step:.3g}" for step in steps) for steps in (own, wanted))
        raise InputError(
            scan.source or "The image",
            f"has a spacing of {given} mm, too far from the model's {needed} mm",
            "Correct the spacing or its unit in the header, or use a model for scans of this scale",
        )
    return np.concatenate([np.ones(3 - len(factors)), factors])


def working_shape(scan: Scan, recipe: Preprocessing) -> tuple[int, ...]:
    # A header's rounding must not tip the size.
    sizes = np.multiply(oriented_shape(scan, recipe), _enlargement(scan, recipe)).round(3)
    if not recipe.size:
        sizes[1:] *= recipe.scale
    elif recipe.size[1]:
        sizes[1:] = recipe.size
    else:
        sizes[1:] *= recipe.size[0] / sizes[1:].max()
    shape = tuple(max(round(size), 1) for size in sizes.tolist())
    if math.prod(shape) > MOST_WORKING_VOXELS:
        raise InputError(
            scan.source or "The image",
            f"would have {math.prod(shape):,} voxels at the model's resolution, over the limit of 2³⁰",
            "Check the spacing in its header, or crop it",
        )
    return shape


def orient(array: np.ndarray, scan: Scan, recipe: Preprocessing) -> np.ndarray:
    """A view of an array on the scan's grid as (depth, height, width, ...)."""
    if not scan.is_volume:
        return array[None]
    return np.moveaxis(to_canonical(replace(scan, array=array)).array, recipe.axes, (0, 1, 2))


def orient_back(array: np.ndarray, scan: Scan, recipe: Preprocessing) -> np.ndarray:
    """The inverse of `orient`."""
    return from_canonical(np.moveaxis(array, (0, 1, 2), recipe.axes), scan) if scan.is_volume else array[0]


def channels_first(oriented: np.ndarray, recipe: Preprocessing) -> np.ndarray:
    if oriented.ndim == 3:
        return oriented[None]
    return (oriented @ LUMA)[None] if recipe.channels == 1 else np.moveaxis(oriented, 3, 0)


def _bounds(channel: np.ndarray, window: Window | None) -> tuple[float, float] | None:
    if window:
        return window.low, window.high
    if channel.dtype.kind != "f":
        return None
    finite = np.isfinite(channel)
    if not finite.any():
        return 0.0, 0.0
    return float(channel.min(where=finite, initial=np.inf)), float(channel.max(where=finite, initial=-np.inf))


def _bounded(plane: np.ndarray, bounds: tuple[float, float] | None) -> np.ndarray:
    """The plane as float32 within the bounds. fmax also turns NaN into the lower bound."""
    plane = plane.astype(np.float32, order="C")
    return np.minimum(np.fmax(plane, bounds[0], out=plane), bounds[1], out=plane) if bounds else plane


def _mean_and_deviation(channels: list[np.ndarray]) -> tuple[float, float]:
    planes = [plane for channel in channels for plane in channel]
    mean = float(np.mean([plane.mean(dtype=np.float64) for plane in planes]))
    variance = float(np.mean([np.square(plane - mean, dtype=np.float64).mean() for plane in planes]))
    return mean, math.sqrt(variance) if variance > (1e-6 * mean) ** 2 else abs(mean) or 1.0
