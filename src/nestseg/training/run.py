"""Driving a `Trainer` to the end of its budget, with checks and checkpoints, and going on after a stop."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from nestseg.errors import InputError
from nestseg.metrics.overlap import mean_dice
from nestseg.training.budget import Budget
from nestseg.training.checkpoint import Checkpoint, History, Progress, Weights
from nestseg.training.interrupts import Interrupts, deferred_interrupts
from nestseg.training.pace import Pace
from nestseg.training.run_writer import RunWriter
from nestseg.training.trainer import LATE_FROM, Trainer
from nestseg.training.tuning import improves
from nestseg.training.validation import Validator

AVERAGE_FROM = 0.75
HELD_OUT = "held out"
"""The part of a checkpoint with the average of the weights before they learned the validation cases."""
HELD_OUT_FROM = 0.68
AVERAGE_EVERY = 4
LOSS_POINTS = 200
TRIAL_EVERY, LARGEST_TRIAL_SHARE = 8, 0.3
"""A check that seems too slow is timed on every eighth case, unless those are much of the whole."""


@dataclass(frozen=True)
class TrainingStep:
    """What a callback is told after each step. It returns True to end the training there."""

    step: int
    """Counted from 1, through all folds."""
    done: float
    """The share of the budget that is spent."""
    fold: int | None
    validation_dice: float | None
    """Where the validation cases were scored after this step. For a model of objects, it is object F1."""
    score_name: str
    history: History
    _loss: Tensor = field(repr=False)

    @property
    def loss(self) -> float:
        """Of this step's batch. Reading it waits for a GPU."""
        return self._loss.item()


Callback = Callable[[TrainingStep], object]


@dataclass
class Fit:
    """The training of one network: a run's only one, a fold's, or that on all cases after the folds."""

    trainer: Trainer
    validator: Validator
    juries: dict[str, list[int]]
    """The validation cases by which each "best" set of weights is chosen, where any is."""
    budget: Budget
    writer: RunWriter
    callback: Callback | None = None
    earlier: Sequence[Checkpoint] = ()
    """How the fits before this one ended."""
    pace: Pace | None = None
    progress: Progress = field(default_factory=Progress)
    kept: dict[str, Weights] = field(default_factory=dict)
    """The "averaged" weights of the last part, the held-out ones or each jury's best, once there are any."""

    def restore(self, checkpoint: Checkpoint) -> None:
        self.progress, parts = checkpoint
        try:
            self.trainer.restore(parts, self.progress.step)
        except (RuntimeError, LookupError) as error:
            raise InputError(
                self.writer.run.checkpoint(len(self.earlier)),
                "does not suit the run's plan",
                "Restore plan.json, or use --overwrite",
            ) from error
        where = self.trainer.device.where
        self.kept = {part: {n: t.to(where) for n, t in kept.items()} for part, kept in parts.items()}

    def train(self) -> None:
        """Until the budget is spent, and save. Ctrl-C saves after the step in hand, then propagates."""
        progress = self.progress
        self._loss_sum = torch.tensor(progress.loss_sum, device=self.trainer.device.where)
        self._untold_loss: Tensor | None = None
        if progress.done >= 1:
            return
        self.budget.start(progress.step)
        with deferred_interrupts() as interrupts:
            self._check_if_due(interrupts)  # one that an interruption cut short
            while progress.done < 1 and not interrupts.received:
                self._step()
                if progress.done < 1:
                    if self.budget.checkpoint_is_due(progress.done, self._check_is_due()):
                        self._save()
                    dice = self._check_if_due(interrupts)
                    if interrupts.unless_interrupted(lambda dice=dice: self._tell(dice)):  # type: ignore[misc]
                        progress.done, progress.is_cut_short = 1.0, True
            if progress.step:
                self._save()

    def conclude(self, dice: np.ndarray) -> Checkpoint:
        """Take the final weights' validation scores, and give what is needed from here on."""
        self._tell(self._note(dice) if len(dice) else None)
        return Checkpoint(self.progress, {"network": self.trainer.snapshot()} | self.kept)

    def _step(self) -> None:
        progress, trainer = self.progress, self.trainer
        with self.pace.stepping() if self.pace else nullcontext():
            self._untold_loss = trainer.step(progress.done)
        self._loss_sum += self._untold_loss
        progress.step, progress.batches = trainer.steps, progress.batches + trainer.batches_per_step
        before, progress.done = progress.done, self.budget.advance(progress)
        is_averaged = progress.done > (HELD_OUT_FROM if trainer.late else AVERAGE_FROM)
        if trainer.plan.tune_finish and is_averaged and progress.step % AVERAGE_EVERY == 0:
            progress.averaged += 1
            self.kept["averaged"] = self.kept.get("averaged") or trainer.snapshot()
            trainer.blend_into(self.kept["averaged"], 2 / (progress.averaged + 1))  # later ones count more
        if trainer.late and before < LATE_FROM <= progress.done:
            self.kept[HELD_OUT] = self.kept.pop("averaged", {}) or trainer.snapshot()
            progress.averaged = 0
        if int(before * LOSS_POINTS) < int(progress.done * LOSS_POINTS):
            self._require_finite(self._loss_sum)
            losses = progress.history.losses
            steps = progress.step - (losses[-1][0] if losses else 0)
            losses.append((progress.step, round(self._loss_sum.item() / steps, 5)))
            self._loss_sum.zero_()

    def _tell(self, dice: float | None) -> bool:
        """Whether the callback wants the training to end."""
        loss, self._untold_loss = self._untold_loss, None
        if not self.callback or loss is None:
            return False
        plan, progress, index = self.trainer.plan, self.progress, len(self.earlier)
        step = progress.step + sum(each.progress.step for each in self.earlier)
        fold = index if plan.fits > 1 and self.validator.cases else plan.fold
        done = (index + progress.done) / plan.fits
        answer = self.callback(
            TrainingStep(
                step, done, fold, dice, self.validator.description.target.score_name, progress.history, loss
            )
        )
        return answer is True or answer is np.True_

    def _check_is_due(self) -> bool:
        is_time = (self.progress.checks + 1) / self.trainer.plan.checks <= self.progress.done < 1
        return is_time and bool(self.validator.cases) and HELD_OUT not in self.kept

    def _check_if_due(self, interrupts: Interrupts) -> float | None:
        progress, network, mean = self.progress, self.trainer.network, None
        if not self._check_is_due():
            return None
        if self.budget.needs_trial_check():
            trial = replace(self.validator, cases=self.validator.cases[::TRIAL_EVERY])
            if (share := trial.voxels / self.validator.voxels) <= LARGEST_TRIAL_SHARE:
                with self.budget.checking(share):
                    interrupts.unless_interrupted(lambda: trial.scores(network))
        if self.budget.affords_check():
            self._require_sound()
            with self.budget.checking():
                dice = interrupts.unless_interrupted(lambda: self.validator.scores(network))
            if dice is None:
                return None
            mean = self._note(dice)
        progress.checks = max(progress.checks + 1, int(progress.done * self.trainer.plan.checks))
        return mean

    def _note(self, dice: np.ndarray) -> float:
        progress = self.progress
        progress.history.dice.append((progress.step, mean := round(mean_dice(dice), 5)))
        for jury, cases in self.juries.items():
            best = np.array(progress.best_dice.get(jury, []), float)
            # The later weights stand unless the earlier ones are clearly better.
            if not len(best) or not improves(best, dice[cases]):
                progress.best_dice[jury] = np.nan_to_num(dice[cases], nan=1).tolist()
                self.kept[jury] = self.trainer.snapshot()
        return mean

    def _save(self) -> None:
        with self.budget.saving():
            self._require_sound()
            self.progress.seconds, self.progress.loss_sum = self.budget.spent, self._loss_sum.item()
            parts = self.trainer.state() | self.kept
            self.writer.save_checkpoint(len(self.earlier), Checkpoint(self.progress, parts))
            if HELD_OUT in self.kept:
                self.writer.save_held_out(self.kept[HELD_OUT])
            members = [each.parts["network"] for each in self.earlier] or [parts["network"]]
            self.writer.save_unfinished_model(self.validator.description, members)

    def _require_sound(self) -> None:
        # Squared, since weights that have all but overflowed give NaN in the next step.
        sums = [tensor.float().square().sum() for tensor in self.trainer.network.state_dict().values()]
        self._require_finite(torch.stack([self._loss_sum, *sums]))

    def _require_finite(self, values: Tensor) -> None:
        if not values.isfinite().all():
            kept = "; the last good checkpoint is kept" if self.writer.checkpoints() else ""
            lower = self.trainer.plan.learning_rate / 10
            raise InputError(
                self.writer.run.path,
                f"the loss became NaN or infinite by step {self.progress.step}{kept}",
                f"Train again with a lower rate, such as --set learning_rate={lower:g}",
            )
