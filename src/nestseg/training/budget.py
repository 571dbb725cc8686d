"""How much of a run's budget is spent, and how much must be kept for checks, checkpoints and the finish."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from time import monotonic

from nestseg.training.checkpoint import Progress

CHECKPOINT_SECONDS = 20.0
CHECKPOINT_SHARE = 0.01
SHORT_RUN_SECONDS = 600.0
CHECK_SHARE = 0.025
EXIT_SECONDS = 1.5
FORWARD_SHARE = 0.3
"""A forward pass, as a share of a training step on as many voxels."""


@dataclass
class Budget:
    started: float
    """When the command began, on the `monotonic` clock."""
    seconds: float | None
    steps: int | None
    batches: int | None
    """For a run in epochs, where each process's batch counts."""
    validation_batches: float
    """The validation cases' size, in training batches."""
    scoring_seconds: float
    """The part of the finish that does not depend on the network."""

    def __post_init__(self) -> None:
        self._check_seconds: float | None = None
        self._checking_seconds = self._save_seconds = 0.0
        self.start(0)

    @property
    def spent(self) -> float:
        return monotonic() - self.started

    def add_spent(self, seconds: float) -> None:
        self.started -= seconds

    def start(self, step: int) -> None:
        self._advanced = self._saved = monotonic()
        self._step_seconds = 0.0
        self._first_step = step

    def advance(self, progress: Progress) -> float:
        """The share of the schedule that is done, now that one more step is."""
        step, done = progress.step, progress.done
        before, self._advanced = self._advanced, monotonic()
        took = self._advanced - before
        if step > self._first_step + 1:  # the first step also builds the kernels
            self._step_seconds += (took - self._step_seconds) / min(step - self._first_step - 1, 50)
        if self.steps:
            return step / self.steps
        if self.batches:
            return min(progress.batches / self.batches, 1)
        assert self.seconds
        # The finish tries the last weights and the averaged ones.
        reserve = 2.2 * self._validation_seconds + self.scoring_seconds + self._step_seconds + EXIT_SECONDS
        left = self.started + self.seconds - reserve - self._save_seconds - before
        return done + (1 - done) * took / left if took < left else 1.0

    @property
    def _validation_seconds(self) -> float:
        guess = FORWARD_SHARE * self.validation_batches * self._step_seconds
        return guess if self._check_seconds is None else self._check_seconds

    def affords_check(self) -> bool:
        wanted = self._checking_seconds + self._validation_seconds
        return not self.seconds or wanted < CHECK_SHARE * self.seconds

    def needs_trial_check(self) -> bool:
        """Whether checks are refused on a guess alone, which would also cut the training short."""
        return self._check_seconds is None and not self.affords_check()

    @contextmanager
    def checking(self, share: float = 1.0) -> Iterator[None]:
        """Around a check of this `share` of the validation voxels."""
        began = monotonic()
        yield
        took = monotonic() - began
        self._check_seconds = took / share
        self._checking_seconds += took

    def checkpoint_is_due(self, done: float, before_check: bool) -> bool:
        is_short = (self.seconds or self.spent / max(done, 1e-9)) <= SHORT_RUN_SECONDS
        interval = max(CHECKPOINT_SECONDS, 0 if is_short else self._save_seconds / CHECKPOINT_SHARE)
        ahead = self._validation_seconds if before_check and self.affords_check() else 0
        return monotonic() + ahead - self._saved >= interval

    @contextmanager
    def saving(self) -> Iterator[None]:
        self._saved = monotonic()
        yield
        self._save_seconds = monotonic() - self._saved
