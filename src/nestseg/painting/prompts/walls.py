"""A wall round an object that is already outlined, as the myocardium is. SAM finds no rings."""

import numpy as np
from scipy import ndimage

from nestseg.painting.prompts.prompt import Said
from nestseg.painting.prompts.shapes import radius
from nestseg.painting.prompts.slices import Window, resized
from nestseg.painting.prompts.views import Viewer

ALIKE, FALL = 0.6, 0.75
"""So much of a ring round the object has the click's grey. The wall ends where that falls to this share."""


def enclosing_wall(viewer: Viewer, labels: np.ndarray, click: Said) -> dict[int, np.ndarray]:
    """Its pixels on each slice, or nothing if the click lies in no wall."""
    plane, whole = labels[click.index], viewer.slices.whole
    was = plane[click.place]
    others = set(np.unique(plane).tolist()) - {0, was, click.label}
    walls = [(*wall, inner) for inner in others if (wall := _wall(viewer, plane == inner, click))]
    if not walls:
        return {}
    (_, width, inner), changes = max(walls), {}
    for index, each in enumerate(labels):
        if (mask := each == inner).any():
            box, changes[index] = Window.around(mask).grown(width, whole).box, np.zeros_like(mask)
            is_near = ndimage.distance_transform_edt(~mask[box]) <= width
            changes[index][box] = is_near & np.isin(each[box], (0, was))
    changes[click.index][click.place] = True
    return changes


def _wall(viewer: Viewer, inner: np.ndarray, click: Said) -> tuple[float, float] | None:
    """How much of it has the click's grey, and its width in pixels."""
    distances = ndimage.distance_transform_edt(~inner)
    if (distance := distances[click.place]) > radius(inner) + 2:
        return None
    bounds = Window.around(inner).joined(Window.at(click.place))
    view = viewer.view(click.index, viewer.slices.window_for(click.index, bounds))
    likeness = resized(view.likeness(view.cell(click.place)), view.window.shape)
    rings = np.ceil(distances[view.window.box]).astype(int).ravel()
    profile = (np.bincount(rings, likeness.ravel()) / np.bincount(rings).clip(1))[1 : int(3 * distance) + 6]
    peak = int(profile[: int(2 * distance) + 2].argmax())
    ends = np.flatnonzero(profile[peak:] < FALL * profile[peak])
    return (profile[peak], max(peak + ends[0], distance)) if len(ends) and profile[peak] > ALIKE else None
