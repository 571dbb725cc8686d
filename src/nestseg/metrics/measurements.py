"""The size, place and brightness of each object in a mask."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from nestseg.metrics.geometry import class_boxes, indices, memory_order, number_objects, steps_of
from nestseg.scans.classes import MaskClass
from nestseg.scans.scan import Scan

CALIPER_ANGLES = np.radians(np.arange(180))  # half a degree off shortens a diameter by 0.004%


class ObjectMeasurement(NamedTuple):
    """One row of a table; `_fields` is its header."""

    class_value: str
    class_name: str | None
    object: int
    """The object's number in the numbered mask, or else its place among the pieces of its class."""
    area: float | None
    volume: float | None
    diameter: float
    """The longest line across the object within one axial slice, from pixel edge to pixel edge."""
    x: float
    """The centroid: RAS in a volume; in a picture, x runs right and y down from the first pixel's centre."""
    y: float
    z: float | None
    mean_intensity: float | None
    """Over all channels and finite values."""
    unit: str
    """Of lengths, "mm" or "px". Areas are in its square, volumes in its cube."""


def measure_objects(
    image: Scan, labels: np.ndarray, classes: Sequence[MaskClass], objects: np.ndarray | None = None
) -> list[ObjectMeasurement]:
    """Measure a mask of class indices on the image's grid. `classes` starts with the background."""
    steps = steps_of(image)
    unit = "px" if steps is None else "mm"
    steps = np.eye(labels.ndim) if steps is None else steps
    voxel_size = float(abs(np.linalg.det(steps)))
    axes = _axial_first(steps, memory_order(labels)) if image.is_volume else [0, 1]
    labels, steps = labels.transpose(axes), steps[:, axes]
    values = image.array.transpose(*axes, *range(len(axes), image.array.ndim))
    objects = None if objects is None else objects.transpose(axes)
    rows = []
    for index, box in enumerate(class_boxes(len(classes), labels), start=1):
        if box is None:
            continue
        numbered = number_objects(labels[box] == index, None if objects is None else objects[box])
        corner = [side.start for side in box]
        for number, voxels, diameter, centre, mean in _measure(numbered, values[box], steps):
            size, centre = voxels * voxel_size, steps @ (centre + corner)
            if image.affine is None:
                area, volume, (y, x), z = size, None, centre.tolist(), None
            else:
                area, volume, (x, y, z) = None, size, (centre + image.affine[:3, 3]).tolist()
            names = classes[index].key, classes[index].name
            rows.append(ObjectMeasurement(*names, number, area, volume, diameter, x, y, z, mean, unit))
    return rows


def _measure(
    numbered: np.ndarray, values: np.ndarray, steps: np.ndarray
) -> Iterator[tuple[int, float, float, np.ndarray, float | None]]:
    """Yield number, voxel count, diameter, centre in indices and mean, for all objects in one pass.

    Objects are taken as runs of voxels along a row, so the cost follows their surface, not their number.
    """
    if numbered.ndim == 2:
        numbered, values = numbered[None], values[None]
    inside = numbered > 0
    if not inside.any():
        return
    changes = np.pad(numbered[..., 1:] != numbered[..., :-1], [(0, 0), (0, 0), (1, 1)], constant_values=True)
    firsts, lasts = indices(inside & changes[..., :-1]), indices(inside & changes[..., 1:])
    lengths = lasts[:, 2] - firsts[:, 2] + 1
    numbers, owner = np.unique(numbered[tuple(firsts.T)], return_inverse=True)

    voxels = np.bincount(owner, lengths)
    moments = np.stack([np.bincount(owner, lengths * middle) for middle in (firsts + lasts).T / 2], axis=1)
    centres = moments[:, -len(steps) :] / voxels[:, None]
    diameters = _diameters(firsts, lasts, owner, steps[:, -2:])

    samples = values[inside].reshape(lengths.sum(), -1)
    finite = np.isfinite(samples)
    totals, counts = (
        np.bincount(owner, np.add.reduceat(part, lengths.cumsum() - lengths, dtype=float).sum(axis=1))
        for part in (np.where(finite, samples, 0), finite)
    )
    means = [float(total / count) if count else None for total, count in zip(totals, counts, strict=True)]
    yield from zip(numbers.tolist(), voxels.tolist(), diameters.tolist(), centres, means, strict=True)


def _axial_first(steps: np.ndarray, axes: list[int]) -> list[int]:
    """The grid's axes, starting with the one whose slices face most nearly head to foot."""
    normals = np.linalg.inv(steps)
    axial = int(np.argmax(abs(normals[:, 2]) / np.linalg.norm(normals, axis=1)))
    return [axial, *(axis for axis in axes if axis != axial)]


def _diameters(firsts: np.ndarray, lasts: np.ndarray, owner: np.ndarray, plane: np.ndarray) -> np.ndarray:
    """Turn a caliper around every slice of every object at once, and keep each object's widest reading."""
    section = owner * (firsts[:, 0].max() + 1) + firsts[:, 0]
    order = np.argsort(section)
    starts = np.unique(section[order], return_index=True)[1]
    ends = np.stack([firsts[order, 1:], lasts[order, 1:]], axis=1).reshape(-1, 2).astype(float)
    flat_steps = np.linalg.qr(plane, mode="r")  # the same lengths and angle, in the slice's own plane
    widest = np.zeros(len(starts))
    for reach in np.stack([np.cos(CALIPER_ANGLES), np.sin(CALIPER_ANGLES)], axis=1) @ flat_steps:
        along = ends @ reach
        width = np.maximum.reduceat(along, 2 * starts) - np.minimum.reduceat(along, 2 * starts)
        widest = np.maximum(widest, width + abs(reach).max())
    diameters = np.zeros(owner.max() + 1)
    np.maximum.at(diameters, owner[order][starts], widest)
    return diameters
