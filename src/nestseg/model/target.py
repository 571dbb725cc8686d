"""What a segmentation means to the network: the way from labels to its outputs, and back.

Output 0 scores the background, and output k class k. Classes that exclude one another share a layer, which
has a softmax of its own with the background. Without overlaps there is one layer.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Protocol

import numpy as np

from nestseg.labels import UNLABELLED, Segmentation

if TYPE_CHECKING:
    from torch import Tensor

LEAST_OVERLAP, LEAST_OBJECT_OVERLAP = 0.01, 0.2
"""Of the smaller class. Less is a slip where two outlines meet; the outlines of objects meet all round."""


class Batch(NamedTuple):
    """Each is (samples, channels, *patch), and has no channel where it does not apply."""

    images: "Tensor"
    shares: "Tensor"
    """Layer after layer, each output's share of every pixel. An unlabelled pixel has no share in any."""
    pseudo_labels: "Tensor"
    """Likewise, as a model has predicted them."""
    undrawn: "Tensor"
    """Likewise, but one boolean for all of a sample: nobody outlined this class in its case."""
    affinities: "Tensor"
    """How alike an unlabelled pixel is to each of its neighbours."""
    centres: "Tensor"
    """For each layer of objects, its centre map…"""
    centre_weights: "Tensor"
    """…and how much that counts at every pixel."""

    @classmethod
    def of(cls, images: "Tensor", shares: "Tensor") -> "Batch":
        """Where every pixel is labelled, and there are no objects."""
        return cls(images, shares, *[images[:, :0]] * (len(cls._fields) - 2))


LayerLoss = Callable[["Tensor", Batch], "Tensor"]
"""Of one layer's logits, and of a batch that holds only that layer."""


class Postprocessing(Protocol):
    """What decoding needs of a model's stored choices."""

    @property
    def core_threshold(self) -> float: ...
    @property
    def speck_share(self) -> float: ...
    @property
    def edge_cores(self) -> bool: ...
    @property
    def usual_size(self) -> float | None: ...


@dataclass(frozen=True)
class Target:
    """Semantic segmentation. Its subclasses find objects."""

    classes: int
    overlapping: tuple[tuple[int, ...], ...] = ()
    """Where classes overlap, those of each layer, the lowest first."""
    finds_objects: ClassVar[bool] = False
    score_name: ClassVar[str] = "Dice"

    @cached_property
    def layers(self) -> tuple[tuple[int, ...], ...]:
        """The class indices of each layer, with the background's."""
        return tuple((0, *layer) for layer in self.overlapping or [range(1, self.classes)])

    @property
    def softmaxes(self) -> tuple[tuple[int, ...], ...]:
        """The outputs that compete in each layer."""
        return self.layers

    @property
    def output_names(self) -> list[str]:
        return [f"class {index}" for index in range(self.classes)]

    @property
    def outputs(self) -> int:
        return len(self.output_names)

    @property
    def method(self) -> str:
        """Sentences for a methods paragraph."""
        return "Classes that overlap were learned whole, each with its own softmax." * bool(self.overlapping)

    def encode(self, labels: Segmentation, outlined: np.ndarray | None = None) -> np.ndarray:
        """uint8 maps: for each layer, the place of each voxel's output in its softmax, or `UNLABELLED`.

        Where objects are not `outlined`, they are mere strokes, which show a class but no shape.
        """
        encoded = np.zeros((len(self.layers), *labels.shape), np.uint8)
        for places, table in zip(encoded, self._places(), strict=True):
            for layer in labels.layers:
                own = table[labels.classes_in(layer)]
                np.copyto(places, own, where=own > 0)
        if labels.unlabelled is not None:
            np.copyto(encoded, UNLABELLED, where=labels.unlabelled)
        return encoded

    def places_in(self, encoded: np.ndarray) -> np.ndarray:
        """For each layer, the place in it of each voxel's class, as `encode` was given them."""
        return encoded[: len(self.layers)]

    def objects_in(self, labels: Segmentation) -> Iterator[np.ndarray]:
        """For each layer, the numbers of its objects."""
        labels = labels.numbered()
        for table in self._places():
            objects = np.zeros_like(labels.layers[-1])
            for layer in labels.layers:
                np.copyto(objects, layer, where=table[labels.classes_in(layer)] > 0)
            yield objects

    def loss(self, logits: "Tensor", batch: Batch, layer_loss: LayerLoss) -> "Tensor":
        if not self.overlapping:
            return layer_loss(logits[:, : len(self.softmaxes[0])], batch)
        import torch

        terms, first = [], 0
        for outputs in self.softmaxes:
            own, first = slice(first, first + len(outputs)), first + len(outputs)
            part = batch._replace(
                shares=batch.shares[:, own],
                pseudo_labels=batch.pseudo_labels[:, own],
                undrawn=batch.undrawn[:, own],
            )
            # A list of indices would be copied to the device, which a recorded step cannot do.
            terms.append(layer_loss(torch.stack([logits[:, output] for output in outputs], 1), part))
        return torch.stack(terms).mean()

    def class_logits(self, logits: np.ndarray) -> list[np.ndarray]:
        """From the outputs on the first axis to those of each layer's classes."""
        if not self.overlapping:
            return [logits[: self.classes]]
        return [logits[list(layer)] for layer in self.layers]

    def winners(self, logits: np.ndarray, offsets: Sequence[float] = ()) -> np.ndarray:
        """The place of each voxel's class in a layer. A running maximum is faster than numpy's arg-max."""
        offsets = offsets or (0.0,) * len(logits)
        best = np.add(logits[0], offsets[0], dtype=np.float32)
        places = np.zeros(best.shape, np.uint8)
        for index in range(1, len(logits)):
            score = np.add(logits[index], offsets[index], dtype=np.float32)
            np.putmask(places, score > best, index)
            np.maximum(best, score, out=best)
        return places

    def centres(self, logits: np.ndarray) -> np.ndarray:
        """uint8: for each layer of objects, how near each voxel is to the centre of one."""
        return np.empty((0, *logits.shape[1:]), np.uint8)

    def decode(self, places: Segmentation, centres: np.ndarray, rules: Postprocessing) -> Segmentation:
        """`places` has a layer of `winners` for each layer."""
        if not self.overlapping:
            return places
        pairs = zip(self.layers, places.layers, strict=True)
        return replace(places, layers=tuple(np.array(layer, np.uint8)[each] for layer, each in pairs))

    def _places(self) -> Iterator[np.ndarray]:
        """For each layer, a table from a class to its place there."""
        for layer in self.layers:
            table = np.zeros(self.classes, np.uint8)
            table[list(layer)] = range(len(layer))
            yield table


def overlapping_layers(
    sizes: Sequence[int], overlaps: Mapping[tuple[int, int], int], are_objects: bool
) -> tuple[tuple[int, ...], ...]:
    """As few layers as keep each class whole, the smaller on top. There are none if nothing overlaps."""
    least = LEAST_OBJECT_OVERLAP if are_objects else LEAST_OVERLAP
    heights: dict[int, int] = {}
    for index in sorted(range(1, len(sizes)), key=lambda index: -sizes[index]):
        shared = {other: overlaps.get((min(index, other), max(index, other)), 0) for other in heights}
        below = [heights[other] for other in heights if shared[other] > least * sizes[index]]
        heights[index] = max(below, default=-1) + 1
    layers = [
        [i for i in sorted(heights) if heights[i] == height] for height in range(len(set(heights.values())))
    ]
    return tuple(map(tuple, layers)) if len(layers) > 1 else ()
