"""Masks with a channel for each class. Whether one is the background is decided for the whole set."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from nestseg.datasets.masks.segments import Canvas, CodedMask
from nestseg.datasets.masks.values import MaskValues, SegmentLabel, border_shares
from nestseg.scans import Scan, align

ALL_ROUND = 0.95
"""The share of the border that a last channel must hold to be the background, which is usually first."""


def is_one_hot(mask: Scan) -> bool:
    """Channels that are each on or off. Three that are bright are colours."""
    if mask.channels == 1 or mask.lossy or mask.format == "picture":
        return False
    on, channels = mask.array.max(), np.moveaxis(mask.array, -1, 0)
    return (len(channels) != 3 or on <= 1) and all(((each == 0) | (each == on)).all() for each in channels)


def from_channels(scan: Scan, grid: Scan) -> CodedMask:
    """Each is a segment, with its place as its value."""
    canvas, channels = Canvas(grid), np.moveaxis(align(scan, grid), -1, 0)
    names = scan.channel_names or [""] * len(channels)
    labels = [SegmentLabel(name or None, place) for place, name in enumerate(names, 1)]
    rest = len(channels) - 1 if border_shares(channels[-1] != 0).get(True, 0) >= ALL_ROUND else 0
    others = channels[:-1] if rest else channels[1:]
    is_rest = np.array_equal(channels[rest] == 0, others.any(axis=0))
    for at, (label, channel) in enumerate(zip(labels, channels, strict=True)):
        if not (is_rest and at == rest):
            canvas.add(label, channel != 0)
    codes, mask = canvas.finished()
    if is_rest and mask.segments is not None:
        mask.segments[0] = labels[rest]._replace(size=int(np.count_nonzero(channels[rest])))
    mask.is_one_hot = mask.declares_absence = True
    return CodedMask(codes, mask)


def without_background_channel(masks: Sequence[MaskValues]) -> list[dict[int, SegmentLabel]]:
    """Each mask's segments, less any channel that in most masks is just what the others leave."""
    segments = [mask.segments or {} for mask in masks]
    votes = Counter(
        own[0].value if 0 in own else None
        for mask, own in zip(masks, segments, strict=True)
        if mask.is_one_hot and (0 in own or any(mask.values))
    )
    rest = max(votes, key=lambda place: (votes[place], place is None), default=None)
    for at, (mask, own) in enumerate(zip(masks, segments, strict=True)):
        if mask.is_one_hot and rest:
            segments[at] = {
                code: label._replace(value=label.value - (label.value > rest))
                for code, label in own.items()
                if label.value and label.value != rest
            }
    return segments
