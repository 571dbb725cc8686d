"""A trained model, ready to predict."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path

import numpy as np

from nestseg.errors import InputError
from nestseg.formats import read_channels
from nestseg.inference.loading import open_predictor
from nestseg.inference.predictor import Prediction, Predictor, predict_scan
from nestseg.model.description import ModelDescription, Preprocessing
from nestseg.model.inputs import with_model_channels
from nestseg.scans import Scan
from nestseg.scans.choices import calibrate, choose_channels
from nestseg.slides.segmenting import for_picture

Source = str | PathLike[str]


@dataclass(frozen=True)
class Model:
    predictors: Sequence[Predictor]

    @property
    def description(self) -> ModelDescription:
        return self.predictors[0].model

    @property
    def sources(self) -> tuple[Path, ...]:
        """The run folders and files that it was loaded from."""
        return tuple(predictor.source for predictor in self.predictors if predictor.source)

    def predict(
        self,
        image: Source | Sequence[Source] | Scan | np.ndarray,
        *,
        flips: bool = False,
        channels: str | None = None,
        pixel_size: str | None = None,
    ) -> np.ndarray:
        """The mask, on the image's own grid and in the training masks' own values.

        Objects of a single class are numbered instead. `analyse` gives all that one array cannot hold.
        `image` is a file, a DICOM folder, one file for each channel, a `Scan`, or a picture as an array.
        `channels` chooses among its channels, in place of the choice that the model was trained with.
        `pixel_size`, such as "0.325um", states one that the image lacks.
        """
        found = self.analyse(image, flips=flips, channels=channels, pixel_size=pixel_size).segmentation
        return found.objects if found.objects is not None and len(found.classes) == 2 else found.values

    def analyse(
        self,
        image: Source | Sequence[Source] | Scan | np.ndarray,
        *,
        flips: bool = False,
        probabilities: bool = False,
        channels: str | None = None,
        pixel_size: str | None = None,
    ) -> Prediction:
        """The whole `segmentation`, and with it the model's doubt and, if asked, its probabilities."""
        recipe = self.description.preprocessing
        scan = _picture(image, recipe, channels) if isinstance(image, np.ndarray) else _read(image)
        scan = calibrate(scan, pixel_size) if pixel_size else scan
        choose = partial(self.chosen_channels, channels=channels)
        predictors = for_picture(scan, self.predictors, choose, flips)
        return predict_scan(predictors, choose(scan), flips=flips, keep_probabilities=probabilities)

    def chosen_channels(self, scan: Scan, channels: str | None = None) -> Scan:
        recipe = self.description.preprocessing
        return choose_channels(scan, channels) if channels else with_model_channels(scan, recipe)


def load(
    model: Source,
    *others: Source,
    level: int | None = None,
    device: str | None = None,
    precision: str | None = None,
) -> Model:
    """Open a run, a painting project, an exported file or a ready-made model. Several make an ensemble."""
    predictors = [open_predictor(Path(source), level, device, precision) for source in (model, *others)]
    for source, predictor in zip(others, predictors[1:], strict=True):
        if _kind(predictor.model) != _kind(predictors[0].model):
            raise InputError(
                source,
                f"differs from {Path(model)} in its classes, channels or slicing",
                "Make an ensemble of models that were trained on the same kind of data",
            )
    return Model(predictors)


def _kind(model: ModelDescription) -> object:
    recipe = model.preprocessing
    return [c.value for c in model.classes], model.target, recipe.volume, recipe.channels, recipe.axes


def _read(image: Source | Sequence[Source] | Scan) -> Scan:
    if isinstance(image, Scan):
        return image
    return read_channels([Path(file) for file in ([image] if isinstance(image, str | PathLike) else image)])


def _picture(array: np.ndarray, recipe: Preprocessing, channels: str | None) -> Scan:
    """A fourth channel is alpha, and more are a volume's slices, unless the model or the caller says not."""
    count = array.shape[2] if array.ndim == 3 else 1
    is_stated = not recipe.volume and bool(count == recipe.channels or channels or recipe.channel_choice)
    if not array.size or array.ndim not in (2, 3) or (count > 4 and not is_stated):
        raise InputError(
            f"An array of shape {array.shape}",
            "is no picture of (rows, columns) or (rows, columns, channels)",
            "Give a volume with its geometry, as nestseg.Scan(array, affine)",
        )
    if count == 1:
        return Scan(array.reshape(array.shape[:2]))
    return Scan(array if is_stated else array[..., :3])
