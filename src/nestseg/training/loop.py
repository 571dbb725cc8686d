"""The training loop."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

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
    read_checkpoint,
    write_checkpoint,
    write_weights,
)
from nestseg.training.learner import Learner
from nestseg.training.optimisers import learning_rate
from nestseg.training.sampling import Sampler
from nestseg.training.validation import Validator, improves

AVERAGE_FROM = 0.75
AVERAGE_EVERY = 4
LOSS_POINTS = 200

Watcher = Callable[[Progress], None]


@dataclass
class Training:
    run: RunFolder
    model: ModelDescription
    learner: Learner
    sampler: Sampler
    validator: Validator
    budget: Budget
    progress: Progress = field(default_factory=Progress)
    kept: dict[str, Weights] = field(default_factory=dict)
    """The "averaged" weights of the run's last part, and the "best" at a check, once there are any."""

    def resume(self) -> None:
        self.progress, self.kept = read_checkpoint(self.run.checkpoint)
        self.learner.network.load_state_dict(self.kept.pop("network"))
        self.learner.restore(self.kept.pop("optimiser", {}))
        where = self.learner.device.where
        self.kept = {part: {n: t.to(where) for n, t in kept.items()} for part, kept in self.kept.items()}
        self.budget.add_spent(self.progress.seconds)

    def until_done(self, watch: Watcher | None = None) -> None:
        """Train until the budget is spent. Ctrl-C saves the run after the step in hand, then propagates."""
        progress, losses = self.progress, []
        self.learner.network.train()
        self.budget.start(progress.step)
        with _deferred_interrupt() as interrupt:
            while progress.done < 1:
                losses.append(self._step())
                before, progress.done = progress.done, self.budget.advance(progress.step, progress.done)
                if progress.done > AVERAGE_FROM and progress.step % AVERAGE_EVERY == 0:
                    self._average()
                if int(before * LOSS_POINTS) < int(progress.done * LOSS_POINTS):
                    self._record(losses)
                if (progress.checks + 1) / self.learner.plan.checks <= progress.done < 1:
                    self._check()
                if interrupt.is_set() or self.budget.checkpoint_is_due():
                    self._save()
                if interrupt.is_set():
                    raise KeyboardInterrupt
                if watch:
                    watch(progress)

    def _step(self) -> Tensor:
        plan, progress = self.learner.plan, self.progress
        random = np.random.default_rng([plan.seed, progress.step])
        torch.manual_seed(random.integers(2**63))
        windows, labels = (
            torch.from_numpy(array).to(self.learner.device.where, non_blocking=True)
            for array in self.sampler.draw(random)
        )
        images, target = augment(windows, labels, plan, self.model.outputs, random)
        loss = self.learner.step(images, target, learning_rate(plan, progress.step, progress.done))
        progress.step += 1
        return loss

    def weights(self) -> Weights:
        return {name: tensor.clone() for name, tensor in self.learner.network.state_dict().items()}

    def _average(self) -> None:
        self.progress.averaged += 1
        if "averaged" not in self.kept:
            self.kept["averaged"] = self.weights()
        for name, tensor in self.learner.network.state_dict().items():
            if tensor.is_floating_point():  # later weights count for more
                self.kept["averaged"][name].lerp_(tensor, 2 / (self.progress.averaged + 1))

    def _record(self, losses: list[Tensor]) -> None:
        mean = torch.stack(losses).mean()
        self._require_finite(mean)
        self.progress.history.losses.append((self.progress.step, round(mean.item(), 5)))
        losses.clear()

    def _check(self) -> None:
        progress = self.progress
        progress.checks = int(progress.done * self.learner.plan.checks)
        if not self.budget.affords_check():
            return
        with self.budget.checking():
            dice = self.validator.dice(self.validator.logits())
        progress.history.dice.append((progress.step, round(float(dice.mean()), 5)))
        if not progress.best_dice or improves(dice, np.array(progress.best_dice)):
            progress.best_dice, self.kept["best"] = dice.tolist(), self.weights()

    def _save(self) -> None:
        with self.budget.saving():
            weights = self.learner.network.state_dict()
            self._require_finite(torch.stack([tensor.sum().float() for tensor in weights.values()]))
            self.progress.seconds = self.budget.spent
            parts = {"network": weights, "optimiser": self.learner.state(), **self.kept}
            write_checkpoint(self.run.checkpoint, Checkpoint(self.progress, parts))
            write_weights(self.run.weights, weights)
            write_record(self.run.description, self.model)

    def _require_finite(self, values: Tensor) -> None:
        if not values.isfinite().all():
            kept = "; the last good checkpoint is kept" if self.run.checkpoint.exists() else ""
            raise InputError(
                self.run.path,
                f"the loss became NaN or infinite by step {self.progress.step}{kept}",
                f"Train again with a lower rate, such as --set learning_rate={self.learner.plan.learning_rate / 10:g}",
            )


@contextmanager
def _deferred_interrupt() -> Iterator[threading.Event]:
    pressed = threading.Event()
    if threading.current_thread() is not threading.main_thread():  # only that one gets signals
        yield pressed
        return
    previous = signal.signal(signal.SIGINT, lambda *_: pressed.set())
    try:
        yield pressed
    finally:
        signal.signal(signal.SIGINT, previous)
