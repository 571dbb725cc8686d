"""Scans and segmentations as napari's layers, and back. Their axes are ([time,] [z,] y, x)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nestseg.errors import InputError
from nestseg.labels import Segmentation, class_colours
from nestseg.scans import Scan
from nestseg.scans.scan import from_pages

LayerData = tuple[Any, dict[str, Any], str]
"""An array, the layer's settings and its kind, as napari hands them around."""
SCAN, PART = "nestseg.scan", "nestseg.part"
"""Keys of a layer's metadata."""


@dataclass(frozen=True)
class Part:
    """What one labels layer shows of a segmentation."""

    whole: Segmentation
    class_index: int | None
    """None where the layer holds the indices of all classes."""
    layers: int
    """How many show the whole."""


def shown(array: np.ndarray, grid: Scan) -> np.ndarray:
    """An array on the grid, with napari's axes. It is its own inverse."""
    count = len(grid.shape)
    return array.transpose(*reversed(range(count)), *range(count, array.ndim)) if grid.is_volume else array


def _placement(grid: Scan) -> dict[str, Any]:
    spacing = grid.spacing or (1.0, 1.0)
    space = [*spacing[: len(grid.shape) - grid.has_time]][:: -1 if grid.is_volume else 1]
    units = ["pixel"] * grid.has_time + ["mm" if grid.known_sizes else "pixel"] * len(space)
    return {"scale": [1.0] * grid.has_time + space, "units": units}


def image_layers(scan: Scan, name: str) -> list[LayerData]:
    array = shown(scan.array, scan)
    settings = _placement(scan) | {"name": name, "metadata": {SCAN: scan}}
    is_colour = scan.channels == 3 and array.dtype == np.uint8 and not scan.channel_names
    if is_colour or array.ndim == len(scan.shape):
        return [(array, settings | {"rgb": is_colour}, "image")]
    names = [f"{name}: {channel}" for channel in scan.channel_names or range(1, scan.channels + 1)]
    return [(array, settings | {"name": names, "channel_axis": -1}, "image")]


def labels_layers(found: Segmentation, name: str) -> list[LayerData]:
    """One layer holds neither overlaps nor objects' classes, so then each class has its own."""
    colours = [(*np.divide(each, 255), 1) for each in class_colours(found.classes)]
    parts: list[tuple[int | None, np.ndarray]] = [(None, found.labels)]
    if found.has_objects or len(found.layers) > 1:
        parts = []
        for layer in found.layers:
            classes = found.classes_in(layer)
            values = layer if found.has_objects else layer > 0
            parts += [(index, values * (classes == index)) for index in np.unique(classes).tolist() if index]
        absent = sorted(set(range(1, len(found.classes))) - {index for index, _ in parts})
        parts += [(index, np.zeros(found.shape, np.uint8)) for index in absent]
    layers = []
    for index, array in parts:
        own = f": {found.classes[index].title}" if index and len(found.classes) > 2 else ""
        metadata = {SCAN: found.grid, PART: Part(found, index, len(parts))}
        settings = _placement(found.grid) | {"name": f"{name} mask{own}", "metadata": metadata}
        if not found.has_objects:
            known = dict(enumerate([colours[index]] if index else colours[1:], 1))
            settings["colormap"] = {None: "grey", 0: "transparent"} | known
        kind = np.int32 if found.has_objects or len(colours) > 255 else np.uint8
        layers.append((shown(array, found.grid).astype(kind, order="C"), settings, "labels"))
    return layers


def scan_of(layer: LayerData) -> Scan:
    """With all its channels, if nestseg opened it. Otherwise a third axis is depth, and a fourth time."""
    data, settings, _ = layer
    array = np.asarray(data[0] if settings.get("multiscale") else data)
    if scan := settings["metadata"].get(SCAN):
        if np.may_share_memory(array, scan.array):
            return scan
        if array.shape[: len(scan.shape)] == shown(scan.array, scan).shape[: len(scan.shape)]:
            return replace(scan, array=shown(array, scan), channel_names=())
    array = array[..., :3] if settings.get("rgb") else array
    if (count := len(settings["scale"])) > 4:
        raise InputError(settings["name"], f"has {count} axes", "Split it into its channels first")
    steps = [
        (scale * unit).m_as("mm") if unit.is_compatible_with("mm") else None
        for scale, unit in zip(settings["scale"], settings["units"], strict=True)
    ]
    step, down, across = [None, *steps][-3:]
    return from_pages(array[(None,) * (4 - count)], (down, across) if down and across else None, step, None)


def segmentation_of(layers: Sequence[LayerData]) -> Segmentation:
    """What the layers of one `labels_layers` hold now."""
    parts = [settings["metadata"].get(PART) for _, settings, _ in layers]
    name, first = layers[0][1]["name"], parts[0]
    if (
        not first
        or len(parts) != first.layers
        or any(not each or each.whole is not first.whole for each in parts)
    ):
        raise InputError(
            name, "is not saved with just the layers of its mask", "Select all of those, and no others"
        )
    whole = first.whole
    arrays = [shown(np.asarray(data), whole.grid) for data, _, _ in layers]
    if first.class_index is None:
        if (highest := arrays[0].max()) >= len(whole.classes):
            remedy = f"Paint with the labels from 1 to {len(whole.classes) - 1}"
            raise InputError(name, f"holds the label {highest}, which is no class", remedy)
        edited = Segmentation(whole.grid, whole.classes, (arrays[0],))
    else:
        regions, used, spare = [], set(), int(max(map(np.max, arrays)))
        for part, array in zip(parts, arrays, strict=True):
            table = np.full(array.max() + 1, part.class_index) if whole.has_objects else None
            layer = array if whole.has_objects else (array > 0) * part.class_index
            for region in Segmentation(whole.grid, whole.classes, (layer,), table).regions():
                # One number, painted in two classes, is two objects.
                number = (spare := spare + 1) if region.number and region.number in used else region.number
                used.add(number)
                regions.append(region._replace(number=number))
        edited = Segmentation.from_regions(whole.grid, whole.classes, regions)
    unlabelled = None if whole.unlabelled is None else whole.unlabelled & (edited.labels == 0)
    undrawn = tuple(index for index in whole.undrawn if not edited.mask(index).any())
    edited = replace(edited, unlabelled=unlabelled, undrawn=undrawn)
    return edited.numbered() if whole.has_objects else edited
