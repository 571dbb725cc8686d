"""The objects of masks from anywhere, measured on their images."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from nestseg.datasets import DataOptions, open_masks
from nestseg.measuring.objects import measure_regions
from nestseg.measuring.tables import CASES, OBJECTS, Row, case_rows, object_rows
from nestseg.outputs import OutputFolder

logger = logging.getLogger(__name__)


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
    frames: bool = False,
    overwrite: bool = False,
    watch: Callable[[int, int], None] | None = None,
    **data_options: Any,
) -> Measurements:
    """Measure every object, and write both tables to `out` if it is given.

    `data_options` are those of `DataOptions`, such as `labels` or `pixel_size`. With `frames`, each picture
    of a stack is measured by itself.
    """
    options = DataOptions(**data_options)
    if out is not None:
        outputs = OutputFolder(Path(out), "measure")
        targets = [outputs.path / table.name for table in (OBJECTS, CASES)]
        outputs.check(targets, overwrite)
    dataset, found = open_masks(Path(images), Path(masks), options), Measurements([], [])
    for note in dataset.notes:
        logger.info("%s", note)
    for done, case in enumerate(dataset.cases, start=1):
        image, regions = dataset.load_regions(case)
        by_frame = frames and image.is_stack
        objects = measure_regions(image, regions, dataset.classes, by_frame)
        found.objects.extend(object_rows(case.name, objects))
        found.cases.extend(case_rows(case.name, objects, image, dataset.classes, by_frame, case.undrawn))
        if watch:
            watch(done, len(dataset.cases))
    if out is not None:
        with outputs.writing(targets):
            OBJECTS.write(targets[0], found.objects)
            CASES.write(targets[1], found.cases)
    return found
