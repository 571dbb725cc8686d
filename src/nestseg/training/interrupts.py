"""Putting off Ctrl-C, and a scheduler's SIGTERM, until the run can be saved."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

Result = TypeVar("Result")


class Interrupts:
    received = 0
    """The signal's number."""
    _cuts_short = False

    def unless_interrupted(self, work: Callable[[], Result]) -> Result | None:
        """For work that may be dropped halfway."""
        try:
            self._cuts_short = True
            return None if self.received else work()
        except KeyboardInterrupt:
            self.received = self.received or signal.SIGINT
            return None
        finally:
            self._cuts_short = False

    def receive(self, number: int, _frame: object) -> None:
        self.received = number
        if self._cuts_short:
            self._cuts_short = False
            raise KeyboardInterrupt


@contextmanager
def deferred_interrupts() -> Iterator[Interrupts]:
    """A signal takes effect when the block ends. One that the program ignores or handles is left to it."""
    interrupts, usual = (
        Interrupts(),
        {signal.SIGINT: signal.default_int_handler, signal.SIGTERM: signal.SIG_DFL},
    )
    gets_signals = threading.current_thread() is threading.main_thread()
    taken = [number for number in usual if gets_signals and signal.getsignal(number) == usual[number]]
    for number in taken:
        signal.signal(number, interrupts.receive)
    try:
        yield interrupts
    finally:
        for number in taken:
            signal.signal(number, usual[number])  # type: ignore[arg-type]
    if interrupts.received == signal.SIGINT:
        raise KeyboardInterrupt
    if interrupts.received:
        raise SystemExit(128 + interrupts.received)
