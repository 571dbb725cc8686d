"""INT8 in ONNX's portable form, QuantizeLinear and DequantizeLinear, by ONNX Runtime's quantiser."""

import tempfile
from collections.abc import Collection, Iterable
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx

import nestseg.inference.onnx_engine  # noqa: F401 (it switches telemetry off before the library loads)
from nestseg.deployment.tracing import quietly
from nestseg.inference.engine import INPUT

BETWEEN_LAYERS = ("Relu", "Add", "Concat", "MaxPool", "Resize")
"""These stay in 8 bits between convolutions. Rounding any others, such as the gates', slows OpenVINO."""
TRANSFORMER = "encoder.transformer"
"""Tokens have outliers, so here only the products are in 8 bits, each with its input's own range."""


def weighted_layers(graph: onnx.ModelProto) -> list[str]:
    """Those that can be quantised: convolutions with stored weights, and an encoder's matrix products."""
    stored = {tensor.name for tensor in graph.graph.initializer}
    return [
        node.name
        for node in graph.graph.node
        if node.op_type == ("MatMul" if TRANSFORMER in node.name else "Conv") and stored >= {*node.input[1:]}
    ]


def quantised(
    graph: onnx.ModelProto, batches: Iterable[np.ndarray], layers: Collection[str] | None = None
) -> onnx.ModelProto:
    """A copy in which these layers, or else all, work in INT8. `batches` are typical inputs."""
    from onnxruntime.quantization import QuantType, quantize_dynamic, quantize_static

    layers = weighted_layers(graph) if layers is None else layers
    inputs = ({INPUT: images} for images in batches)
    with tempfile.TemporaryDirectory() as folder, quietly():
        onnx.save(graph, file := Path(folder, "graph.onnx"))
        quantize_static(
            file,
            result := Path(folder, "int8.onnx"),
            SimpleNamespace(get_next=lambda: next(inputs, None)),
            op_types_to_quantize=["Conv", *BETWEEN_LAYERS],
            nodes_to_exclude=_left_in_float(graph, layers),
            activation_type=QuantType.QUInt8,
            per_channel=True,
            reduce_range=True,  # processors without VNNI overflow on weights of eight bits
        )
        if products := [name for name in layers if TRANSFORMER in name]:
            quantize_dynamic(result, result, ["MatMul"], True, True, nodes_to_quantize=products)
        return onnx.load(result)


def _left_in_float(graph: onnx.ModelProto, layers: Collection[str]) -> list[str]:
    """The other convolutions, and what follows each up to the next one."""
    nodes, floats = [], set[str]()
    for node in graph.graph.node:
        follows = node.op_type in BETWEEN_LAYERS and not floats.isdisjoint(node.input)
        if follows or TRANSFORMER in node.name or (node.op_type == "Conv" and node.name not in layers):
            nodes.append(node.name)
            floats.update(node.output)
    return nodes
