"""Writing a mask that is larger than memory, as a tiled and pyramidal OME-TIFF."""

from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from nestseg.files import replacing
from nestseg.scans.slide import Box, Slide, spans

TILE, REDUCTION, SMALLEST_SIDE = 512, 4, 2048


def write_pyramid(
    target: Path, like: Slide, kind: np.dtype, values: Callable[[Box, int], np.ndarray]
) -> None:
    """`values` gives the rows and columns of a box of one slice, at a step."""

    def tiles(step: int) -> Iterator[np.ndarray]:
        *depth, height, width = like.shape_at(step)
        for *plane, rows in product(*(spans(slice(0, n), 1) for n in depth), spans(slice(0, height), TILE)):
            band = values((*plane, rows, slice(0, width)), step)
            yield from (band[:, columns].astype(kind) for columns in spans(slice(0, width), TILE))

    steps = [1]
    while max(like.shape_at(steps[-1])[-2:]) > SMALLEST_SIDE or len(steps) == 1:
        steps.append(steps[-1] * REDUCTION)
    sizes = zip("YXZ", (*(like.pixel_spacing or (None, None)), like.slice_spacing), strict=True)
    metadata = {f"PhysicalSize{axis}": size * 1e3 for axis, size in sizes if size}
    first = {"subifds": len(steps) - 1, "metadata": metadata | {"axes": "ZYX"[-len(like.shape) :]}}
    with replacing(target) as partial, tifffile.TiffWriter(partial, bigtiff=True, ome=True) as tiff:
        for step in steps:
            own: dict[str, Any] = first if step == 1 else {"subfiletype": 1, "metadata": None}
            tiff.write(
                tiles(step),
                shape=like.shape_at(step),
                dtype=kind,
                tile=(TILE, TILE),
                photometric="minisblack",
                compression="zlib",
                compressionargs={"level": 1},
                buffersize=2**25,
                **own,
            )
