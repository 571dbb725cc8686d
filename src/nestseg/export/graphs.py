"""A checked ONNX graph, with all that its file says of it."""

import logging
from dataclasses import dataclass
from functools import cached_property

import onnx
from torch import nn

from nestseg.export.tracing import agrees, trace
from nestseg.inference.engine import Engine
from nestseg.inference.exported import GRAPH_KEY, MODEL_KEY, GraphFacts, fastest_engine, has_openvino
from nestseg.inference.onnx_engine import OnnxRuntimeEngine
from nestseg.model.description import ModelDescription

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Graph:
    proto: onnx.ModelProto
    model: ModelDescription
    facts: GraphFacts

    @classmethod
    def of(cls, network: nn.Module, model: ModelDescription) -> "Graph":
        """In float32. `network` is in evaluation mode."""
        channels, dims = model.preprocessing.network_channels, model.preprocessing.dims
        proto = trace(network, channels, dims)
        content = proto.SerializeToString()
        if not agrees(OnnxRuntimeEngine(content), network, channels, dims):
            raise RuntimeError(f"The ONNX graph of {model.network} differs from PyTorch, so it was not kept")
        suits_openvino = has_openvino() and _openvino_agrees(content, network, channels, dims)
        return cls(proto, model, GraphFacts(openvino_agrees=suits_openvino))

    def in_int8(self, proto: onnx.ModelProto) -> "Graph":
        return Graph(proto, self.model, self.facts.model_copy(update={"precision": "int8"}))

    @cached_property
    def engine(self) -> Engine:
        """The one that `predict` would choose."""
        return fastest_engine(self.proto.SerializeToString(), self.facts)

    def file_content(self) -> bytes:
        metadata = {MODEL_KEY: self.model.model_dump_json(), GRAPH_KEY: self.facts.model_dump_json()}
        onnx.helper.set_model_props(self.proto, metadata)
        onnx.checker.check_model(self.proto)
        return self.proto.SerializeToString()


def _openvino_agrees(content: bytes, network: nn.Module, channels: int, dims: int) -> bool:
    from nestseg.inference.openvino_engine import OpenVinoEngine

    try:
        return agrees(OpenVinoEngine(content, exact=True), network, channels, dims)
    except RuntimeError as error:
        logger.debug("OpenVINO cannot run this graph, so ONNX Runtime will: %s", error)
        return False
