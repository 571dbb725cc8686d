"""Running another program's BioImage.IO package as bioimageio.core does, but only ever as ONNX."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
from bioimageio.core import Sample, Tensor
from bioimageio.core.proc_ops import UpdateStats
from bioimageio.core.proc_setup import setup_pre_and_postprocessing
from scipy import ndimage

from nestseg.errors import InputError
from nestseg.inference import package_description as meaning
from nestseg.inference.onnx_engine import OnnxRuntimeEngine
from nestseg.inference.packages import WHOLE, Package
from nestseg.inference.predictor import Predictor
from nestseg.labels import MaskClass
from nestseg.model.preprocessing import channels_first, orient, orient_back, working_shape
from nestseg.model.resampling import resample
from nestseg.scans import Scan

LEAST_CHANCE = 1e-6


class Blocks(NamedTuple):
    """How one axis is cut."""

    size: int
    """With both margins."""
    margin: int
    starts: list[int]


class Pipeline:
    """From an image to the package's output. Both are (channels, [z,] y, x)."""

    def __init__(self, package: Package, described: Any) -> None:
        self.path, self.input = package.path, described.inputs[0]
        self.axes = meaning.space_axes(self.input)
        self.output = next(o for o in described.outputs if meaning.space_axes(o).keys() == self.axes.keys())
        self.session = _session(package, described.weights.onnx)
        self.place = described.outputs.index(self.output)
        self.described = described.model_copy(update={"outputs": [self.output]})

    def __call__(self, image: np.ndarray, whole: np.ndarray | None = None) -> np.ndarray:
        """A crop is normalised by the statistics of the `whole`."""
        cuts = [self.blocks(name, length) for name, length in zip(self.axes, image.shape[1:], strict=True)]
        # New steps each time, or statistics of the data set would carry over from scan to scan.
        steps = setup_pre_and_postprocessing(self.described, [])
        padded = self._padded(image, [(cut.margin, cut.margin) for cut in cuts])
        if whole is None:  # bioimageio.core counts the margins only where it does not cut
            whole = image if any(len(cut.starts) > 1 for cut in cuts) else padded
        typical = self._sample(self.input, whole, {})
        sample = self._sample(self.input, padded, typical.stat)
        for step in steps.pre:
            step(typical if isinstance(step, UpdateStats) else sample)
        padded = self._array(self.input, sample.members[self.input.id].data.to_numpy())
        padded = self._padded(
            padded, [(0, max(c.size - n, 0)) for c, n in zip(cuts, padded.shape[1:], strict=True)]
        )
        inner = [cut.size - 2 * cut.margin for cut in cuts]
        found = np.zeros(
            (len(meaning.channel_names(self.output)), *np.maximum(image.shape[1:], inner)), np.float32
        )
        margins, sizes = [cut.margin for cut in cuts], [cut.size for cut in cuts]
        for corner in itertools.product(*(cut.starts for cut in cuts)):
            found[_box(corner, inner)] = self._run(padded[_box(corner, sizes)])[_box(margins, inner)]
        sample = self._sample(self.output, found[:, *map(slice, image.shape[1:])], sample.stat)
        for step in steps.post:
            step(sample)
        return self._array(self.output, sample.members[self.output.id].data.to_numpy())

    def blocks(self, name: str, length: int) -> Blocks:
        axis, (ratio, lost) = self.axes[name], self._shrinkage(name)
        margin = math.ceil((getattr(meaning.space_axes(self.output)[name], "halo", 0) + lost) * ratio)
        size, wanted = axis.size, min(length, meaning.MOST_TILE[len(self.axes)]) + 2 * margin
        if hasattr(size, "axis_id"):  # it is as long as another axis, so both are cut at their least
            size = size.get_size(axis, self.axes[size.axis_id])
        elif any(getattr(other.size, "axis_id", None) == name for other in self.axes.values()):
            size = getattr(size, "min", size)
        elif not isinstance(size, int):
            size = size.get_size(max(size.get_n(wanted), 0))
        inner = size - 2 * margin
        return Blocks(size, margin, [max(min(at, length - inner), 0) for at in range(0, length, inner)])

    def _shrinkage(self, name: str) -> tuple[float, int]:
        """The input's pixels in one of the output's, and how many of those it lacks on each side."""
        given, found = self.axes[name], meaning.space_axes(self.output)[name]
        ratio = found.scale / given.scale
        offset = found.size - round(given.size / ratio) if isinstance(found.size, int) else found.size.offset
        return ratio, -offset // 2

    def _run(self, block: np.ndarray) -> np.ndarray:
        feed = {self.session.get_inputs()[0].name: np.ascontiguousarray(self._tensor(self.input, block))}
        found = self._array(self.output, self.session.run(None, feed)[self.place]).astype(
            np.float32, copy=False
        )
        found = np.pad(found, [(0, 0), *([self._shrinkage(name)[1]] * 2 for name in self.axes)])
        if found.shape[1:] == block.shape[1:]:
            return found
        zoom, order = (
            (1, *np.divide(block.shape[1:], found.shape[1:])),
            int(not meaning.label_values(self.output)),
        )
        return ndimage.zoom(found, zoom, order=order, mode="nearest", grid_mode=True)

    def _padded(self, image: np.ndarray, widths: list[tuple[int, int]]) -> np.ndarray:
        manner: Any = self.input.pad.model_dump() if self.input.pad else {"mode": "symmetric"}
        constant = {"constant_values": manner["value"]} if "value" in manner else {}
        return np.pad(image, [(0, 0), *widths], manner["mode"], **constant)

    def _order(self, tensor: Any) -> list[int]:
        """The tensor's channel axis, if it has one, and then its axes of space."""
        ids = [axis.id for axis in tensor.axes]
        return [at for at, axis in enumerate(tensor.axes) if axis.type == "channel"] + [
            *map(ids.index, self.axes)
        ]

    def _tensor(self, tensor: Any, array: np.ndarray) -> np.ndarray:
        order = self._order(tensor)
        array = array.reshape(*array.shape[-len(order) :], *[1] * (len(tensor.axes) - len(order)))
        return np.moveaxis(array, range(len(order)), order)

    def _array(self, tensor: Any, values: np.ndarray) -> np.ndarray:
        order = self._order(tensor)
        values = np.moveaxis(values, order, range(len(order)))
        return values.reshape(
            len(meaning.channel_names(tensor)), *values.shape[: len(order)][-len(self.axes) :]
        )

    def _sample(self, tensor: Any, array: np.ndarray, statistics: Any) -> Sample:
        member = Tensor(self._tensor(tensor, array), dims=[axis.id for axis in tensor.axes])
        return Sample(members={tensor.id: member}, stat=statistics, id=None)


@dataclass(frozen=True, kw_only=True)
class PackagePredictor(Predictor):
    """Its engine takes a whole image, with the values and the axes that its file has."""

    engine: Pipeline
    is_probability: bool
    background: int | None
    channels: list[int]
    """The output's channel for each class but the background."""

    def logits(
        self, scan: Scan, flips: bool = False, part_of: Scan | None = None
    ) -> tuple[np.ndarray, Iterator[np.ndarray]]:
        image = self._image(scan)
        found = self.engine(
            self._as_stored(image, scan), self._as_stored(self._image(part_of), part_of) if part_of else None
        )
        if not np.isfinite(found).all():
            raise InputError(
                self.engine.path, "gives values that are not numbers", "Check it with `bioimageio test`"
            )
        found = orient(
            found.T if scan.is_volume else np.moveaxis(found, 0, -1), scan, self.model.preprocessing
        )
        return image, (self._as_logits(np.moveaxis(plane, -1, 0).astype(np.float32)) for plane in found)

    def _image(self, scan: Scan) -> np.ndarray:
        recipe, kind = self.model.preprocessing, np.dtype(self.engine.input.dtype)
        planes = channels_first(orient(scan.array, scan, recipe), recipe)
        image = np.stack([resample(each, working_shape(scan, recipe), np.nan_to_num) for each in planes])
        if kind.kind in "iu" and not np.iinfo(kind).min <= image.min() <= image.max() <= np.iinfo(kind).max:
            cause = f"has values from {image.min():g} to {image.max():g}, but the model takes {kind}"
            raise InputError(
                scan.source or "The image", cause, "Rescale it as the model's documentation says"
            )
        return np.broadcast_to(image, (recipe.channels, *image.shape[1:]))

    def _as_stored(self, image: np.ndarray, scan: Scan) -> np.ndarray:
        return (
            orient_back(np.moveaxis(image, 0, -1), scan, self.model.preprocessing).T
            if scan.is_volume
            else image[:, 0]
        )

    def _as_logits(self, plane: np.ndarray) -> np.ndarray:
        if meaning.label_values(self.engine.output):
            is_own = np.array([plane[0] == each.value for each in self.model.classes], np.float32)
            return -math.log(LEAST_CHANCE) * is_own
        if self.is_probability:
            plane = plane.clip(LEAST_CHANCE, 1 - LEAST_CHANCE)
            plane = np.log(plane / (1 - plane) if self.background is None else plane)
        background = np.zeros_like(plane[0]) if self.background is None else plane[self.background]
        return np.stack([background, *plane[self.channels]])


def open_package(package: Package) -> PackagePredictor:
    described = meaning.read_description(package)
    try:
        pipeline = Pipeline(package, described)
        cuts = [pipeline.blocks(name, 32) for name in pipeline.axes]
        shape = (len(meaning.channel_names(pipeline.input)), *(cut.size - 2 * cut.margin for cut in cuts))
        probe = pipeline(np.random.default_rng(0).integers(100, size=shape).astype(np.float32))
    except InputError:
        raise
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        cause = f"is damaged, or does not run as it is described ({str(error).strip().splitlines()[0]})"
        raise InputError(package.path, cause, f"{WHOLE}, and check it with `bioimageio test`") from error
    is_probability, background = meaning.output_meaning(package, pipeline.output, probe)
    names = meaning.channel_names(pipeline.output)
    channels = [
        at for at, name in enumerate(names) if at != background and not meaning.BACKGROUND.fullmatch(name)
    ]
    named = [
        MaskClass(value=0),
        *(MaskClass(value=value, name=names[at]) for value, at in enumerate(channels, 1)),
    ]
    labels = meaning.label_values(pipeline.output)
    model = meaning.model_description(
        package, pipeline.input, labels or named, not labels and background is None
    )
    return PackagePredictor(
        model, engine=pipeline, is_probability=is_probability, background=background, channels=channels
    )


def _session(package: Package, weights: Any) -> Any:
    """From a folder of its own, which ONNX Runtime lets no external data leave."""
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        for file in filter(None, (weights.external_data, weights)):
            content = package.read(str(file.source), file.sha256)
            (graph := Path(folder, Path(str(file.source)).name)).write_bytes(content)
        return OnnxRuntimeEngine(graph).session


def _box(corner: Any, sizes: list[int]) -> tuple[slice, ...]:
    return slice(None), *(slice(start, start + size) for start, size in zip(corner, sizes, strict=True))
