"""The outline that a click most likely means, given several proposals for it.

Outlines are drawn at random: a blend of the proposals, with smooth noise, bent to obey the clicks. People click
well inside a large mistake, so an outline counts for more if it would put the click there. The result is their mean.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nestseg.painting.prompts.shapes import radius, signed_distance

P = dict(
    N=192,
    soft=4.0,
    geo=0.7,
    alpha=1.5,
    offset=0.5,
    noise=0.25,
    length=0.7,
    bend=0.8,
    central=6.0,
    shown=1.2,
    ratio=1.0,
    obey=1.5,
    margin=0.8,
    far=2.0,
    small=0.25,
    like=0.5,
    edge=4.0,
    deep=1.5,
    vdepth=3,
    vdeep=0.0,
    against=0.0,
    big=0.0,
    vnew=1.0,
    clip=2.0,
)
Cell = tuple[int, int]


class Proposal(NamedTuple):
    field: np.ndarray
    """Positive inside the object, and about 1 well inside."""
    weight: float


def field_of_mask(mask: np.ndarray) -> np.ndarray:
    return np.clip(P["shown"] * 2 * signed_distance(mask) / radius(mask), -P["clip"], P["clip"])


def field_of_logits(logits: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Its outline moves most easily where the logits are unsure. `kept` is the part of them that is one object."""
    sureness = np.tanh(np.abs(logits) / P["soft"]) * np.where(kept, 1, -1)
    return np.clip(sureness + P["geo"] * signed_distance(kept) / radius(kept), -P["clip"], P["clip"]).astype(
        np.float32
    )


def likely_outline(
    proposals: Sequence[Proposal],
    shown: np.ndarray,
    free: np.ndarray,
    clicks: Sequence[tuple[Cell, bool]],
    rim: np.ndarray,
    is_slice: bool,
) -> np.ndarray:
    """Each cell's chance of lying in the object. Only `free` cells can, and the last click is the new one."""
    random, count = np.random.default_rng(0), int(P["N"])
    fields, weights = (
        np.stack([each.field for each in proposals]),
        np.array([each.weight for each in proposals]),
    )
    blends = random.dirichlet(P["alpha"] * weights / weights.sum() + 1e-3, count).astype(np.float32)
    drawn = np.tensordot(blends, fields, 1)
    size = radius(shown if shown.any() else drawn.mean(0) > 0)
    drawn += _noise(random, count, shown.shape, P["length"] * size)
    scores = np.zeros(count)
    rows, columns = np.indices(shown.shape, np.float32)
    reaches = size * np.geomspace(P["small"], P["far"], 4, dtype=np.float32)
    for number, (cell, is_inside) in enumerate(clicks, start=1 - len(clicks)):
        sign, squares = (1 if is_inside else -1), (rows - cell[0]) ** 2 + (columns - cell[1]) ** 2
        there = sign * drawn[:, *cell]
        if number:
            push, reach = np.maximum(0.1 - there, 0), np.zeros(count, int)
            scores -= P["obey"] * push
        else:
            margin = 0.05 + P["margin"] * random.random(count) * np.minimum(np.abs(there) * 2, 1.5)
            push, reach = np.where(there > 0.05, 0, margin - there), random.integers(len(reaches), size=count)
            scores -= np.maximum(-there, 0) / P["bend"]
        bumps = np.exp(-squares / (2 * reaches[:, None, None] ** 2))
        bent = np.flatnonzero(push)
        drawn[bent] += (sign * push[bent, None, None]).astype(np.float32) * bumps[reach[bent]]
    outlines = (drawn > 0) & free
    scores -= P["edge"] * np.sqrt(outlines[:, rim].sum(1) / max(rim.sum(), 1))
    cell, is_inside = clicks[-1]
    if shown[cell] != is_inside:
        at_click, deepest = _depths(outlines != shown, cell)
        moved = (outlines != shown).sum((1, 2))
        scores -= P["against"] * (outlines != shown)[:, shown == is_inside].sum(1) / (moved + 1)
        if is_slice:
            scores -= (P["big"] if shown.any() else -P["vnew"]) * np.log(moved + 1)
            # In a volume, a mistake is no deeper than it is thick across the slices.
            scores += P["vdeep"] * np.log(deepest + 1)
            at_click, deepest = np.minimum(at_click, P["vdepth"]), np.minimum(deepest, P["vdepth"])
        scores += P["central"] * np.log((at_click + P["ratio"]) / (deepest + P["ratio"])) + P[
            "deep"
        ] * np.log(at_click + 1)
    chances = np.exp(scores - scores.max()).astype(np.float32)
    best = np.argsort(-chances)[:48]
    return np.tensordot(chances[best] / chances[best].sum(), np.clip(0.5 + 4 * drawn[best], 0, 1), 1) * free


def _noise(random: np.random.Generator, count: int, shape: tuple[int, ...], length: float) -> np.ndarray:
    bases = []
    for side in shape:
        basis = np.exp(-(((np.arange(side)[:, None] - np.arange(0, side + length, length)) / length) ** 2))
        bases.append((basis / np.linalg.norm(basis, axis=1, keepdims=True)).astype(np.float32))
    knots = P["noise"] * random.standard_normal((count, bases[0].shape[1], bases[1].shape[1]), np.float32)
    knots += P["offset"] / 2.5 * random.standard_normal((count, 1, 1), np.float32)
    return bases[0] @ knots @ bases[1].T


def _depths(mistakes: np.ndarray, cell: Cell) -> tuple[np.ndarray, np.ndarray]:
    """How deep the cell lies in each mask, and each one's greatest depth. All are eroded at once, as bits."""
    left = np.packbits(np.moveaxis(mistakes, 0, -1), axis=-1)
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
