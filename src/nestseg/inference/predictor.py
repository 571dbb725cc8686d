"""A scan in, labels on its own grid out."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from nestseg.inference.doubt import DoubtMeter, is_unfamiliar
from nestseg.inference.engine import Engine
from nestseg.inference.frames import frames, goes_frame_by_frame, numbered_throughout, stack
from nestseg.inference.postprocessing import choose_labels, probabilities, remove_strays
from nestseg.inference.sliding_window import logit_planes
from nestseg.model.description import ModelDescription
from nestseg.model.preprocessing import check_kind, orient, orient_back, working_image
from nestseg.model.resampling import resample_depth, resize_plane
from nestseg.model.target import separate_objects
from nestseg.scans import Scan


@dataclass(frozen=True)
class Prediction:
    """Every array lies on the scan's own grid."""

    labels: np.ndarray
    """Class indices, with 0 for the background."""
    objects: np.ndarray | None
    """One number for each object, from a model that separates them."""
    probabilities: np.ndarray | None
    """Where asked for: 0…255, with a last axis over the foreground classes."""
    doubt: float
    """One minus the Dice that the model's own probabilities lead it to expect."""
    unfamiliar: bool
    """Whether the scan's statistics lie outside those of the training cases."""


@dataclass(frozen=True)
class Predictor:
    model: ModelDescription
    engine: Engine


def predict_scan(
    predictors: Sequence[Predictor], scan: Scan, *, flips: bool = False, keep_probabilities: bool = False
) -> Prediction:
    """Several predictors make an ensemble: their logits are averaged, under the first one's finish."""
    if goes_frame_by_frame(scan, predictors[0].model):
        each = partial(predict_scan, predictors, flips=flips, keep_probabilities=keep_probabilities)
        return _stacked([each(frame) for frame in frames(scan)])
    streams, unfamiliar = [], False
    for predictor in predictors:
        model = predictor.model
        check_kind(scan, model.preprocessing)
        image = working_image(scan, model.preprocessing)
        unfamiliar |= is_unfamiliar(image, model.familiar)
        planes = logit_planes(image, predictor.engine, model, flips=flips)
        streams.append(on_scan_grid(planes, image.shape[1], scan, model))
    mean = (np.mean(planes, 0) for planes in zip(*streams, strict=True)) if len(streams) > 1 else streams[0]
    return finish_prediction(mean, scan, predictors[0].model, keep_probabilities, unfamiliar)


def _stacked(predictions: Sequence[Prediction]) -> Prediction:
    objects = [each.objects for each in predictions if each.objects is not None]
    chances = [each.probabilities for each in predictions if each.probabilities is not None]
    return Prediction(
        stack([each.labels for each in predictions]),
        stack(numbered_throughout(objects)) if objects else None,
        stack(chances) if chances else None,
        float(np.mean([each.doubt for each in predictions])),
        any(each.unfamiliar for each in predictions),
    )


def on_scan_grid(
    planes: Iterable[np.ndarray], depth: int, scan: Scan, model: ModelDescription
) -> Iterator[np.ndarray]:
    """Working planes of logits, interpolated to the planes of the oriented scan."""
    shape = orient(scan.array, scan, model.preprocessing).shape[:3]
    for plane in resample_depth(planes, depth, shape[0]):
        if plane.shape[1:] == shape[1:]:
            yield plane.astype(np.float32, copy=False)
        else:
            yield np.stack([resize_plane(output, shape[1:]) for output in plane])


def finish_prediction(
    planes: Iterable[np.ndarray],
    scan: Scan,
    model: ModelDescription,
    keep_probabilities: bool = False,
    unfamiliar: bool = False,
) -> Prediction:
    shape = orient(scan.array, scan, model.preprocessing).shape[:3]
    labels = np.empty(shape, np.uint8)
    cores = np.empty(shape, bool) if model.separates_objects else None
    kept = np.empty((*shape, len(model.classes) - 1), np.uint8) if keep_probabilities else None
    meter = DoubtMeter(len(model.classes))
    for index, plane in enumerate(planes):
        for rows in _bands(plane):
            logits = plane[:, rows]
            if cores is not None:
                cores[index, rows] = model.target.cores(logits)
            logits = model.target.class_logits(logits)
            labels[index, rows] = choose_labels(logits, model.finish.offsets)
            chances = probabilities(logits, model.finish)[1:]
            meter.add(chances, labels[index, rows])
            if kept is not None:
                kept[index, rows] = np.moveaxis(chances * 255, 0, -1).round()
    remove_strays(labels, model.finish)

    def back(array: np.ndarray) -> np.ndarray:
        return orient_back(array, scan, model.preprocessing)

    objects = None if cores is None else back(separate_objects(cores, labels > 0))
    return Prediction(back(labels), objects, None if kept is None else back(kept), meter.doubt, unfamiliar)


def _bands(plane: np.ndarray) -> list[slice]:
    """Rows in bands small enough that a huge picture needs no huge temporaries."""
    rows = max(2**18 // plane.shape[2], 1)
    return [slice(first, first + rows) for first in range(0, plane.shape[1], rows)]
