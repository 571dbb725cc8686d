"""What each head of a nested grid costs and scores."""

from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from nestseg.deployment.cases import RunCases
from nestseg.inference.torch_engine import TorchEngine, load_network, nested_grids
from nestseg.model.description import OWN
from nestseg.model.run_folder import RunFolder
from nestseg.networks.complexity import count_flops, count_parameters
from nestseg.networks.device import Device
from nestseg.scoring import DiceScores


@dataclass(frozen=True)
class Level:
    level: int
    parameters: int
    flops: int
    """Like the time, for the case of median size."""
    milliseconds: float
    dice: float
    most_lost: float | None
    """The Dice that new patients may lose against the whole network. None where the patients are too few."""


def levels_of(run: RunFolder) -> range:
    """Empty for a network that is no nested grid."""
    grids = [] if run.read_description().network == OWN else nested_grids(load_network(run)[0])
    return range(1, grids[0].depth + 1 if grids else 1)


def measure_levels(run: RunFolder, cases: RunCases, device: Device) -> tuple[list[Level], DiceScores]:
    """With the whole network's scores. `cases` has validation cases or folds."""
    networks = (load_network(run, level, run.validated_weights)[0] for level in levels_of(run))
    engines = [TorchEngine(device.place(network), device) for network in networks]
    scores = [
        cases.dice_out_of_fold([TorchEngine(member, device) for member in nested_grids(engine.network)])
        if cases.folds
        else cases.dice(engine)
        for engine in engines
    ]
    levels: list[Level] = []
    for engine, milliseconds, dice in zip(engines, cases.milliseconds(engines), scores, strict=True):
        lost = 0.0 if dice is scores[-1] else dice.most_lost(scores[-1])
        costs = count_parameters(engine.network), _flops(engine, cases), milliseconds
        levels.append(Level(len(levels) + 1, *costs, dice.mean, lost if np.isfinite(lost) else None))
    return levels, scores[-1]


def _flops(engine: TorchEngine, cases: RunCases) -> int:
    shapes = []

    def noting_shapes(images: np.ndarray) -> np.ndarray:
        shapes.append(images.shape)
        return np.zeros((len(images), cases.model.outputs, *images.shape[2:]), np.float32)

    cases.run_typical_case(noting_shapes)
    return sum(map(cache(partial(count_flops, engine.network)), shapes))
