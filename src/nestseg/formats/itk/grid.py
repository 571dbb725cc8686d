"""Where the voxels of an NRRD or MetaImage file lie."""

from typing import NamedTuple

import numpy as np

KNOWN_SIZES_KEY = "nestseg_known_sizes"
"""Viewers need a step along every axis, so a mask's header says how many are more than nominal."""


class Grid(NamedTuple):
    steps: np.ndarray
    """A row for each axis of the image: one voxel's step in LPS, in `units`."""
    origin: np.ndarray
    known_sizes: int
    """How many of the steps the file states."""
    units: tuple[str, ...] = ()
    """The unit of each coordinate. ITK states none, and means millimetres."""
