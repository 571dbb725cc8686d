"""A trained model, ready to predict."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from nestseg.errors import InputError
from nestseg.inference.loading import open_predictor
from nestseg.inference.predictor import Prediction, Predictor, predict_scan
from nestseg.model.description import ModelDescription
from nestseg.model.inputs import with_model_channels
from nestseg.scans import Scan, read_channels
from nestseg.scans.choices import choose_channels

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
    ) -> np.ndarray:
        """The mask, on the image's own grid and in the training masks' own values.

        `image` is a file, a DICOM folder, one file for each channel, a `Scan`, or a picture as an array.
        `channels` chooses among its channels, in place of the choice that the model was trained with.
        """
        prediction = self.analyse(image, flips=flips, channels=channels)
        if prediction.objects is not None:
            return prediction.objects
        values = np.array([mask_class.value for mask_class in self.description.classes])
        smallest = np.result_type(np.min_scalar_type(values.min()), np.min_scalar_type(values.max()))
        return values.astype(smallest)[prediction.labels]

    def analyse(
        self,
        image: Source | Sequence[Source] | Scan | np.ndarray,
        *,
        flips: bool = False,
        probabilities: bool = False,
        channels: str | None = None,
    ) -> Prediction:
        """Class indices, and with them the model's doubt and, if asked, its probabilities."""
        scan = _as_scan(image)
        scan = (
            choose_channels(scan, channels)
            if channels
            else with_model_channels(scan, self.description.preprocessing)
        )
        return predict_scan(self.predictors, scan, flips=flips, keep_probabilities=probabilities)


def load(
    model: Source,
    *others: Source,
    level: int | None = None,
    device: str | None = None,
    precision: str | None = None,
) -> Model:
    """Open a run folder, an exported file or a ready-made model. With `others`, they make an ensemble."""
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
    return [c.value for c in model.classes], model.outputs, recipe.volume, recipe.channels, recipe.axes


def _as_scan(image: Source | Sequence[Source] | Scan | np.ndarray) -> Scan:
    if isinstance(image, Scan):
        return image
    if isinstance(image, str | PathLike):
        return read_channels([Path(image)])
    if not isinstance(image, np.ndarray):
        return read_channels([Path(channel) for channel in image])
    if not image.size or not (image.ndim == 2 or (image.ndim == 3 and image.shape[2] <= 4)):
        raise InputError(
            f"An array of shape {image.shape}",
            "is no picture of (rows, columns) or (rows, columns, channels)",
            "Give a volume with its geometry, as nestseg.Scan(array, affine)",
        )
    return Scan(
        np.squeeze(image, 2) if image.shape[2:] == (1,) else image[..., :3] if image.ndim == 3 else image
    )
