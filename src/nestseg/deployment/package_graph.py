"""A network inside an ONNX graph that also does what BioImage.IO's descriptions cannot state.

It takes (batch, channels, [z,] y, x) as a file stores them, and gives probabilities on that grid.
"""

import itertools
import math
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

from nestseg.deployment.graph_builder import END, Builder
from nestseg.deployment.object_graph import separated
from nestseg.deployment.tracing import OPSET
from nestseg.inference.engine import INPUT, OUTPUT
from nestseg.inference.sliding_window import BLANK_LOGIT, BLANK_MARGIN
from nestseg.model.description import ModelDescription
from nestseg.model.preprocessing import OUTLIER_DEVIATIONS, WINDOW_SPAN

HALO = {2: 32, 3: 8}
"""In the network's own pixels."""
FLAT = 1e-6


class Geometry:
    """Lists run over the working axes: (depth,) height and width."""

    def __init__(self, network: onnx.ModelProto, model: ModelDescription) -> None:
        recipe = model.preprocessing
        count = 3 if recipe.volume else 2
        in_slices = count - recipe.dims
        self.axes = list(range(2, 2 + count))
        self.multiple = [1] * in_slices + list(model.tiling.multiple)
        self.factors = np.array([1.0, recipe.scale, recipe.scale][-count:])
        if recipe.spacing:
            self.factors *= np.divide(
                recipe.pixel_size or (1 if recipe.counts_voxels else recipe.spacing), recipe.spacing
            )
        self.is_fixed = any(size.dim_value for size in network.graph.input[0].type.tensor_type.shape.dim[2:])
        """The network takes only tiles of one size."""
        seen = [max(recipe.neighbours, 1)] * in_slices + [HALO[recipe.dims]] * recipe.dims
        self.steps = [max(round(step), 1) for step in self.multiple / self.factors]
        self.halo = [
            0 if recipe.size or self.is_fixed else math.ceil(pixels / multiple) * step
            for pixels, multiple, step in zip(seen, self.multiple, self.steps, strict=True)
        ]
        self.stored, self.reversed = list(range(count)), []
        """The place of each among the stored (z,) y and x, and the axes that are stored backwards."""
        if recipe.volume:
            codes = recipe.stored_as[::-1]
            self.stored = [
                next(at for at in range(3) if codes[at] in ("RL", "AP", "SI")[axis]) for axis in recipe.axes
            ]
            self.reversed = [2 + at for at in range(3) if codes[at] in "LPI"]


def package_graph(network: onnx.ModelProto, model: ModelDescription, outputs: list[str]) -> onnx.ModelProto:
    """A program mirrors a whole image to make its halo. That is taken off, as training saw no such thing."""
    if next(each.version for each in network.opset_import if not each.domain) < OPSET:
        network = onnx.version_converter.convert_version(network, OPSET)
    op, geometry = Builder(), Geometry(network, model)
    axes, halo, order = geometry.axes, geometry.halo, [0, 1, *(2 + at for at in geometry.stored)]
    given = op.Transpose(op.flipped("image", geometry.reversed), perm=order)
    inner = op.Slice(given, halo, op.Sub(op.grid(given), halo), axes)
    is_whole = op.ReduceMin(
        op.integers(op.Equal(op.mirrored(inner, axes, halo, op.grid(given)), given)), keepdims=0
    )
    is_whole = is_whole if any(halo) else op.Identity(int(not geometry.is_fixed))
    margin = op.Mul(halo, is_whole)
    image = op.Slice(given, margin, op.Sub(op.grid(given), margin), axes)
    is_resized = model.preprocessing.size or (geometry.factors != 1).any()
    working = op.resized(image, _working_grid(op, image, model, geometry)) if is_resized else image
    logits = _logits(op, _normalised(op, image, working, is_whole, model, axes), network, model, geometry)
    logits = op.resized(logits, op.grid(image)) if is_resized else logits
    for name, result in zip(outputs, _activated(op, logits, model, len(axes)), strict=True):
        result = op.Transpose(op.padded(result, margin, margin, "edge"), perm=np.argsort(order).tolist())
        op.Identity(op.flipped(result, geometry.reversed), to_name=name)
    ends = [
        helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", None, *"zyx"[-len(axes) :]])
        for name in ("image", *outputs)
    ]
    graph = helper.make_graph(op.nodes, "nestseg", ends[:1], ends[1:], network.graph.initializer)
    return helper.make_model(
        graph, ir_version=network.ir_version, opset_imports=network.opset_import, functions=network.functions
    )


def _working_grid(op: Builder, image: str, model: ModelDescription, geometry: Geometry) -> str:
    grid, size = op.Mul(op.floats(op.grid(image)), geometry.factors), model.preprocessing.size
    if size:
        plane = op.Slice(grid, [-2], [END])
        plane = (
            np.array(size, float) if size[1] else op.Mul(plane, op.Div(float(size[0]), op.ReduceMax(plane)))
        )
        grid = op.Concat(op.Slice(grid, [0], [-2]), plane, axis=0)
    grid = op.Max(op.integers(op.Round(grid)), 1)
    is_tile = geometry.is_fixed and not size
    return op.Min(grid, [END, *model.tiling.size][-len(geometry.axes) :]) if is_tile else grid


def _normalised(
    op: Builder, before: str, x: str, is_whole: str, model: ModelDescription, axes: list[int]
) -> str:
    """The description has normalised the image `before` it was resized, unless its windows differ."""
    recipe, channels = model.preprocessing, []
    if len(windows := set(recipe.windows)) == 1 and None not in windows:
        return x
    over = [1, *axes] if recipe.channels == 3 and not recipe.volume else axes

    def variance(image: str) -> str:
        return op.ReduceMean(op.Pow(op.Sub(image, op.ReduceMean(image, over)), 2.0), over)

    standard = op.Div(op.Sub(x, op.ReduceMean(x, over)), op.Sqrt(op.Max(left := variance(x), FLAT)))
    if len(windows) == 1:
        # Shrinking averages noise away, and about as much in one tile as in all the image.
        in_tile = op.Div(x, op.Sqrt(op.Clip(op.Sub(1.0, op.Sub(variance(before), left)), 0.25, 1.0)))
        standard = op.Where(op.Greater(op.Mul(left, op.floats(is_whole)), FLAT), standard, in_tile)
        return op.Clip(standard, -OUTLIER_DEVIATIONS, OUTLIER_DEVIATIONS)
    for index, window in enumerate(recipe.windows):
        channel = op.Gather(x if window else standard, [index], axis=1)
        if window:
            share = op.Div(op.Sub(channel, window.low), window.high - window.low)
            channel = op.Mul(op.Sub(op.Clip(share, 0.0, 1.0), 0.5), WINDOW_SPAN)
        channels.append(op.Clip(channel, -OUTLIER_DEVIATIONS, OUTLIER_DEVIATIONS))
    return op.Concat(*channels, axis=1)


def _logits(
    op: Builder, x: str, network: onnx.ModelProto, model: ModelDescription, geometry: Geometry
) -> str:
    """As `sliding_window.logit_planes` gives them for one tile."""
    axes, recipe = geometry.axes, model.preprocessing
    if model.tiling.skips_blank:
        whole, (starts, stops) = op.grid(x), _content_box(op, x, axes)
        x = op.Slice(x, starts, stops, axes)
    grid = op.grid(x)
    x = op.mirrored(x, axes, [0] * len(axes), op.Add(grid, op.Mod(op.Neg(grid), geometry.multiple)))
    if in_slices := recipe.dims < len(axes):
        depth, plane = op.Gather(grid, 0), op.Shape(x, start=3)
        near = op.Add(
            op.Unsqueeze(op.Range(0, depth, 1), [1]), np.arange(-recipe.neighbours, recipe.neighbours + 1)
        )
        x = op.Transpose(op.Gather(x, op.Clip(near, 0, op.Sub(depth, 1)), axis=2), perm=[0, 2, 1, 3, 4, 5])
        x = op.Reshape(x, op.Concat([-1, recipe.network_channels], plane, axis=0))
    mirrors = [2 + axis for axis in model.tiling.mirror_axes if model.tiling.averages_flips]
    flips = [
        list(each) for count in range(len(mirrors) + 1) for each in itertools.combinations(mirrors, count)
    ]
    op.Concat(*(op.flipped(x, each) for each in flips), axis=0, to_name=INPUT)
    op.nodes += network.graph.node
    parts = op.Reshape(OUTPUT, op.Concat([len(flips), -1], op.Shape(OUTPUT, start=1), axis=0))
    logits = op.Mean(*(op.flipped(op.Gather(parts, at), each) for at, each in enumerate(flips)))
    if in_slices:
        shape = op.Concat([-1], op.Unsqueeze(depth, [0]), op.Shape(logits, start=1), axis=0)
        logits = op.Transpose(op.Reshape(logits, shape), perm=[0, 2, 1, 3, 4])
    logits = op.Slice(logits, [0] * len(axes), grid, axes)
    if not model.tiling.skips_blank:
        return logits
    blank = _per_channel(BLANK_LOGIT * np.eye(model.outputs)[0], len(axes))
    return op.Add(op.padded(op.Sub(logits, blank), starts, op.Sub(whole, stops)), blank)


def _content_box(op: Builder, x: str, axes: list[int]) -> tuple[str, str]:
    differs = op.floats(op.Not(op.Equal(x, op.Slice(x, [0] * len(axes), [1] * len(axes), axes))))
    filled = [op.ReduceMax(differs, [0, 1, *(set(axes) - {axis})], keepdims=0) for axis in axes]
    first, last = (
        op.Concat(*(op.ArgMax(each, select_last_index=end) for each in filled), axis=0) for end in (0, 1)
    )
    return op.Max(op.Sub(first, BLANK_MARGIN), 0), op.Min(op.Add(last, 1 + BLANK_MARGIN), op.grid(x))


def _activated(op: Builder, logits: str, model: ModelDescription, dims: int) -> list[str]:
    """Each class's probability, with its threshold folded in. Then any layers of objects."""
    target, count = model.target, len(model.classes)
    classes, rest = op.Slice(logits, [0], [count], [1]), op.Slice(logits, [count], [END], [1])
    if model.has_rims:
        background, cores = op.Slice(logits, [0], [1], [1]), op.Slice(logits, [1], [count], [1])
        classes = op.Concat(background, op.Add(cores, op.Softplus(op.Sub(rest, cores))), axis=1)
        rest = op.Sub(op.ReduceMax(cores, [1]), op.Max(background, op.ReduceMax(rest, [1])))
    classes = op.Add(classes, _per_channel(model.finish.offsets or [0], dims))
    if not (model.overlapping or target.finds_objects):
        return [op.Softmax(op.Div(classes, model.finish.temperature), axis=1)]
    chances, objects = dict[int, str](), []
    for at, layer in enumerate(target.layers):
        own = op.Gather(classes, layer, axis=1)
        if target.finds_objects:
            centres = op.Sigmoid(op.Gather(rest, [at], axis=1))
            numbers, shares = separated(op, op.Softmax(own, axis=1), centres, len(layer), model, dims)
            objects.append(numbers)
        else:  # against its best rival, so that over 0.5 is where a class wins
            rivals = (np.delete(layer, place) for place in range(1, len(layer)))
            best = (op.ReduceMax(op.Gather(classes, each, axis=1), [1]) for each in rivals)
            leads = op.Sub(op.Slice(own, [1], [END], [1]), op.Concat(*best, axis=1))
            shares = op.Sigmoid(op.Div(leads, model.finish.temperature))
        chances |= {index: op.Gather(shares, [place], axis=1) for place, index in enumerate(layer[1:])}
    found = [chances[index] for index in range(1, count)]
    probabilities = op.Concat(op.Sub(1.0, op.Max(*found)), *found, axis=1)
    return [probabilities, op.Concat(*objects, axis=1)] if objects else [probabilities]


def _per_channel(values: Any, dims: int) -> np.ndarray:
    return np.reshape(np.array(values, float), (-1, *[1] * dims))
