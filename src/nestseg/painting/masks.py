"""A case's mask as it stands: what people have said, over what the model guesses."""

import threading
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from nestseg.inference.predictor import Prediction
from nestseg.labels import UNLABELLED
from nestseg.painting.objects import numbered
from nestseg.project_folder import Layers

REMEMBERED_VOXELS = 2**23


@dataclass(frozen=True)
class Mask:
    layers: Layers
    guess: Prediction | None
    """Without one, what is unpainted is background."""

    @cached_property
    def labels(self) -> np.ndarray:
        labels = self.layers.labels(predicted=True)
        np.copyto(labels, self.guess.labels if self.guess else np.uint8(0), where=labels == UNLABELLED)
        return labels

    @property
    def separates_objects(self) -> bool:
        return "objects" in self.layers.runs or (self.guess is not None and self.guess.objects is not None)

    @cached_property
    def objects(self) -> np.ndarray:
        objects = np.zeros(self.labels.shape, np.int32)
        parts = self.guess.objects if self.guess else None, self.layers.objects(self.labels)
        for box in ndimage.find_objects((self.labels > 0).view(np.uint8)):
            objects[box] = numbered(
                self.labels[box], *(None if part is None else part[box] for part in parts)
            )
        return objects


class Guesses:
    """The last few that were shown, each with the version of the model that made it."""

    def __init__(self) -> None:
        self._held: dict[str, tuple[int, Prediction]] = {}
        self._lock = threading.Lock()

    def get(self, *key: object) -> tuple[int, Prediction] | tuple[None, None]:
        return self._held.get(repr(key), (None, None))

    def put(self, version: int, guess: Prediction, *key: object) -> None:
        with self._lock:
            held = {other: each for other, each in self._held.items() if other != repr(key)}
            while held and sum(each.labels.size for _, each in held.values()) > REMEMBERED_VOXELS:
                del held[next(iter(held))]
            self._held = held | {repr(key): (version, guess)}
