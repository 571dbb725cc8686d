"""A network as an ONNX graph with free input size, and the proof that it computes the same."""

import io
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from nestseg.inference.engine import INPUT, OUTPUT, Engine

OPSET = 17
TRACED_SIDE = 32
CHECKED_GRIDS: dict[int, list[tuple[int, ...]]] = {
    2: [(64, 96), (45, 70)],
    3: [(16, 32, 24), (9, 21, 14)],
}
TOLERANCE = 1e-3
"""As a share of the largest logit."""


def trace(network: nn.Module, channels: int, dims: int) -> onnx.ModelProto:
    """`network` is in evaluation mode. Batch norm that follows a convolution is folded into it."""
    free = {0: "batch", **dict(enumerate(("depth", "height", "width")[-dims:], start=2))}
    stream: Any = io.BytesIO()
    with warnings.catch_warnings(action="ignore"), torch.no_grad(), _FreeUnflatten():
        # The tracing exporter takes a second and needs no further package. `agrees` guards against its traps.
        torch.onnx.export(
            network,
            (torch.zeros(1, channels, *[TRACED_SIDE] * dims),),
            stream,
            dynamo=False,
            opset_version=OPSET,
            input_names=[INPUT],
            output_names=[OUTPUT],
            dynamic_axes={INPUT: free, OUTPUT: free},
        )
    graph = onnx.load_from_string(stream.getvalue())
    _unshare_weights(graph.graph)
    _pool_means(graph.graph, dims)
    return graph


def agrees(engine: Engine, network: nn.Module, channels: int, dims: int) -> bool:
    """Whether the engine gives PyTorch's logits, on batches and grids unlike the traced one."""
    random = np.random.default_rng(0)
    for batch, grid in enumerate(CHECKED_GRIDS[dims], start=1):
        images = random.standard_normal((batch, channels, *grid), np.float32)
        with torch.no_grad():
            expected = network(torch.from_numpy(images)).numpy()
        found = engine(images)
        if found.shape != expected.shape or not np.isfinite(found).all():
            return False
        # Rounding can tip a near tie in SegNet's pooling or GSCNN's edges, which moves a few logits far.
        if np.quantile(abs(found - expected), 0.98) > TOLERANCE * abs(expected).max():
            return False
    return True


class _FreeUnflatten(TorchFunctionMode):
    """The exporter's own `unflatten` fixes the batch size."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function is Tensor.unflatten:
            x, axis, sizes = args
            return x.reshape(*x.shape[:axis], *sizes, *x.shape[axis + 1 :])
        return function(*args, **kwargs or {})


def _unshare_weights(graph: onnx.GraphProto) -> None:
    """The exporter stores equal weights once, behind Identity nodes. Each layer gets its own back."""
    weights = {tensor.name: tensor for tensor in graph.initializer}
    for index in reversed(range(len(graph.node))):
        node = graph.node[index]
        if node.op_type == "Identity" and node.input[0] in weights:
            graph.initializer.append(weights[node.input[0]])
            graph.initializer[-1].name = node.output[0]
            del graph.node[index]


def _pool_means(graph: onnx.GraphProto, dims: int) -> None:
    """A mean over the whole grid is many times faster as a pooling."""
    whole_grid = {"axes": list(range(2, 2 + dims)), "keepdims": 1}
    for node in graph.node:
        if node.op_type == "ReduceMean" and whole_grid == {
            attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in node.attribute
        }:
            node.op_type = "GlobalAveragePool"
            del node.attribute[:]
