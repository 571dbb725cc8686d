"""Models whose answers are known: each output is a straight line in the voxel's own normalised value."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

from nestseg.inference.exported import GRAPH_KEY, MODEL_KEY, GraphFacts
from nestseg.labels import MaskClass
from nestseg.model.description import ModelDescription, Preprocessing, Tiling, Window

BRIGHT = ((0, 0), (10, 0))
"""The slope and intercept of each output. The window maps 0…200 to −3…3, so this finds what is over 100."""
CORES_AND_RIMS = ((-10, -10), (10, -10), (0, 0))
"""Cores over 133, and rims from 67."""
THREE_BANDS = ((-10, -10), (0, 0), (10, -10))
"""Background under 67, and the second class over 133."""


def description(values=(0, 255), *, volume=False, dims=2, tile=32, unit=None, recipe=None, **more):
    classes = [value if isinstance(value, MaskClass) else MaskClass(value=value) for value in values]
    preprocessing = {"channels": 1, "windows": [Window(low=0, high=200, unit=unit)]} | (recipe or {})
    return ModelDescription(
        network="toy",
        settings={},
        classes=classes,
        preprocessing=Preprocessing(volume=volume, dims=dims, **preprocessing),
        tiling=Tiling(size=[tile] * dims, multiple=[4] * dims, mirror_axes=range(dims)),
        **{"has_rims": more.get("separates_objects", False)} | more,
    )


def toy_file(path, values=(0, 255), lines=BRIGHT, **options):
    model = description(values, **options)
    dims, channels = model.preprocessing.dims, model.preprocessing.network_channels
    slopes, intercepts = np.array(lines, np.float32).T
    weights = np.outer(slopes, np.full(channels, 1 / channels, np.float32)).reshape(-1, channels, *[1] * dims)
    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, [None] * (2 + dims))]
        for name in ("images", "logits")
    ]
    constants = [numpy_helper.from_array(weights, "w"), numpy_helper.from_array(intercepts, "b")]
    graph = helper.make_graph(
        [helper.make_node("Conv", ["images", "w", "b"], ["logits"])], "toy", *ends, constants
    )
    proto = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    facts = GraphFacts(openvino_agrees=False)
    helper.set_model_props(proto, {MODEL_KEY: model.model_dump_json(), GRAPH_KEY: facts.model_dump_json()})
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(proto.SerializeToString())
    return path


def square(shape=(20, 30), at=(4, 6), side=5):
    """A dark picture with a bright square."""
    array = np.zeros(shape, np.uint8)
    array[at[0] : at[0] + side, at[1] : at[1] + side] = 200
    return array


def disc(shape, centre, radius):
    return radius >= np.linalg.norm(np.indices(shape).T - centre, axis=-1).T


def save(path, array):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(array).save(path)
    return path
