"""From a scan to the array that a network works on, and the way back to the scan's own axes."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from nestseg.errors import InputError
from nestseg.model.description import Preprocessing, Window
from nestseg.model.resampling import resample, resample_labels
from nestseg.scans import Scan, from_canonical, to_canonical

WINDOW_SPAN = 6.0
"""A window maps to −3…3, about the range of a standardised image."""
OUTLIER_DEVIATIONS = 20.0
MOST_WORKING_VOXELS = 2**30
LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def working_image(scan: Scan, recipe: Preprocessing) -> np.ndarray:
    """The scan as float16 (channels, depth, height, width): oriented, resampled and normalised."""
    shape = working_shape(scan, recipe)
    oriented = orient(scan.array, scan, recipe)
    planes = np.moveaxis(oriented, 3, 0) if oriented.ndim == 4 else oriented[None]
    is_colour = not recipe.volume and 3 in (recipe.channels, scan.channels)
    if is_colour and recipe.channels == 1:
        planes = (oriented @ LUMA)[None]
    channels = [
        resample(channel, shape, partial(_bounded, bounds=_bounds(channel, window)))
        for channel, window in zip(planes, recipe.windows, strict=False)
    ]
    result = np.empty((recipe.channels, *shape), np.float16)
    # Colours share one mean and deviation, which keeps the hue. MRI sequences each have their own.
    shared = _mean_and_deviation(channels) if is_colour else None
    for index, (channel, window) in enumerate(zip(channels, recipe.windows, strict=False)):
        if window:
            centre, unit = (window.low + window.high) / 2, (window.high - window.low) / WINDOW_SPAN
        else:
            centre, unit = shared or _mean_and_deviation([channel])
        channel -= centre
        channel /= unit
        result[index] = channel.clip(-OUTLIER_DEVIATIONS, OUTLIER_DEVIATIONS, out=channel)
    result[len(channels) :] = result[:1]  # a grey picture for a colour model
    return result


def working_labels(labels: np.ndarray, scan: Scan, recipe: Preprocessing) -> np.ndarray:
    """Labels on the scan's grid, brought to the grid of `working_image`."""
    return resample_labels(orient(labels, scan, recipe), working_shape(scan, recipe))


def working_shape(scan: Scan, recipe: Preprocessing) -> tuple[int, ...]:
    sizes = np.array(orient(scan.array, scan, recipe).shape[:3], float)
    if recipe.spacing:
        steps = np.array(to_canonical(scan).spacing)[list(recipe.axes)]
        sizes = (sizes * steps / recipe.spacing).round(3)  # a header's rounding must not tip the size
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


def check_kind(scan: Scan, recipe: Preprocessing) -> None:
    """Refuse an input that differs in kind from the training data, as its mask would be meaningless."""
    subject = scan.source or "The image"
    if scan.is_volume != recipe.volume:
        given, wanted = ("a volume", "pictures") if scan.is_volume else ("a picture", "volumes")
        raise InputError(subject, f"is {given}, but the model learned from {wanted}", f"Give it {wanted}")
    if scan.channels != recipe.channels and (recipe.volume or {scan.channels, recipe.channels} != {1, 3}):
        raise InputError(
            subject,
            f"has {scan.channels} channel(s), but the model learned from {recipe.channels}",
            "Give every channel, in one file or as NAME_0000, NAME_0001 and so on",
        )
    for index, window in enumerate(recipe.windows[: scan.channels]):
        if window and window.unit:
            low, high = _bounds(scan.array[..., index] if scan.channels > 1 else scan.array, None)
            # Resampling a windowed scan can overshoot its range a little.
            fits = low < 0 or high == low if window.unit == "hounsfield" else low > -64 and high < 320
            if not fits:
                wanted = "Hounsfield units" if window.unit == "hounsfield" else "8-bit values"
                raise InputError(
                    subject,
                    f"has values from {low:g} to {high:g}, but the model learned from {wanted}",
                    f"Give it scans in {wanted}, as in training, or train on scans like this one",
                )


def _bounds(channel: np.ndarray, window: Window | None) -> tuple[float, float]:
    if window:
        return window.low, window.high
    if channel.dtype.kind != "f":
        return float(channel.min()), float(channel.max())
    finite = np.isfinite(channel)
    if not finite.any():
        return 0.0, 0.0
    return float(channel.min(where=finite, initial=np.inf)), float(channel.max(where=finite, initial=-np.inf))


def _bounded(plane: np.ndarray, bounds: tuple[float, float]) -> np.ndarray:
    """The plane as float32 within the bounds. fmax also turns NaN into the lower bound."""
    plane = plane.astype(np.float32, order="C")
    return np.minimum(np.fmax(plane, bounds[0], out=plane), bounds[1], out=plane)


def _mean_and_deviation(channels: list[np.ndarray]) -> tuple[float, float]:
    planes = [plane for channel in channels for plane in channel]
    mean = float(np.mean([plane.mean(dtype=np.float64) for plane in planes]))
    variance = float(np.mean([np.square(plane - mean, dtype=np.float64).mean() for plane in planes]))
    return mean, math.sqrt(variance) if variance > (1e-6 * mean) ** 2 else abs(mean) or 1.0
