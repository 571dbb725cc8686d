"""Masks for a batch of scans, with tables of the objects found and of the cases to check."""

import logging
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from nestseg.distributed.gathering import gathered, raise_everywhere
from nestseg.distributed.ranks import Ranks
from nestseg.errors import InputError
from nestseg.files import check_writable, file_digest
from nestseg.formats import ScanSource, find_scans, mask_format
from nestseg.formats.names import is_in_nnunet_folder
from nestseg.inference.prediction import Prediction
from nestseg.model.description import Preprocessing
from nestseg.model.run_folder import RunFolder
from nestseg.project_folder import MOST_CHANNEL_FILES
from nestseg.scans import Scan, parse_pixel_size
from nestseg.workflows.batch import Batch, Watch, digest_of
from nestseg.workflows.case_files import DOUBT, CaseWriter
from nestseg.workflows.learned_cases import record_learned
from nestseg.workflows.load import Model, Source, load
from nestseg.workflows.mask_folder import MaskFolder
from nestseg.workflows.slide_files import SlideWriter, WatchBlocks

logger = logging.getLogger(__name__)

NAMED_CASES = 5


def predict(
    model: Source,
    inputs: Source | Sequence[Source],
    out: Source,
    *,
    format: str = "as-input",
    channels: str | int | None = None,
    pixel_size: str | None = None,
    level: int | None = None,
    ensemble: Sequence[Source] = (),
    flips: bool = False,
    device: str | None = None,
    precision: str | None = None,
    probabilities: bool = False,
    overlays: bool = False,
    region: Source | None = None,
    overwrite: bool = False,
    watch: Watch | None = None,
    watch_blocks: WatchBlocks | None = None,
    ranks: Ranks | None = None,
) -> list[Path]:
    """Write a mask for each scan that has none from the same call yet, and return the paths of all.

    A bad scan does not stop the others: its error is raised once they are done. Under torchrun all
    processes call this and share out the scans, unless `ranks=Ranks()` has each work alone.
    """
    ranks, out, errors = ranks or Ranks.of_this_process(), Path(out), []
    channels = None if channels is None else str(channels)

    def segment(_: ScanSource, scan: Scan) -> Prediction:
        return loaded.analyse(scan, flips=flips, probabilities=probabilities, channels=channels)

    try:
        _check_options(out, format, pixel_size)
        loaded = load(model, *ensemble, level=level, device=device, precision=precision)
        writer = CaseWriter(loaded.description, format, probabilities, overlays, channels)
        folder = MaskFolder(out, writer, overwrite)
        sources = _find_sources(inputs, loaded.description.preprocessing, channels)
        slides = SlideWriter(loaded, writer, flips, None if region is None else Path(region))
        sources = slides.marked(sources)
        digest = _digest(loaded, channels, pixel_size, flips, device, precision)
        batch = Batch(folder, segment, pixel_size, digest, slides.region_digests(sources))
        batch.check(sources)
    except InputError as error:
        errors.append(error)
    raise_everywhere(errors, ranks)  # no process writes before all have looked

    earlier = len(batch.masks)
    try:
        slides.run(batch, ranks.share(sources), watch_blocks)
        batch.run(ranks.share(sources), watch)
    except InputError as error:
        batch.errors.append(error)
    batch.masks = dict(gathered(batch.masks.items(), ranks))
    if batch.masks and ranks.leads:
        record_learned(out, loaded.sources, [each for each in sources if each.name in batch.masks])
        _sum_up(batch, len(sources), earlier)
    raise_everywhere(batch.errors, ranks)
    return [batch.masks[source.name] for source in sources]


def _check_options(out: Path, format: str, pixel_size: str | None) -> None:
    """These take no time, and loading a model can."""
    check_writable(out)
    mask_format(format)
    if pixel_size is not None:
        parse_pixel_size(pixel_size)


def _find_sources(
    inputs: Source | Sequence[Source], recipe: Preprocessing, channels: str | None
) -> list[ScanSource]:
    """Where channels are chosen, a case in an nnU-Net folder may have more files than the model takes."""
    paths = [Path(each) for each in ([inputs] if isinstance(inputs, str | PathLike) else inputs)]
    is_nnunet = any(is_in_nnunet_folder(path / "case" if path.is_dir() else path) for path in paths)
    is_chosen = is_nnunet and (channels or recipe.channel_choice)
    return find_scans(paths, MOST_CHANNEL_FILES if is_chosen else recipe.channels)


def _digest(model: Model, *options: object) -> str:
    """Of the weights, the way that they are used, and the options that change a mask."""
    files = [
        file
        for source in model.sources
        for file in (source, RunFolder(source).weights, RunFolder(source).graph)
        if file.is_file()
    ]
    descriptions = [predictor.model.model_dump_json() for predictor in model.predictors]
    return digest_of([*map(file_digest, files), *descriptions, *options])


def _sum_up(batch: Batch, scans: int, earlier: int) -> None:
    out = batch.folder.path
    kept = f" {earlier} were there from an earlier call." if earlier else ""
    logger.info("Wrote %d of %d masks to %s.%s", len(batch.masks) - earlier, scans, out, kept)
    if lost := batch.folder.lost:
        message = "--format %s cannot hold %s. The tables are whole, and so are masks in the default format."
        logger.warning(message, batch.folder.writer.format, "; ".join(lost.values()))
    if others := batch.folder.cases_of_other_models(batch.model_digest):
        message = "%s also holds %d case(s) from another model or other options, such as %s."
        logger.warning(message, out, len(others), min(others))
    rows = DOUBT.read(out / DOUBT.name)
    if unlike := [row for row in rows if row["case"] in batch.masks and "differences" in row]:
        names = ", ".join(row["case"] for row in unlike[:NAMED_CASES])
        more = f" and more in {DOUBT.name}" if len(unlike) > NAMED_CASES else ""
        message = "%d input(s) look unlike the training data, so check their masks: %s%s"
        logger.warning(message, len(unlike), names, more)
        for row in unlike[:NAMED_CASES]:
            logger.warning("  %s: %s.", row["case"], row["differences"])
