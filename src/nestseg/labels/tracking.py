"""Following objects through time, by laptrack's linear assignment (Jaqaman et al., Nature Methods 2008)."""

import logging
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from itertools import compress, pairwise
from typing import NamedTuple

import numpy as np

from nestseg.labels.components import find_chords
from nestseg.labels.frames import frames_of, joined_frames
from nestseg.labels.segmentation import Segmentation

logger = logging.getLogger(__name__)

LEAST_REACH, USUAL_STEPS = 1.5, 4.0
"""From one frame to the next an object may move this many usual diameters, or usual steps if that is more."""
COSTS = {"cutoff": 1, "track_start_cost": 0.5, "track_end_cost": 0.5, "gap_closing_cutoff": 0.5}
"""In squares of that reach."""
FAR_MOVES = 0.05
"""Where more than this share of the numbers jump out of reach, they do not stand for the same objects."""
HALVES, SHRUNK = 0.7, 0.95
"""Ratios of diameters: the least between two daughters, and the most to their mother. A bud is neither."""


class _Spots(NamedTuple):
    """The objects of one frame."""

    numbers: np.ndarray
    classes: np.ndarray
    points: np.ndarray
    """The centroid and then the diameter, so that a link costs for a move and for a change of size."""


def tracked(film: Segmentation) -> Segmentation:
    """With objects that keep their numbers from frame to frame. The two halves of a division get new ones."""
    frames = [frame.numbered() for frame in frames_of(film)]
    if not can_track():
        return joined_frames(film.grid, frames)
    spots = [_spots(frame) for frame in frames]
    tracks = [np.zeros(len(np.asarray(frame.object_classes)), np.int64) for frame in frames]
    chains = []
    for index in np.unique(np.concatenate([each.classes for each in spots])):
        own = [_Spots(*(column[each.classes == index] for column in each)) for each in spots]
        chains += [sorted((k, own[k].numbers[at]) for k, at in chain) for chain in _chains(own)]
    for track, chain in enumerate(sorted(chains), 1):
        for k, number in chain:
            tracks[k][number] = track
    return joined_frames(film.grid, frames, tracks)


def is_tracked(film: Segmentation) -> bool:
    """Whether numbered masks surely follow their objects. Most programs number each frame afresh from 1."""
    spots, moves = [_spots(frame) for frame in frames_of(film)], []
    for before, after in pairwise(spots):
        _, here, there = np.intersect1d(before.numbers, after.numbers, return_indices=True)
        moves += np.linalg.norm(after.points[there] - before.points[here], axis=1).tolist()
    has_gaps = any(each.numbers.max(initial=0) > len(each.numbers) for each in spots)
    go_on = 2 * len(moves) > sum(len(each.numbers) for each in spots[1:])
    return has_gaps and go_on and bool(np.mean(np.greater(moves, _reach(spots))) < FAR_MOVES)


@cache
def can_track() -> bool:
    if not find_spec("laptrack"):
        remedy = "To follow them, install nestseg's microscopy extra"
        logger.warning("Without laptrack, each frame's objects get new numbers. %s", remedy)
    return bool(find_spec("laptrack"))


def _spots(frame: Segmentation) -> _Spots:
    runs = [(layer, *find_chords(layer)) for layer in frame.layers]
    found = [(layer[tuple(firsts.T)], firsts.astype(float), lengths) for layer, firsts, lengths in runs]
    numbers, middles, lengths = map(np.concatenate, zip(*found, strict=True))
    numbers, owners = np.unique(numbers, return_inverse=True)
    middles[:, -1] += (lengths - 1) / 2
    spacing, sizes = np.array(frame.grid.spacing or (1, 1)), np.bincount(owners, lengths)
    spacing = spacing / spacing.min()
    centres = np.transpose([np.bincount(owners, lengths * axis) / sizes for axis in middles.T]) * spacing
    diameters = (sizes * spacing.prod() * 2 * len(spacing) / np.pi) ** (1 / len(spacing))
    return _Spots(numbers, frame.classes_in(numbers), np.c_[centres, diameters])


def _reach(spots: Sequence[_Spots]) -> float:
    from scipy.spatial import KDTree

    seen = [each.points for each in spots if len(each.points)]
    steps = [KDTree(before).query(after)[0] for before, after in pairwise(seen)]
    usual_step = np.median(np.concatenate(steps)) if steps else 0
    return float(max(LEAST_REACH * np.median(np.concatenate(seen)[:, -1]), USUAL_STEPS * usual_step))


def _chains(spots: Sequence[_Spots]) -> list[set[tuple[int, int]]]:
    """Each track's objects, as a frame and a place in it. An object may be missed in one frame."""
    from laptrack import LapTrack
    from networkx import weakly_connected_components
    from scipy.spatial import KDTree

    reach = _reach(spots)
    tracker = LapTrack.model_validate(COSTS)
    links = tracker.predict([each.points / reach for each in spots])
    for k, (before, after) in enumerate(pairwise(each.points for each in spots), 1):
        mothers = {at: m for at in range(len(after)) for j, m in links.predecessors((k, at)) if j == k - 1}
        new = after[[at for at in range(len(after)) if not links.in_degree((k, at))]]
        if not (mothers and len(new)):
            continue
        # A daughter's sister lies opposite her, across the place where the mother was.
        own, was = after[list(mothers)], before[list(mothers.values())]
        sisters = new[KDTree(new[:, :-1]).query((2 * was - own)[:, :-1])[1]]
        off_middle, moved = (np.linalg.norm((at - was)[:, :-1], axis=1) for at in ((own + sisters) / 2, own))
        are_halves = abs(np.log(sisters[:, -1] / own[:, -1])) < -np.log(HALVES)
        divided = are_halves & (off_middle < moved) & (own[:, -1] < SHRUNK * was[:, -1])
        links.remove_edges_from(((k - 1, m), (k, at)) for at, m in compress(mothers.items(), divided))
    return list(weakly_connected_components(links))
