"""The processes that train one run together, and how they keep in step.

Process 0 leads: it plans, keeps the time, validates and writes. The others only add gradients. Every
exchange begins with the same small reduction, so a process that meets bad input can answer whichever
exchange the others wait in, and all stop together.
"""

import atexit
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from nestseg.errors import InputError
from nestseg.ranks import Ranks
from nestseg.training.learner import MidStepError

PATIENCE = timedelta(hours=6)
"""The others wait while the leader reads the data or validates. One that has died is noticed at once."""


class TeamInputError(InputError):
    """Bad input that some process met, and that all have heard of. The leader is the one to show it."""

    def __init__(self, problems: list[str]) -> None:
        Exception.__init__(self, problems)
        self.problems = problems


@dataclass
class Team:
    ranks: Ranks = field(default_factory=Ranks)
    group: Any = None
    """Gloo, so that an exchange never waits for a GPU."""

    def agree(self, value: float = 0.0, signal: int = 0) -> tuple[float, int]:
        """The leader's value, and the signal that any process has received."""
        return (value, signal) if self.ranks.size == 1 else self._exchange(value, signal)

    def share(self, content: bytes = b"") -> bytes:
        """The leader's content."""
        if self.ranks.size == 1:
            return content
        self.agree()
        return self._broadcast(content, 0)

    def report(self, error: InputError) -> None:
        """Raise this error, or that of an earlier rank, in every process."""
        where = "" if self.ranks.leads else f"Process {self.ranks.rank}, on {socket.gethostname()}: "
        self._exchange(problems="\n".join(where + problem for problem in error.problems))

    def _exchange(self, value: float = 0.0, signal: int = 0, problems: str = "") -> tuple[float, int]:
        rank, size, _ = self.ranks
        mine = [value if self.ranks.leads else 0, signal, size - rank if problems else 0]
        dist.all_reduce(most := torch.tensor(mine, dtype=torch.float64), dist.ReduceOp.MAX, self.group)
        value, received, failed = most.tolist()
        if failed:
            text = self._broadcast(problems.encode(errors="replace"), size - int(failed))
            raise TeamInputError(text.decode().split("\n"))
        return value, int(received)

    def _broadcast(self, content: bytes, source: int) -> bytes:
        dist.broadcast(length := torch.tensor(len(content)), source, self.group)
        buffer = bytearray(content if self.ranks.rank == source else int(length))
        if buffer:
            dist.broadcast(torch.frombuffer(buffer, dtype=torch.uint8), source, self.group)
        return bytes(buffer)


@contextmanager
def joined(ranks: Ranks) -> Iterator[Team]:
    if ranks.size == 1:
        yield Team(ranks)
        return
    if not dist.is_initialized():
        # Kept to the end, since torchrun's store does not serve a second start.
        dist.init_process_group("gloo", rank=ranks.rank, world_size=ranks.size, timeout=PATIENCE)
        atexit.register(dist.destroy_process_group)
    team = Team(ranks, dist.new_group(backend="gloo", timeout=PATIENCE))
    try:
        try:
            yield team
        except (TeamInputError, MidStepError):
            raise
        except InputError as error:
            with suppress(RuntimeError):  # the others are gone already
                team.report(error)
            raise
    except TeamInputError:
        team.agree()  # torchrun kills all when one exits, so none leaves before the leader has tidied up
        raise
