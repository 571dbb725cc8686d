"""As much INT8 as the run's cases allow."""

import logging
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import onnx
from scipy.special import softmax

from nestseg.deployment.cases import RunCases
from nestseg.deployment.graphs import Graph
from nestseg.deployment.quantising import quantised, weighted_layers
from nestseg.inference.onnx_engine import OnnxRuntimeEngine

logger = logging.getLogger(__name__)

MOST_DICE_LOST = 0.005
FLOAT_SHARES = (1 / 32, 1 / 8, 1 / 4, 1 / 2)
"""The shares of the layers that are left in float, in turn. With more, INT8 would gain little."""
SENSITIVITY_CROPS = 6


class Scored(NamedTuple):
    graph: Graph
    dice: float


def quantise(graph: Graph, cases: RunCases, least_dice: float) -> Scored:
    """The first attempt that reaches `least_dice`, or else the one that came closest."""
    closest, count = None, len(weighted_layers(graph.proto))
    for layers in _attempts(graph.proto, cases.calibration[:SENSITIVITY_CROPS]):
        rounded = graph.in_int8(quantised(graph.proto, cases.calibration, layers))
        attempt = Scored(rounded, cases.dice(rounded.engine).mean)
        logger.info("INT8 in %d of %d layers: Dice %.4f", len(layers), count, attempt.dice)
        if attempt.dice >= least_dice:
            return attempt
        closest = attempt if closest is None or attempt.dice > closest.dice else closest
    assert closest
    return closest


def _attempts(graph: onnx.ModelProto, crops: Sequence[np.ndarray]) -> Iterator[list[str]]:
    yield weighted_layers(graph)
    logger.info("Looking for the layers that INT8 harms most")
    ranked = most_sensitive_first(graph, crops)
    for spared in sorted({math.ceil(share * len(ranked)) for share in FLOAT_SHARES}):
        yield ranked[spared:]


def most_sensitive_first(graph: onnx.ModelProto, crops: Sequence[np.ndarray]) -> list[str]:
    """By how far the probabilities move when that layer alone is quantised."""

    def chances(proto: onnx.ModelProto) -> np.ndarray:
        engine = OnnxRuntimeEngine(proto.SerializeToString())
        return np.concatenate([softmax(engine(crop), 1).ravel() for crop in crops])

    def harm(layer: str) -> float:
        return float(np.square(chances(quantised(graph, crops, [layer])) - exact).sum())

    exact = chances(graph)
    return sorted(weighted_layers(graph), key=harm, reverse=True)
