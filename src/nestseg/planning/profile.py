"""The properties of the training cases that the planner works from."""

import itertools
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import ndimage

from nestseg.errors import InputError
from nestseg.labels import UNLABELLED, MaskClass, Segmentation
from nestseg.labels.components import components
from nestseg.model.intensities import USUAL, calibrated_unit
from nestseg.model.preprocessing import content_box
from nestseg.planning.lesions import Lesions, Surroundings, find_lesions, surroundings
from nestseg.planning.strokes import Section, sections
from nestseg.scans import Scan, to_canonical

SAMPLED_PICTURES, SAMPLED_VOLUMES = 40, 12
SAMPLED_VALUES = 5_000
CASES_AT_ONCE = 2
"""More would hold more whole scans in memory."""
CRUMB_SIDE = 3
"""An object with fewer voxels than a square or cube of this side may be a slip of the pen."""
SMALL_QUANTILE = 0.1
STROKE_OFFSET = 0.1
LEAST_SHOWN = 0.1


class LabelledCase(Protocol):
    """What planning needs of a `datasets.Case`."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def spacing(self) -> tuple[float, ...] | None: ...
    @property
    def class_counts(self) -> tuple[int, ...]: ...
    @property
    def unlabelled(self) -> int: ...
    @property
    def undrawn(self) -> tuple[int, ...]: ...


class LabelledData(Protocol):
    """What planning needs of a `Dataset`. Cases that are being painted offer as much."""

    @property
    def subject(self) -> Path | str: ...
    @property
    def classes(self) -> tuple[MaskClass, ...]: ...
    @property
    def channels(self) -> int: ...
    @property
    def is_volume(self) -> bool: ...
    @property
    def has_instances(self) -> bool: ...
    @property
    def channel_choice(self) -> str | None: ...
    @property
    def overlaps(self) -> Mapping[tuple[int, int], int]: ...
    def read(self, case: Any) -> tuple[Scan, Segmentation]: ...


@dataclass(frozen=True)
class Profile:
    """Axes are a picture's own, or a volume's in RAS order. Lengths are in mm for volumes, else in pixels."""

    cases: int
    extent: np.ndarray
    """The median case's length along each axis."""
    spacing: np.ndarray
    thickness: np.ndarray
    """For each class, the diameter of a ball or disc with the same ratio of content to boundary."""
    small_objects: float
    """The same for single objects, of which a tenth are thinner."""
    elongation: float
    """In pictures, about how many times longer than thick the objects of the stoutest class are."""
    pieces: float
    """The median number of separate objects in a case that has any."""
    span: np.ndarray
    """The median length of the box around all that is labelled."""
    sided_axes: tuple[int, ...]
    """The axes along which a class keeps to one side of another class, or of the image."""
    units: tuple[str | None, ...]
    """For each channel, what its values are in, if they mean the same in every case."""
    labelled_values: np.ndarray
    """A sample of the foreground's values, (values, channels)."""
    class_medians: np.ndarray
    """Of those values: (classes, channels)."""
    has_empty_margins: bool
    """Whether no label lies in a margin of one value."""
    lesions: Lesions | None
    is_painted: bool
    """Whether some labels are strokes, and not outlines."""
    has_objects: bool = False
    """Whether touching objects are to be told apart. Sizes are then those of single objects."""
    is_of_slides: bool = False

    @property
    def is_volume(self) -> bool:
        return len(self.extent) == 3

    @property
    def channels(self) -> int:
        return len(self.units)


class _Measured(NamedTuple):
    thickness: np.ndarray
    elongation: float
    object_thickness: list[float]
    centres: np.ndarray
    """For each class, its centroid's offset from the image's centre, as a share of each side."""
    pieces: int
    span: np.ndarray
    values: np.ndarray
    classes: np.ndarray
    """That of each of the `values`."""
    has_empty_margins: bool
    surroundings: dict[int, Surroundings]
    is_painted: bool
    is_of_slide: bool


def profile_cases(dataset: LabelledData, cases: Sequence[LabelledCase]) -> Profile:
    sample, spacings = _sample(dataset, cases), _spacings(dataset, cases)
    with ThreadPoolExecutor(CASES_AT_ONCE) as pool:
        measured = list(pool.map(lambda at: _measure(dataset, cases[at], spacings[at]), sample))
    thickness = np.array([each.thickness for each in measured])
    trained = ~np.isnan(thickness).all(0)
    objects = [value for each in measured for value in each.object_thickness]
    is_painted = any(each.is_painted for each in measured)
    values = np.concatenate([each.values for each in measured])
    classes = np.concatenate([each.classes for each in measured])
    bulks = np.array([case.class_counts for case in cases]) * spacings.prod(1, keepdims=True)
    is_colour = dataset.channels == 3 and not dataset.is_volume
    return Profile(
        cases=len(cases),
        extent=np.median(spacings * [case.shape for case in cases], 0),
        spacing=np.median(spacings, 0),
        thickness=np.nanmedian(thickness[:, trained], 0),
        small_objects=float(np.quantile(objects, SMALL_QUANTILE, method="lower")) if objects else np.inf,
        elongation=float(np.median([each.elongation for each in measured])),
        pieces=float(np.median([each.pieces for each in measured])),
        span=np.median([each.span for each in measured], 0),
        sided_axes=_sided_axes(np.array([each.centres[trained] for each in measured]), is_painted),
        units=tuple(
            None if is_colour else calibrated_unit((dataset.read(cases[at])[0] for at in sample), channel)
            for channel in range(dataset.channels)
        ),
        labelled_values=values,
        class_medians=np.array(
            [np.median(np.nan_to_num(values[classes == at]), 0) for at in np.unique(classes)]
        ),
        has_empty_margins=all(each.has_empty_margins for each in measured),
        is_painted=is_painted,
        has_objects=dataset.has_instances,
        is_of_slides=any(each.is_of_slide for each in measured),
        lesions=find_lesions([each.surroundings for each in measured], bulks),
    )


def _sample(dataset: LabelledData, cases: Sequence[LabelledCase]) -> list[int]:
    """Evenly spread cases, and enough others that every class is seen."""
    count = SAMPLED_VOLUMES if dataset.is_volume else SAMPLED_PICTURES
    counts = np.array([case.class_counts[1:] for case in cases])
    if not len(labelled := np.flatnonzero(counts.any(1))):
        raise InputError(dataset.subject, "has only empty masks to train on", "Add cases that show a class")
    chosen = labelled[:: -(-len(labelled) // count)].tolist()
    for column in counts.T:
        if not column[chosen].any():
            chosen += np.flatnonzero(column)[:3].tolist()
    return chosen


def _spacings(dataset: LabelledData, cases: Sequence[LabelledCase]) -> np.ndarray:
    """A picture's is in pixels of the median size. A case that states none is taken to have the median."""
    stated, ones = [case.spacing for case in cases if case.spacing], np.ones(len(cases[0].shape))
    if 2 * len(stated) <= len(cases):
        return np.tile(ones, (len(cases), 1))
    median = np.median(stated, 0)
    return np.array([case.spacing or median for case in cases]) / (ones if dataset.is_volume else median)


def _measure(dataset: LabelledData, case: LabelledCase, spacing: np.ndarray) -> _Measured:
    scan, whole = dataset.read(case)
    whole = whole.mapped(lambda array: to_canonical(replace(scan, array=array)).array, to_canonical(scan))
    scan, labels = whole.grid, whole.partial_labels()
    image, classes = scan.array.reshape(*scan.shape, -1), len(dataset.classes)
    regions = {each.class_index: each for each in whole.unnumbered().regions()}
    boxes = {index: region.box for index, region in regions.items()}
    thickness, centres = np.full(classes - 1, np.nan), np.full((classes - 1, labels.ndim), np.nan)
    numbers = whole.layers if dataset.has_instances and whole.has_objects else ()

    def outlined(index: int) -> Section:
        """Touching objects are measured one by one: their union may fill the picture.

        Of a class that lies under another, it is the part that shows which the network must make out.
        """
        _, box, inside, _ = regions[index]
        if np.count_nonzero(shown := labels[box] == index) > LEAST_SHOWN * np.count_nonzero(inside):
            inside = shown
        own = [layer[box] * (whole.classes_in(layer[box]) == index) for layer in numbers]
        return Section(index, np.max(own, 0) if own else inside, tuple(range(labels.ndim)))

    objects, elongations = list[float](), list[float]()
    found = list(sections(image, labels, classes) if case.unlabelled else ())
    if not case.unlabelled or (numbers and not any(each.lookalikes for each in found)):
        found = list(map(outlined, regions))
    for index, inside, axes, _ in found:
        content, boundary = _contents_and_boundaries(np.pad(inside, 1), spacing[list(axes)])
        thickness[index - 1] = 2 * len(axes) * content.sum() / boundary.sum()
        elongations.append(np.average(content, weights=content) / thickness[index - 1] ** len(axes))
        objects += (2 * len(axes) * content / boundary)[content >= CRUMB_SIDE ** len(axes)].tolist()
    # A photograph that is padded on one side would seem to keep its object to the other.
    frame = [slice(0, side) for side in labels.shape] if scan.is_volume else _unpadded(image)
    for index, box, inside, _ in regions.values():
        for axis, (side, shown) in enumerate(zip(box, frame, strict=True)):
            along = inside.sum(tuple(other for other in range(labels.ndim) if other != axis))
            centre = side.start + 0.5 + np.average(np.arange(len(along)), weights=along)
            centres[index - 1, axis] = (centre - shown.start) / (shown.stop - shown.start) - 0.5
    may_hold_lesions = scan.is_volume and scan.channels == 1 and classes > 2 and not case.unlabelled
    around = {
        i: surroundings(labels, scan.array, i, box)
        for i, box in boxes.items()
        if may_hold_lesions and (labels[box] == i).any()
    }
    box = tuple(
        slice(min(s.start for s in sides), max(s.stop for s in sides))
        for sides in zip(*boxes.values(), strict=True)
    )
    foreground = (labels[box] > 0) & (labels[box] != UNLABELLED)
    some = slice(None, None, np.count_nonzero(foreground) // SAMPLED_VALUES + 1)
    values = image[box][foreground][some].astype(float)
    # Grey pictures may lie among colour ones.
    values = np.broadcast_to(np.where(np.isfinite(values), values, np.nan), (len(values), dataset.channels))
    kinds = whole.object_classes if numbers else None
    pieces = len(components(foreground)[1] if kinds is None else kinds[kinds > 0])
    guessed = max(each.lookalikes for each in found)
    return _Measured(
        thickness,
        min(elongations),
        objects,
        centres,
        max(pieces, guessed),
        spacing * foreground.shape,
        values,
        labels[box][foreground][some],
        scan.is_volume and _lies_in_content(box, image),
        around,
        bool(guessed),
        bool(scan.in_slide),
    )


def _unpadded(picture: np.ndarray) -> list[slice]:
    """Without the black rows and columns at its edges, unless what is left is itself mostly black."""
    is_lit = np.asarray(picture.any(-1))
    (box,) = ndimage.find_objects(is_lit.view(np.uint8)) or [np.s_[:, :]]
    return list(box) if is_lit[box].mean() > 0.9 else [slice(0, side) for side in is_lit.shape]


def _lies_in_content(box: tuple[slice, ...], image: np.ndarray) -> bool:
    content = content_box(np.moveaxis(image, -1, 0))
    return all(
        outer.start <= inner.start and inner.stop <= outer.stop
        for outer, inner in zip(content, box, strict=True)
    )


def _contents_and_boundaries(inside: np.ndarray, spacing: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of each connected object, in voxels and in voxels per unit of length."""
    objects, values = components(inside)
    count, inside = len(values), objects > 0
    boundary = np.zeros(count + 1)
    for axis, step in enumerate(spacing):
        # Every run of voxels along the axis has a first one, and two faces.
        firsts = objects[inside & (objects != np.roll(objects, 1, axis))]
        boundary += 2 * np.bincount(firsts, minlength=count + 1) / step
    # Faces of voxels overstate a round boundary by 4/π in a plane and by 3/2 in space.
    return np.bincount(objects[inside])[1:], boundary[1:] / (1.5 if inside.ndim == 3 else 4 / np.pi)


def _sided_axes(centres: np.ndarray, is_painted: bool) -> tuple[int, ...]:
    """`centres` is (cases, classes, axes), with NaN where a case lacks a class."""
    classes, axes = centres.shape[1:]
    # A stroke may lie anywhere in its object.
    gaps = [centres[:, row] * (abs(centres[:, row]) > STROKE_OFFSET * is_painted) for row in range(classes)]
    gaps += [centres[:, a] - centres[:, b] for a, b in itertools.combinations(range(classes), 2)]
    sided = np.zeros(axes, bool)
    for gap in gaps:
        gap = gap[~np.isnan(gap[:, 0])]
        if not len(gap):  # classes that never meet may differ only in handedness
            return tuple(range(axes))
        sided |= np.maximum((gap > 0.02).mean(0), (gap < -0.02).mean(0)) >= USUAL
    return tuple(np.flatnonzero(sided).tolist())
