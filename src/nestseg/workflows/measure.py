"""The objects of masks from anywhere, measured on their images."""

import logging
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import accumulate, chain
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from nestseg.datasets import Cases, DataOptions, Dataset, open_masks
from nestseg.datasets.layouts.apart import list_apart
from nestseg.datasets.slide_cases import Annotated, annotated
from nestseg.errors import InputError, raise_together
from nestseg.formats import read
from nestseg.labels import Segmentation
from nestseg.labels.components import components
from nestseg.labels.sections import are_sections
from nestseg.labels.tracking import can_track, is_tracked, tracked
from nestseg.measuring.tables import CASES, OBJECTS, REGIONS, Row, measured_rows
from nestseg.outputs import OutputFolder
from nestseg.scans import Scan
from nestseg.slides.measuring import SlideTables
from nestseg.slides.outlined import outlined_rows
from nestseg.slides.regions import regions_of
from nestseg.slides.tissue import find_tissue
from nestseg.store import ArrayStore
from nestseg.workflows.case_files import UNLIKE

logger = logging.getLogger(__name__)

STORED_BYTES = 2**28
"""Images up to this size on disk are decoded once. A larger cohort could fill the temporary folder."""
NO_STEP = "state no step between their pictures, and were measured"
BY_FRAME = f"{NO_STEP} frame by frame. For volumes, give --no-frames, or all three sizes in --pixel-size"
AS_VOLUMES = f"{NO_STEP} as volumes, in voxels. Give --frames for films, or all three sizes in --pixel-size"
RENUMBERED = "were tracked, so the tables do not have the masks' own numbers. To keep those, give --no-track"


@dataclass(frozen=True)
class Measurements:
    """The rows of objects.csv and of cases.csv, each by column."""

    objects: list[Row]
    cases: list[Row]
    regions: list[Row] = field(default_factory=list)
    """Those of regions.csv, for slides."""


def measure(
    images: str | PathLike[str] | np.ndarray | Scan,
    masks: str | PathLike[str] | np.ndarray | Scan | Segmentation,
    out: str | PathLike[str] | None = None,
    *,
    frames: bool | None = None,
    track: bool | None = None,
    overwrite: bool = False,
    watch: Callable[[int, int], None] | None = None,
    **data_options: Any,
) -> Measurements:
    """Measure every object in files, or in one image and its mask. With `out`, write both tables there.

    `data_options` are those of `DataOptions`, such as `labels` or `pixel_size`. `frames` says whether each
    picture of a stack is measured by itself, and `track` whether a time series' objects are numbered anew.
    """
    options = DataOptions(**data_options)
    if out is not None:
        outputs = OutputFolder(Path(out), "measure")
        outputs.check([outputs.path / table.name for table in (OBJECTS, CASES)], overwrite)
    if slides := _annotated_slides(images, masks, options):
        found = _measure_slides(slides, watch)
    else:
        found = _measure_cases(_open(images, masks, options), masks, frames, track, watch)
    if out is not None:
        with outputs.together() as staging:
            OBJECTS.write(staging / OBJECTS.name, found.objects)
            CASES.write(staging / CASES.name, found.cases)
            if found.regions:
                REGIONS.write(staging / REGIONS.name, found.regions)
    return found


def _annotated_slides(images: object, masks: object, options: DataOptions) -> dict[str, Annotated]:
    if not (isinstance(masks, str | PathLike) and isinstance(images, str | PathLike)):
        return {}
    if not any(
        each.suffix.lower() == ".geojson" for each in chain([Path(masks)], Path(masks).rglob("*json"))
    ):
        return {}
    listing = list_apart(Path(images), Path(masks), options, every_image=True)
    found = {case.name: own for case in listing.cases if (own := annotated(case, options.pixel_size))}
    raise_together(listing.problems if found else ())
    if found and len(found) < len(listing.cases):
        raise InputError(images, "holds both slides and other scans", "Measure them in separate runs")
    if found and options.model_copy(update={"pixel_size": None}) != DataOptions():
        cause = "holds slides, whose outlines are all measured as they are"
        raise InputError(images, cause, "Leave out every option of the data but --pixel-size")
    return found


def _measure_slides(slides: dict[str, Annotated], watch: Callable[[int, int], None] | None) -> Measurements:
    found = Measurements([], [])
    for done, (name, (slide, outlines)) in enumerate(slides.items(), start=1):
        legend, regions = outlines.legend, regions_of(outlines, only_marked=True)
        tables = SlideTables(name, slide, legend.classes, regions, True, legend.has_objects, keeps_all=True)
        found.objects.extend(outlined_rows(tables, outlines))
        cases, densities = tables.totals(find_tissue(slide))
        found.cases.extend(cases)
        found.regions.extend(densities)
        if watch:
            watch(done, len(slides))
    return found


def _measure_cases(
    dataset: Dataset,
    masks: object,
    frames: bool | None,
    track: bool | None,
    watch: Callable[[int, int], None] | None,
) -> Measurements:
    found = Measurements([], [])
    for note in dataset.notes:
        logger.info("%s", note)
    remarks, as_predicted = defaultdict[str, list[str]](list), _predicted_by_frame(masks)
    for done, case in enumerate(dataset.cases, start=1):
        image, mask = dataset.read(case)
        by_frame, is_film = bool(frames) and image.is_stack, image.has_time or (frames and image.is_stack)
        if frames is None and image.is_stack and image.has_nominal_spacing and not image.has_time:
            by_frame = as_predicted[case.name] if case.name in as_predicted else _is_film(image, mask)
            remarks[BY_FRAME if by_frame else AS_VOLUMES].append(case.name)
        if is_film and _needs_tracking(mask, track):
            given, mask = mask, tracked(mask)
            if given.has_objects and not track and not np.array_equal(given.layers, mask.layers):
                remarks[RENUMBERED].append(case.name)
        objects, totals = measured_rows(case.name, image, mask, by_frame)
        found.objects.extend(objects)
        found.cases.extend(totals)
        if watch:
            watch(done, len(dataset.cases))
    for remark, names in remarks.items():
        logger.warning("%d stack(s), such as %s, %s.", len(names), names[0], remark)
    return found


def _open(images: Any, masks: Any, options: DataOptions) -> Dataset:
    if isinstance(masks, str | PathLike) and isinstance(images, str | PathLike):
        store = ArrayStore() if _is_small(Path(images)) else None
        return open_masks(Path(images), Path(masks), options, store)
    image = read(Path(images)) if isinstance(images, str | PathLike) else images
    return open_masks(Cases([image], [masks]), None, options)


def _predicted_by_frame(masks: object) -> dict[str, bool]:
    """For each case of a folder that `predict` wrote, whether it measured areas."""
    with suppress(InputError):
        if isinstance(masks, str | PathLike):
            return {
                row["case"]: "area" in row for row in CASES.read(Path(masks, CASES.name)) if UNLIKE in row
            }
    return {}


def _needs_tracking(mask: Segmentation, track: bool | None) -> bool:
    if not mask.has_objects:
        return True
    return can_track() and not is_tracked(mask) if track is None else track


def _is_small(images: Path) -> bool:
    sizes = (file.stat().st_size for file in chain([images], images.rglob("*")) if file.is_file())
    return all(total <= STORED_BYTES for total in accumulate(sizes))


def _is_film(stack: Scan, mask: Segmentation) -> bool:
    """Whether the objects of a stack that states no step lie each in one picture."""
    if mask.has_objects:
        return all(region.inside.shape[2] == 1 for region in mask.regions())
    # A file that knows its pixels or its modality would know its step too, if it had one.
    is_described = bool(stack.pixel_spacing or stack.modality)
    return is_described and not are_sections(
        [components(plane > 0)[0].astype(np.int32) for plane in mask.labels.T]
    )
