"""A scan in, labels on its own grid out."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from nestseg.errors import InputError
from nestseg.inference.doubt import doubt_of, expected_sizes, may_exceed_haze
from nestseg.inference.engine import Engine
from nestseg.inference.familiarity import differences
from nestseg.inference.frames import brightness, clearest_frame, frames, goes_frame_by_frame, stack
from nestseg.inference.objects import (
    are_sections,
    joined_sections,
    numbered_throughout,
    renumbered,
    separate_objects,
    separate_slices,
    specks,
)
from nestseg.inference.postprocessing import (
    argmax_labels,
    certainty_of,
    probabilities,
    remove_small_components,
)
from nestseg.inference.scale import at_found_scale
from nestseg.inference.sliding_window import logit_planes
from nestseg.model.description import Finish, ModelDescription
from nestseg.model.inputs import check_kind
from nestseg.model.preprocessing import orient_back, oriented_shape, working_image
from nestseg.model.resampling import resample_depth, resize_plane
from nestseg.scans import Scan

logger = logging.getLogger(__name__)

LARGE_SIDE, DOUBTFUL, CLEARER = 500, 0.12, 0.75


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
    is_by_frame: bool = False
    """The scan is a cine or the like, and each object lies in one frame."""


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

    def at_scale(self, scale: float) -> "Predictor":
        """One that works at this scale, and looks for no other."""
        recipe = self.model.preprocessing.model_copy(update={"scale": scale, "object_size": None})
        return replace(self, model=self.model.model_copy(update={"preprocessing": recipe}))

    def found_scale(self, picture: Scan, flips: bool = False) -> tuple[float, np.ndarray, np.ndarray]:
        """The scale that suits a picture's objects, with the working image and the logits at that scale."""

        def run(scale: float) -> tuple[np.ndarray, np.ndarray]:
            image = working_image(picture, self.at_scale(scale).model.preprocessing)
            return image, next(logit_planes(image, self, self.model, flips=flips))

        return at_found_scale(run, self.model)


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
    model = predictors[0].model
    if goes_frame_by_frame(scan, model):
        return _frame_by_frame(predictors, scan, flips, keep_probabilities, is_crop=bool(part_of))
    streams, unlike = [], list[str]()
    for predictor in predictors:
        recipe = predictor.model.preprocessing
        check_kind(part_of or scan, recipe)
        if recipe.object_size and not part_of:
            _, image, logits = predictor.found_scale(scan, flips)
            planes = iter([logits])
        else:
            image = working_image(scan, recipe, part_of)
            planes = logit_planes(image, predictor, predictor.model, flips=flips)
        if not part_of:
            unlike += differences(scan, image, recipe, predictor.model.familiar)
        streams.append(on_scan_grid(planes, image.shape[1], scan, predictor.model))
    mean = (np.mean(planes, 0) for planes in zip(*streams, strict=True)) if len(streams) > 1 else streams[0]
    if part_of:
        finish = Finish(offsets=model.finish.offsets, temperature=model.finish.temperature)
        model = model.model_copy(update={"finish": finish})
    prediction = finish_prediction(mean, scan, model, keep_probabilities, unlike)
    if not (part_of or unlike) and _is_clearer_when_shrunk(predictors[0], scan, prediction):
        return replace(
            prediction, unfamiliar=True, differences=("it seems larger in scale than in training",)
        )
    return prediction


def _is_clearer_when_shrunk(predictor: Predictor, scan: Scan, prediction: Prediction) -> bool:
    """For format version 1, which stored no sizes, only the network can tell that a picture is too large."""
    recipe, familiar = predictor.model.preprocessing, predictor.model.familiar
    if not familiar or familiar.traits or recipe.volume or recipe.size:
        return False
    if prediction.doubt < DOUBTFUL or min(scan.shape) * recipe.scale < LARGE_SIDE:
        return False
    shrunk = predict_scan([predictor.at_scale(recipe.scale / 3)], scan, part_of=scan)
    return shrunk.doubt < CLEARER * prediction.doubt and bool(shrunk.labels.any())


def _frame_by_frame(
    predictors: Sequence[Predictor], scan: Scan, flips: bool, keep_probabilities: bool, is_crop: bool
) -> Prediction:
    predict = partial(predict_scan, flips=flips, keep_probabilities=keep_probabilities)
    model = predictors[0].model
    is_by_frame = scan.has_nominal_spacing  # a step between the frames makes them slices
    is_joined = model.separates_objects and not is_by_frame
    if is_joined:
        # On its own, a slice above the cells would be stretched until its haze looked like objects.
        clearest = clearest_frame(scan)
        judged = [predict(predictors, clearest)]
        predictors = [
            each.at_scale(each.found_scale(clearest)[0]) if each.model.preprocessing.object_size else each
            for each in predictors
        ]
        parts = [predict(predictors, frame, part_of=clearest) for frame in frames(scan)]
    else:
        judged = parts = [
            predict(predictors, each, part_of=each if is_crop else None) for each in frames(scan)
        ]
    labels, objects = np.stack([part.labels for part in parts]), None
    if sections := [part.objects for part in parts if part.objects is not None]:
        if not is_joined and are_sections(sections):
            logger.info(
                "%s states no step between slices, but shows objects in depth, so each is counted once.",
                scan.source or "The stack",
            )
            is_joined, is_by_frame = True, False
        objects = joined_sections(sections, brightness(scan)) if is_joined else numbered_throughout(sections)
        objects = stack(_without_specks(objects, labels, model.finish) if is_joined else objects)
    chances = [part.probabilities for part in parts if part.probabilities is not None]
    unlike = max((each.differences for each in judged), key=len)
    doubt = float(np.mean([each.doubt for each in judged]))
    kept = stack(chances) if chances else None
    return Prediction(stack(labels), objects, kept, doubt, bool(unlike), unlike, is_by_frame)


def _without_specks(objects: np.ndarray, labels: np.ndarray, finish: Finish) -> np.ndarray:
    """They are cleared from `labels` too."""
    if not finish.speck_share or not (is_speck := specks(objects, finish.speck_share)).any():
        return objects
    labels[is_speck] = objects[is_speck] = 0
    return renumbered(objects)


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
    labels, certainty = np.empty(shape, np.uint8), np.zeros(shape, np.uint8)
    cores = np.empty(shape, bool) if model.separates_objects else None
    kept = np.empty((*shape, len(model.classes) - 1), np.uint8) if keep_probabilities else None
    expected = np.zeros(len(model.classes) - 1)
    for index, plane in enumerate(planes):
        for rows in _bands(plane):
            logits = plane[:, rows]
            if cores is not None:
                cores[index, rows] = model.target.cores(logits)
            logits = model.target.class_logits(logits)
            found = labels[index, rows] = argmax_labels(logits, model.finish.offsets)
            # Most voxels are plainly background, and add nothing to doubt or to a component's certainty.
            live = np.flatnonzero((found > 0) | may_exceed_haze(logits, model.finish.temperature))
            chances = probabilities(logits.reshape(len(logits), -1).take(live, 1), model.finish)
            certainty[index, rows].put(live, certainty_of(found.take(live), chances))
            expected += expected_sizes(chances[1:])
            if kept is not None:
                kept[index, rows] = np.moveaxis(probabilities(logits, model.finish)[1:] * 255, 0, -1).round()
    remove_small_components(labels, certainty, model.finish)
    doubt = doubt_of(labels, certainty, expected)

    def back(array: np.ndarray) -> np.ndarray:
        return orient_back(array, scan, model.preprocessing)

    objects = None
    if cores is not None:
        separate = separate_slices if model.preprocessing.dims == 2 else separate_objects
        objects = back(_without_specks(separate(cores, labels > 0), labels, model.finish))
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
