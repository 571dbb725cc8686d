"""A scan in, labels on its own grid out."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from nestseg.errors import InputError
from nestseg.inference.engine import Engine
from nestseg.inference.frames import Predict, goes_frame_by_frame, predict_frames, predict_stack
from nestseg.inference.out_of_distribution import differences
from nestseg.inference.prediction import Prediction, finish_prediction
from nestseg.inference.scale import at_found_scale
from nestseg.inference.sliding_window import logit_planes
from nestseg.labels.tracking import tracked
from nestseg.model.description import ModelDescription
from nestseg.model.inputs import check_kind
from nestseg.model.preprocessing import oriented_shape, working_image
from nestseg.model.resampling import resample_depth, resize_plane
from nestseg.scans import Scan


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

    def logits(
        self, scan: Scan, flips: bool = False, part_of: Scan | None = None
    ) -> tuple[np.ndarray, Iterator[np.ndarray]]:
        """The working image, and the logits of each of its planes."""
        if self.model.preprocessing.object_size and not part_of:
            _, image, logits = self.found_scale(scan, flips)
            return image, iter([logits])
        image = working_image(scan, self.model.preprocessing, part_of)
        return image, logit_planes(image, self, self.model, flips=flips)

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
    drops_specks: bool = False,
) -> Prediction:
    """Several predictors make an ensemble: their logits are averaged, under the first one's finish.

    A crop that is `part_of` a scan is normalised as the whole is, and is neither judged nor postprocessed,
    but that a large one, which has enough objects to show their usual size, `drops_specks`.
    """
    model = predictors[0].model
    if scan.has_time or goes_frame_by_frame(scan, model):
        return _frame_by_frame(predictors, scan, flips, keep_probabilities, is_crop=bool(part_of))
    streams, unlike = [], list[str]()
    for predictor in predictors:
        recipe = predictor.model.preprocessing
        check_kind(part_of or scan, recipe)
        image, planes = predictor.logits(scan, flips, part_of)
        if not part_of:
            unlike += differences(scan, image, recipe, predictor.model.familiar)
        streams.append(on_scan_grid(planes, image.shape[1], scan, predictor.model))
    mean = (np.mean(planes, 0) for planes in zip(*streams, strict=True)) if len(streams) > 1 else streams[0]
    if part_of:
        specks = model.finish.speck_share * drops_specks
        finish = model.finish.model_copy(
            update={"single_object": False, "smallest_share": 0, "speck_share": specks}
        )
        model = model.model_copy(update={"finish": finish})
    return finish_prediction(mean, scan, model, keep_probabilities, unlike)


def _frame_by_frame(
    predictors: Sequence[Predictor], scan: Scan, flips: bool, keep_probabilities: bool, is_crop: bool
) -> Prediction:
    model, whole = (
        predictors[0].model,
        partial(predict_scan, flips=flips, keep_probabilities=keep_probabilities),
    )

    def predict(frame: Scan) -> Prediction:
        return whole(predictors, frame, part_of=frame if is_crop else None)

    def like(picture: Scan) -> Predict:
        fixed = [
            each.at_scale(each.found_scale(picture)[0]) if each.model.preprocessing.object_size else each
            for each in predictors
        ]
        return partial(whole, fixed, part_of=picture)

    if not scan.has_time:
        return predict_stack(scan, model, predict, like)
    recipe = model.preprocessing
    if scan.axes == "XYT" and recipe.volume and (recipe.dims == 2 or recipe.counts_voxels):
        # Up to format version 3, a model that learned from films took each for a volume.
        found = predict(replace(scan, time_axis=None))
        unlike = found.differences + ("its frames were taken for slices",) * (recipe.dims == 3)
        found = replace(found, differences=unlike, is_by_frame=True)
    else:
        found = predict_frames(scan, predict)
    film = replace(found.segmentation, grid=scan)
    return replace(found, segmentation=tracked(film) if film.has_objects and not is_crop else film)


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
