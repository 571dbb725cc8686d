"""From logits on a scan's grid to its segmentation, with probabilities and uncertainty."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from nestseg.inference.postprocessing import certainty_of, probabilities, remove_small_components
from nestseg.inference.uncertainty import doubt_of, expected_dice, expected_sizes, may_exceed_haze
from nestseg.labels import Segmentation
from nestseg.model.description import ModelDescription
from nestseg.model.preprocessing import orient_back, oriented_shape, plain_grid
from nestseg.scans import Scan


@dataclass(frozen=True)
class Prediction:
    """Every array lies on the scan's own grid."""

    segmentation: Segmentation
    """It has one layer for each of the target's."""
    probabilities: np.ndarray | None = None
    """Where asked for: 0…255, with a last axis over the foreground classes."""
    doubt: float = 0.0
    """One minus the Dice that the model's own probabilities lead it to expect."""
    differences: tuple[str, ...] = ()
    """In words, each way in which the scan is unlike the training data."""
    is_by_frame: bool = False
    """The scan is a cine or the like, and each object lies in one frame."""

    @property
    def labels(self) -> np.ndarray:
        """Class indices, with 0 for the background. Where classes overlap, the smaller lies on top."""
        return self.segmentation.labels

    @property
    def objects(self) -> np.ndarray | None:
        """One number for each object, from a model that separates them."""
        return self.segmentation.objects

    @property
    def unfamiliar(self) -> bool:
        return bool(self.differences)


def finish_prediction(
    planes: Iterable[np.ndarray],
    scan: Scan,
    model: ModelDescription,
    keep_probabilities: bool = False,
    unlike: Sequence[str] = (),
) -> Prediction:
    target, finish, shape = model.target, model.finish, oriented_shape(scan, model.preprocessing)
    layers = target.layers
    places, certainty = (np.zeros((len(layers), *shape), np.uint8) for _ in range(2))
    centres = np.empty((len(layers) * target.finds_objects, *shape), np.uint8)
    kept = np.empty((*shape, len(model.classes) - 1), np.uint8) if keep_probabilities else None
    expected = [np.zeros(len(layer) - 1) for layer in layers]
    offsets = [[finish.offsets[index] for index in layer if finish.offsets] for layer in layers]
    for index, plane in enumerate(planes):
        for rows in _bands(plane):
            centres[:, index, rows] = target.centres(plane[:, rows])
            for at, logits in enumerate(target.class_logits(plane[:, rows])):
                found = places[at, index, rows] = target.winners(logits, offsets[at])
                # Most voxels are plainly background, and add nothing to doubt or to a component's certainty.
                live = np.flatnonzero((found > 0) | may_exceed_haze(logits, finish.temperature))
                chances = probabilities(logits.reshape(len(logits), -1).take(live, 1), finish.temperature)
                certainty[at, index, rows].put(live, certainty_of(found.take(live), chances))
                expected[at] += expected_sizes(chances[1:])
                if kept is not None:
                    chances = (probabilities(logits, finish.temperature)[1:] * 255).round()
                    kept[index, rows][..., np.subtract(layers[at][1:], 1)] = np.moveaxis(chances, 0, -1)
    for own, certain in zip(places, certainty, strict=True):
        remove_small_components(own, certain, finish)
    doubt = doubt_of(*map(expected_dice, places, certainty, expected))

    def back(array: np.ndarray) -> np.ndarray:
        return orient_back(array, scan, model.preprocessing)

    decoded = target.decode(Segmentation(plain_grid(shape), model.classes, tuple(places)), centres, finish)
    kept = None if kept is None else back(kept)
    return Prediction(decoded.mapped(back, scan), kept, doubt, tuple(dict.fromkeys(unlike)))


def _bands(plane: np.ndarray) -> list[slice]:
    """Rows in bands small enough that a huge picture needs no huge temporaries."""
    rows = max(2**20 // plane[:, 0].size, 1)
    return [slice(first, first + rows) for first in range(0, plane.shape[1], rows)]
