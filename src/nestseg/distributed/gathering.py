"""What the processes of one `predict` under torchrun tell each other."""

import atexit
from collections.abc import Iterable
from datetime import timedelta
from typing import Any, TypeVar

from nestseg.distributed.ranks import Ranks
from nestseg.errors import InputError, raise_together

Item = TypeVar("Item")
PATIENCE = timedelta(days=20)
"""One process may have far more to do than another. torchrun notices one that has died."""


def gathered(items: Iterable[Item], ranks: Ranks) -> list[Item]:
    """Every process's items, once all have come this far."""
    if ranks.size == 1:
        return list(items)
    import torch.distributed as dist

    if not dist.is_initialized():
        dist.init_process_group("gloo", rank=ranks.rank, world_size=ranks.size, timeout=PATIENCE)
        atexit.register(dist.destroy_process_group)
    shares: list[Any] = [None] * ranks.size
    dist.all_gather_object(shares, list(items))
    return [item for share in shares for item in share]


def raise_everywhere(errors: Iterable[InputError], ranks: Ranks) -> None:
    """Raise the problems of all processes in each, and each problem once."""
    raise_together({str(error): error for error in gathered(errors, ranks)}.values())
