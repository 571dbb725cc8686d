"""What each head of a nested grid costs and scores."""

from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from nestseg.deployment.cases import RunCases
from nestseg.inference.torch_engine import TorchEngine, load_network
from nestseg.model.run_folder import RunFolder
from nestseg.networks.complexity import count_flops, count_parameters
from nestseg.networks.device import Device
from nestseg.networks.nested import NestedGrid


@dataclass(frozen=True)
class Level:
    level: int
    parameters: int
    flops: int
    """Like the time, for the validation case of median size."""
    milliseconds: float
    dice: float


def levels_of(run: RunFolder) -> range:
    """Empty for a network that is no nested grid."""
    network = load_network(run)[0]
    return range(1, network.depth + 1 if isinstance(network, NestedGrid) else 1)


def measure_levels(run: RunFolder, cases: RunCases, device: Device) -> list[Level]:
    engines = [TorchEngine(device.place(load_network(run, level)[0]), device) for level in levels_of(run)]
    return [
        Level(
            level, count_parameters(engine.network), _flops(engine, cases), milliseconds, cases.dice(engine)
        )
        for level, (engine, milliseconds) in enumerate(
            zip(engines, cases.milliseconds(engines), strict=True), 1
        )
    ]


def _flops(engine: TorchEngine, cases: RunCases) -> int:
    shapes = []

    def noting_shapes(images: np.ndarray) -> np.ndarray:
        shapes.append(images.shape)
        return np.zeros((len(images), cases.model.outputs, *images.shape[2:]), np.float32)

    cases.run_typical_case(noting_shapes)
    return sum(map(cache(partial(count_flops, engine.network)), shapes))
