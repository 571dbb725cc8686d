"""Instance segmentation: targets that tell touching objects apart. Each grows objects from their cores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from scipy import ndimage

from nestseg.labels import UNLABELLED, Segmentation
from nestseg.labels.components import components
from nestseg.labels.numbering import grown, renumbered, sizes_of, specks, usual_size, without_small
from nestseg.labels.sections import separate_slices
from nestseg.model.target import Batch, LayerLoss, Postprocessing, Target

if TYPE_CHECKING:
    from torch import Tensor

PEAK = UNLABELLED - 1
"""What an encoded centre map holds at an object's centre."""
JOINED_CORE, MOST_FLATTENINGS = 0.6, 2
CENTRE_WEIGHT, BACKGROUND_SHARE = 6.0, 0.1
CORELESS_SHARE = 1.0
"""A piece without a core is debris, or a cell's torn-off arm, unless it has this much of the usual size."""
EDGE_LEVELS = (0.5, 0.25, 0.12)
"""An object that the picture's edge cuts has its centre outside, and shows only as a low rise of its own."""
CRUMB = 0.05
RIM_WINDOW, THIN_RIM_WINDOW = 5, 3
THIN = 10
"""Objects that are fewer voxels than this along an axis, as in thick slices, would be all rim."""


@dataclass(frozen=True)
class CentreTarget(Target):
    """After the classes, each layer has an output for its centre map: 1 at an object's centre, 0 at its edge.

    Unlike flows, that is one number, so it is warped, mirrored and blended across tiles like any logit.
    """

    dims: int = 2
    """Of the network. A 2-D one finds an object's centre in each slice."""
    finds_objects: ClassVar[bool] = True
    score_name: ClassVar[str] = "object F1"

    @property
    def output_names(self) -> list[str]:
        return [*super().output_names, *(f"centres {at}" for at in range(len(self.layers)))]

    @property
    def method(self) -> str:
        objects = (
            "Beside the classes, the network predicted each pixel's nearness to the centre of its object. "
            "Objects were separated by a watershed on that map, and took the class of most of their pixels."
        )
        return f"{super().method} {objects}".lstrip()

    def encode(self, labels: Segmentation, outlined: np.ndarray | None = None) -> np.ndarray:
        """The layers' centre maps follow, as 0…`PEAK` or `UNLABELLED`."""
        places, spacing = super().encode(labels), np.array(labels.grid.spacing)
        centres = np.empty_like(places)
        for own, place, objects in zip(centres, places, self.objects_in(labels), strict=True):
            for part in range(len(objects)) if self.dims == 2 else [slice(None)]:
                own[part] = (PEAK * centre_map(objects[part], spacing[-self.dims :])).round()
            own[(place == UNLABELLED) | (False if outlined is None else (place > 0) & ~outlined)] = UNLABELLED
        return np.concatenate([places, centres])

    def loss(self, logits: "Tensor", batch: Batch, layer_loss: LayerLoss) -> "Tensor":
        import torch

        def whole_too(logits: "Tensor", part: Batch) -> "Tensor":
            """Which pixels are an object's matters as much as which class it has."""
            if logits.shape[1] == 2 or part.undrawn.numel():
                return layer_loss(logits, part)
            merged = torch.cat([logits[:, :1], logits[:, 1:].logsumexp(1, keepdim=True)], 1)
            shares = torch.cat([part.shares[:, :1], 1 - part.shares[:, :1]], 1)
            return layer_loss(logits, part) + layer_loss(merged, part._replace(shares=shares))

        fit = torch.nn.functional.binary_cross_entropy_with_logits(
            logits[:, self.classes :], batch.centres, reduction="none"
        )
        inside = batch.centre_weights * (batch.centres > 0)
        weighed = (fit * (inside + BACKGROUND_SHARE * batch.centre_weights)).sum()
        total = inside.sum() + BACKGROUND_SHARE**2 * batch.centre_weights.sum() + 1
        return super().loss(logits, batch, whole_too) + CENTRE_WEIGHT * weighed / total

    def winners(self, logits: np.ndarray, offsets: Sequence[float] = ()) -> np.ndarray:
        """Doubt between the classes is no reason to take a pixel for background."""
        if len(logits) == 2:
            return super().winners(logits, offsets)
        scores = logits + np.array(offsets or 0, np.float32).reshape(-1, *[1] * (logits.ndim - 1))
        is_inside = np.exp((scores[1:] - scores[0]).clip(max=1)).sum(0) > 1
        return (super().winners(scores[1:]) + 1) * is_inside

    def centres(self, logits: np.ndarray) -> np.ndarray:
        return (127.5 + 127.5 * np.tanh(logits[self.classes :] / 2, dtype=np.float32)).astype(np.uint8)

    def decode(self, places: Segmentation, centres: np.ndarray, rules: Postprocessing) -> Segmentation:
        classes = super().decode(places, centres, rules)
        objects = [self.separate(*pair, rules) for pair in zip(classes.layers, centres, strict=True)]
        return with_objects(classes, objects)

    def separate(self, places: np.ndarray, centres: np.ndarray, rules: Postprocessing) -> np.ndarray:
        """The numbered objects of one layer, (depth, height, width)."""

        def separated(centres: np.ndarray, inside: np.ndarray) -> np.ndarray:
            return self._grown_cores(centres, inside, rules)

        objects = (
            separate_slices(separated, centres, places > 0)
            if self.dims == 2
            else separated(centres, places > 0)
        )
        if (
            rules.speck_share
            and (is_speck := specks(objects, rules.speck_share, usual=rules.usual_size)).any()
        ):
            objects = renumbered(objects * ~is_speck)
        return objects

    def _grown_cores(self, centres: np.ndarray, inside: np.ndarray, rules: Postprocessing) -> np.ndarray:
        level = 255 * rules.core_threshold
        # A crumb of a core would split its object.
        cores = without_small(
            ndimage.label((centres > level) & inside)[0], rules.speck_share, rules.usual_size
        )
        for share in EDGE_LEVELS if rules.edge_cores else ():
            _add_edge_cores(cores, (centres > share * level) & inside)
        sizes = sizes_of(objects := grown(cores, inside, heights=centres))
        if seeded := int(cores.max()):
            sizes[seeded + 1 :] *= sizes[seeded + 1 :] >= CORELESS_SHARE * usual_size(sizes[: seeded + 1])
        return (np.cumsum(sizes > 0, dtype=np.int32) * (sizes > 0))[objects]


@dataclass(frozen=True)
class RimTarget(CentreTarget):
    """Of stored models up to format version 3, the ready-made `nuclei` among them.

    The classes' outputs are the objects' cores. Each class has one more, for the rims near another object.
    """

    @property
    def softmaxes(self) -> tuple[tuple[int, ...], ...]:
        return (tuple(range(self.outputs)),)

    @property
    def output_names(self) -> list[str]:
        return [*Target(self.classes).output_names, *(f"rims {index}" for index in range(1, self.classes))]

    @property
    def method(self) -> str:
        return (
            "The network predicted the rims between touching objects, which were then grown from their cores."
        )

    def encode(self, labels: Segmentation, outlined: np.ndarray | None = None) -> np.ndarray:
        (places,), (objects,) = Target.encode(self, labels), self.objects_in(labels)
        objects = objects.astype(np.int32) * (True if outlined is None else outlined)
        reach = [_rim_window(objects, axis) for axis in range(objects.ndim)]
        highest = ndimage.maximum_filter(objects, reach)
        lowest = ndimage.minimum_filter(np.where(objects > 0, objects, np.iinfo(np.int32).max), reach)
        return np.where((objects > 0) & (highest != lowest), places + (self.classes - 1), places)[None]

    def places_in(self, encoded: np.ndarray) -> np.ndarray:
        is_rim = (encoded >= self.classes) & (encoded != UNLABELLED)
        return np.where(is_rim, encoded - (self.classes - 1), encoded)

    loss, winners = Target.loss, Target.winners

    def class_logits(self, logits: np.ndarray) -> list[np.ndarray]:
        cores, rims = logits[1 : self.classes], logits[self.classes :]
        either = np.maximum(cores, rims) + np.log(1 + np.exp(-abs(cores - rims)))  # np.logaddexp is slow
        return [np.concatenate([logits[:1], either])]

    def centres(self, logits: np.ndarray) -> np.ndarray:
        core = logits[1 : self.classes].max(0)
        return np.uint8(255) * ((core > logits[0]) & (core >= logits[self.classes :].max(0)))[None]

    def _grown_cores(self, centres: np.ndarray, inside: np.ndarray, rules: Postprocessing) -> np.ndarray:
        cores = without_small(ndimage.label((centres > 0) & inside)[0], CRUMB, rules.usual_size)
        return renumbered(grown(cores, inside))


def _add_edge_cores(cores: np.ndarray, raised: np.ndarray) -> None:
    """Each `raised` piece that reaches the edge of the plane, and holds no core, becomes one."""
    pieces, count = ndimage.label(raised)
    is_new = np.zeros(count + 1, bool)
    is_new[pieces[..., [0, -1]]] = is_new[pieces[..., [0, -1], :]] = True
    is_new[0] = is_new[pieces[cores > 0]] = False
    if is_new.any():
        cores += (is_new * (is_new.cumsum(dtype=np.int32) + cores.max()))[pieces]


def with_objects(classes: Segmentation, objects: list[np.ndarray]) -> Segmentation:
    """Each layer's objects, with the class of most of their pixels. Their numbers follow the layer below."""
    layers, table = [], np.zeros(1, np.uint8)
    for labels, numbers in zip(classes.layers, objects, strict=True):
        layer = Segmentation.from_labels(classes.grid, classes.classes, labels, numbers)
        assert layer.object_classes is not None
        first = min(int((layer.object_classes > 0).argmax()) or 1, len(table))
        (own,), shift = layer.layers, len(table) - first
        layers.append(np.add(own, shift, out=own, where=own > 0) if shift else own)
        table = np.concatenate([table, layer.object_classes[first:]])
    return replace(classes, layers=tuple(layers), object_classes=table)


def centre_map(objects: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """The depth within each object times the nearness to its centroid, with each object's greatest at 1.

    Depth alone has a peak in each lobe of a cell, and nearness alone knows nothing of its shape.
    """
    result, at = np.zeros(objects.shape, np.float32), np.nonzero(objects)
    if not len(numbers := objects[at].astype(np.intp)):
        return result

    def greatest(values: np.ndarray) -> np.ndarray:
        """In each voxel's object."""
        np.maximum.at(most := np.zeros(numbers.max() + 1), numbers, values)
        return most[numbers]

    interior = objects > 0
    for axis in range(objects.ndim):
        numbered, within = np.moveaxis(objects, axis, 0), np.moveaxis(interior, axis, 0)
        within[1:] &= (is_same := numbered[1:] == numbered[:-1])
        within[:-1] &= is_same
    steps = spacing / spacing.min()
    depth = ndimage.distance_transform_edt(interior, steps)[at] + 0.5
    weights = depth**2 / np.bincount(numbers, depth**2)[numbers]
    offsets = [
        (axis - np.bincount(numbers, axis * weights)[numbers]) * step
        for axis, step in zip(at, steps, strict=True)
    ]
    distance = np.linalg.norm(offsets, axis=0)
    values = depth * (1 - distance / (greatest(distance) + 1))
    values /= greatest(values)
    # Where a thin neck would leave an object two cores, its map is flattened until they join.
    for _ in range(MOST_FLATTENINGS):
        cores = np.zeros_like(objects)
        cores[at] = numbers * (values > JOINED_CORE)
        is_split = np.bincount(components(cores)[1], minlength=numbers.max() + 1)[numbers] > 1
        np.sqrt(values, out=values, where=is_split)
    result[at] = values
    return result


def _rim_window(objects: np.ndarray, axis: int) -> int:
    if objects.shape[axis] == 1:
        return 1
    if objects.ndim < 3 or 1 in objects.shape:
        return RIM_WINDOW
    lengths = [box[axis].stop - box[axis].start for box in ndimage.find_objects(objects) if box]
    return THIN_RIM_WINDOW if lengths and np.median(lengths) < THIN else RIM_WINDOW
