"""What a larger budget buys: resolution, context, a larger network and stronger augmentation."""

from typing import NamedTuple


class Effort(NamedTuple):
    steps: int
    """What the budget must give at this effort, or else a lower one learns more."""
    thickness: int
    """The pixels across that the thinnest class keeps. A framed object may keep more."""
    patch_growth: float
    """Of a patch's sides."""
    batch_pixels: int
    width: int
    depth: int
    largest_stride: int
    encoder: str
    volume_voxels: int
    """In a 3-D patch."""
    thickest_in_3d: float
    """Volumes whose classes are no thicker than this many voxels train in 3-D."""


EFFORTS = (
    Effort(0, 32, 1, 3 * 2**14, 32, 2, 4, "resnet18", 32**3, 12),
    Effort(2_000, 40, 1, 5 * 2**14, 32, 2, 4, "resnet18", 40**3, 16),
    Effort(6_000, 52, 1.5, 2**17, 64, 3, 4, "resnet18", 48**3, 24),
    Effort(20_000, 72, 2, 2**19, 64, 4, 2, "resnet34", 80**3, 48),
    Effort(50_000, 112, 4, 2**21, 64, 4, 2, "resnet50", 128**3, float("inf")),
)
MOST_WITHOUT_CUDA = 3
"""The last takes tens of gigabytes, which only on a GPU can be tried safely."""
