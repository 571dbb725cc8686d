"""The last masks that the page was sent. The model moves on, and Accept must store what the user saw."""

import math
import secrets
import threading
from typing import NamedTuple

from nestseg.labels.segmentation import Segmentation
from nestseg.project_folder import Box

FEWEST, MOST, MOST_VOXELS = 2, 32, 2**25


class ShownMask(NamedTuple):
    case: str
    revision: str
    """Of the labels in it."""
    box: Box
    """Empty for all of the scan."""
    mask: Segmentation


class ShownMasks:
    def __init__(self) -> None:
        self._held: dict[str, ShownMask] = {}
        self._lock = threading.Lock()

    def add(self, shown: ShownMask) -> str:
        """Returns its name. The one that was used longest ago makes room."""
        with self._lock:
            self._held[name := secrets.token_hex(8)] = shown
            while len(self._held) > (FEWEST if self._voxels() > MOST_VOXELS else MOST):
                del self._held[next(iter(self._held))]
        return name

    def get(self, name: str, case: str) -> ShownMask | None:
        with self._lock:
            if name not in self._held or self._held[name].case != case:
                return None
            self._held[name] = self._held.pop(name)
            return self._held[name]

    def _voxels(self) -> int:
        return sum(math.prod(each.mask.shape) for each in self._held.values())
