"""The objects of masks from anywhere, measured on their images."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate, chain
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

from nestseg.datasets import DataOptions, open_masks
from nestseg.datasets.masks.coding import Region
from nestseg.inference.objects import are_sections
from nestseg.measuring.objects import measure_regions
from nestseg.measuring.tables import CASES, OBJECTS, Row, case_rows, object_rows
from nestseg.outputs import OutputFolder
from nestseg.scans import Scan
from nestseg.store import ArrayStore

logger = logging.getLogger(__name__)

STORED_BYTES = 2**28
"""Images up to this size on disk are decoded once. A larger cohort could fill the temporary folder."""
BY_FRAME = "frame by frame. For volumes, give --no-frames, or all three sizes in --pixel-size"
AS_VOLUMES = "as volumes, in voxels. Give --frames for films, or all three sizes in --pixel-size"


@dataclass(frozen=True)
class Measurements:
    """The rows of objects.csv and of cases.csv, each by column."""

    objects: list[Row]
    cases: list[Row]


def measure(
    images: str | PathLike[str],
    masks: str | PathLike[str],
    out: str | PathLike[str] | None = None,
    *,
    frames: bool | None = None,
    overwrite: bool = False,
    watch: Callable[[int, int], None] | None = None,
    **data_options: Any,
) -> Measurements:
    """Measure every object, and write both tables to `out` if it is given.

    `data_options` are those of `DataOptions`, such as `labels` or `pixel_size`. `frames` says whether each
    picture of a stack is measured by itself.
    """
    options = DataOptions(**data_options)
    if out is not None:
        outputs = OutputFolder(Path(out), "measure")
        targets = [outputs.path / table.name for table in (OBJECTS, CASES)]
        outputs.check(targets, overwrite)
    store = ArrayStore() if _is_small(Path(images)) else None
    dataset, found = open_masks(Path(images), Path(masks), options, store), Measurements([], [])
    for note in dataset.notes:
        logger.info("%s", note)
    guessed: dict[bool, list[str]] = {}
    for done, case in enumerate(dataset.cases, start=1):
        image, regions = dataset.load_regions(case)
        by_frame = bool(frames) and image.is_stack
        if frames is None and image.is_stack and image.has_nominal_spacing:
            by_frame = _is_film(image, kept := list(regions))
            regions = iter(kept)
            guessed.setdefault(by_frame, []).append(case.name)
        objects = measure_regions(image, regions, dataset.classes, by_frame)
        found.objects.extend(object_rows(case.name, objects))
        found.cases.extend(case_rows(case.name, objects, image, dataset.classes, by_frame, case.undrawn))
        if watch:
            watch(done, len(dataset.cases))
    for by_frame, names in guessed.items():
        message = "%d stack(s), such as %s, state no step between their pictures, and were measured %s."
        logger.warning(message, len(names), names[0], BY_FRAME if by_frame else AS_VOLUMES)
    if out is not None:
        with outputs.writing(targets):
            OBJECTS.write(targets[0], found.objects)
            CASES.write(targets[1], found.cases)
    return found


def _is_small(images: Path) -> bool:
    sizes = (file.stat().st_size for file in chain([images], images.rglob("*")) if file.is_file())
    return all(total <= STORED_BYTES for total in accumulate(sizes))


def _is_film(stack: Scan, regions: list[Region]) -> bool:
    """Whether the objects of a stack that states no step lie each in one picture."""
    numbers = np.zeros(stack.shape, np.int32, order="F")
    for _, box, array in regions:
        np.maximum(numbers[box], array, out=numbers[box])
    if any(array.dtype != bool for *_, array in regions):
        return all(box[2].stop - box[2].start == 1 for box in ndimage.find_objects(numbers) if box)
    # A file that knows its pixels or its modality would know its step too, if it had one.
    is_described = bool(stack.pixel_spacing or stack.modality)
    return is_described and not are_sections([ndimage.label(plane)[0] for plane in numbers.T])
