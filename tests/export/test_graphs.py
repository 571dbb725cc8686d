"""Every network as an ONNX graph, in float and in INT8."""

import numpy as np
import pytest
import torch
from inference.toy_models import description
from onnx import TensorProto
from torch import nn

from nestseg.deployment.graphs import Graph
from nestseg.deployment.int8 import most_sensitive_first
from nestseg.deployment.quantising import quantised, weighted_layers
from nestseg.deployment.tracing import agrees, samples_of, trace
from nestseg.errors import InputError
from nestseg.inference import exported
from nestseg.inference.exported import GraphFacts, fastest_engine
from nestseg.inference.onnx_engine import OnnxRuntimeEngine
from nestseg.model.description import Tiling
from nestseg.networks import NETWORKS, build_network, default_settings

VARIANTS = [
    *((name, {}) for name in NETWORKS),
    ("lean-unet++", {"stride": 2, "dims": 3}),
    ("lean-unet++", {"stride": 4, "encoder": "dinov2-small"}),
    ("seu2net-small", {"dims": 3, "attention": "cbam", "pooling": [[1, 2, 2], [2, 2, 2]]}),
    ("seu2net-small", {"attention": "bam"}),
]


def tiny(name, **settings):
    torch.manual_seed(0)
    depth = {"depth": 3 if "u2net" in name else 1} if "depth" in default_settings(name) else {}
    return build_network(name, 1, 2, width=4, **depth, **settings).eval()


@pytest.fixture(scope="module")
def pretrained_kind():
    return Graph.of(tiny("lean-unet++", stride=2, encoder="resnet18"), description())


def engine_of(proto):
    return OnnxRuntimeEngine(proto.SerializeToString())


def noise(*shape):
    return np.random.default_rng(1).standard_normal(shape, np.float32)


@pytest.mark.parametrize(
    ("name", "settings"),
    [("unet", {"dims": 3}), *VARIANTS],
    ids=str,
)
def test_every_network_exports_with_free_size_and_quantises(name, settings):
    network, dims = tiny(name, **settings), settings.get("dims", 2)
    model = description(volume=dims == 3, dims=dims)
    model = model.model_copy(update={"tiling": Tiling(size=[32] * dims, multiple=[1] * dims)})
    proto = trace(network, model)
    assert agrees(engine_of(proto), samples_of(network, model))
    images = noise(2, 1, *(19, 34, 12)[:dims])
    exact, rounded = (engine_of(each)(images) for each in (proto, quantised(proto, [images])))
    assert abs(rounded - exact).mean() < 0.1 * abs(exact).mean()


def test_batch_norm_is_folded_and_int8_weights_are_stored_as_int8(pretrained_kind):
    proto = pretrained_kind.proto
    assert "BatchNormalization" not in {node.op_type for node in proto.graph.node}
    rounded = quantised(proto, [noise(1, 1, 32, 32)])
    assert {each.data_type for each in rounded.graph.initializer if len(each.dims) > 1} == {TensorProto.INT8}
    assert rounded.ByteSize() < 0.35 * proto.ByteSize()


def test_a_graph_that_differs_from_pytorch_is_not_kept():
    class Capricious(nn.Conv2d):
        def forward(self, x):
            return super().forward(x) + torch.compiler.is_exporting()

    with pytest.raises(InputError, match="differs from PyTorch"):
        Graph.of(Capricious(1, 2, 1), description())


def test_a_network_for_one_size_has_every_input_padded_to_it():
    class OneSize(nn.Conv2d):
        def forward(self, x):
            return super().forward(x) + torch.arange(32.0)

    assert Graph.of(OneSize(1, 2, 1), description()).model.tiling.multiple == (32, 32)


def test_weights_that_are_shared_or_computed_do_not_upset_int8():
    shared = nn.Conv2d(2, 2, 3, padding=1)

    class Tangled(nn.Sequential):
        def forward(self, x):
            x = super().forward(x)
            return nn.functional.conv2d(x, shared.weight * x.mean(), padding=1) + x

    network, images = Tangled(nn.Conv2d(1, 2, 1), shared, nn.ReLU(), shared), noise(1, 1, 16, 16)
    proto = trace(network, description())
    exact, rounded = (engine_of(each)(images) for each in (proto, quantised(proto, [images])))
    assert len(weighted_layers(proto)) == 3 and abs(rounded - exact).mean() < 0.1 * abs(exact).mean()


def test_the_layers_that_int8_harms_most_are_found():
    """Between the first two lies a channel so large that eight bits lose the one that matters."""
    network = nn.Sequential(*(nn.Conv2d(*pair, 1, bias=False) for pair in [(1, 2), (2, 2), (2, 2)]))
    for layer, weights in zip(network, ([1, 1000], [1, 0, -1, 0], [1, 0, 0, 1]), strict=True):
        layer.weight.data = torch.tensor(weights).float().view_as(layer.weight)
    crops, proto = [noise(1, 1, 16, 16)], trace(network.eval(), description())
    ranked = most_sensitive_first(proto, crops)
    assert ranked[2] == weighted_layers(proto)[2]
    spared = engine_of(quantised(proto, crops, ranked[2:]))
    np.testing.assert_allclose(spared(crops[0])[:, :1], crops[0], atol=0.05)


@pytest.mark.skipif(not exported.has_openvino(), reason="OpenVINO is not installed")
@pytest.mark.parametrize(("agreed", "chosen"), [(True, "OpenVinoEngine"), (False, "OnnxRuntimeEngine")])
def test_openvino_runs_int8_graphs_to_the_same_result(pretrained_kind, agreed, chosen):
    images = noise(2, 1, 21, 30)
    proto = quantised(pretrained_kind.proto, [images])
    facts = GraphFacts(precision="int8", openvino_agrees=agreed)
    engine = fastest_engine(proto.SerializeToString(), facts)
    assert type(engine).__name__ == chosen
    np.testing.assert_allclose(engine(images), engine_of(proto)(images), atol=0.02)
