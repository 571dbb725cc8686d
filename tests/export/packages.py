"""BioImage.IO packages as other people make them, and the masks that bioimageio.core gives."""

import hashlib
import json
import zipfile

import numpy as np
from onnx import TensorProto, helper, numpy_helper

import nestseg.inference.onnx_engine  # noqa: F401 (bioimageio.core would leave telemetry on)

FREE = {"min": 16, "step": 4}


def linear_graph(lines, last=None):
    """Each output channel is a straight line in the pixel's own value."""
    slopes, intercepts = np.array(lines, np.float32).T
    constants = [
        numpy_helper.from_array(slopes.reshape(-1, 1, 1, 1), "w"),
        numpy_helper.from_array(intercepts, "b"),
    ]
    nodes = [
        helper.make_node("Conv", ["x", "w", "b"], ["z"]),
        last or helper.make_node("Identity", ["z"], ["y"]),
    ]
    ends = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, None)] for name in "xy"]
    graph = helper.make_graph(nodes, "lines", *ends, constants)
    return helper.make_model(
        graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]
    ).SerializeToString()


def axes(letters, channels, size=None, **more):
    """Without a `size`, they are an output's."""
    others = {"b": {"type": "batch"}, "c": {"type": "channel", "channel_names": list(channels)}}
    return [
        others.get(letter)
        or {"type": "space", "id": letter, "size": size or {"tensor_id": "raw", "axis_id": letter}} | more
        for letter in letters
    ]


def foreign_package(path, graph=None, image=None, output=None, files=None, **more):
    """By default, it finds what is over 100."""
    graph = graph or linear_graph([(1, -100.5)])
    weights = {"source": "net.onnx", "opset_version": 17, "sha256": hashlib.sha256(graph).hexdigest()}
    description = {
        "type": "model",
        "format_version": "0.5.4",
        "name": "Made for a test",
        "description": "Synthetic",
        "documentation": "https://example.invalid/README.md",
        "inputs": [{"id": "raw", "axes": axes("bcyx", ["grey"], FREE)} | (image or {})],
        "outputs": [{"id": "found", "axes": axes("bcyx", ["cell"])} | (output or {})],
        "weights": {"onnx": weights},
    } | more
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (
            {"rdf.yaml": json.dumps(description), "net.onnx": graph} | (files or {})
        ).items():
            archive.writestr(name, content)
    return path


def through_core(package, array, letters, output=0, **options):
    """An output as (channels, *the array's axes of space)."""
    from bioimageio.core import Tensor, load_model_description, predict

    model = load_model_description(package, perform_io_checks=False)
    space = [letter for letter in letters if letter != "c"]
    array = array if "c" in letters else array[..., None]
    image = Tensor(array[None].astype("f4"), dims=["batch", *space, "channel"])
    found = predict(model=model, inputs={model.inputs[0].id: image}, **options).members[
        model.outputs[output].id
    ]
    return found.data.transpose("batch", "channel", *space).values[0]
