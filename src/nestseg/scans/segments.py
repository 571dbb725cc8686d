"""Named regions that may overlap, as outlines, DICOM SEG and 3D Slicer keep them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Segment:
    """One structure or object. Only its box is held, so thousands of small ones cost little."""

    name: str | None
    box: tuple[slice, ...]
    inside: np.ndarray
    """Booleans on `box`, of size 0 if the segment is empty."""
    colour: tuple[int, int, int] | None = None
    value: int | None = None
    """Its value in the mask that it came from."""


def paint_segments(segments: Sequence[Segment], values: Sequence[int], shape: Sequence[int]) -> np.ndarray:
    """Give each segment its value, skipping 0. The smaller wins, as a tumour does within its organ."""
    painted = np.zeros(shape, np.min_scalar_type(max(values, default=0)))
    pairs = zip(segments, values, strict=True)
    for segment, value in sorted(pairs, key=lambda pair: -np.count_nonzero(pair[0].inside)):
        if value and segment.inside.size:
            painted[segment.box][segment.inside] = value
    return painted
