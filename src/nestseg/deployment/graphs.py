"""A checked ONNX graph, with all that its file says of it."""

import copy
import logging
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import onnx
from torch import nn

from nestseg.deployment.tracing import Samples, agrees, samples_of, trace
from nestseg.errors import InputError
from nestseg.inference.engine import Engine
from nestseg.inference.exported import (
    GRAPH_KEY,
    MODEL_KEY,
    GraphFacts,
    exported_content,
    fastest_engine,
    has_openvino,
    open_exported,
)
from nestseg.inference.onnx_engine import OnnxRuntimeEngine
from nestseg.model.description import ModelDescription
from nestseg.model.digests import DIGEST_METADATA, with_digest

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Graph:
    proto: onnx.ModelProto
    model: ModelDescription
    facts: GraphFacts

    @classmethod
    def of(cls, network: nn.Module, model: ModelDescription) -> "Graph":
        """Any module that maps images to logits, in float32. The module itself is left as it is.

        Where only the tile's own size works, the graph's `model` has every input padded to that.
        """
        network = copy.deepcopy(network).cpu().float().eval()
        try:
            return cls._checked(network, model, fixed=False)
        except Exception as error:  # a user's module may raise anything, and the exporter does
            logger.debug("The network does not export with a free grid: %s", error)
        tiling = model.tiling.model_copy(update={"multiple": model.tiling.size})
        try:
            return cls._checked(network, model.model_copy(update={"tiling": tiling}), fixed=True)
        except Exception as error:
            reason = str(error).strip().partition("\n")[0]
            raise InputError(
                f"The network {model.network}",
                f"cannot be written as ONNX ({reason})",
                "Use only what torch.export can follow, with no branch on a tensor's values",
            ) from error

    @classmethod
    def _checked(cls, network: nn.Module, model: ModelDescription, fixed: bool) -> "Graph":
        samples = samples_of(network, model, fixed)
        proto = trace(network, model, fixed)
        content = proto.SerializeToString()
        if not agrees(OnnxRuntimeEngine(content), samples):
            raise ValueError("its graph differs from PyTorch")
        # OpenVINO crashes the whole process on some graphs, such as that of MONAI's UNet.
        is_ours = type(network).__module__.startswith("nestseg.")
        suits_openvino = is_ours and has_openvino() and _openvino_agrees(content, samples)
        return cls(proto, model, GraphFacts(openvino_agrees=suits_openvino))

    @classmethod
    def read(cls, file: Path) -> "Graph":
        if (content := exported_content(file)) is None:
            raise InputError(
                file, "is another program's package", "Use it as it is, or export one of nestseg's"
            )
        model = open_exported(file).model  # which refuses a damaged file
        proto = onnx.load_from_string(content)
        notes = {note.key: note.value for note in proto.metadata_props}
        return cls(proto, model, GraphFacts.model_validate_json(notes[GRAPH_KEY]))

    def in_int8(self, proto: onnx.ModelProto) -> "Graph":
        # OpenVINO takes three times as long as ONNX Runtime for a transformer's products.
        suits = self.facts.openvino_agrees and all(n.op_type != "MatMulInteger" for n in proto.graph.node)
        return Graph(proto, self.model, GraphFacts(precision="int8", openvino_agrees=suits))

    @cached_property
    def engine(self) -> Engine:
        """The one that `predict` would choose."""
        return fastest_engine(self.proto.SerializeToString(), self.facts)

    def file_content(self) -> bytes:
        notes = {MODEL_KEY: self.model.model_dump_json(), GRAPH_KEY: self.facts.model_dump_json()}
        onnx.helper.set_model_props(self.proto, notes | DIGEST_METADATA)
        onnx.checker.check_model(self.proto)
        return with_digest(self.proto.SerializeToString())


def _openvino_agrees(content: bytes, samples: Samples) -> bool:
    from nestseg.inference.openvino_engine import OpenVinoEngine

    try:
        return agrees(OpenVinoEngine(content, exact=True), samples)
    except RuntimeError as error:
        logger.debug("OpenVINO cannot run this graph, so ONNX Runtime will: %s", error)
        return False
