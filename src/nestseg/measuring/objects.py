"""The size, place, shape and intensity of each object in a mask."""

from collections.abc import Iterable, Sequence
from itertools import count, groupby, repeat
from typing import Any, NamedTuple

import numpy as np

from nestseg.datasets.masks.coding import Region
from nestseg.labels import MaskClass
from nestseg.measuring.chords import Chords, components, find_chords
from nestseg.measuring.intensities import channel_labels, intensity_columns
from nestseg.metrics.geometry import Box, memory_order, steps_of
from nestseg.scans import Scan

MICROSCOPIC_PIXEL = 0.02
"""In millimetres. A scan with finer pixels is measured in micrometres."""


class ObjectMeasurement(NamedTuple):
    """docs/measuring.md defines each field. Those of the other number of dimensions are None."""

    class_value: str
    class_name: str | None
    object: int
    area: float | None
    volume: float | None
    diameter: float
    x: float
    y: float
    z: float | None
    mean_intensity: float | None
    unit: str
    perimeter: float | None
    surface_area: float | None
    circularity: float | None
    sphericity: float | None
    major_axis: float
    minor_axis: float
    eccentricity: float | None
    on_border: bool
    intensities: dict[str, float | None]
    """By column, as their number follows the channels."""


class _Layout(NamedTuple):
    """How a scan is walked as (plane, row, column)."""

    axes: list[int]
    """The scan's axis for each, where a picture has been given a third."""
    steps: np.ndarray
    unit: str

    @property
    def dims(self) -> int:
        return len(self.steps)

    def turn(self, array: np.ndarray, grid_dims: int) -> np.ndarray:
        array = array[:, :, None] if grid_dims == 2 else array
        return array.transpose(*self.axes, *range(3, array.ndim))


def unit_of(scan: Scan) -> tuple[str, float]:
    """The unit that the scan is measured in, and how many of it make one of the scan's own lengths."""
    if (steps := steps_of(scan)) is None:
        return "px", 1.0
    finest = round(np.linalg.norm(steps, axis=0).min(), 6)  # headers keep 32 bits
    return ("um", 1e3) if finest < MICROSCOPIC_PIXEL else ("mm", 1.0)


def measure_objects(
    image: Scan,
    labels: np.ndarray,
    classes: Sequence[MaskClass],
    objects: np.ndarray | None = None,
    by_frame: bool = False,
) -> list[ObjectMeasurement]:
    """Measure a mask of class indices on the image's grid. `classes` starts with the background."""
    whole, insides = tuple(map(slice, labels.shape)), (labels == index for index in range(1, len(classes)))
    arrays = insides if objects is None else (objects * inside for inside in insides)
    return measure_regions(image, zip(count(1), repeat(whole), arrays), classes, by_frame)


def measure_regions(
    image: Scan, regions: Iterable[Region], classes: Sequence[MaskClass], by_frame: bool = False
) -> list[ObjectMeasurement]:
    """The regions come class by class. With `by_frame`, each picture of a stack has objects of its own."""
    layout, found = _layout(image, by_frame), list[ObjectMeasurement]()
    for index, members in groupby(regions, lambda region: region[0]):
        if not (columns := _measure_class(image, members, layout)):
            continue
        cells = {name: _cells(column) for name, column in columns.items()}
        cells |= {"class_value": repeat(classes[index].key), "class_name": repeat(classes[index].name)}
        extra = {name: cells.pop(name) for name in columns if name not in ObjectMeasurement._fields}
        cells["intensities"] = [
            dict(zip(extra, row, strict=True)) for row in zip(*extra.values(), strict=True)
        ]
        cells["unit"] = repeat(layout.unit)
        found += map(
            ObjectMeasurement, *(cells.get(name, repeat(None)) for name in ObjectMeasurement._fields)
        )
    return found


def _cells(column: np.ndarray) -> Iterable[Any]:
    return [None if cell != cell else cell for cell in column.tolist()]


def _layout(image: Scan, by_frame: bool) -> _Layout:
    scan = image.frame(0) if by_frame else image
    (unit, factor), steps = unit_of(scan), steps_of(scan)
    steps = np.eye(len(scan.shape)) if steps is None else steps * factor
    if not scan.is_volume:
        return _Layout([2, 1, 0] if by_frame else [2, 0, 1], steps, unit)
    # Diameters are taken within the planes, so those are the ones that face most nearly head to foot.
    normals = np.linalg.inv(steps)
    axial = int(np.argmax(abs(normals[:, 2]) / np.linalg.norm(normals, axis=1)))
    axes = [axial, *(axis for axis in (2, 1, 0) if axis != axial)]
    return _Layout(axes, steps[:, axes], unit)


def _measure_class(image: Scan, regions: Iterable[Region], layout: _Layout) -> dict[str, np.ndarray]:
    parts, highest, grid_dims = [], 0, len(image.shape)
    for box, array in filter(None, (_cropped(box, array) for _, box, array in regions)):
        array = np.ascontiguousarray(layout.turn(array, grid_dims))
        firsts, lengths = find_chords(array)
        if array.dtype == bool:
            numbers = highest + components(firsts, lengths, layout.dims)
        else:
            numbers = array[tuple(firsts.T)].astype(np.int64)
        highest = max(highest, numbers.max())
        corner = np.take([*(side.start for side in box), 0], layout.axes)
        samples = layout.turn(image.array[box], grid_dims)[array.astype(bool, copy=False)]
        parts.append((firsts + corner, lengths, numbers, samples.reshape(len(samples), -1)))
    if not parts:
        return {}
    firsts, lengths, numbers, samples = map(np.concatenate, zip(*parts, strict=True))
    keys = numbers if layout.dims == 3 else firsts[:, 0] * (highest + 1) + numbers
    order = np.argsort(keys, kind="stable")
    chords = Chords(firsts[order], lengths[order], np.unique(keys[order], return_inverse=True)[1])
    labels = channel_labels(image.channel_names, image.channels)
    return (
        {"object": numbers[order][chords.starts]}
        | _geometry(chords, image, layout)
        | intensity_columns(samples, lengths.cumsum() - lengths, order, chords, labels)
    )


def _cropped(box: Box, array: np.ndarray) -> tuple[Box, np.ndarray] | None:
    """To the smallest box that holds the region, if it is not empty."""
    sides = list(box)
    for axis in memory_order(array):  # so that only the first pass is long
        used = np.flatnonzero(array.any(tuple(other for other in range(array.ndim) if other != axis)))
        if not len(used):
            return None
        array, start = array[(slice(None),) * axis + (slice(used[0], used[-1] + 1),)], box[axis].start or 0
        sides[axis] = slice(start + used[0], start + used[-1] + 1)
    return tuple(sides), array


def _geometry(chords: Chords, image: Scan, layout: _Layout) -> dict[str, np.ndarray]:
    steps, dims = layout.steps, layout.dims
    sizes = chords.voxels * (1 if layout.unit == "px" else abs(np.linalg.det(steps)))
    boundaries, axes = chords.boundaries(steps), chords.axes(steps)
    centres = chords.centres[:, -dims:] @ steps.T
    columns = {
        "diameter": chords.diameters(steps),
        "major_axis": axes[:, -1],
        "minor_axis": axes[:, 0],
        "on_border": chords.touch_border(tuple(np.take([*image.shape, 1], layout.axes)[-dims:])),
    }
    if dims == 3:
        if layout.unit != "px":
            centres += np.asarray(image.affine)[:3, 3] * unit_of(image)[1]
        roundness = (np.cbrt(36 * np.pi * sizes**2) / boundaries).clip(max=1)
        shape = {"volume": sizes, "surface_area": boundaries, "sphericity": roundness}
        return columns | shape | dict(zip("xyz", centres.T, strict=True))
    if image.is_volume:
        columns["z"] = chords.firsts[chords.starts, 0]
    ratios = np.divide(axes[:, 0], axes[:, 1], out=np.ones(len(axes)), where=axes[:, 1] > 0)
    return columns | {
        "area": sizes,
        "x": centres[:, 1],
        "y": centres[:, 0],
        "perimeter": boundaries,
        "circularity": (4 * np.pi * sizes / boundaries**2).clip(max=1),
        "eccentricity": np.sqrt(1 - ratios**2),
    }
