"""How much of a run's budget is spent, and how much must be kept for checks, checkpoints and the finish."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from time import monotonic

from nestseg.datasets import Case, Split
from nestseg.planning.plan import Plan
from nestseg.training.cases import CaseStore
from nestseg.training.checkpoint import Progress
from nestseg.training.validation import can_keep_logits

CHECKPOINT_SECONDS = 20.0
CHECKPOINT_SHARE = 0.01
SHORT_RUN_SECONDS = 600.0
CHECK_SHARE = 0.025
FREE_CHECK_STEPS = 30
"""A check that costs no more steps than this is made in a run of any length."""
EXIT_SECONDS = 1.5
FORWARD_SHARE = 0.3
"""A forward pass, as a share of a training step on as many voxels."""
MOST_CLOSING_SHARE = 0.5
"""Where scoring takes longer, the run overruns its time rather than learn nothing."""
SCORING_SECONDS_PER_CASE, SCORING_SECONDS_PER_VOXEL, REPORT_SECONDS = 0.012, 1.5e-7, 1.0
PASS_COST = 1.1
"""A closing pass, with what is gathered from it, against a check."""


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
    closing_batches: float
    """Likewise, all that must still be predicted after training."""
    closing_seconds: float
    """The rest of the work after training."""
    later_fits: int = 0
    """The networks that are trained after this one, each for as long."""

    def __post_init__(self) -> None:
        self._check_seconds: float | None = None
        self._checking_seconds = self._save_seconds = 0.0
        self.start(0)

    @property
    def spent(self) -> float:
        return monotonic() - self.started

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
        closing = self.closing_batches * self._batch_seconds + self.closing_seconds
        reserve = min(closing, MOST_CLOSING_SHARE * self.seconds) + self._step_seconds + EXIT_SECONDS
        left = self.started + self.seconds - reserve - self._save_seconds - before
        return min(done + (1 - done + self.later_fits) * took / left, 1.0) if took < left else 1.0

    @property
    def _batch_seconds(self) -> float:
        """For predicting as many voxels as a training batch has."""
        if self._check_seconds is None:
            return FORWARD_SHARE * self._step_seconds
        return self._check_seconds / self.validation_batches

    @property
    def _validation_seconds(self) -> float:
        return self.validation_batches * self._batch_seconds

    def affords_check(self) -> bool:
        if not self.seconds:  # by count and not by the clock, so that the run repeats
            steps = self.steps or self.batches or 0
            return FORWARD_SHARE * self.validation_batches <= max(CHECK_SHARE * steps, FREE_CHECK_STEPS)
        wanted = self._checking_seconds + self._validation_seconds
        return wanted < CHECK_SHARE * self.seconds / (1 + self.later_fits)

    def needs_trial_check(self) -> bool:
        """Whether checks are refused on a guess alone, which would also cut the training short."""
        return bool(self.seconds) and self._check_seconds is None and not self.affords_check()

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


def budget_for(
    plan: Plan,
    splits: Sequence[Split],
    fit: int,
    cases: CaseStore,
    started: float,
    export_seconds: float = 0.0,
) -> Budget:
    """One network's share of the run's budget. `cases` holds those of its split."""

    def voxels(chosen: Iterable[Case]) -> int:
        return sum(math.prod(case.shape) for case in chosen)

    def share(total: int) -> int:
        return max(total // plan.fits + (fit < total % plan.fits), 1)

    train, validation, test = splits[fit]
    labels = [cases.by_name[case.name].labels for case in train]
    boxes = (cases.by_name[case.name].content for case in train)
    seen = sum((each[box] if box else each).size for each, box in zip(labels, boxes, strict=True))
    views = 2 ** len(plan.flips) if plan.average_flips else 1
    batches_per_voxel = views * seen / voxels(train) / (plan.batch * math.prod(plan.patch))
    # An epoch shows each picture, each slice or, in 3-D, each volume once.
    epoch = math.ceil(sum(len(each) if plan.dims == 2 else 1 for each in labels) / plan.batch)
    scored = [*(case for split in splits for case in split.validation), *test]
    tuned_on = [case for split in splits[fit:] for case in split.validation]
    further_members = len(splits) - 1 if splits[-1].validation else 0
    predicted = voxels(tuned_on) + (1 + further_members) * voxels(test)
    working_share = sum(each.size for each in labels) / voxels(train)
    for split in splits:
        if not (
            plan.tune_finish and can_keep_logits(working_share * voxels(split.validation), cases.description)
        ):
            predicted += voxels(split.validation)
    scoring = SCORING_SECONDS_PER_CASE * len(scored) + SCORING_SECONDS_PER_VOXEL * voxels(scored)
    return Budget(
        started,
        seconds=plan.time,
        steps=plan.steps and share(plan.steps),
        batches=plan.epochs and share(plan.epochs) * epoch,
        validation_batches=voxels(validation) * batches_per_voxel,
        closing_batches=PASS_COST * predicted * batches_per_voxel,
        closing_seconds=REPORT_SECONDS + scoring + export_seconds,
        later_fits=len(splits) - 1 - fit,
    )
