"""Scoring a network on the validation cases, at the working resolution and a plane at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from torch import nn

from nestseg.inference.sliding_window import logit_planes
from nestseg.inference.torch_engine import TorchEngine
from nestseg.labels import UNLABELLED, Segmentation
from nestseg.metrics.matching import object_f1
from nestseg.metrics.overlap import dice_per_class
from nestseg.model.description import Finish, ModelDescription
from nestseg.model.preprocessing import plain_grid
from nestseg.model.target import Target
from nestseg.networks.device import Device
from nestseg.training.cases import PreparedCase
from nestseg.training.partial_labels import SURE

MOST_KEPT_LOGITS = 2**27


def can_keep_logits(voxels: float, description: ModelDescription) -> bool:
    return voxels * description.outputs <= MOST_KEPT_LOGITS


@dataclass(frozen=True)
class Validator:
    cases: Sequence[PreparedCase]
    description: ModelDescription
    device: Device

    @property
    def voxels(self) -> int:
        return sum(case.labels.size for case in self.cases)

    def logits(
        self, network: nn.Module, keep: Callable[[int, np.ndarray], None] | None = None
    ) -> Iterator[tuple[Iterator[np.ndarray], PreparedCase]]:
        """For each case, the logits of each plane in turn.

        `keep` is handed each plane with its case's place, unless there are too many to keep.
        """
        engine = TorchEngine(network.eval(), self.device)
        keep = keep if can_keep_logits(self.voxels, self.description) else None

        def planes(at: int, case: PreparedCase) -> Iterator[np.ndarray]:
            for plane in logit_planes(case.image, engine, self.description):
                if keep:
                    keep(at, plane)
                yield plane

        for at, case in enumerate(self.cases):
            yield planes(at, case), case

    def scores(self, network: nn.Module) -> np.ndarray:
        """A row of `working_scores` for each case."""
        target, rows = self.description.target, []
        for planes, case in self.logits(network):
            decided = [
                ([*map(target.winners, drawn_logits(plane, target, case))], target.centres(plane))
                for plane in planes
            ]
            places, centres = (np.stack(each, 1) for each in zip(*decided, strict=True))
            rows.append(working_scores(places, centres, case, self.description, self.description.finish))
        return np.array(rows)


def working_scores(
    places: np.ndarray, centres: np.ndarray, case: PreparedCase, model: ModelDescription, finish: Finish
) -> np.ndarray:
    """Each class's Dice or, for objects, each layer's object F1. NaN where both masks are empty."""
    target = model.target
    if case.objects is not None:
        winners = Segmentation(plain_grid(places.shape[1:]), model.classes, tuple(places))
        found, is_labelled = target.decode(winners, centres, finish), case.labels != UNLABELLED
        pairs = zip(found.layers, case.objects, strict=True)
        return np.array([object_f1(layer * is_labelled, truth) for layer, truth in pairs])
    dice = np.empty(target.classes)
    for layer, own, truth in zip(target.layers, places, case.encoded, strict=True):
        dice[list(layer[1:])] = dice_per_class(own, truth, len(layer))
    return dice[1:]


def drawn_logits(plane: np.ndarray, target: Target, case: PreparedCase) -> list[np.ndarray]:
    """Each layer's. An undrawn class counts as the background, which it may be part of."""
    layers = target.class_logits(plane.copy() if case.undrawn else plane)
    for layer, logits in zip(target.layers, layers, strict=True):
        for place in np.flatnonzero(np.isin(layer, case.undrawn)):
            logits[0], logits[place] = np.logaddexp(logits[0], logits[place]), logits.min() - SURE
    return layers
