"""What keeps a GPU busy: recorded graphs, tuned convolutions and a short queue."""

import gc
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
from torch import Tensor

Result = TypeVar("Result")

STEPS_AHEAD = 3
REHEARSALS = 2
"""Ordinary calls before a recording. They choose the kernels and make the optimisers' state."""


class Recording:
    """Runs one function's thousands of kernels by a single launch, as a CUDA graph.

    The function must do the same work in each call, on inputs of the same shapes, and never wait for the
    GPU. Its result is overwritten by the next call.
    """

    def __init__(self) -> None:
        self._stream = torch.cuda.Stream()
        self._graph: torch.cuda.CUDAGraph | None = None
        self._rehearsals = 0
        self._result: Any = None

    def __call__(self, function: Callable[..., Result], *inputs: Tensor) -> Result:
        if self._rehearsals < REHEARSALS:
            return self._rehearse(function, *inputs)
        if self._graph is None:
            gc.collect()  # an earlier graph that was freed in the middle of this one would spoil it
            graph, self._inputs = torch.cuda.CUDAGraph(), [each.clone() for each in inputs]
            with torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"):
                self._result = function(*self._inputs)
            self._graph = graph
        for recorded, given in zip(self._inputs, inputs, strict=True):
            recorded.copy_(given)
        self._graph.replay()
        return self._result

    def _rehearse(self, function: Callable[..., Result], *inputs: Tensor) -> Result:
        self._rehearsals += 1
        torch.cuda.synchronize()
        with torch.cuda.stream(self._stream):
            result = function(*inputs)
        torch.cuda.synchronize()
        return result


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
