"""A segmentation of a time series or a stack, frame by frame."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nestseg.labels.segmentation import Segmentation
from nestseg.scans import Scan


def frame_of(segmentation: Segmentation, k: int) -> Segmentation:
    """On `grid.frame(k)`."""
    grid = segmentation.grid
    return segmentation.mapped(lambda array: grid.in_frame(array, k), grid.frame(k))


def frames_of(segmentation: Segmentation) -> list[Segmentation]:
    return [frame_of(segmentation, k) for k in range(segmentation.shape[-1])]


def joined_frames(
    grid: Scan, frames: Sequence[Segmentation], tracks: Sequence[np.ndarray] | None = None
) -> Segmentation:
    """One for each of the grid's frames, as one. Each frame's objects are numbered on from the last one's.

    `tracks` gives other numbers: for each frame, a table from its own. A class must keep to one layer.
    """
    first, depth = frames[0], max(len(frame.layers) for frame in frames)
    stacks = [[*frame.layers, *[0 * frame.layers[0]] * (depth - len(frame.layers))] for frame in frames]
    object_classes = unlabelled = None
    if tables := [frame.object_classes for frame in frames if frame.object_classes is not None]:
        if tracks is None:
            earlier = np.cumsum([0, *(len(table) - 1 for table in tables[:-1])])
            tracks = [(np.arange(len(t)) + n) * (t > 0) for t, n in zip(tables, earlier, strict=True)]
        object_classes = np.zeros(max(track.max() for track in tracks) + 1, tables[0].dtype)
        for stack, track, table in zip(stacks, tracks, tables, strict=True):
            object_classes[track] = table * (track > 0)
            stack[:] = map(track.astype(np.min_scalar_type(len(object_classes))).take, stack)
    if gaps := [frame.unlabelled for frame in frames if frame.unlabelled is not None]:
        unlabelled = grid.joined(gaps)
    layers = tuple(map(grid.joined, zip(*stacks, strict=True)))
    return replace(first, grid=grid, layers=layers, object_classes=object_classes, unlabelled=unlabelled)
