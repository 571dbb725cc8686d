"""Masks with a channel for each class. Whether the first is the background is decided for the whole set."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from nestseg.datasets.masks.segments import Canvas, CodedMask
from nestseg.datasets.masks.values import MaskValues, SegmentLabel
from nestseg.scans import Scan, align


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
    is_rest = np.array_equal(channels[0] == 0, channels[1:].any(axis=0))
    for label, channel in zip(labels[is_rest:], channels[is_rest:], strict=True):
        canvas.add(label, channel != 0)
    codes, mask = canvas.finished()
    if is_rest and mask.segments is not None:
        mask.segments[0] = labels[0]._replace(size=int(np.count_nonzero(channels[0])))
    mask.is_one_hot = mask.declares_absence = True
    return CodedMask(codes, mask)


def without_background_channel(masks: Sequence[MaskValues]) -> list[dict[int, SegmentLabel]]:
    """Each mask's segments, less the first channel if in most masks that is just what the others leave."""
    segments = [mask.segments or {} for mask in masks]
    drawn = [
        own
        for mask, own in zip(masks, segments, strict=True)
        if mask.is_one_hot and (0 in own or any(mask.values))
    ]
    votes = Counter(0 in own for own in drawn)
    for at, (mask, own) in enumerate(zip(masks, segments, strict=True)):
        if mask.is_one_hot and votes[True] > votes[False]:
            places = {code: (label.value or 1) - 1 for code, label in own.items()}
            segments[at] = {code: own[code]._replace(value=place) for code, place in places.items() if place}
    return segments
