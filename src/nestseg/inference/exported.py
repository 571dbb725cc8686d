"""What an exported file says of itself, and the engine that runs it fastest."""

import platform
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from nestseg.errors import InputError
from nestseg.inference.engine import Engine
from nestseg.inference.onnx_engine import OnnxRuntimeEngine
from nestseg.inference.packages import Package, is_package
from nestseg.inference.predictor import Predictor
from nestseg.model.description import ModelDescription, Record
from nestseg.model.digests import refuse_damaged

MODEL_KEY, GRAPH_KEY = "nestseg.model", "nestseg.graph"
"""Keys of the file's metadata: the JSON of a `ModelDescription`, and that of `GraphFacts`."""


class GraphFacts(Record):
    precision: Literal["float32", "int8"] = "float32"
    openvino_agrees: bool
    """Whether OpenVINO was seen to compute what PyTorch does. It is not used otherwise."""


def has_openvino() -> bool:
    """On other processors it has not been shown to be faster."""
    return platform.machine().lower() in ("x86_64", "amd64") and find_spec("openvino") is not None


def fastest_engine(
    graph: bytes, facts: GraphFacts, opened: OnnxRuntimeEngine | None = None, in_slices: bool = False
) -> Engine:
    """The choice follows the model and the machine alone, so a mask never depends on its batch."""
    if facts.openvino_agrees and has_openvino():
        from nestseg.inference.openvino_engine import OpenVinoEngine, has_bfloat16

        if facts.precision == "int8" or has_bfloat16():
            return OpenVinoEngine(graph, streams=2 if in_slices else 1)
    return opened or OnnxRuntimeEngine(graph)


def exported_content(file: Path) -> bytes | None:
    """An exported file's, or that of the one in a package. Another program's package has none."""
    try:
        return Package.open(file).exported() if is_package(file) else file.read_bytes()
    except OSError as error:
        raise InputError(file, f"cannot be read ({error.strerror})", "Check its permissions") from error


def open_exported(file: Path) -> Predictor:
    if (graph := exported_content(file)) is None:
        return _open_package(file)
    remedy = "Give a run folder, or a whole file that `nestseg export` wrote"
    try:
        engine = OnnxRuntimeEngine(graph)
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        raise InputError(file, "is no ONNX model, or is damaged", remedy) from error
    if not {MODEL_KEY, GRAPH_KEY} <= engine.metadata.keys():
        raise InputError(file, "does not say how to prepare a scan for it", remedy)
    refuse_damaged(graph, file)
    model = ModelDescription.parse(engine.metadata[MODEL_KEY], file)
    try:
        facts = GraphFacts.model_validate_json(engine.metadata[GRAPH_KEY])
    except ValueError as error:
        raise InputError(file, "has damaged metadata", remedy) from error
    in_slices = model.preprocessing.volume and model.preprocessing.dims == 2
    return Predictor(model, fastest_engine(graph, facts, engine, in_slices))


def _open_package(file: Path) -> Predictor:
    try:
        from nestseg.inference.package_predictor import open_package
    except ModuleNotFoundError as error:
        cause = "is another program's package, which needs bioimageio.core"
        raise InputError(file, cause, "Install nestseg with its bioimageio extra") from error
    return open_package(Package.open(file))
