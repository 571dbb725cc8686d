"""Scoring weights on the validation cases, at the working resolution."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.special import stdtrit

from nestseg.inference.postprocessing import choose_labels, remove_strays
from nestseg.inference.sliding_window import logit_planes
from nestseg.inference.torch_engine import TorchEngine
from nestseg.metrics.overlap import dice_per_class
from nestseg.model.description import Finish, ModelDescription
from nestseg.training.prepared import Prepared
from nestseg.training.spool import spool

ENOUGH_CASES = 10


@dataclass(frozen=True)
class Validator:
    cases: Sequence[Prepared]
    model: ModelDescription
    engine: TorchEngine
    folder: Path

    @property
    def voxels(self) -> int:
        return sum(case.labels.size for case in self.cases)

    def logits(self) -> list[np.ndarray]:
        """For each case, (outputs, depth, height, width) under the network's present weights."""
        was_training = self.engine.network.training
        self.engine.network.eval()
        volumes = (
            np.stack(list(logit_planes(case.image, self.engine, self.model)), 1) for case in self.cases
        )
        spooled = spool(volumes, self.folder)
        self.engine.network.train(was_training)
        return spooled

    def truths(self) -> list[np.ndarray]:
        return [
            case.labels.clip(max=1) if self.model.separates_objects else case.labels for case in self.cases
        ]

    def dice(self, logits: Sequence[np.ndarray], finish: Finish | None = None) -> np.ndarray:
        """For each case, the mean Dice of the classes in either mask; 1 where both are empty."""
        finish = finish or Finish()
        scores = []
        for case_logits, truth in zip(logits, self.truths(), strict=True):
            labels = choose_labels(self.model.target.class_logits(case_logits), finish.offsets)
            remove_strays(labels, finish)
            dice = dice_per_class(labels, truth, len(self.model.classes))
            scores.append(1.0 if np.isnan(dice).all() else np.nanmean(dice))
        return np.array(scores)


def improves(new: np.ndarray, old: np.ndarray) -> bool:
    """Whether per-case scores are better. With few cases the gain must pass a t-test, or luck decides."""
    gains = new - old
    if not 1 < len(gains) < ENOUGH_CASES:
        return bool(gains.mean() > 0)
    return bool(gains.mean() > stdtrit(len(gains) - 1, 0.9) * gains.std(ddof=1) / np.sqrt(len(gains)))
