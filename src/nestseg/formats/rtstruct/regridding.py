"""Contours that were drawn on another series of the patient, such as a CT's for its PET."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.ndimage import affine_transform

from nestseg.labels.assembling import Part
from nestseg.scans import Scan
from nestseg.scans.placing import corners
from nestseg.scans.scan import LPS_TO_RAS

SAME_PLANE = 0.05
"""Millimetres."""
FEWEST_GAPS = 2
"""One gap between two contours may be that between two lesions."""


class ContourGrid(NamedTuple):
    """The contours' own slices, with the scan's pixels on them."""

    grid: Scan
    to_scan: np.ndarray
    """Its indices to the scan's, 4×4."""
    is_finer_or_coarser: bool
    is_even: bool


def contour_grid(structures: Sequence[Sequence[np.ndarray]], scan: Scan) -> ContourGrid | None:
    """None where the contours do not show how far apart their slices are."""
    rings = [ring for structure in structures for ring in structure]
    if not rings:
        return None
    offsets = np.concatenate([ring - ring.mean(axis=0) for ring in rings])
    normal = np.linalg.eigh(offsets.T @ offsets)[1][:, 0]
    heights = [np.sort([ring.mean(axis=0) @ normal for ring in structure]) for structure in structures]
    gaps = np.sort([gap for own in heights for gap in np.diff(own) if gap > SAME_PLANE])
    if len(gaps) < FEWEST_GAPS:
        return None
    usual, every = gaps[(len(gaps) - 1) // 2], np.concatenate(heights)
    step = gaps[np.abs(gaps - usual) < usual / 20].mean()
    phase = np.angle(np.exp(2j * np.pi * every / step).sum()) / (2 * np.pi) * step
    affine = LPS_TO_RAS @ scan.affine
    rises = normal @ affine[:3, :3]
    through = int(np.abs(rises / scan.spacing).argmax())
    own = affine[:, [*(axis for axis in range(3) if axis != through), through, 3]]
    own[:3] -= np.outer(normal, normal @ own[:3])
    own[:3, 2], own[:3, 3] = normal * step, own[:3, 3] + normal * phase
    reached = np.linalg.solve(own, np.c_[np.concatenate(rings), np.ones(len(offsets))].T)
    low, high = np.floor(reached.min(axis=1)) - (1, 1, 1, 0), np.ceil(reached.max(axis=1)) + 1
    own[:, 3] = own @ [*low[:3], 1]
    blank = np.broadcast_to(np.uint8(0), (high - low + 1)[:3].astype(int))
    # A structure may have gaps. Slices whose step changes give several of one other length.
    is_even = bool(np.mean(np.abs(gaps - usual) >= usual / 20) <= 0.25)
    differs = abs(step / abs(rises[through]) - 1) > 0.05
    return ContourGrid(
        Scan(blank, LPS_TO_RAS @ own, source=scan.source), np.linalg.solve(affine, own), differs, is_even
    )


def resampled(part: Part, to_scan: np.ndarray, shape: Sequence[int]) -> Part:
    """Each voxel of the scan takes the value that is nearest to its centre."""
    shift = np.eye(4)
    shift[:3, 3] = [side.start - 1 for side in part.box]
    padded, to_scan = np.pad(part.inside, 1).view(np.uint8), to_scan @ shift
    reached = (to_scan @ corners(padded.shape))[:3]
    low = np.floor(reached.min(axis=1)).clip(0, shape).astype(int)
    high = np.ceil(reached.max(axis=1) + 1).clip(low, shape).astype(int)
    shift[:3, 3] = low
    # A centre half way between two slices must go the same way for every structure.
    to_part = np.linalg.solve(to_scan, shift)
    inside = affine_transform(padded, to_part[:3, :3], to_part[:3, 3] + 1e-4, tuple(high - low), order=0)
    return part._replace(box=tuple(map(slice, low.tolist(), high.tolist())), inside=inside.view(bool))
