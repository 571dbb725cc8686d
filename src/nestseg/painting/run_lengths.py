"""Editing layers as runs, so that a stroke on a large volume costs about as much as one on a picture."""

import math
from collections.abc import Callable

import numpy as np

from nestseg.labels import UNLABELLED
from nestseg.project_folder import BLANKS, Layers, RunLengths

Box = tuple[slice, ...]
"""A part of a scan's grid, such as one slice. The empty box is all of it."""


def shape_of(box: Box, shape: tuple[int, ...]) -> tuple[int, ...]:
    return np.broadcast_to(False, shape)[box].shape


def layer(layers: Layers, name: str) -> RunLengths:
    blank = RunLengths(np.array([BLANKS[name]]), np.array([math.prod(layers.shape)]), layers.shape)
    return layers.runs.get(name, blank)


def within(layers: Layers, box: Box) -> Layers:
    shape = shape_of(box, layers.shape)
    if shape == layers.shape:
        return layers
    places = _places(box, layers.shape)
    return Layers(shape, {name: RunLengths.of(_at(runs, places)) for name, runs in layers.runs.items()})


def overwritten(runs: RunLengths, box: Box, where: np.ndarray, values: np.ndarray | int) -> RunLengths:
    """With `values` in those voxels of the box where `where` holds."""
    if where.shape == runs.shape:
        array = runs.array()
        np.copyto(array, values, casting="unsafe", where=where)
        return RunLengths.of(array)
    places = _places(box, runs.shape)[where]
    starts = _union(_starts(runs), places, places[places + 1 < math.prod(runs.shape)] + 1)
    merged = _at(runs, starts)
    merged[np.searchsorted(starts, places)] = np.broadcast_to(values, where.shape)[where]
    return _from_starts(starts, merged, runs.shape)


def combined(
    one: RunLengths, other: RunLengths, operation: Callable[[np.ndarray, np.ndarray], np.ndarray]
) -> RunLengths:
    starts = _union(_starts(one), _starts(other))
    return _from_starts(starts, operation(_at(one, starts), _at(other, starts)), one.shape)


def labelled_slices(layers: Layers, axis: int) -> np.ndarray:
    """For each slice across an axis, how many runs of a person's labels reach into it."""
    length, stride = layers.shape[axis], math.prod(layers.shape[axis + 1 :])
    steps = np.zeros(2 * length + 1, int)
    for runs in (layer(layers, "strokes"), layer(layers, "accepted")):
        is_labelled = runs.values != UNLABELLED
        starts = _starts(runs)[is_labelled]
        first, last = starts // stride, (starts + runs.lengths[is_labelled] - 1) // stride
        # A run may pass the last slice and go on in the first, so the axis is laid out twice.
        np.add.at(steps, first % length, 1)
        np.add.at(steps, first % length + np.minimum(last - first + 1, length), -1)
    return np.cumsum(steps[:-1]).reshape(2, length).sum(0)


def _places(box: Box, shape: tuple[int, ...]) -> np.ndarray:
    """Each voxel's index in the flattened grid."""
    ranges = [np.arange(length)[span] for length, span in zip(shape, box, strict=True)]
    return np.ravel_multi_index(np.ix_(*ranges), shape)


def _starts(runs: RunLengths) -> np.ndarray:
    return np.cumsum(runs.lengths) - runs.lengths


def _at(runs: RunLengths, places: np.ndarray) -> np.ndarray:
    return runs.values[np.searchsorted(np.cumsum(runs.lengths), places, "right")]


def _union(*ascending: np.ndarray) -> np.ndarray:
    """A stable sort merges sorted parts in one pass, which `np.union1d` does not."""
    merged = np.sort(np.concatenate(ascending), kind="stable")
    return merged[np.append(True, merged[1:] != merged[:-1])]


def _from_starts(starts: np.ndarray, values: np.ndarray, shape: tuple[int, ...]) -> RunLengths:
    differs = np.append(True, values[1:] != values[:-1])
    return RunLengths(values[differs], np.diff(starts[differs], append=math.prod(shape)), shape)
