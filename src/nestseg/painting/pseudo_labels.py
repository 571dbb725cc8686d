"""Masks of what nobody has painted, for the network to learn from. They come from the model that is shown."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
from scipy import ndimage

from nestseg.errors import InputError
from nestseg.labels import Segmentation
from nestseg.model.inputs import check_kind
from nestseg.model.preprocessing import working_shape
from nestseg.painting.cases import PaintedCase
from nestseg.painting.judging import is_lost, is_refuted
from nestseg.painting.predictions import Snapshot, cropped, depth_axis, is_quick, slice_box
from nestseg.project_folder import Box, ProjectSettings
from nestseg.scans import Scan

MOST_SLICES, WORKING_SIDE = 6, 512
DOUBTED_PIXELS = 12
"""The working pixels around a correction, where the model is likely to be wrong too."""


class Guide(NamedTuple):
    model: Snapshot
    settings: ProjectSettings
    is_start: bool = False
    may_be_lost: bool = False
    """Whether to leave out the scans that it seems to be lost on."""


class PseudoLabels:
    """A queue of cases, so that the work can be spread between steps."""

    def __init__(self, unpainted: Mapping[str, Callable[[], Scan]]) -> None:
        self.unpainted, self._random = dict(unpainted), np.random.default_rng(0)
        self.guide: Guide | None = None
        self.waiting: list[str] = []
        self._is_refuted = False

    def begin(self, guide: Guide, painted: Sequence[str]) -> None:
        """A volume has unpainted slices enough of its own."""
        others = [] if guide.model.predictor.model.preprocessing.volume else self.unpainted
        self._is_refuted = False
        self.guide, self.waiting = guide, [*(name for name in others if name not in painted), *painted]

    def next(self, cases: Mapping[str, PaintedCase]) -> tuple[str, Scan, Segmentation] | None:
        name, guide = self.waiting.pop(), self.guide
        assert guide
        with suppress(InputError, KeyError):  # an unpainted image that is unreadable, or a case since removed
            case, recipe = cases.get(name), guide.model.predictor.model.preprocessing
            if case and not case.unlabelled:
                return None
            check_kind(scan := case.scan if case else self.unpainted[name](), recipe)
            parts, scale = [], np.prod(working_shape(scan, recipe)[1:]) / np.prod(sorted(scan.shape)[-2:])
            for box in self._boxes(scan, case, guide.model, math.sqrt(scale)):
                given = (
                    (scan, guide.settings, box) if scan.is_volume else (cropped(scan, box), guide.settings)
                )
                mask = (prediction := guide.model.predict(*given)).segmentation
                if case and guide.is_start and is_refuted(prediction, case.labels_in(box)):
                    self._is_refuted = True
                    parts.append((box, replace(mask, unlabelled=mask.labels == 0)))
                elif not (is_lost(prediction) and (guide.may_be_lost or self._is_refuted)):
                    parts.append((box, mask))
            reach = math.ceil(DOUBTED_PIXELS / math.sqrt(scale))
            return name, scan, _assembled(scan, parts, case, guide.settings, reach)
        return None

    def _boxes(self, scan: Scan, case: PaintedCase | None, model: Snapshot, scale: float) -> Iterator[Box]:
        """A few slices or a part of a picture, so that a case of any size takes a moment."""
        recipe = model.predictor.model.preprocessing
        if not scan.is_volume:
            side = max(scan.shape) if recipe.size else round(WORKING_SIDE / scale)
            starts = [int(self._random.integers(max(length - side, 0) + 1)) for length in scan.shape]
            yield tuple(slice(start, start + side) for start in starts)
            return
        assert case and case.mask.unlabelled is not None
        axis = depth_axis(scan, recipe)
        if is_quick(scan, recipe):
            yield ()
            return
        painted = self._random.permutation(
            np.flatnonzero(~case.mask.unlabelled.all(tuple({0, 1, 2} - {axis})))
        )[:MOST_SLICES]
        others = self._random.integers(scan.shape[axis], size=MOST_SLICES)
        yield from (slice_box(scan.shape, axis, index) for index in {*painted.tolist(), *others.tolist()})


def _assembled(
    scan: Scan,
    parts: Sequence[tuple[Box, Segmentation]],
    case: PaintedCase | None,
    settings: ProjectSettings,
    reach: int,
) -> Segmentation:
    """The parts on the whole grid, without what lies around a label that contradicts them."""
    order: Literal["C", "F"] = "F" if scan.is_volume else "C"  # so that an axial slice lies in one piece
    masks, unlabelled = [mask for _, mask in parts], np.ones(scan.shape, bool, order)
    kind = np.int32 if (has_objects := any(mask.has_objects for mask in masks)) else np.uint8
    layers = [
        np.zeros(scan.shape, kind, order) for _ in range(max((len(mask.layers) for mask in masks), default=1))
    ]
    table = np.zeros(1, np.uint8)
    for box, mask in parts:
        unlabelled[box] = False if mask.unlabelled is None else mask.unlabelled
        if case and case.mask.unlabelled is not None:
            is_corrected = ~case.mask.unlabelled[box] & (case.mask.labels[box] != mask.labels)
            unlabelled[box] |= ndimage.maximum_filter(is_corrected, 2 * reach + 1)
        for layer, own in zip(layers, mask.layers, strict=False):
            layer[box] = np.where((own > 0) & ~unlabelled[box], own.astype(kind) + len(table) - 1, 0)
        if mask.object_classes is not None:
            table = np.append(table, mask.object_classes[1:])
    made = Segmentation(scan, settings.classes, tuple(layers), unlabelled=unlabelled)
    return replace(made, object_classes=table) if has_objects else made
