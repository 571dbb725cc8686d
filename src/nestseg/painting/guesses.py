"""The model's mask of a scan or of one slice, and how much painting there would teach it."""

import math
from dataclasses import replace

import numpy as np

from nestseg.inference.frames import goes_frame_by_frame
from nestseg.inference.predictor import Prediction, Predictor, predict_scan
from nestseg.model.description import Preprocessing
from nestseg.model.inputs import with_model_channels
from nestseg.model.preprocessing import orient, oriented_shape, working_shape
from nestseg.painting.run_lengths import Box
from nestseg.scans import Scan

CONTEXT = 16
"""The working voxels on each side of a slice that the network sees with it."""
WHOLE_VOXELS = 2**19
"""A volume of this working size is predicted whole, which is quick, so that its slices agree exactly."""
SPECK = 0.01
"""A share of the slice. Doubt about less than this counts for little."""


def guess(model: Predictor, scan: Scan, box: Box = (), probabilities: bool = False) -> Prediction:
    """Of a volume, only the slab around the box goes through the network."""
    scan = with_model_channels(scan, model.model.preprocessing)
    slab = _slab(scan, box, model.model.preprocessing) if box else ()
    if slab and scan.affine is not None:
        shift = np.eye(4)
        shift[:3, 3] = [span.start for span in slab]
        part = replace(scan, array=scan.array[slab], affine=scan.affine @ shift, slice_positions=None)
        whole = predict_scan([model], part, keep_probabilities=probabilities, part_of=scan)
        box = tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(box, slab, strict=True))
    else:
        whole = predict_scan([model], scan, keep_probabilities=probabilities)
    if not box:
        return whole
    arrays = {name: getattr(whole, name) for name in ("labels", "objects", "probabilities")}
    return replace(whole, **{name: array[box].copy() for name, array in arrays.items() if array is not None})


def is_by_frame(model: Predictor, scan: Scan) -> bool:
    """Whether the scan is a cine or the like, in which each object lies in one frame."""
    return goes_frame_by_frame(scan, model.model) and scan.has_nominal_spacing


def slice_box(shape: tuple[int, ...], axis: int, index: int) -> Box:
    return tuple(slice(index, index + 1) if at == axis else slice(0, size) for at, size in enumerate(shape))


def worth(prediction: Prediction, unpainted: np.ndarray) -> float:
    """The share of the mask that the model is unsure of. A scan unlike those it knows comes before all."""
    chances = np.asarray(prediction.probabilities)[unpainted] / np.float32(255)
    unsure = float(np.minimum(chances, 1 - chances).sum())
    size = unsure + np.count_nonzero(prediction.labels) + SPECK * unpainted.size
    return unsure / size + bool(prediction.differences)


def working_axis(scan: Scan, axis: int, recipe: Preprocessing) -> int:
    """Which of depth, height and width an axis of the scan's grid becomes."""
    return orient(np.empty(1 + (np.arange(3) == axis)), scan, recipe).shape.index(2)


def _slab(scan: Scan, box: Box, recipe: Preprocessing) -> Box:
    """Empty where the whole scan is needed."""
    if not scan.is_volume or not (recipe.volume or scan.is_stack):
        return ()
    if not recipe.volume:
        return (slice(0, scan.shape[0]), slice(0, scan.shape[1]), box[2])
    working, own = working_shape(scan, recipe), oriented_shape(scan, recipe)
    if math.prod(working) <= WHOLE_VOXELS:
        return ()
    slab = []
    for axis, (span, length) in enumerate(zip(box, scan.shape, strict=True)):
        at = working_axis(scan, axis, recipe)
        context = recipe.neighbours if at == 0 and recipe.dims == 2 else CONTEXT
        # A fixed working size would stretch a narrow slab.
        margin = length if at and recipe.size else math.ceil(context * own[at] / working[at])
        slab.append(slice(max(span.start - margin, 0), min(span.stop + margin, length)))
    return tuple(slab)
