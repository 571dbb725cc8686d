"""Telling the values that were drawn from JPEG ringing, anti-aliased edges and slips of the brush."""

from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from nestseg.datasets.masks.values import DIM, PATCH, WHITE, WHITE_16_BIT, MaskValues, colour_of, totals
from nestseg.errors import InputError

FAR_FROM_BLENDS = 96
SMEARED = 16
"""More values than this that fill no region come from smoothing, not from thin classes."""
SHORT_LINE, LONG_LINE, LEAST_LINE_SHARE = 16, 100, 0.01
"""A thin class has a long line of pixels, or short ones that make this share of the foreground."""


def drawn_values(masks: Sequence[MaskValues], background: int, known: Collection[int]) -> list[int]:
    """The codes that stand for classes, background first. Every other code is a blemish of the nearest."""
    counts, joined = totals(masks), totals(masks, joined=True)
    values = [value for value, _ in counts.most_common() if value != background]
    solid = {value for mask in masks for value in mask.solid}
    lossy = any(mask.lossy for mask in masks)
    top = max((max(colour_of(value)) for value in values), default=0)
    if not lossy and _are_exact(masks, set(values), solid, top, known):
        return [background, *values]

    smeared = lossy or len(set(values) - solid) > SMEARED
    near = 0 if top < DIM else 32 if lossy else 8
    drawn = [background, *(value for value in values if value in known and (value in solid or value > near))]

    def is_new(value: int) -> bool:
        return min(_distance(value, other) for other in drawn) > near

    for value in values:
        if value in solid and value not in drawn and (not smeared or is_new(value)):
            drawn.append(value)
    # Vessels and outlines are too thin to be solid.
    white = WHITE if top <= WHITE else WHITE_16_BIT
    if white in counts and is_new(white) and (len(drawn) == 1 or joined[white] >= PATCH):
        drawn.append(white)
    # So are small smoothed objects, but no edge between the other colours could have made theirs.
    for value in values:
        if value < 0 and joined[value] >= max(PATCH, counts[value] / 2) and not _is_blend(value, drawn):
            drawn.append(value)
    if len(drawn) == 1:
        drawn += [value for value in values if _distance(value, background) > top // 2][:1]
    thin = [value for value in values if is_new(value)]
    foreground = counts.total() - counts[background]
    lines = [] if smeared else [value for value in thin if _is_line(value, masks, foreground)]
    # A blended edge takes three greys or more, or has odd ones at its corners.
    if lines and (min(lines) < 0 or len(lines) == len(thin) <= 2):
        drawn += lines
    # Small objects in label numbers lie close to black, but ringing would have left many other values.
    rest = [value for value in values if value not in drawn]
    if not smeared and (len(rest) <= 2 or max(rest) == len(rest)):
        drawn += [value for value in rest if 0 < value <= near and _recurs(value, masks)]
    return drawn


def _recurs(value: int, masks: Sequence[MaskValues]) -> bool:
    """Whether there is more of a value than a slip or two would leave."""
    having = [mask for mask in masks if value in mask.values]
    count, joined = (totals(having, joined)[value] for joined in (False, True))
    return count >= max(SHORT_LINE, (4 if 2 * joined >= count else PATCH) * len(having))


def _is_line(value: int, masks: Sequence[MaskValues], foreground: int) -> bool:
    """A few pixels are a slip of the brush, however many masks have one."""
    lengths = [mask.joined[mask.values.index(value)] for mask in masks if value in mask.values]
    return max(lengths) >= (SHORT_LINE if sum(lengths) >= LEAST_LINE_SHARE * foreground else LONG_LINE)


def _are_exact(
    masks: Sequence[MaskValues], values: set[int], solid: set[int], top: int, known: Collection[int]
) -> bool:
    if len(values) <= 1 or values <= set(known):
        return True
    if top < DIM:
        return len(solid - {0}) != 1 or len(values) <= SMEARED or masks[0].is_volume
    if top > WHITE:
        return solid - {0} != {WHITE_16_BIT}
    if any(mask.is_volume for mask in masks):
        return solid - {0} != {WHITE}
    return all(mask.palette for mask in masks)


def _distance(code: int, other: int) -> int:
    return max(abs(a - b) for a, b in zip(colour_of(code), colour_of(other), strict=True))


def _is_blend(code: int, drawn: Sequence[int]) -> bool:
    """Whether the colour lies near the way from one drawn colour to another."""
    colours = np.array([colour_of(value) for value in drawn])
    shares = np.linspace(0, 1, 9)[:, None, None, None]
    blends = shares * colours[:, None] + (1 - shares) * colours
    return bool(np.abs(blends - colour_of(code)).max(axis=-1).min() <= FAR_FROM_BLENDS)


def refuse_photographs(masks: Sequence[MaskValues], drawn: list[int], subject: Path | str) -> None:
    """Blemishes line edges. Where they are everywhere, these are images or probabilities, not masks."""
    counts = totals(masks)
    nearest = nearest_drawn(list(counts), drawn)
    far = sum(
        count for (value, count), to in zip(counts.items(), nearest, strict=True) if _distance(value, to) > 32
    )
    if far > counts.total() / 3:
        raise InputError(
            subject,
            f"the masks hold {len(counts)} shades and no flat regions, as images do",
            "Check that images and masks are not swapped, and threshold any probabilities",
        )


def nearest_drawn(values: Sequence[int], drawn: Sequence[int]) -> list[int]:
    """For each value, itself if it was drawn, or else the drawn value nearest in colour."""
    exact = set(drawn)
    if exact.issuperset(values):
        return list(values)
    colours, targets = (np.array([colour_of(code) for code in codes]) for codes in (values, drawn))
    distances = np.stack([((colours - target) ** 2).sum(axis=1) for target in targets])
    return [drawn[at] for at in distances.argmin(axis=0)]
