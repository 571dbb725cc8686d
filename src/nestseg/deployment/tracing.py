"""A network as an ONNX graph, and the proof that it computes the same."""

import ast
import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import onnx
import onnxscript.optimizer
import torch
from torch import nn

from nestseg.inference.engine import INPUT, OUTPUT, Engine
from nestseg.model.description import ModelDescription

OPSET = 18
AXES = ("depth", "height", "width")
TRACED_SIDE = 256
"""The tracer fixes any size that it sees as 1, so no level may shrink to that. It computes nothing."""
CHECKED_GRIDS: dict[int, list[tuple[int, ...]]] = {2: [(64, 96), (45, 70)], 3: [(16, 32, 24), (9, 21, 14)]}
TOLERANCE = 1e-3
"""As a share of the largest logit."""

Samples = Sequence[tuple[np.ndarray, np.ndarray]]
"""Images, with the logits that PyTorch gives for them."""


def trace(network: nn.Module, model: ModelDescription, fixed: bool = False) -> onnx.ModelProto:
    """With a free batch size and, unless it is `fixed` to the tile, a free grid. Batch norm is folded in."""
    dims, tiling = model.preprocessing.dims, model.tiling
    grid = tiling.size if fixed else _padded([max(side, TRACED_SIDE) for side in tiling.size], model)
    names = {0: "batch"} | ({} if fixed else dict(enumerate(AXES[-dims:], start=2)))
    example = torch.empty(2, model.preprocessing.network_channels, *grid)
    with quietly(), torch.no_grad():
        free = dict.fromkeys(names, torch.export.Dim.AUTO)
        captured = torch.export.export(network, (example,), dynamic_shapes=(free,))
        program = torch.onnx.export(
            captured, opset_version=OPSET, input_names=[INPUT], output_names=[OUTPUT], verbose=False
        )
    assert program
    proto = program.model_proto
    for end in (*proto.graph.input, *proto.graph.output):
        for axis, name in names.items():
            if (size := end.type.tensor_type.shape.dim[axis]).dim_param:
                size.dim_param = name
    _pool_means(proto.graph, dims)
    _keep_only_module_paths(proto.graph)
    onnxscript.optimizer.remove_unused_nodes(proto)
    return proto


def samples_of(network: nn.Module, model: ModelDescription, fixed: bool = False) -> Samples:
    """On batches and grids unlike the traced one, padded as the sliding window pads them."""
    random, recipe, samples = np.random.default_rng(0), model.preprocessing, []
    for batch, grid in zip((1, 3), CHECKED_GRIDS[recipe.dims], strict=True):
        sides = model.tiling.size if fixed else _padded(grid, model)
        images = random.standard_normal((batch, recipe.network_channels, *sides), np.float32)
        with torch.no_grad():
            samples.append((images, network(torch.tensor(images)).numpy()))
    return samples


def agrees(engine: Engine, samples: Samples) -> bool:
    for images, expected in samples:
        found = engine(images)
        if found.shape != expected.shape or not np.isfinite(found).all():
            return False
        # Rounding can tip a near tie in SegNet's pooling or GSCNN's edges, which moves a few logits far.
        if np.quantile(abs(found - expected), 0.98) > TOLERANCE * abs(expected).max():
            return False
    return True


def _padded(grid: Sequence[int], model: ModelDescription) -> list[int]:
    """Never to a single multiple, where a deepest level of one voxel makes instance norm fail."""
    return [max(-(-n // step), 2) * step for n, step in zip(grid, model.tiling.multiple, strict=True)]


@contextmanager
def quietly() -> Iterator[None]:
    """The exporter and the quantiser warn of their own internals."""
    earlier = logging.root.manager.disable
    logging.disable(logging.ERROR)
    logging.root.addHandler(handler := logging.NullHandler())  # or `logging.warning` installs one for good
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.root.removeHandler(handler)
        logging.disable(earlier)


def _keep_only_module_paths(graph: onnx.GraphProto) -> None:
    """The exporter notes source code and its paths. Gate maps need only each node's module, in its name."""
    for node in graph.node:
        notes = {note.key: note.value for note in node.metadata_props}
        scopes = ast.literal_eval(notes.get("pkg.torch.onnx.name_scopes", "[]"))
        node.name = "/".join([*scopes[-2:-1], node.name])
        for branch in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
            _keep_only_module_paths(branch)
    del graph.value_info[:]  # the runtimes infer these shapes, under the inputs' new names
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        del part.metadata_props[:]
        part.ClearField("doc_string")


def _pool_means(graph: onnx.GraphProto, dims: int) -> None:
    """A mean over the whole grid is many times faster as a pooling."""
    ranks = {value.name: len(value.type.tensor_type.shape.dim) for value in (*graph.value_info, *graph.input)}
    constants = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type != "ReduceMean" or node.input[-1] not in constants:
            continue
        axes = sorted(onnx.numpy_helper.to_array(constants[node.input[-1]]).ravel() % (dims + 2))
        keeps = all(attribute.i for attribute in node.attribute if attribute.name == "keepdims")
        if keeps and axes == list(range(2, 2 + dims)) and ranks.get(node.input[0]) == dims + 2:
            node.op_type = "GlobalAveragePool"
            del node.attribute[:], node.input[1:]
