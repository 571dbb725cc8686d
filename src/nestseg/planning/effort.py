"""What a larger budget buys: resolution, context and a larger network."""

import math
from typing import NamedTuple


class Planar(NamedTuple):
    """The planner's 2-D network."""

    encoder: str
    width: int
    depth: int
    largest_stride: int


class Spatial(NamedTuple):
    """The planner's 3-D network."""

    thickest: float
    """It is for volumes whose classes are no thicker than this many voxels."""
    patch_side: int
    width: int
    stride: int


class Transformer(NamedTuple):
    """What differs where the encoder is the pretrained transformer, whose steps cost and teach more."""

    steps: int
    framed_side: int
    """The long side of a picture that frames its object."""


class Effort(NamedTuple):
    steps: int
    """What the budget must give at this effort, or else a lower one learns more."""
    thickness: int
    """The pixels across that the thinnest class keeps. A framed object may keep more."""
    patch_growth: float
    """Of a 2-D patch's sides."""
    batch_pixels: int
    planar: Planar
    spatial: Spatial
    transformer: Transformer


EFFORTS = (
    Effort(0, 32, 1, 3 * 2**14, Planar("resnet18", 32, 2, 4), Spatial(12, 32, 32, 2), Transformer(0, 192)),
    Effort(
        2_000,
        40,
        1,
        5 * 2**14,
        Planar("resnet18", 32, 2, 4),
        Spatial(16, 40, 32, 2),
        Transformer(500, 224),
    ),
    Effort(
        6_000,
        52,
        1.5,
        2**17,
        Planar("resnet18", 64, 3, 4),
        Spatial(24, 48, 48, 2),
        Transformer(3_000, 288),
    ),
    Effort(
        20_000,
        72,
        2,
        2**19,
        Planar("resnet34", 64, 4, 2),
        Spatial(48, 80, 48, 2),
        Transformer(10_000, 352),
    ),
    Effort(
        50_000,
        112,
        4,
        2**21,
        Planar("resnet50", 64, 4, 2),
        Spatial(math.inf, 128, 32, 1),
        Transformer(25_000, 448),
    ),
)
MOST_WITHOUT_CUDA = 3
"""The last takes tens of gigabytes, which only on a GPU can be tried safely."""
LONG_RUN = 2
"""From this effort on, a mask is worth several passes."""


def least_steps(has_transformer: bool, is_cuda: bool) -> list[int]:
    """For each effort that the device can take."""
    efforts = EFFORTS if is_cuda else EFFORTS[: MOST_WITHOUT_CUDA + 1]
    return [(each.transformer if has_transformer else each).steps for each in efforts]
