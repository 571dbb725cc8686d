"""The values that pass through a graph on typical inputs."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import onnx

from nestseg.inference.onnx_engine import OnnxRuntimeEngine

CLIPPED_SHARE = 1e-4
MOST_SAMPLED = 2**17


class Activity(NamedTuple):
    reach: float
    """The largest magnitude, leaving out each input's few most extreme values."""
    signed: bool
    means: np.ndarray
    """For each channel."""


def observe(
    graph: onnx.ModelProto, tensors: Sequence[str], batches: Iterable[np.ndarray]
) -> dict[str, Activity]:
    probe = onnx.ModelProto()
    probe.CopyFrom(graph)
    del probe.graph.output[:]
    probe.graph.output.extend(onnx.ValueInfoProto(name=name) for name in tensors)
    engine = OnnxRuntimeEngine(probe.SerializeToString())
    seen = [[_activity(values) for values in engine.every_output(images)] for images in batches]
    activities = {}
    for name, each in zip(tensors, zip(*seen, strict=True), strict=True):
        reaches, signs, means = zip(*each, strict=True)
        activities[name] = Activity(max(reaches), any(signs), np.mean(means, 0))
    return activities


def _activity(values: np.ndarray) -> Activity:
    # An odd step does not keep to the same few columns.
    sample = abs(values.ravel()[:: values.size // MOST_SAMPLED | 1])
    rank = sample.size - 1 - int(CLIPPED_SHARE * sample.size)
    means = values.mean((0, *range(2, values.ndim)))
    return Activity(float(np.partition(sample, rank)[rank]), bool(values.min() < 0), means)
