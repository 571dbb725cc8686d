"""What a label means to the network: the way from labels to its outputs, and back."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from nestseg.labels import UNLABELLED

RIM_WINDOW, THIN_RIM_WINDOW = 5, 3
THIN = 10
"""Objects that are fewer voxels than this along an axis, as in thick slices, would be all rim."""


@dataclass(frozen=True)
class Target:
    """One output for each class, the background first. `UNLABELLED` pixels belong to none, and do not count.

    Where touching objects are separated, those outputs are the objects' cores, and each class but the
    background has one more, after them, for the rims that lie close to another object.
    """

    classes: int
    separates_objects: bool = False

    @property
    def outputs(self) -> int:
        return 2 * self.classes - 1 if self.separates_objects else self.classes

    def encode(self, labels: np.ndarray, objects: np.ndarray | None = None) -> np.ndarray:
        """Each voxel's output, from its class and the number of its object."""
        if objects is None or not self.separates_objects:
            return labels
        objects = objects.astype(np.int32)
        reach = [_rim_window(objects, axis) for axis in range(objects.ndim)]
        highest = ndimage.maximum_filter(objects, reach)
        lowest = ndimage.minimum_filter(np.where(objects > 0, objects, np.iinfo(np.int32).max), reach)
        is_rim = (objects > 0) & (highest != lowest) & (labels > 0) & (labels != UNLABELLED)
        return np.where(is_rim, labels + (self.classes - 1), labels)

    def decode(self, encoded: np.ndarray) -> np.ndarray:
        """The classes that `encode` was given."""
        if not self.separates_objects:
            return encoded
        is_rim = (encoded >= self.classes) & (encoded != UNLABELLED)
        return np.where(is_rim, encoded - (self.classes - 1), encoded)

    def class_logits(self, logits: np.ndarray) -> np.ndarray:
        """One logit for each class, on the first axis: an object is its core and its rim together."""
        if not self.separates_objects:
            return logits
        return np.concatenate([logits[:1], np.logaddexp(logits[1 : self.classes], logits[self.classes :])])

    def cores(self, logits: np.ndarray) -> np.ndarray:
        core = logits[1 : self.classes].max(0)
        return (core > logits[0]) & (core >= logits[self.classes :].max(0))


def _rim_window(objects: np.ndarray, axis: int) -> int:
    if objects.shape[axis] == 1:
        return 1
    if objects.ndim < 3 or 1 in objects.shape:
        return RIM_WINDOW
    lengths = [box[axis].stop - box[axis].start for box in ndimage.find_objects(objects) if box]
    return THIN_RIM_WINDOW if lengths and np.median(lengths) < THIN else RIM_WINDOW
