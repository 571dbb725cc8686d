"""A scan in, labels on its own grid out."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from nestseg.errors import InputError
from nestseg.inference.doubt import doubt_of, expected_sizes
from nestseg.inference.engine import Engine
from nestseg.inference.familiarity import differences
from nestseg.inference.frames import frames, goes_frame_by_frame, numbered_throughout, stack
from nestseg.inference.postprocessing import classify, remove_small_components
from nestseg.inference.sliding_window import logit_planes
from nestseg.model.description import ModelDescription
from nestseg.model.inputs import check_kind
from nestseg.model.preprocessing import orient_back, oriented_shape, working_image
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
    differences: tuple[str, ...] = ()
    """In words, each way in which the scan is unlike the training data."""


@dataclass(frozen=True)
class Predictor:
    model: ModelDescription
    engine: Engine
    source: Path | None = None

    def __call__(self, images: np.ndarray) -> np.ndarray:
        """The engine's logits. NaN would lose every comparison, and so pass for an empty mask."""
        logits = self.engine(images)
        if not np.isfinite(logits).all():
            raise InputError(
                self.source or "The model",
                "gives values that are not numbers, so its weights are damaged or overflow in 16 bits",
                "Copy it again, train again, or try --precision float32",
            )
        return logits


def predict_scan(
    predictors: Sequence[Predictor],
    scan: Scan,
    *,
    flips: bool = False,
    keep_probabilities: bool = False,
    part_of: Scan | None = None,
) -> Prediction:
    """Several predictors make an ensemble: their logits are averaged, under the first one's finish.

    A crop that is `part_of` a scan is normalised as the whole is, and is neither judged nor postprocessed.
    """
    if goes_frame_by_frame(scan, predictors[0].model):
        each = partial(predict_scan, predictors, flips=flips, keep_probabilities=keep_probabilities)
        return _stacked([each(frame, part_of=part_of and frame) for frame in frames(scan)])
    streams, unlike = [], list[str]()
    for predictor in predictors:
        model = predictor.model
        check_kind(part_of or scan, model.preprocessing)
        image = working_image(scan, model.preprocessing, part_of)
        if not part_of:
            unlike += differences(scan, image, model.preprocessing, model.familiar)
        planes = logit_planes(image, predictor, model, flips=flips)
        streams.append(on_scan_grid(planes, image.shape[1], scan, model))
    mean = (np.mean(planes, 0) for planes in zip(*streams, strict=True)) if len(streams) > 1 else streams[0]
    model = predictors[0].model
    if part_of:
        every_component = model.finish.model_copy(update={"single_object": False, "smallest_share": 0.0})
        model = model.model_copy(update={"finish": every_component})
    return finish_prediction(mean, scan, model, keep_probabilities, unlike)


def _stacked(predictions: Sequence[Prediction]) -> Prediction:
    objects = [each.objects for each in predictions if each.objects is not None]
    chances = [each.probabilities for each in predictions if each.probabilities is not None]
    return Prediction(
        stack([each.labels for each in predictions]),
        stack(numbered_throughout(objects)) if objects else None,
        stack(chances) if chances else None,
        float(np.mean([each.doubt for each in predictions])),
        any(each.unfamiliar for each in predictions),
        max((each.differences for each in predictions), key=len),
    )


def on_scan_grid(
    planes: Iterable[np.ndarray], depth: int, scan: Scan, model: ModelDescription
) -> Iterator[np.ndarray]:
    """Working planes of logits, interpolated to the planes of the oriented scan."""
    shape = oriented_shape(scan, model.preprocessing)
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
    unlike: Sequence[str] = (),
) -> Prediction:
    shape = oriented_shape(scan, model.preprocessing)
    labels, certainty = np.empty(shape, np.uint8), np.empty(shape, np.uint8)
    cores = np.empty(shape, bool) if model.separates_objects else None
    kept = np.empty((*shape, len(model.classes) - 1), np.uint8) if keep_probabilities else None
    expected = np.zeros(len(model.classes) - 1)
    for index, plane in enumerate(planes):
        for rows in _bands(plane):
            logits = plane[:, rows]
            if cores is not None:
                cores[index, rows] = model.target.cores(logits)
            logits = model.target.class_logits(logits)
            labels[index, rows], certainty[index, rows], chances = classify(logits, model.finish)
            expected += expected_sizes(chances[1:])
            if kept is not None:
                kept[index, rows] = np.moveaxis(chances[1:] * 255, 0, -1).round()
    remove_small_components(labels, certainty, model.finish)
    doubt = doubt_of(labels, certainty, expected)

    def back(array: np.ndarray) -> np.ndarray:
        return orient_back(array, scan, model.preprocessing)

    objects = None if cores is None else back(separate_objects(cores, labels > 0))
    return Prediction(
        back(labels),
        objects,
        None if kept is None else back(kept),
        doubt,
        bool(unlike),
        tuple(dict.fromkeys(unlike)),
    )


def _bands(plane: np.ndarray) -> list[slice]:
    """Rows in bands small enough that a huge picture needs no huge temporaries."""
    rows = max(2**20 // plane[:, 0].size, 1)
    return [slice(first, first + rows) for first in range(0, plane.shape[1], rows)]
