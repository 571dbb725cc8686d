"""What `predict` writes for a slide, or for a volume that is larger than memory."""

import logging
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from pathlib import Path

import numpy as np

from nestseg.errors import InputError
from nestseg.files import DiskFullError, file_digest
from nestseg.formats import ScanSource, read_outlines
from nestseg.formats.slides.pyramid import write_pyramid
from nestseg.inference.engine import usable_cores
from nestseg.labels import Segmentation
from nestseg.measuring.tables import Row
from nestseg.outputs import HIDDEN
from nestseg.scans.slide import Box, whole
from nestseg.slides.blocks import BlockStore
from nestseg.slides.regions import Regions, read_regions, region_file
from nestseg.slides.run import SlideRun, Watch
from nestseg.slides.segmenting import settle
from nestseg.store import keep_freed_memory
from nestseg.workflows.batch import Batch, digest_of
from nestseg.workflows.case_files import UNLIKE, CaseWriter, WrittenCase
from nestseg.workflows.load import Model

logger = logging.getLogger(__name__)

MOST_WORKERS = 4
WatchBlocks = Callable[[float, str], None]
"""Takes the share of the whole batch that is done, and a few words."""


@dataclass(frozen=True)
class SlideWriter:
    model: Model
    writer: CaseWriter
    flips: bool
    region: Path | None

    def marked(self, sources: Sequence[ScanSource]) -> list[ScanSource]:
        """Each with the endings of its files, if it is to be predicted block by block."""
        if self.region and not self.region.is_dir() and len(sources) > 1:
            cause = f"outlines one slide, and there are {len(sources)}"
            raise InputError(self.region, cause, "Give --region a folder with a NAME.geojson for each")
        return [replace(each, slide_endings=_endings(each, self.writer, self.region)) for each in sources]

    def region_digests(self, sources: Sequence[ScanSource]) -> dict[str, str]:
        """A missing or damaged file is refused before any work."""
        files = {each.name: region_file(self.region, each.name) for each in sources} if self.region else {}
        return {name: file_digest(file) for name, file in files.items() if read_outlines(file)}

    def run(self, batch: Batch, sources: Sequence[ScanSource], watch: WatchBlocks | None) -> None:
        """Each slide that is missing, one at a time. Its finished blocks wait in a hidden folder."""
        missing = [each for each in sources if each.slide_endings and each.name not in batch.masks]
        for done, source in enumerate(missing, sum(each.name in batch.masks for each in sources)):

            def show(blocks: int, total: int, done: int = done, name: str = source.name) -> None:
                if watch:
                    watch((done + blocks / total) / len(sources), f"{name}: {blocks:,} of {total:,} blocks")

            blocks = batch.folder.path / HIDDEN / "blocks" / digest_of(source.name)
            own = blocks / digest_of([batch.model_digest, batch.regions.get(source.name)])
            write = partial(self._write, source, batch.pixel_size, own, show)
            try:
                with batch.folder:
                    batch.folder.stage_files(source, write, batch.origin(source))
                    batch.masks |= batch.folder.commit()
                shutil.rmtree(blocks, ignore_errors=True)
            except DiskFullError:
                raise
            except InputError as error:
                batch.errors.append(error)

    def _write(
        self, source: ScanSource, pixel_size: str | None, blocks: Path, watch: Watch, folder: Path
    ) -> WrittenCase:
        if not (slide := source.slide()):
            raise InputError(source.paths[0], "is gone", "Put it back, and run this again")
        slide = slide.calibrated(pixel_size)
        regions = read_regions(region_file(self.region, source.name), slide) if self.region else Regions()
        workers = min(usable_cores(), 2 if slide.is_volume else MOST_WORKERS) if slide.is_large else 1
        if slide.is_large and not slide.is_volume:
            keep_freed_memory()
        predictors = [
            replace(each, engine=each.engine.shared_by(workers))
            if hasattr(each.engine, "shared_by")
            else each
            for each in self.model.predictors
        ]
        choose = partial(self.model.chosen_channels, channels=self.writer.channels)
        segmenter = settle(slide, predictors, choose, regions, self.flips)
        if slide.grid.known_sizes < len(slide.shape):
            message = (
                "%s states no pixel size, so it is measured in pixels, without densities. Give --pixel-size."
            )
            logger.warning(message, slide.source)
        run, table = (
            SlideRun(source.name, segmenter, BlockStore(blocks), workers),
            folder / f".{source.name}.csv",
        )
        files = {ending: folder / f"{source.name}{ending}" for ending in source.slide_endings}
        run.write(files.get(".geojson"), table, watch)
        if ".ome.tif" in files:
            _write_mask(files[".ome.tif"], run)
        paths = [file for ending, file in files.items() if ending != ".png"]
        if ".png" in files:
            paths += self.writer.write_mask(folder, source, _whole_mask(run))[0]
        flag, (cases, densities) = (
            {UNLIKE: "yes" if run.differences else "no"},
            run.tables.totals(segmenter.tissue),
        )
        doubt = {
            "case": source.name,
            "doubt": round(run.doubt, 4),
            "differences": "; ".join(run.differences),
        }
        rows: tuple[list[Row], ...] = [], [row | flag for row in cases], [doubt | flag]
        classes = self.model.description.classes
        numbers_objects = run.tables.has_objects and (len(classes) == 2 or ".png" not in files)
        return WrittenCase(paths, rows, classes, numbers_objects, {}, table, densities)


def _endings(source: ScanSource, writer: CaseWriter, region: Path | None) -> tuple[str, ...]:
    try:
        slide = source.slide()
    except InputError:  # it is reported when it is read
        return ()
    if not slide:
        if region:
            raise InputError(
                source.paths[0],
                "is no slide, and --region is for slides",
                "Leave out --region, or save it as a pyramidal OME-TIFF",
            )
        return ()
    is_plain = writer.format in ("as-input", "tiff", *["geojson"] * (not slide.is_volume))
    is_plain = is_plain and not (writer.probabilities or writer.overlays)
    if not (slide.is_large or region or is_plain):
        return ()
    if not is_plain:
        remedy = "Leave out --probabilities and --overlays, and any --format but tiff"
        raise InputError(
            slide.source, "is predicted in blocks, which gives only GeoJSON and OME-TIFF", remedy
        )
    if slide.is_volume:
        return (".ome.tif",)
    if writer.format == "tiff":
        return ".geojson", ".ome.tif"
    is_picture_too = writer.format == "as-input" and slide.format == "tiff" and not slide.is_large
    return (".geojson", ".png") if is_picture_too else (".geojson",)


def _write_mask(target: Path, run: SlideRun) -> None:
    """Objects keep their numbers, and objects.csv has their classes."""
    table, classes = np.arange(run.tables.highest + 1, dtype=np.uint32), run.tables.classes
    if not run.tables.has_objects:
        are_whole = all(isinstance(entry.value, int) and entry.value >= 0 for entry in classes)
        table = np.array([entry.value if are_whole else at for at, entry in enumerate(classes)])[
            run.object_classes
        ]
    table = table.astype(np.min_scalar_type(table.max()))

    def values(box: Box, step: int) -> np.ndarray:
        return table[reduce(lambda low, high: np.where(high > 0, high, low), run.objects_in(box, step))]

    write_pyramid(target, run.slide, table.dtype, values)


def _whole_mask(run: SlideRun) -> Segmentation:
    layers = tuple(run.objects_in(whole(run.slide.shape)))
    found = Segmentation(run.slide.grid, tuple(run.tables.classes), layers, run.object_classes)
    return found if run.tables.has_objects else found.unnumbered()
