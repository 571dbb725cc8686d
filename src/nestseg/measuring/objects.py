"""The size, place, shape and intensity of each object in a mask."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from nestseg.labels import Segmentation
from nestseg.labels.components import find_chords
from nestseg.labels.frames import frames_of, joined_frames
from nestseg.labels.tracking import tracked
from nestseg.measuring.chords import Chords
from nestseg.measuring.intensities import channel_labels, intensity_columns
from nestseg.measuring.parents import covering_parents, surrounding_objects
from nestseg.metrics.geometry import Box, class_boxes, class_layers, steps_of
from nestseg.scans import Scan

MICROSCOPIC_PIXEL = 0.02
"""In millimetres. A scan with finer pixels is measured in micrometres."""
POWERS = {
    **dict.fromkeys(("diameter", "x", "y", "z", "perimeter", "major_axis", "minor_axis"), 1),
    **{"area": 2, "surface_area": 2, "volume": 3},
}


class ObjectMeasurement(NamedTuple):
    """docs/measuring.md defines each field. Those of the other number of dimensions are None."""

    class_value: str
    class_name: str | None
    object: int
    frame: int | None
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
    parent: int | None
    intensities: dict[str, float | None]
    """By column, as their number follows the channels."""

    def scaled(self, factor: float) -> "ObjectMeasurement":
        sizes = {
            name: size * factor**power for name, power in POWERS.items() if (size := getattr(self, name))
        }
        return self._replace(**sizes)


class _Layout(NamedTuple):
    """How a scan is walked as (plane, row, column)."""

    axes: list[int]
    """The scan's axis for each. A picture is one plane, and has only the last two."""
    steps: np.ndarray
    unit: str

    @property
    def dims(self) -> int:
        return len(self.steps)

    def turn(self, array: np.ndarray) -> np.ndarray:
        return array[None] if self.dims == 2 else array.transpose(*self.axes, *range(3, array.ndim))


def unit_of(scan: Scan) -> tuple[str, float]:
    """The unit that the scan is measured in, and how many of it make one of the scan's own lengths."""
    if (steps := steps_of(scan)) is None:
        return "px", 1.0
    finest = round(np.linalg.norm(steps, axis=0).min(), 6)  # headers keep 32 bits
    return ("um", 1e3) if finest < MICROSCOPIC_PIXEL else ("mm", 1.0)


def measure_objects(image: Scan, mask: Segmentation, by_frame: bool = False) -> list[ObjectMeasurement]:
    """Each object of `mask.numbered()`, whole. A time series goes `by_frame`, as any stack may."""
    if not (by_frame or image.has_time):
        return _measure(image, mask)
    mask = replace(mask, grid=image)
    if not mask.has_objects:
        mask = (
            tracked(mask) if image.has_time else joined_frames(image, [f.numbered() for f in frames_of(mask)])
        )
    return [each for k, frame in enumerate(frames_of(mask)) for each in _measure(frame.grid, frame, k)]


def on_slide(found: Iterable[ObjectMeasurement], region: Scan) -> list[ObjectMeasurement]:
    """What was measured on a region, in the coordinates and the pixels of its slide."""
    assert region.in_slide
    (x, y, step), (unit, factor) = region.in_slide, unit_of(region)
    down, across = (each * factor / step for each in region.pixel_spacing or (step, step))
    left, top = (x + (step - 1) / 2) * across, (y + (step - 1) / 2) * down
    found = (each.scaled(step) for each in found) if unit == "px" else found
    return [each._replace(x=each.x + left, y=each.y + top) for each in found]


def _measure(image: Scan, mask: Segmentation, frame: int | None = None) -> list[ObjectMeasurement]:
    layout, objects, found = _layout(image), mask.numbered(), list[ObjectMeasurement]()
    covering = covering_parents(objects)
    for index, box in enumerate(class_boxes(mask), 1):
        if not box:
            continue
        columns = _measure_class(image, objects, index, box, layout)
        cells = {name: _cells(column) for name, column in columns.items()}
        extra = {name: cells.pop(name) for name in columns if name not in ObjectMeasurement._fields}
        parents = zip(cells["object"], cells["parent"], strict=True)
        cells |= {
            "class_value": repeat(mask.classes[index].key),
            "class_name": repeat(mask.classes[index].name),
            "frame": repeat(frame),
            "unit": repeat(layout.unit),
            "parent": [covering.get(number) or around or None for number, around in parents],
            "intensities": [dict(zip(extra, row, strict=True)) for row in zip(*extra.values(), strict=True)],
        }
        found += map(
            ObjectMeasurement, *(cells.get(name, repeat(None)) for name in ObjectMeasurement._fields)
        )
    return found


def _cells(column: np.ndarray) -> Iterable[Any]:
    return [None if cell != cell else cell for cell in column.tolist()]


def _layout(scan: Scan) -> _Layout:
    (unit, factor), steps = unit_of(scan), steps_of(scan)
    steps = np.eye(len(scan.shape)) if steps is None else steps * factor
    if not scan.is_volume:
        return _Layout([0, 1], steps, unit)
    # Diameters are taken within the planes, so those are the ones that face most nearly head to foot.
    normals = np.linalg.inv(steps)
    axial = int(np.argmax(abs(normals[:, 2]) / np.linalg.norm(normals, axis=1)))
    axes = [axial, *(axis for axis in (2, 1, 0) if axis != axial)]
    return _Layout(axes, steps[:, axes], unit)


def _measure_class(
    image: Scan, objects: Segmentation, index: int, box: Box, layout: _Layout
) -> dict[str, np.ndarray]:
    parts, corner = [], [0, *(box[axis].start for axis in layout.axes)][-3:]
    for layer in class_layers(objects, index, box, layout.axes):
        firsts, lengths = find_chords(layer := np.array(layer, ndmin=3, copy=None))
        samples = layout.turn(image.array[box])[layer > 0].reshape(-1, image.channels)
        parts.append((firsts + corner, lengths, layer[tuple(firsts.T)], samples))
    firsts, lengths, numbers, samples = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(numbers, kind="stable")
    numbers, owners = np.unique(numbers[order], return_inverse=True)
    chords = Chords(firsts[order], lengths[order], owners)
    around = surrounding_objects(chords, layout.turn(objects.flattened().layers[0]), layout.dims)
    labels = channel_labels(image.channel_names, image.channels)
    return (
        {"object": numbers, "parent": around * (objects.classes_in(around) != index)}
        | _geometry(chords, image, layout)
        | intensity_columns(samples, lengths.cumsum() - lengths, order, chords, labels)
    )


def _geometry(chords: Chords, image: Scan, layout: _Layout) -> dict[str, np.ndarray]:
    steps, dims = layout.steps, layout.dims
    sizes = chords.voxels * (1 if layout.unit == "px" else abs(np.linalg.det(steps)))
    boundaries, axes = chords.boundaries(steps), chords.axes(steps)
    centres = chords.centres[:, -dims:] @ steps.T
    columns = {
        "diameter": chords.diameters(steps),
        "major_axis": axes[:, -1],
        "minor_axis": axes[:, 0],
        "on_border": chords.touch_border(tuple(np.take(image.shape, layout.axes))),
    }
    if dims == 3:
        if layout.unit != "px":
            centres += np.asarray(image.affine)[:3, 3] * unit_of(image)[1]
        roundness = (np.cbrt(36 * np.pi * sizes**2) / boundaries).clip(max=1)
        shape = {"volume": sizes, "surface_area": boundaries, "sphericity": roundness}
        return columns | shape | dict(zip("xyz", centres.T, strict=True))
    ratios = np.divide(axes[:, 0], axes[:, 1], out=np.ones(len(axes)), where=axes[:, 1] > 0)
    return columns | {
        "area": sizes,
        "x": centres[:, 1],
        "y": centres[:, 0],
        "perimeter": boundaries,
        "circularity": (4 * np.pi * sizes / boundaries**2).clip(max=1),
        "eccentricity": np.sqrt(1 - ratios**2),
    }
