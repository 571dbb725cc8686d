"""A scan in, labels on its own grid out."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from nestseg.errors import InputError
from nestseg.inference.engine import Engine
from nestseg.inference.familiarity import differences
from nestseg.inference.frames import brightness, clearest_frame, frames, goes_frame_by_frame, stack
from nestseg.inference.prediction import Prediction, finish_prediction
from nestseg.inference.scale import at_found_scale
from nestseg.inference.sliding_window import logit_planes
from nestseg.labels import Segmentation
from nestseg.labels.numbering import renumbered, specks
from nestseg.labels.sections import are_sections, joined_sections, numbered_throughout
from nestseg.model.description import ModelDescription
from nestseg.model.inputs import check_kind
from nestseg.model.object_targets import with_objects
from nestseg.model.preprocessing import oriented_shape, working_image
from nestseg.model.resampling import resample_depth, resize_plane
from nestseg.scans import Scan

logger = logging.getLogger(__name__)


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
        finish = model.finish.model_copy(
            update={"single_object": False, "smallest_share": 0, "speck_share": 0}
        )
        model = model.model_copy(update={"finish": finish})
    return finish_prediction(mean, scan, model, keep_probabilities, unlike)


def _frame_by_frame(
    predictors: Sequence[Predictor], scan: Scan, flips: bool, keep_probabilities: bool, is_crop: bool
) -> Prediction:
    predict = partial(predict_scan, flips=flips, keep_probabilities=keep_probabilities)
    model = predictors[0].model
    is_by_frame = scan.has_nominal_spacing  # a step between the frames makes them slices
    is_joined = model.target.finds_objects and not is_by_frame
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
    found = [part.segmentation for part in parts]
    layers = range(len(found[0].layers))
    labels = [np.stack([each.classes_in(each.layers[at]) for each in found]) for at in layers]
    segmentation = Segmentation(scan, model.classes, tuple(map(stack, labels)))
    if model.target.finds_objects:
        sections = [[each.layers[at].astype(np.int32) for each in found] for at in layers]
        if not is_joined and are_sections(sections[0]):
            logger.info(
                "%s states no step between slices, but shows objects in depth, so each is counted once.",
                scan.source or "The stack",
            )
            is_joined, is_by_frame = True, False
        objects = [
            _without_specks(joined_sections(each, brightness(scan)), model)
            if is_joined
            else numbered_throughout(each)
            for each in sections
        ]
        segmentation = with_objects(segmentation, [stack(renumbered(each)) for each in objects])
    chances = [part.probabilities for part in parts if part.probabilities is not None]
    unlike = max((each.differences for each in judged), key=len)
    doubt = float(np.mean([each.doubt for each in judged]))
    return Prediction(segmentation, stack(chances) if chances else None, doubt, unlike, is_by_frame)


def _without_specks(objects: np.ndarray, model: ModelDescription) -> np.ndarray:
    return objects * ~specks(objects, model.finish.speck_share)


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
