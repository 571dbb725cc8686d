"""What the predictor needs from a runtime."""

import os
from collections.abc import Callable

import numpy as np

Engine = Callable[[np.ndarray], np.ndarray]
"""Maps float32 images (batch, channels, *grid) to float32 logits (batch, outputs, *grid)."""

INPUT, OUTPUT = "images", "logits"
"""Their names in an exported graph."""


def usable_cores() -> int:
    """The cores that this process may use, or fewer where OMP_NUM_THREADS says so, as under torchrun."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    wanted = os.environ.get("OMP_NUM_THREADS", "")
    return min(int(wanted) or cores, cores) if wanted.isdecimal() else cores
