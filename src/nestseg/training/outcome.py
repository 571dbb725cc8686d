"""From the trained networks to the final model, and to those that score the validation cases fairly.

Whatever validation cases choose would flatter their own scores. So their patients are parted into two halves,
and each half is scored by a model whose choices the other half made. The final model's are made by all.
"""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nestseg.datasets import Case
from nestseg.model.description import Finish
from nestseg.store import ArrayStore
from nestseg.training.checkpoint import Checkpoint, Weights
from nestseg.training.run import HELD_OUT, Fit
from nestseg.training.tuning import Evidence, choose_finish, gather_evidence

EVERYONE, HALVES = "best", ("best of half 0", "best of half 1")
"""The juries, as a checkpoint names the weights that each has chosen."""


def juries_of(cases: Sequence[Case]) -> dict[str, list[int]]:
    """The places of each jury's cases."""
    patients = {group: at for at, group in enumerate(dict.fromkeys(case.group for case in cases))}
    halves = {
        jury: [at for at, case in enumerate(cases) if patients[case.group] % 2 == half]
        for half, jury in enumerate(HALVES)
    }
    return {EVERYONE: list(range(len(cases)))} | halves


class Fitted(NamedTuple):
    checkpoint: Checkpoint
    validation: Sequence[Case]
    evidence: list[Evidence]
    logits: dict[str, list[np.ndarray]]
    """By name, the validation cases' planes, where they need not be predicted again."""

    def weights(self, jury: str = EVERYONE) -> Weights:
        """A half of the jury never gets weights that have learned the other half."""
        parts = self.checkpoint.parts
        if jury in self.checkpoint.progress.best_dice:
            return parts[jury]
        return parts[HELD_OUT] if jury != EVERYONE and HELD_OUT in parts else parts["network"]

    @property
    def has_learned_validation(self) -> bool:
        return HELD_OUT in self.checkpoint.parts

    @property
    def weights_name(self) -> str:
        progress = self.checkpoint.progress
        return "best" if progress.best_dice else "averaged" if progress.averaged > 1 else "last"


def validate(fit: Fit, cases: Sequence[Case], rules: Sequence[Finish]) -> Fitted:
    """Settle a trained network's weights, and measure them on its validation `cases`."""
    network, validator = fit.trainer.network, fit.validator
    if not fit.trainer.plan.tune_finish:
        return Fitted(fit.conclude(validator.scores(network)), cases, [], {})
    if fit.progress.averaged > 1:
        network.load_state_dict(fit.kept["averaged"])
    fit.kept = {name: weights for name, weights in fit.kept.items() if name == HELD_OUT}
    if fit.kept:
        network = copy.deepcopy(network)
        network.load_state_dict(fit.kept[HELD_OUT])
    fit.progress.best_dice.clear()  # format version 1 kept both
    arrays = ArrayStore(fit.writer.run.path)
    logits: dict[str, list[np.ndarray]] = {}

    def keep(at: int, plane: np.ndarray) -> None:
        logits.setdefault(cases[at].name, []).append(arrays.put(plane))

    evidence = [
        gather_evidence(planes, case, validator.description, rules, len(cases))
        for planes, case in validator.logits(network, keep)
    ]
    return Fitted(fit.conclude(np.array([each.scores for each in evidence])), cases, evidence, logits)


@dataclass(frozen=True)
class Outcome:
    fits: Sequence[Fitted]
    rules: Sequence[Finish]

    @property
    def members(self) -> Sequence[Fitted]:
        """The network that learned from all cases, if there is one, or else every fold's."""
        return self.fits if self.fits[-1].validation else self.fits[-1:]

    def finish(self, jury: str = EVERYONE) -> Finish:
        tuned = [fit for fit in self.fits if fit.evidence]
        return choose_finish(
            [fit.evidence[at] for fit in tuned for at in juries_of(fit.validation)[jury]], self.rules
        )

    def fair_models(self) -> list[tuple[list[Case], Weights, Finish]]:
        """Validation cases, each lot with weights and a finish that owe it nothing."""
        finishes = {jury: self.finish(jury) for jury in HALVES}
        return [
            ([fit.validation[at] for at in places], fit.weights(other), finishes[other])
            for fit in self.fits
            for own, other in (HALVES, HALVES[::-1])
            if (places := juries_of(fit.validation)[own])
        ]
