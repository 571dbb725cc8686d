"""A model's mask of a scan or of a part of one, in the project's classes."""

import math
import threading
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from nestseg.inference.frames import goes_frame_by_frame
from nestseg.inference.prediction import Prediction
from nestseg.inference.predictor import Predictor, predict_scan
from nestseg.model.description import Preprocessing
from nestseg.model.inputs import with_model_channels
from nestseg.model.preprocessing import orient, oriented_shape, working_shape
from nestseg.project_folder import Box, ProjectSettings
from nestseg.project_folder.run_lengths import whole
from nestseg.scans import Scan

CONTEXT = 16
"""The working voxels on each side of a slice that the network sees with it."""
WHOLE_VOXELS, QUICK_VOXELS = 2**19, 2**23
"""On the working grid, and on the scan's own. Nobody waits for the network to predict more."""
REMEMBERED_VOXELS = 2**24


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The starting model, or the project's network at one moment."""

    predictor: Predictor
    class_ids: tuple[int, ...]
    steps: Mapping[str, int] = field(default_factory=dict)
    """How many of each case's edits it has learned from."""
    identity: str = field(default_factory=lambda: uuid.uuid4().hex)

    def predict(
        self, scan: Scan, settings: ProjectSettings, box: Box = (), probabilities: bool = False
    ) -> Prediction:
        """Of a volume, only the slab around the box goes through the network."""
        model = self.predictor.model
        seen = with_model_channels(scan, model.preprocessing)
        slab = _slab(seen, box, model.preprocessing) if box else ()
        part = cropped(seen, slab)
        found = predict_scan(
            [self.predictor], part, keep_probabilities=probabilities, part_of=seen if slab else None
        )
        inner = (
            tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(box, slab, strict=False)) or box
        )
        found = within(found, inner, cropped(scan, box))
        mask = found.segmentation.reclassed(settings.classes, settings.indices(self.class_ids))
        return replace(found, segmentation=mask)


class Predictions:
    """The last few that were shown, each with the version of the model that made it."""

    def __init__(self) -> None:
        self._held: dict[str, tuple[int, Prediction]] = {}
        self._lock = threading.Lock()

    def get(self, key: object) -> tuple[int | None, Prediction | None]:
        return self._held.get(repr(key), (None, None))

    def put(self, key: object, version: int, prediction: Prediction | None) -> None:
        with self._lock:
            held = {other: each for other, each in self._held.items() if other != repr(key)}
            while (
                len(held) > 1
                and sum(each.segmentation.grid.array.size for _, each in held.values()) > REMEMBERED_VOXELS
            ):
                del held[next(iter(held))]
            self._held = held | ({repr(key): (version, prediction)} if prediction else {})


def within(prediction: Prediction, box: Box, grid: Scan) -> Prediction:
    def part(array: np.ndarray) -> np.ndarray:
        return array[box].copy() if box else array

    chances = None if prediction.probabilities is None else part(prediction.probabilities)
    return replace(prediction, segmentation=prediction.segmentation.mapped(part, grid), probabilities=chances)


def cropped(scan: Scan, box: Box) -> Scan:
    if not box:
        return scan
    affine = scan.affine
    if affine is not None:
        shift = np.eye(4)
        shift[:3, 3] = [span.start for span in whole(box, scan.shape)]
        affine = affine @ shift
    return replace(scan, array=scan.array[box], affine=affine, slice_positions=None)


def is_by_frame(model: Predictor, scan: Scan) -> bool:
    """Whether the scan is a cine or the like, in which each object lies in one frame."""
    return goes_frame_by_frame(scan, model.model) and scan.has_nominal_spacing


def slice_box(shape: tuple[int, ...], axis: int, index: int) -> Box:
    return tuple(slice(index, index + 1) if at == axis else slice(0, size) for at, size in enumerate(shape))


def depth_axis(scan: Scan, recipe: Preprocessing) -> int:
    """The axis of a volume across the slices that the network works on."""
    return next(at for at in range(3) if _working_axis(scan, at, recipe) == 0) if recipe.volume else 2


def _working_axis(scan: Scan, axis: int, recipe: Preprocessing) -> int:
    """Which of depth, height and width an axis of the scan's grid becomes."""
    return orient(np.empty(1 + (np.arange(3) == axis)), scan, recipe).shape.index(2)


def is_quick(scan: Scan, recipe: Preprocessing) -> bool:
    """Whether all of a volume is predicted in a moment, so that its slices can agree exactly."""
    return math.prod(working_shape(scan, recipe)) <= WHOLE_VOXELS and math.prod(scan.shape) <= QUICK_VOXELS


def _slab(scan: Scan, box: Box, recipe: Preprocessing) -> Box:
    """Empty where the whole scan is needed."""
    if not scan.is_volume or not (recipe.volume or scan.is_stack):
        return ()
    if not recipe.volume:
        return (slice(0, scan.shape[0]), slice(0, scan.shape[1]), box[2])
    working, own = working_shape(scan, recipe), oriented_shape(scan, recipe)
    if is_quick(scan, recipe):
        return ()
    slab = []
    for axis, (span, length) in enumerate(zip(box, scan.shape, strict=True)):
        at = _working_axis(scan, axis, recipe)
        context = recipe.neighbours if at == 0 and recipe.dims == 2 else CONTEXT
        # A fixed working size would stretch a narrow slab.
        margin = length if at and recipe.size else math.ceil(context * own[at] / working[at])
        slab.append(slice(max(span.start - margin, 0), min(span.stop + margin, length)))
    return tuple(slab)
