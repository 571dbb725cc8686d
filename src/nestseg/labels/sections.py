"""Objects in a volume, from their sections in each of its planes."""

from collections.abc import Callable, Sequence

import numpy as np

from nestseg.labels.numbering import grown, renumbered, shared_pixels, sizes_of, without_small

WAIST = 0.6
"""Sections that share less than this, of the lesser of the widest above and below, are of two objects."""
SLIVER = 0.25
"""Sections under this share of the usual volume are taken for part of an object that they touch."""
TAPER, TESTED_PLANES = 0.55, 48
ROUND, MOSTLY, MANY = 0.85, 0.8, 8


def separate_slices(
    separate: Callable[[np.ndarray, np.ndarray], np.ndarray], centres: np.ndarray, inside: np.ndarray
) -> np.ndarray:
    """For a 2-D network, which often misses the border between one object and the next in depth.

    Following sections splits those too. It would cut up a branched object, so it must yield round ones.
    """
    planes = [separate(*plane) for plane in zip(centres, inside, strict=True)]
    if len(planes) == 1:
        return planes[0][None]
    joined = joined_sections(planes)
    return joined if joined.max() >= MANY and _round_share(joined) > MOSTLY else separate(centres, inside)


def _numbered_throughout(planes: Sequence[np.ndarray]) -> np.ndarray:
    """A stack in which each plane's objects are numbered on from the last plane's."""
    firsts = np.cumsum([0, *(each.max() for each in planes[:-1])]).tolist()
    return np.stack([np.where(each > 0, each + first, 0) for each, first in zip(planes, firsts, strict=True)])


def joined_sections(planes: Sequence[np.ndarray], images: np.ndarray | None = None) -> np.ndarray:
    """Objects in 3-D, from their sections as numbered in each plane.

    Blur in depth fills the waist between two objects, but leaves it fainter in the planes' `images`.
    """
    sections = _numbered_throughout(planes)
    areas = sizes_of(sections)
    contrasts = np.ones(len(areas))
    if images is not None and len(ground := images[sections == 0]):
        means = np.bincount(sections[sections > 0], images[sections > 0], len(areas)) / areas.clip(min=1)
        contrasts = np.nan_to_num(abs(means - ground.mean())) + 1e-12
    following, followers = dict[int, tuple[int, int]](), set[int]()
    for gap in (1, 2):  # the second bridges a plane in which an object was missed, or merged with another
        for upper, lower in zip(sections, sections[gap:], strict=False):
            for first, second, shared in _overlaps(upper, lower):
                if first not in following and second not in followers:
                    following[first] = second, shared
                    followers.add(second)
    numbers = np.zeros(len(areas), np.int32)
    for head in set(range(1, len(areas))) - followers:
        chain, links = [head], []
        while chain[-1] in following:
            section, shared = following[chain[-1]]
            chain.append(section)
            links.append(shared)
        for part in _cut_at_waists(np.array(chain), np.array(links), areas, contrasts):
            numbers[part] = part[0]
    return renumbered(grown(without_small(numbers[sections], SLIVER), sections > 0))


def are_sections(planes: Sequence[np.ndarray]) -> bool:
    """Whether objects swell and shrink again from plane to plane, as they do in a z-stack.

    In a film they keep their size, and in a pile of unrelated pictures they do not go on at all.
    """
    first = max(len(planes) - TESTED_PLANES, 0) // 2
    joined = joined_sections(planes[first : first + TESTED_PLANES])
    areas = np.stack([np.bincount(plane.ravel(), minlength=joined.max() + 1)[1:] for plane in joined], 1)
    runs = [each[each > 0] for each in areas]
    tapering = sum(run.sum() for run in runs if len(run) > 2 and min(run[0], run[-1]) < TAPER * run.max())
    return bool(tapering > areas.sum() / 2)


def stacking(objects: np.ndarray) -> float:
    """How much more of the objects' surface meets another object along the last axis than along the others.

    Sections that were wrongly joined leave slabs that lie on each other. A few objects say nothing.
    """
    if objects.max() < MANY:
        return 0.0
    shares = []
    for turned in (np.moveaxis(objects, axis, 0) for axis in range(3)):
        surface = turned[:-1] != turned[1:]
        touching = np.count_nonzero(surface & (turned[:-1] > 0) & (turned[1:] > 0))
        shares.append(touching / (np.count_nonzero(surface) or 1))
    return float(shares[2] - np.mean(shares[:2]))


def _overlaps(upper: np.ndarray, lower: np.ndarray) -> list[list[int]]:
    """Pairs of sections with the pixels that they share, the most first."""
    columns = np.array(shared_pixels(upper, lower))
    return columns.T[np.argsort(-columns[2], kind="stable")].tolist()


def _cut_at_waists(
    chain: np.ndarray, links: np.ndarray, areas: np.ndarray, contrasts: np.ndarray
) -> list[np.ndarray]:
    faintness = np.minimum(contrasts[chain[:-1]], contrasts[chain[1:]]) / _lesser_peak(contrasts[chain])
    shares = links / _lesser_peak(areas[chain]) * faintness
    if not len(links) or shares.min() >= WAIST:
        return [chain]
    at = int(shares.argmin()) + 1
    halves = (chain[:at], links[: at - 1]), (chain[at:], links[at:])
    return [part for half in halves for part in _cut_at_waists(*half, areas, contrasts)]


def _lesser_peak(values: np.ndarray) -> np.ndarray:
    """Between each value and the next: the greatest before or the greatest after, whichever is less."""
    return np.minimum(np.maximum.accumulate(values)[:-1], np.maximum.accumulate(values[::-1])[::-1][1:])


def _round_share(objects: np.ndarray) -> float:
    """The share of voxels in objects that nearly fill the ellipsoid of their own second moments."""
    places, sizes = np.nonzero(objects), sizes_of(objects)[1:]
    numbers = objects[places] - 1
    offsets = [axis - (np.bincount(numbers, axis) / sizes)[numbers] for axis in places]
    moments = np.array([[np.bincount(numbers, one * other) / sizes for one in offsets] for other in offsets])
    ellipsoids = 4 / 3 * np.pi * np.sqrt(np.linalg.det(5 * (moments.T + np.eye(3) / 12)))
    return float(np.average(sizes > ROUND * ellipsoids, weights=sizes))
