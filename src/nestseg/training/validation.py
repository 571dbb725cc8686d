"""Scoring a network on the validation cases, at the working resolution and a plane at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from torch import nn

from nestseg.inference.postprocessing import argmax_labels
from nestseg.inference.sliding_window import logit_planes
from nestseg.inference.torch_engine import TorchEngine
from nestseg.metrics.overlap import dice_per_class
from nestseg.model.description import ModelDescription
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
    ) -> Iterator[tuple[Iterator[np.ndarray], np.ndarray]]:
        """For each case, the classes' logits of each plane in turn, and the true classes.

        `keep` is handed each plane with its case's place, unless there are too many to keep.
        """
        engine, target = TorchEngine(network.eval(), self.device), self.description.target
        keep = keep if can_keep_logits(self.voxels, self.description) else None

        def planes(at: int, case: PreparedCase) -> Iterator[np.ndarray]:
            for plane in logit_planes(case.image, engine, self.description):
                if keep:
                    keep(at, plane)
                yield _without(target.class_logits(plane), case)

        for at, case in enumerate(self.cases):
            yield planes(at, case), target.decode(case.labels)

    def dice(self, network: nn.Module) -> np.ndarray:
        """A row of `dice_per_class` for each case."""
        classes = len(self.description.classes)
        return np.array(
            [
                dice_per_class(np.stack(list(map(argmax_labels, planes))), truth, classes)
                for planes, truth in self.logits(network)
            ]
        )


def _without(logits: np.ndarray, case: PreparedCase) -> np.ndarray:
    """An undrawn class counts as the background, which it may be part of."""
    for index in case.undrawn:
        logits[0], logits[index] = np.logaddexp(logits[0], logits[index]), logits.min() - SURE
    return logits
