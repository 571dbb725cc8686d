"""Keeping the pace beside other programs, by giving up threads while that makes the steps quicker.

Threads wait for one another after each of a step's hundreds of operations. Where one has to share its core,
all of them run at a fraction of their speed.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from statistics import median
from time import monotonic, process_time

import torch

TRIAL_STEPS = 4
"""The first is not counted, since it builds the kernels for that many threads."""
LEAST_WAIT, MOST_WAIT = 4, 256
"""In steps. The wait grows after each trial that gains nothing."""
UNHINDERED = 0.85
"""The share of its threads' time that a process gets on cores of its own."""


class Pace:
    def __init__(self) -> None:
        self.most = self.threads = torch.get_num_threads()
        self._wait, self._tried_more = LEAST_WAIT, False
        self._before: tuple[int, float] | None = None
        """During a trial, the threads and the step's seconds that it has to beat."""
        self._steps: list[tuple[float, float]] = []

    @contextmanager
    def stepping(self) -> Iterator[None]:
        wall, processor = monotonic(), process_time()
        yield
        self.note(monotonic() - wall, process_time() - processor)

    def note(self, seconds: float, processor_seconds: float) -> None:
        self._steps.append((seconds, processor_seconds))
        if len(self._steps) < (TRIAL_STEPS if self._before else self._wait):
            return
        seconds, processor_seconds = map(median, zip(*self._steps[1:][-2 * TRIAL_STEPS :], strict=True))
        self._steps.clear()
        if self._before:
            (threads, to_beat), self._before = self._before, None
            self._wait = LEAST_WAIT if seconds < to_beat else min(4 * self._wait, MOST_WAIT)
            self._use(self.threads if seconds < to_beat else threads)
            return
        is_hindered = self.threads > 1 and processor_seconds < UNHINDERED * self.threads * seconds
        if is_hindered or self.threads < self.most:
            self._tried_more = self.threads < self.most and not (is_hindered and self._tried_more)
            self._before, change = (self.threads, seconds), max(self.most // 4, 1)
            self._use(self.threads + (change if self._tried_more else -change))

    def close(self) -> None:
        self._use(self.most)

    def _use(self, threads: int) -> None:
        if (threads := min(max(threads, 1), self.most)) != self.threads:
            self.threads = threads
            torch.set_num_threads(threads)
