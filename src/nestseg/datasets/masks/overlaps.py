"""Segments on one grid, with a code for each overlap, so that it can be settled later."""

import numpy as np

from nestseg.datasets.masks.values import MaskValues, SegmentLabel, count_values, look_up, measure_segments
from nestseg.labels import Segment
from nestseg.scans import Scan


class Canvas:
    def __init__(self, grid: Scan) -> None:
        self._codes = np.zeros(grid.shape, np.uint8, order="F" if grid.is_volume else "C")
        self._labels: list[SegmentLabel] = []
        self._members: list[tuple[int, ...]] = [()]
        """For each code so far, the numbers of its segments."""

    def add(self, segment: Segment | None, label: SegmentLabel) -> None:
        """Without a segment, only its name is kept."""
        size = 0 if segment is None else np.count_nonzero(segment.inside)
        self._labels.append(label._replace(size=int(size)))
        if segment is None or not size:
            return
        box, inside = segment.box, segment.inside
        if self._codes.flags.f_contiguous:  # booleans index quickly only in memory order
            box, inside = box[::-1], inside.T
        below = self._view()[box][inside]
        covered = count_values(below)[0].tolist() if below.any() else [0]
        codes = np.arange(len(self._members), len(self._members) + len(covered))
        self._members += [(*self._members[code], len(self._labels)) for code in covered]
        if codes[-1] > np.iinfo(self._codes.dtype).max:
            self._codes = self._codes.astype(np.min_scalar_type(codes[-1]))
        codes = codes.astype(self._codes.dtype)
        self._view()[box][inside] = codes[0] if len(codes) == 1 else look_up(below, covered, codes)

    def finished(self) -> tuple[np.ndarray, MaskValues]:
        """Segments have their numbers as codes, and the overlaps those that follow."""
        shared = [members for members in self._members if len(members) > 1]
        overlaps = dict(enumerate(shared, len(self._labels) + 1))
        code_of = {members: code for code, members in overlaps.items()}
        table = np.array([code_of.get(members) or sum(members) for members in self._members])
        table = table.astype(np.min_scalar_type(table.max()))
        codes = look_up(self._codes, list(range(len(table))), table)
        mask = measure_segments(codes, dict(enumerate(self._labels, 1)))
        mask.overlaps = {code: overlaps[code] for code in mask.values if code in overlaps}
        return codes, mask

    def _view(self) -> np.ndarray:
        return self._codes.T if self._codes.flags.f_contiguous else self._codes
