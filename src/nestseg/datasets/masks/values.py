"""Which values a mask holds, and whether each looks drawn or accidental.

A mask's pixels are held as codes: a grey value or palette index as itself, a colour as minus its 24 bits.
"""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from nestseg.datasets.masks.slices import Slices
from nestseg.labels import MaskClass
from nestseg.labels.components import components

LOSSY_TOLERANCE = 12
"""How far JPEG moves the values inside a flat region."""
PATCH = 9
"""Fewer pixels than this may be a slip of the brush."""
FEW_VALUES = 8
"""Up to here, comparing with each value is quicker than a histogram."""
DIM = 64
"""Masks that stay below this value are numbered labels, not pictures that someone looked at and edited."""
WHITE, WHITE_16_BIT = 255, 65535
JPEG_BLOCK = 8
SLAB = 1 << 20


class SegmentLabel(NamedTuple):
    """What a file says of one of its segments."""

    name: str | None
    value: int | None = None
    """Its class's value as a code, where the file has one."""
    colour: tuple[int, int, int] | None = None
    terminology: str | None = None
    size: int = 0
    number: int = 0
    """The object's, where the file has one."""
    is_undrawn: bool = False

    @classmethod
    def of(cls, item: MaskClass) -> Self:
        return cls(item.name, code_of(item), item.colour, item.code)


@dataclass
class MaskValues:
    values: list[int]
    """The codes that occur, ascending."""
    counts: list[int]
    solid: list[int]
    """The values that fill regions, rather than lining edges."""
    joined: list[int]
    """For each value, how many of its pixels touch another of the same value, other than on a soft edge."""
    border: dict[int, float]
    """Each value's share of a picture's frame, or of a volume's edges."""
    is_volume: bool = False
    lossy: bool = False
    one_piece_each: bool = False
    """Whether there are several foreground values and each is one connected object."""
    palette: dict[int, int] = field(default_factory=dict)
    """The colour code of each palette index."""
    is_stack: bool = False
    """The pages of a TIFF, as microscopes save them."""
    slices: Slices | None = None
    segments: dict[int, SegmentLabel] | None = None
    """By code, where the mask is made of segments and not of bare values."""
    overlaps: dict[int, tuple[int, ...]] = field(default_factory=dict)
    """The codes that stand for several segments at once."""
    background: MaskClass | None = None
    """Where a file of segments says."""
    are_objects: bool = False
    """Whether segments are objects rather than structures."""
    has_file_each: bool = False
    """Whether they came a file each, which leaves that open."""
    is_one_hot: bool = False
    declares_absence: bool = False
    """Whether a structure without a segment is known not to be there."""
    remarks: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """Notes for the user, each with what fills its gap here. `{case}` stands for the case's name."""
    is_assisted: bool = False


def totals(masks: Iterable[MaskValues], joined: bool = False) -> Counter[int]:
    """Each value's pixels in all the masks, or only those that touch their like."""
    total = Counter[int]()
    for mask in masks:
        for value, count in zip(mask.values, mask.joined if joined else mask.counts, strict=True):
            total[value] += count
    return total


def colour_codes(colours: np.ndarray) -> np.ndarray:
    red, green, blue = (colours[..., channel] for channel in range(3))
    grey = (red == green) & (green == blue)
    if grey.all():
        return red
    return np.where(grey, red, -(red.astype(np.int32) << 16 | green.astype(np.int32) << 8 | blue))


def colour_of(code: int) -> tuple[int, int, int]:
    return (code, code, code) if code >= 0 else (-code >> 16, -code >> 8 & 255, -code & 255)


def code_of(item: MaskClass) -> int:
    return item.value if isinstance(item.value, int) else int(colour_codes(np.array(item.value)))


def count_values(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The values that occur, ascending, and their counts."""
    flat = codes.ravel(order="K")
    if codes.dtype not in (np.uint8, np.uint16):
        return np.unique(flat, return_counts=True)
    top = int(flat.max(initial=0))
    counts = np.zeros(top + 1, np.int64)
    counts[top], foreground = np.count_nonzero(flat == top), np.count_nonzero(flat)
    if foreground == counts[top]:  # the usual mask, and ten times faster to count
        counts[0] = flat.size - foreground
    elif top <= FEW_VALUES:
        counts[:top] = [np.count_nonzero(flat == value) for value in range(top)]
    else:
        counts[top] = 0
        for start in range(0, flat.size, SLAB):  # bincount copies its input as int64
            counts += np.bincount(flat[start : start + SLAB], minlength=top + 1)
    return np.flatnonzero(counts), counts[counts > 0]


def sizes_in(codes: np.ndarray) -> dict[int, int]:
    """The pixels of each value that occurs, ascending."""
    return dict(zip(*(part.tolist() for part in count_values(codes)), strict=True))


def measure_values(
    codes: np.ndarray,
    *,
    lossy: bool = False,
    zero_may_be_drawn: bool = False,
    unlabelled: Collection[int] = (),
) -> MaskValues:
    """Zero is passed over as the background, unless it may be a class, as in a palette."""
    values, counts = count_values(codes)
    drawn = [value for value in values.tolist() if value and value not in unlabelled]
    is_volume = codes.ndim >= 3
    if (is_volume and max(drawn, default=0) < WHITE) or (np.count_nonzero(values) <= 1 and values[-1] != 1):
        joined, solid = counts, values[counts >= PATCH]
    elif lossy and values[0] >= 0 and values[-1] <= LOSSY_TOLERANCE:
        joined, solid = counts, _solid_in_blocks(codes)
    else:
        alike = _like_neighbours(codes, lossy)
        if not zero_may_be_drawn:
            alike *= codes != 0
        is_joined = alike > 0
        if codes.dtype == np.uint8 and values[-1] >= DIM and not (lossy or is_volume or zero_may_be_drawn):
            is_joined &= ~_on_soft_edge(codes)
        inner, joined = (
            _counts_within(codes, where, values) for where in (alike == 2 * codes.ndim, is_joined)
        )
        leaders, inner, total = _pooled(values, inner, counts) if lossy else (values, inner, counts)
        solid = leaders[(inner >= PATCH) & (inner >= 0.3 * total)]
    one_piece_each = False
    if len(drawn) >= 3 and not lossy and np.median(joined[values != 0]) >= 4:
        one_piece_each = count_pieces(codes, unlabelled) <= 1.25 * len(drawn)
    lists = values.tolist(), counts.tolist(), solid.tolist(), joined.tolist()
    return MaskValues(*lists, border_shares(codes), is_volume, lossy, bool(one_piece_each))


def count_pieces(codes: np.ndarray, unlabelled: Collection[int] = ()) -> int:
    return int(np.isin(components(codes)[1], list(unlabelled), invert=True).sum())


def measure_segments(codes: np.ndarray) -> MaskValues:
    """Segments are exact, so there is nothing to tell from accident."""
    values, counts = (part.tolist() for part in count_values(codes))
    return MaskValues(values, counts, values, counts, {}, codes.ndim >= 3, segments={})


def border_shares(codes: np.ndarray) -> dict[int, float]:
    """A volume's faces would not do: organs reach the first and the last slice."""
    ends = [slice(None, None, max(length - 1, 1)) for length in codes.shape]
    lines = [
        codes[tuple(slice(None) if at == axis else end for at, end in enumerate(ends))].ravel()
        for axis in range(codes.ndim)
    ]
    border = np.concatenate(lines)
    return {value: count / border.size for value, count in sizes_in(border).items()}


def _solid_in_blocks(codes: np.ndarray) -> np.ndarray:
    """Of label numbers saved as JPEG, those that fill one of its blocks, or rise gently above one that does.

    Ringing is as large as the step between labels here, but stays in the blocks that hold an edge.
    """
    padded = np.pad(codes, [(0, -length % JPEG_BLOCK) for length in codes.shape], "edge")
    blocks = padded.reshape([n for length in padded.shape for n in (length // JPEG_BLOCK, JPEG_BLOCK)])
    within = tuple(range(1, blocks.ndim, 2))
    low, high = blocks.min(axis=within), blocks.max(axis=within)
    flat = np.unique(low[low == high])
    gentle = (high - low == 1) & (low > 0) & (low == flat.max(initial=0))
    return np.union1d(flat, high[gentle] if np.count_nonzero(gentle) > 1 else flat)


def _like_neighbours(codes: np.ndarray, lossy: bool) -> np.ndarray:
    """How many of each pixel's neighbours along the axes have its value."""
    alike = np.zeros_like(codes, np.uint8)
    channels = _channels(codes) if lossy else []
    for axis in range(codes.ndim):
        before, after = ((slice(None),) * axis + (part,) for part in (slice(-1), slice(1, None)))
        if lossy:
            same = np.all([abs(part[before] - part[after]) <= LOSSY_TOLERANCE for part in channels], axis=0)
        else:
            same = codes[before] == codes[after]
        alike[before] += same
        alike[after] += same
    return alike


def _on_soft_edge(greys: np.ndarray) -> np.ndarray:
    """The pixels of a picture that have both a darker and a brighter one among their eight neighbours."""
    padded = np.pad(greys, 1, "edge")

    def extreme(pick: np.ufunc) -> np.ndarray:
        rows = pick(pick(padded[:-2], padded[1:-1]), padded[2:])
        return pick(pick(rows[:, :-2], rows[:, 1:-1]), rows[:, 2:])

    return (extreme(np.minimum) < greys) & (greys < extreme(np.maximum))


def _channels(codes: np.ndarray) -> list[np.ndarray]:
    codes = codes.astype(np.int32)
    if codes.min() >= 0:
        return [codes]
    return [np.where(codes < 0, -codes >> shift & 255, codes) for shift in (16, 8, 0)]


def _pooled(values: np.ndarray, inner: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, ...]:
    """JPEG scatters a region over similar values, so credit them all to the commonest."""
    order = np.argsort(-inner, kind="stable")
    step = 64 if abs(values).max() >= 64 else 1
    cells = np.stack([(part + step // 2) // step for part in _channels(values[order])], axis=1)
    _, first, cell = np.unique(cells, axis=0, return_index=True, return_inverse=True)
    return values[order][first], *(np.bincount(cell.ravel(), part[order]) for part in (inner, counts))


def _counts_within(codes: np.ndarray, where: np.ndarray, values: np.ndarray) -> np.ndarray:
    found, counts = count_values(codes[where])
    within = np.zeros(len(values), np.int64)
    within[np.searchsorted(values, found)] = counts
    return within


def look_up(codes: np.ndarray, values: list[int], table: np.ndarray) -> np.ndarray:
    """Replace each of `values` in `codes` by its entry in `table`."""
    if codes.dtype == table.dtype and table.tolist() == values:
        return codes
    if codes.dtype not in (np.uint8, np.uint16):
        return table[np.searchsorted(values, codes)]
    direct = np.zeros(values[-1] + 1, table.dtype)
    direct[values] = table
    return direct[codes]
