"""Learning in the background, for as long as there is something new to learn."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from nestseg.errors import InputError
from nestseg.painting.model import ProjectModel

logger = logging.getLogger(__name__)

ROUND_SECONDS = 0.4
"""A mask that is asked for waits at most this long."""
SAVE_SECONDS = 20
LOOK_SECONDS = 5
"""How often a resting project looks for strokes that another process has made."""


class LiveLearning:
    def __init__(self, model: ProjectModel) -> None:
        self.model = model
        self.state = "starting"
        """Then "learning", "resting", "paused", "failed", or what `ProjectModel.lacks`."""
        self.problem: str | None = None
        self._news, self._is_ending, self._running = threading.Event(), False, threading.Lock()
        self._is_paused, self._saved_at = False, time.monotonic()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._is_ending = True
        self.wake()
        self._thread.join()

    def wake(self) -> None:
        self._news.set()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """The model is saved, and stays as it is."""
        self._is_paused = True
        try:
            with self._running:
                self.model.catch_up()
                # Masks that are asked for just after the first strokes should not be empty.
                if not self.model.has_model and not self.model.lacks():
                    self.model.learn(ROUND_SECONDS)
                self.model.save()
                self.state = "paused"
                yield
        finally:
            self._is_paused = False
            self.wake()

    def _run(self) -> None:
        while True:
            self._news.clear()
            is_last = self._is_ending
            with self._running:
                is_busy = self._step(is_last)
            if is_last:
                return
            if not is_busy or self._is_paused:
                self._news.wait(None if self.state == "failed" else LOOK_SECONDS)

    def _step(self, is_last: bool) -> bool:
        """Returns whether there is more to do. A failure here must not stop the painting."""
        model, is_busy = self.model, False
        try:
            if not is_last:
                is_complete = model.catch_up(ROUND_SECONDS)
                has_news = not model.is_settled
                is_busy = has_news or not is_complete
                if is_busy:
                    self.state = "learning"
                if has_news:
                    model.learn(ROUND_SECONDS, is_last=False)
            if not is_busy or time.monotonic() > self._saved_at + SAVE_SECONDS:
                self._saved_at = time.monotonic()
                model.save()
            self.state, self.problem = "learning" if is_busy else model.lacks() or "resting", None
        except InputError as error:
            self.state, self.problem, is_busy = "failed", str(error), False
        except Exception:
            logger.exception("Learning has stopped. The strokes are safe.")
            self.state, self.problem, is_busy = "failed", "The terminal has the details.", False
        return is_busy
