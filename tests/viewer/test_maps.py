import numpy as np
import pytest
from scipy.special import expit

import nestseg
from nestseg.deployment.tracing import trace
from nestseg.inference.gate_maps import open_gates
from nestseg.inference.predictor import finish_prediction
from nestseg.inference.thresholds import at_threshold, own_threshold
from nestseg.inference.torch_engine import load_network
from nestseg.labels import MaskClass
from nestseg.model.description import Finish
from nestseg.model.run_folder import RunFolder
from nestseg.scans import Scan


def predicted(logits, model):
    return finish_prediction([np.float32(logits)], Scan(np.zeros(logits.shape[1:])), model, True)


@pytest.fixture
def model(picture_run):
    return RunFolder(picture_run).read_description()


def test_the_mask_shrinks_steadily_through_the_models_own_threshold(model):
    classes = tuple(MaskClass(value=value) for value in range(3))
    model = model.model_copy(update={"classes": classes, "finish": Finish(offsets=(0, 0.8, -0.8))})
    prediction = predicted(np.random.default_rng(0).normal(size=(3, 40, 40)), model)
    assert own_threshold(model) == 0.31
    lower, own, higher = (at_threshold(prediction, model, each).labels for each in (0.29, 0.31, 0.33))
    assert np.count_nonzero(lower) > np.count_nonzero(own) > np.count_nonzero(higher)
    assert np.mean(lower == own) > 0.95 < np.mean(higher == own)


def test_touching_objects_stay_apart_and_keep_their_numbers(model):
    model = model.model_copy(update={"separates_objects": True, "has_rims": True, "finish": Finish()})
    core = [-1, -9, -1, 3, 3, -9, -9, 3, 3, -1]
    rim = [-9, -9, -9, -9, -9, 3, 3, -9, -9, -9]
    prediction = predicted(np.array([np.zeros(10), core, rim])[:, None], model)
    assert at_threshold(prediction, model, 0.2).objects.tolist() == [[3, 0, 1, 1, 1, 1, 2, 2, 2, 2]]


@pytest.mark.parametrize(
    ("changes", "titles"),
    [
        ({}, ["X(0,0) → X(0,1)", "X(0,0) → X(0,2)", "X(0,1) → X(0,2)", "X(1,0) → X(1,1)"]),
        ({"settings": {"width": 4, "depth": 1, "stride": 2}}, ["X(0,0) → X(0,1)"]),
        ({"settings": {"width": 4, "depth": 1, "stride": 2, "lean": True}}, ["X(0,0) → X(0,1)"]),
        ({"network": "attention-unet", "settings": {"width": 2}}, [f"level {n}" for n in (1, 2, 3, 4)]),
    ],
)
def test_a_run_and_its_graph_give_the_same_gate_maps(make_run, volume, tmp_path, changes, titles):
    run, exported, scan = make_run(volume=True, **changes), tmp_path / "model.onnx", nestseg.read(volume)
    network, model = load_network(RunFolder(run))
    exported.write_bytes(trace(network, model).SerializeToString())
    from_run, from_graph = open_gates(run, model), open_gates(exported, model)
    assert from_run.titles == from_graph.titles == titles
    for gate in (0, -1):
        shares = from_run.map(scan, gate)
        assert shares.shape == scan.shape
        assert abs(from_graph.map(scan, gate).astype(int) - shares).max() <= 5  # PyTorch may use bfloat16


def test_a_gate_map_lies_on_what_the_gate_saw(volume_run, volume):
    scan = nestseg.read(volume)
    shares = open_gates(volume_run, RunFolder(volume_run).read_description()).map(scan, 0).astype(int)
    assert abs(shares - 255 * expit(scan.array / 255 * 6)).max() <= 2


def test_a_network_without_gates_says_so(make_run):
    run = make_run(network="unet", settings={"width": 2, "depth": 1})
    gates = open_gates(run, RunFolder(run).read_description())
    assert (gates.titles, gates.absence) == ([], "This network, unet, has no attention gates to show.")
