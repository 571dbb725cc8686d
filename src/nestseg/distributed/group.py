"""The processes that train one run together, and how the leader's messages reach the others.

Every exchange begins with the same small reduction, so a process that meets bad input can answer whichever
exchange the others wait in, and all stop together.
"""

import atexit
import signal
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from nestseg.distributed.messages import MESSAGE, Message, Stopped
from nestseg.distributed.ranks import Ranks
from nestseg.errors import InputError
from nestseg.training.learner import MidStepError

PATIENCE = timedelta(hours=6)
"""The others wait while the leader reads the data or validates. One that has died is noticed at once."""


class SharedInputError(InputError):
    """Bad input that some process met, and that all have heard of. The leader is the one to show it."""

    def __init__(self, problems: list[str]) -> None:
        Exception.__init__(self, problems)
        self.problems = problems


@dataclass
class Group:
    ranks: Ranks
    gloo: Any = None
    """So that a message never waits for a GPU."""

    def send(self, message: Message, attachment: bytes = b"") -> int:
        """For the leader. Returns the signal that any other process has received, or 0."""
        if self.ranks.size == 1:
            return 0
        return self._exchange(message.model_dump_json().encode() + b"\n" + attachment)[1]

    def receive(self, received_signal: int) -> tuple[Message, bytes]:
        text, _, attachment = self._exchange(b"", received_signal)[0].partition(b"\n")
        return MESSAGE.validate_json(text), attachment

    def report(self, error: InputError) -> None:
        """Raise this error, or that of an earlier rank, in every process."""
        where = "" if self.ranks.leads else f"Process {self.ranks.rank}, on {socket.gethostname()}: "
        problems = "\n".join(where + problem for problem in error.problems)
        self._exchange(problems.encode(errors="replace"), has_failed=True)

    def _exchange(self, content: bytes, signal: int = 0, has_failed: bool = False) -> tuple[bytes, int]:
        rank, size, _ = self.ranks
        most = torch.tensor([len(content), signal, size - rank if has_failed else 0])
        dist.all_reduce(most, dist.ReduceOp.MAX, self.gloo)
        length, signal, failed = most.tolist()
        buffer = bytearray(content.ljust(length))
        dist.broadcast(torch.frombuffer(buffer, dtype=torch.uint8), size - failed if failed else 0, self.gloo)
        if failed:
            raise SharedInputError(buffer.rstrip().decode().split("\n"))
        return bytes(buffer), signal


@contextmanager
def joined(ranks: Ranks) -> Iterator[Group]:
    if ranks.size == 1:
        yield Group(ranks)
        return
    if not dist.is_initialized():
        # Kept to the end, since torchrun's store does not serve a second start.
        dist.init_process_group("gloo", rank=ranks.rank, world_size=ranks.size, timeout=PATIENCE)
        atexit.register(dist.destroy_process_group)
    group = Group(ranks, dist.new_group(backend="gloo", timeout=PATIENCE))
    try:
        try:
            yield group
        except (SharedInputError, MidStepError):
            raise
        except InputError as error:
            with suppress(RuntimeError):  # the others are gone already
                group.report(error)
            raise
        except (KeyboardInterrupt, SystemExit) as stop:
            if ranks.leads:
                with suppress(RuntimeError):
                    group.send(
                        Stopped(signal=signal.SIGTERM if isinstance(stop, SystemExit) else signal.SIGINT)
                    )
            raise
    except SharedInputError:
        # torchrun kills all when one exits, so none leaves before the leader is tidy.
        dist.barrier(group.gloo)
        raise
