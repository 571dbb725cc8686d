"""The outline that a click most likely means, given several proposals for it.

Outlines are drawn at random: a blend of the proposals, with smooth noise, bent to obey the clicks. People
click well inside a large mistake, so an outline counts for more if it would put the click there. The result
is their weighted mean. The constants were fitted to synthetic clicks on training pictures.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nestseg.painting.prompts.shapes import radius, signed_distance
from nestseg.painting.prompts.views import Click

DRAWN, AVERAGED = 192, 48
MIXING = 1.5
"""The Dirichlet concentration. With less, each outline follows a single proposal."""
OFFSET, NOISE, WAVELENGTH = 0.2, 0.25, 0.7
"""The spread of the noise that is the same everywhere, that of the rest, and its length in radii."""
REACHES = np.array([0.25, 0.5, 1, 2], np.float32)
"""How far a click may bend an outline, in radii."""
BENDING, CUTTING = 1.3, 4.0
"""What it costs, as a log likelihood, to disagree with a click, and to run into the window's edge."""
CENTRAL, DEEP = 6.0, 1.5
"""How strongly a click is taken to be in the middle of a mistake, and that mistake to be thick."""
SLICE_DEPTH = 3
"""In a volume, a mistake may be thin across the slices, so only so much depth is expected of a click."""
ONE_TISSUE = 6.0
LARGE_ORGAN, LARGE_CHANGE = 0.8, 0.0
"""A whole organ is likelier than a part of it. A correction is kept small, since other slices will follow."""


class Proposal(NamedTuple):
    field: np.ndarray
    """Positive inside the object, and about 1 well inside."""
    weight: float

    @classmethod
    def of_mask(cls, mask: np.ndarray, weight: float) -> "Proposal":
        return cls(np.clip(2.4 * signed_distance(mask) / radius(mask), -2, 2), weight)

    @classmethod
    def of_logits(cls, logits: np.ndarray, kept: np.ndarray, weight: float) -> "Proposal":
        """The outline of `kept`, which moves most easily where the logits are unsure."""
        field = np.tanh(np.abs(logits) / 4) * np.where(kept, 1, -1) + 0.7 * signed_distance(kept) / radius(
            kept
        )
        return cls(np.clip(field, -2, 2).astype(np.float32), weight)


def likely_outline(
    proposals: Sequence[Proposal],
    shown: np.ndarray,
    free: np.ndarray,
    clicks: Sequence[Click],
    rim: np.ndarray,
    likeness: np.ndarray | None,
) -> np.ndarray:
    """Each cell's chance of lying in the object. Only `free` cells can, and the last click is the new one.

    `rim` is the window's edge. In a volume, `likeness` says how close each cell's grey is to the click's.
    """
    random, weights = np.random.default_rng(0), np.array([each.weight for each in proposals])
    blends = random.dirichlet(MIXING * weights / weights.sum() + 1e-3, DRAWN).astype(np.float32)
    drawn = np.tensordot(blends, np.stack([each.field for each in proposals]), 1)
    size = radius(shown if shown.any() else drawn.mean(0) > 0)
    drawn += _noise(random, shown.shape, WAVELENGTH * size)
    scores = -BENDING * _bend(drawn, clicks, size, random)
    outlines, (cell, is_inside) = (drawn > 0) & free, clicks[-1]
    scores -= CUTTING * np.sqrt(outlines[:, rim].sum(1) / max(rim.sum(), 1))
    if shown[cell] != is_inside:
        at_click, deepest = depths(outlines != shown, cell)
        if likeness is not None:
            enough = max(SLICE_DEPTH, abs(signed_distance(shown)[cell]) if shown.any() else 0)
            at_click, deepest = np.minimum(at_click, enough), np.minimum(deepest, enough)
            moved = ((outlines != shown) & (shown != is_inside)).reshape(DRAWN, -1).astype(np.float32)
            sizes = moved.sum(1) + 1
            scores += ONE_TISSUE * (moved @ likeness.ravel()) / sizes
            scores += (LARGE_CHANGE if shown.any() else LARGE_ORGAN) * np.log(sizes)
        scores += CENTRAL * np.log((at_click + 1) / (deepest + 1)) + DEEP * np.log(at_click + 1)
    best = np.argsort(-scores)[:AVERAGED]
    chances = np.exp(scores[best] - scores.max()).astype(np.float32)
    return np.tensordot(chances / chances.sum(), np.clip(0.5 + 4 * drawn[best], 0, 1), 1) * free


def _noise(random: np.random.Generator, shape: tuple[int, ...], length: float) -> np.ndarray:
    bases = []
    for side in shape:
        basis = np.exp(-(((np.arange(side)[:, None] - np.arange(0, side + length, length)) / length) ** 2))
        bases.append((basis / np.linalg.norm(basis, axis=1, keepdims=True)).astype(np.float32))
    knots = NOISE * random.standard_normal((DRAWN, bases[0].shape[1], bases[1].shape[1]), np.float32)
    knots += OFFSET * random.standard_normal((DRAWN, 1, 1), np.float32)
    return bases[0] @ knots @ bases[1].T


def _bend(
    fields: np.ndarray, clicks: Sequence[Click], size: float, random: np.random.Generator
) -> np.ndarray:
    """Makes the fields obey the clicks, and returns by how much each had disagreed."""
    rows, columns = np.indices(fields.shape[1:], np.float32)
    disagreement = np.zeros(len(fields))
    for number, (cell, is_inside) in enumerate(clicks, start=1):
        sign = 1 if is_inside else -1
        there = sign * fields[:, *cell]
        disagreement += np.maximum(-there, 0)
        push, reach = np.maximum(0.1 - there, 0), np.zeros(len(fields), int)
        if number == len(clicks):
            push += 1.6 * np.minimum(push, 0.75) * random.random(len(fields))
            reach = random.integers(len(REACHES), size=len(fields))
        squares = (rows - cell[0]) ** 2 + (columns - cell[1]) ** 2
        # The floor keeps out denormal numbers, which are slow.
        bumps = np.exp(np.maximum(-squares / (2 * (size * REACHES[:, None, None]) ** 2), -20))
        bent = np.flatnonzero(push)
        fields[bent] += sign * push[bent, None, None] * bumps[reach[bent]]
    return disagreement


def depths(mistakes: np.ndarray, cell: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """How deep the cell lies in each mask, and each one's greatest depth. All are eroded at once, as bits."""
    left: np.ndarray = np.packbits(np.moveaxis(mistakes, 0, -1), axis=-1)
    at_cell, deepest = np.zeros((2, len(mistakes)))
    for turn in range(max(left.shape[:2])):
        if not (remaining := np.bitwise_or.reduce(np.bitwise_or.reduce(left))).any():
            break
        at_cell += np.unpackbits(left[cell], count=len(mistakes))
        deepest += np.unpackbits(remaining, count=len(mistakes))
        padded = np.pad(left, ((1, 1), (1, 1), (0, 0)))
        down = padded[:-2] & padded[1:-1] & padded[2:]
        across = down if turn % 2 else padded[1:-1]  # squares and crosses in turn come close to a disc
        left = down[:, 1:-1] & across[:, :-2] & across[:, 2:]
    return at_cell, deepest
