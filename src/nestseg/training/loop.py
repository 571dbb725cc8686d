"""The training loop."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from nestseg.errors import InputError
from nestseg.model.description import ModelDescription
from nestseg.model.run_folder import RunFolder, write_record
from nestseg.training.augmentation import augment
from nestseg.training.budget import Budget
from nestseg.training.checkpoint import (
    Checkpoint,
    Progress,
    Weights,
    pack,
    read_checkpoint,
    unpack,
    write_checkpoint,
    write_weights,
)
from nestseg.training.interrupts import Interrupts, deferred_interrupts
from nestseg.training.learner import Learner
from nestseg.training.optimisers import learning_rate
from nestseg.training.sampling import Sampler
from nestseg.training.team import Team
from nestseg.training.validation import Validator, improves

AVERAGE_FROM = 0.75
AVERAGE_EVERY = 4
LOSS_POINTS = 200
TRIAL_EVERY, LARGEST_TRIAL_SHARE = 8, 0.3
"""A check that seems too slow is timed on every eighth case, unless those are much of the whole."""

Watcher = Callable[[Progress], None]


def take_step(learner: Learner, sampler: Sampler, outputs: int, progress: Progress, rank: int) -> Tensor:
    plan = learner.plan
    random = np.random.default_rng([plan.seed, progress.step, rank])
    learner.device.seed(int(random.integers(2**63)))
    windows, labels = map(learner.device.upload, sampler.draw(random))
    images, target = augment(windows, labels, plan, outputs, random)
    loss = learner.step(images, target, learning_rate(plan, progress.step, progress.done))
    progress.step += 1
    progress.batches += 1
    return loss


def add_gradients(team: Team, learner: Learner, sampler: Sampler, outputs: int) -> None:
    """The other processes' side of `Training.until_done`."""
    learner.restore(unpack(team.share()))
    progress = Progress.model_validate_json(team.share())
    learner.network.train()
    with deferred_interrupts() as interrupts:
        while _goes_on(team, progress, interrupts):
            take_step(learner, sampler, outputs, progress, team.ranks.rank)


def _goes_on(team: Team, progress: Progress, interrupts: Interrupts) -> bool:
    progress.done, signal = team.agree(progress.done, interrupts.received)
    if signal:
        interrupts.received = signal
    return progress.done < 1 and not signal


@dataclass
class Training:
    run: RunFolder
    model: ModelDescription
    learner: Learner
    sampler: Sampler
    validator: Validator
    budget: Budget
    team: Team = field(default_factory=Team)
    progress: Progress = field(default_factory=Progress)
    kept: dict[str, Weights] = field(default_factory=dict)
    """The "averaged" weights of the run's last part, and the "best" at a check, once there are any."""
    make_room: Callable[[], None] | None = None
    """Clears an earlier run away. It is called once the first checkpoint is safely on the disk."""

    def resume(self) -> None:
        self.progress, parts = read_checkpoint(self.run.checkpoint)
        try:
            self.learner.restore(parts)
        except (RuntimeError, LookupError) as error:
            raise InputError(
                self.run.checkpoint, "does not suit the run's plan", "Restore plan.json, or use --overwrite"
            ) from error
        where = self.learner.device.where
        self.kept = {part: {n: t.to(where) for n, t in kept.items()} for part, kept in parts.items()}
        self.budget.add_spent(self.progress.seconds)

    def until_done(self, watch: Watcher | None = None) -> None:
        """Train until the budget is spent, and save. Ctrl-C saves after the step in hand, then propagates."""
        progress = self.progress
        if self.team.ranks.size > 1:
            self.team.share(pack(self.learner.state()))
            self.team.share(progress.model_dump_json().encode())
        self._loss_sum = torch.tensor(progress.loss_sum, device=self.learner.device.where)
        self.learner.network.train()
        self.budget.start(progress.step)
        with deferred_interrupts() as interrupts:
            self._check_if_due(interrupts)  # one that an interruption cut short
            while _goes_on(self.team, progress, interrupts):
                self._step()
                if progress.done < 1 and self.budget.checkpoint_is_due(progress.done, self._check_is_due()):
                    self._save()
                self._check_if_due(interrupts)
                if watch:
                    interrupts.unless_interrupted(lambda: watch(progress))
            if progress.step:
                self._save()

    def _step(self) -> None:
        progress = self.progress
        self._loss_sum += take_step(self.learner, self.sampler, self.model.outputs, progress, rank=0)
        before, progress.done = progress.done, self.budget.advance(progress)
        if progress.done > AVERAGE_FROM and progress.step % AVERAGE_EVERY == 0:
            self._average()
        if int(before * LOSS_POINTS) < int(progress.done * LOSS_POINTS):
            self._record()

    def weights(self) -> Weights:
        return {name: tensor.clone() for name, tensor in self.learner.network.state_dict().items()}

    def _average(self) -> None:
        self.progress.averaged += 1
        if "averaged" not in self.kept:
            self.kept["averaged"] = self.weights()
        weights = {n: t for n, t in self.learner.network.state_dict().items() if t.is_floating_point()}
        averages = [self.kept["averaged"][name] for name in weights]
        # Later weights count for more.
        torch._foreach_lerp_(averages, list(weights.values()), 2 / (self.progress.averaged + 1))

    def _record(self) -> None:
        self._require_finite(self._loss_sum)
        step, losses = self.progress.step, self.progress.history.losses
        losses.append((step, round(self._loss_sum.item() / (step - (losses[-1][0] if losses else 0)), 5)))
        self._loss_sum.zero_()

    def _check_is_due(self) -> bool:
        return (self.progress.checks + 1) / self.learner.plan.checks <= self.progress.done < 1

    def _check_if_due(self, interrupts: Interrupts) -> None:
        progress = self.progress
        if not self._check_is_due():
            return
        if self.budget.needs_trial_check():
            self._time_trial_check(interrupts)
        if self.budget.affords_check():
            self._require_sound()
            with self.budget.checking():
                dice = interrupts.unless_interrupted(lambda: self.validator.dice(self.validator.logits()))
            if dice is None:
                return
            progress.history.dice.append((progress.step, round(float(dice.mean()), 5)))
            if not progress.best_dice or improves(dice, np.array(progress.best_dice)):
                progress.best_dice, self.kept["best"] = dice.tolist(), self.weights()
        progress.checks = max(progress.checks + 1, int(progress.done * self.learner.plan.checks))

    def _time_trial_check(self, interrupts: Interrupts) -> None:
        trial = replace(self.validator, cases=self.validator.cases[::TRIAL_EVERY])
        if (share := trial.voxels / self.validator.voxels) <= LARGEST_TRIAL_SHARE:
            with self.budget.checking(share):
                interrupts.unless_interrupted(lambda: trial.dice(trial.logits()))

    def _save(self) -> None:
        with self.budget.saving():
            self._require_sound()
            self.progress.seconds, self.progress.loss_sum = self.budget.spent, self._loss_sum.item()
            parts = self.learner.state() | self.kept
            write_checkpoint(self.run.checkpoint, Checkpoint(self.progress, parts), self.make_room)
            self.make_room = None
            write_weights(self.run.weights, parts["network"])
            write_record(self.run.description, self.model)

    def _require_sound(self) -> None:
        # Squared, since weights that have all but overflowed give NaN in the next step.
        sums = [tensor.float().square().sum() for tensor in self.learner.network.state_dict().values()]
        self._require_finite(torch.stack([self._loss_sum, *sums]))

    def _require_finite(self, values: Tensor) -> None:
        if not values.isfinite().all():
            has_checkpoint = self.run.checkpoint.exists() and not self.make_room
            kept = "; the last good checkpoint is kept" if has_checkpoint else ""
            lower = self.learner.plan.learning_rate / 10
            raise InputError(
                self.run.path,
                f"the loss became NaN or infinite by step {self.progress.step}{kept}",
                f"Train again with a lower rate, such as --set learning_rate={lower:g}",
            )
