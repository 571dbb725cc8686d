"""This process's place among those that `torchrun` started."""

import os
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

Item = TypeVar("Item")


class Ranks(NamedTuple):
    rank: int = 0
    size: int = 1
    local_rank: int = 0
    """The place among the processes on this machine, which picks the GPU."""

    @classmethod
    def of_this_process(cls) -> "Ranks":
        # Other programs set RANK and WORLD_SIZE too, but only torchrun sets this.
        if "TORCHELASTIC_RUN_ID" not in os.environ:
            return cls()
        return cls(*(int(os.environ[name]) for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK")))

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def share(self, items: Sequence[Item]) -> Sequence[Item]:
        return items[self.rank :: self.size]
