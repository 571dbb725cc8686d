"""The objects of masks from anywhere, measured on their images."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate, chain
from os import PathLike
from pathlib import Path
from typing import Any

from nestseg.datasets import DataOptions, open_masks
from nestseg.inference.objects import are_sections
from nestseg.labels import Segmentation
from nestseg.labels.segmentation import connected_components
from nestseg.measuring.tables import CASES, OBJECTS, Row, measured_rows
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
        image, mask = dataset.read(case)
        by_frame = bool(frames) and image.is_stack
        if frames is None and image.is_stack and image.has_nominal_spacing and not image.has_time:
            guessed.setdefault(by_frame := _is_film(image, mask), []).append(case.name)
        objects, totals = measured_rows(case.name, image, mask, by_frame)
        found.objects.extend(objects)
        found.cases.extend(totals)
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


def _is_film(stack: Scan, mask: Segmentation) -> bool:
    """Whether the objects of a stack that states no step lie each in one picture."""
    if mask.has_objects:
        return all(region.inside.shape[2] == 1 for region in mask.regions())
    # A file that knows its pixels or its modality would know its step too, if it had one.
    is_described = bool(stack.pixel_spacing or stack.modality)
    return is_described and not are_sections([connected_components(plane > 0) for plane in mask.labels.T])
