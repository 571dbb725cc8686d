"""Changing resolution one plane at a time, so that memory follows the plane and not the volume."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
from PIL import Image


def resize_plane(plane: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Linear interpolation of a 2-D array, which averages when it shrinks."""
    plane = np.ascontiguousarray(plane, np.float32)
    if plane.shape == shape:
        return plane
    return np.asarray(Image.fromarray(plane).resize((shape[1], shape[0]), Image.Resampling.BILINEAR))


def resample_depth(planes: Iterable[np.ndarray], depth: int, new_depth: int) -> Iterator[np.ndarray]:
    """The same interpolation across `depth` planes as they arrive, holding only those still needed."""
    if depth == new_depth:
        yield from planes
        return
    source = enumerate(planes)
    held: dict[int, np.ndarray] = {}
    reach = max(depth / new_depth, 1)
    for centre in (np.arange(new_depth) + 0.5) * depth / new_depth - 0.5:
        near = np.arange(max(int(np.floor(centre - reach)) + 1, 0), min(int(np.ceil(centre + reach)), depth))
        while near[-1] not in held:
            held.update([next(source)])
        held = {index: plane for index, plane in held.items() if index >= near[0]}
        weights = 1 - np.abs(near - centre) / reach
        weights /= weights.sum()
        yield np.sum(
            [held[int(index)] * float(weight) for index, weight in zip(near, weights, strict=True)], 0
        )


def resample(
    array: np.ndarray, shape: tuple[int, ...], prepare: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """A (depth, height, width) array at a new shape, with `prepare` applied to each plane first."""
    resized = (resize_plane(prepare(plane), shape[1:]) for plane in array)
    result = np.empty(shape, np.float32)
    for index, plane in enumerate(resample_depth(resized, len(array), shape[0])):
        result[index] = plane
    return result


def resample_labels(labels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Nearest-neighbour resampling."""
    order = np.argsort(-np.abs(labels.strides), kind="stable")  # gathering against memory order is slow
    labels = labels.transpose(order)
    for axis, (old, new) in enumerate(zip(labels.shape, np.take(shape, order), strict=True)):
        if old != new:
            labels = labels[(slice(None),) * axis + (((np.arange(new) + 0.5) * old / new).astype(int),)]
    return np.ascontiguousarray(labels.transpose(np.argsort(order)))
