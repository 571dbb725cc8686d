"""What keeps a GPU busy: recorded graphs, tuned convolutions and a short queue."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import torch
from torch import Tensor, nn

from nestseg.planning.plan import Plan

STEPS_AHEAD = 3
LEAST_GRAPH_STEPS = 50
"""Recording costs about five steps."""


def repays_graphs(plan: Plan) -> bool:
    return plan.steps is None or plan.steps >= LEAST_GRAPH_STEPS


def graphed(objective: nn.Module, images: Tensor, target: Tensor) -> None:
    """Replace the module's `forward` by CUDA graphs, which launch a whole pass at once, if they fit."""
    buffers = [buffer.clone() for buffer in objective.buffers()]
    with suppress(torch.OutOfMemoryError):
        torch.cuda.make_graphed_callables(
            objective, (images.clone(), target.clone()), allow_unused_input=True
        )
    for buffer, before in zip(objective.buffers(), buffers, strict=True):  # the rehearsals moved them
        buffer.copy_(before)


@contextmanager
def tuned_convolutions() -> Iterator[None]:
    """Let cuDNN time its algorithms, which pays for training's one shape but not for validation's many."""
    before, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, True
    try:
        yield
    finally:
        torch.backends.cudnn.benchmark = before


def keep_pace(queued: "deque[torch.cuda.Event]") -> None:
    """Wait for a step well before this one. The GPU never idles, yet the clock tells where it is."""
    queued.append(torch.cuda.Event())
    queued[-1].record()
    if len(queued) == queued.maxlen:
        queued[0].synchronize()
