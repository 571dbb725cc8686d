"""Where the voxels of an NRRD or MetaImage file lie."""

from typing import NamedTuple

import numpy as np


class Grid(NamedTuple):
    steps: np.ndarray
    """A row for each axis of the image: one voxel's step in LPS millimetres."""
    origin: np.ndarray
