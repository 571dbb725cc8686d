"""The properties of the training cases that the planner works from."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from nestseg.datasets import Case, Dataset
from nestseg.model.description import Window
from nestseg.planning.lesions import Lesions, Surroundings, find_lesions, surroundings
from nestseg.scans import to_canonical

SAMPLED_PICTURES, SAMPLED_VOLUMES = 40, 12
SAMPLED_VALUES = 5_000
AIR_HOUNSFIELD, SOFT_TISSUE_HOUNSFIELD = -500, 50
USUAL = 0.85
"""The share of cases in which something must hold to count as the rule."""


@dataclass(frozen=True)
class Profile:
    """Axes are a picture's own, or a volume's in RAS order. Lengths are in mm for volumes, else in pixels."""

    cases: int
    extent: np.ndarray
    """The median case's length along each axis."""
    spacing: np.ndarray
    thickness: np.ndarray
    """For each class, the diameter of a ball or disc with the same ratio of content to boundary."""
    pieces: float
    """The median number of separate objects in a case that has any."""
    sided_axes: tuple[int, ...]
    """The axes along which a class keeps to one side of another class, or of the image."""
    windows: tuple[Window | None, ...]
    lesions: Lesions | None


class _Measured(NamedTuple):
    thickness: np.ndarray
    centres: np.ndarray
    """For each class, its centroid's offset from the image's centre, as a share of each side."""
    pieces: int
    inside: np.ndarray
    """A sample of the foreground's values, (values, channels)."""
    ranges: np.ndarray
    surroundings: dict[int, Surroundings]


def profile_cases(dataset: Dataset, cases: Sequence[Case]) -> Profile:
    measured = [_measure(dataset, case) for case in _sample(dataset, cases)]
    spacings = np.array([case.spacing if dataset.is_volume else (1, 1) for case in cases], float)
    thickness = np.array([each.thickness for each in measured])
    trained = ~np.isnan(thickness).all(0)
    return Profile(
        cases=len(cases),
        extent=np.median(spacings * [case.shape for case in cases], 0),
        spacing=np.median(spacings, 0),
        thickness=np.nanmedian(thickness[:, trained], 0),
        pieces=float(np.median([each.pieces for each in measured])),
        sided_axes=_sided_axes(np.array([each.centres[trained] for each in measured])),
        windows=tuple(_window(dataset, measured, channel) for channel in range(dataset.channels)),
        lesions=find_lesions([each.surroundings for each in measured]),
    )


def _sample(dataset: Dataset, cases: Sequence[Case]) -> list[Case]:
    """Evenly spread cases, and enough others that every class is seen."""
    count = SAMPLED_VOLUMES if dataset.is_volume else SAMPLED_PICTURES
    labelled = [case for case in cases if any(case.class_counts[1:])]
    chosen = labelled[:: -(-len(labelled) // count)]
    for index in range(1, len(dataset.classes)):
        if not any(case.class_counts[index] for case in chosen):
            chosen += [case for case in labelled if case.class_counts[index]][:3]
    return chosen


def _measure(dataset: Dataset, case: Case) -> _Measured:
    scan, labels = dataset.load(case)
    labels, scan = to_canonical(replace(scan, array=labels)).array, to_canonical(scan)
    spacing = np.array(scan.spacing if scan.is_volume else (1, 1), float)
    thickness = np.full(len(dataset.classes) - 1, np.nan)
    centres = np.full((len(thickness), labels.ndim), np.nan)
    may_hold_lesions, around = scan.is_volume and scan.channels == 1 and len(thickness) > 1, {}
    for row, box in enumerate(ndimage.find_objects(labels)):
        if box:
            if may_hold_lesions:
                around[row + 1] = surroundings(labels, scan.array, row + 1, box)
            inside = np.pad(labels[box] == row + 1, 1)
            faces = [np.count_nonzero(np.diff(inside, axis=axis)) for axis in range(labels.ndim)]
            # Faces of voxels overstate a round boundary by 4/π in a plane and by 3/2 in space.
            boundary = np.sum(faces / spacing) / (1.5 if scan.is_volume else 4 / np.pi)
            thickness[row] = 2 * labels.ndim * np.count_nonzero(inside) / boundary
            for axis, side in enumerate(box):
                along = inside.sum(tuple(other for other in range(labels.ndim) if other != axis))
                centre = side.start - 0.5 + np.average(np.arange(len(along)), weights=along)
                centres[row, axis] = centre / labels.shape[axis] - 0.5
    (box,) = ndimage.find_objects((labels > 0).view(np.uint8))
    foreground = labels[box] > 0
    values = scan.array.reshape(*scan.shape, -1)
    inside = values[box][foreground]
    coarse = values[(slice(None, None, 2),) * labels.ndim]
    ranges = np.stack(
        [np.fmin.reduce(coarse, tuple(range(labels.ndim))), np.fmax.reduce(coarse, tuple(range(labels.ndim)))]
    )
    pieces = ndimage.label(foreground, np.ones((3,) * labels.ndim))[1]
    sample = inside[:: len(inside) // SAMPLED_VALUES + 1].copy()
    return _Measured(thickness, centres, pieces, sample, ranges, around)


def _sided_axes(centres: np.ndarray) -> tuple[int, ...]:
    """`centres` is (cases, classes, axes), with NaN where a case lacks a class."""
    classes, axes = centres.shape[1:]
    gaps = [centres[:, row] for row in range(classes)]
    gaps += [centres[:, a] - centres[:, b] for a, b in itertools.combinations(range(classes), 2)]
    sided = np.zeros(axes, bool)
    for gap in gaps:
        gap = gap[~np.isnan(gap[:, 0])]
        if not len(gap):  # classes that never meet may differ only in handedness
            return tuple(range(axes))
        sided |= np.maximum((gap > 0.02).mean(0), (gap < -0.02).mean(0)) >= USUAL
    return tuple(np.flatnonzero(sided).tolist())


def _window(dataset: Dataset, measured: Sequence[_Measured], channel: int) -> Window | None:
    """CT and CT that was windowed to 8 bits mean the same in every case. Other values do not."""
    if dataset.channels == 3 and not dataset.is_volume:
        return None
    lows, highs = np.array([each.ranges[:, channel] for each in measured], float).T
    is_hounsfield = (
        np.mean((lows < AIR_HOUNSFIELD) & (lows > -4000) & (highs > SOFT_TISSUE_HOUNSFIELD)) >= USUAL
    )
    is_8_bit = dataset.is_volume and all(
        0 <= case.intensity[0] <= case.intensity[1] <= 255 for case in dataset.cases
    )
    if not is_hounsfield and not (is_8_bit and np.median(highs) > 250):
        return None
    inside = np.concatenate([each.inside[:, channel] for each in measured]).astype(float)
    low, high = np.percentile(inside[np.isfinite(inside)], [0.5, 99.5])
    # The margin keeps an object's surroundings apart from the object.
    margin = max((high - low) / 2, 50 if is_hounsfield else 16)
    return Window(
        low=round(low - margin), high=round(high + margin), unit="hounsfield" if is_hounsfield else "8-bit"
    )
