"""Masks for a batch of scans, with a table of the objects found and one of the cases to check."""

import logging
import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext
from os import PathLike
from pathlib import Path

from nestseg.distributed.gathering import gathered, raise_everywhere
from nestseg.distributed.ranks import Ranks
from nestseg.errors import InputError
from nestseg.scans import ScanSource, find_scans, read_channels
from nestseg.workflows.load import Model, Source, load
from nestseg.workflows.prediction_folder import PredictionFolder

logger = logging.getLogger(__name__)

CASES_AT_ONCE = 2
"""One is read or written while the network works on the other."""
LARGE_VOXELS = 2**25
"""Larger scans are only read side by side, which keeps memory near that of one."""


def predict(
    model: Source,
    inputs: Source | Sequence[Source],
    out: Source,
    *,
    level: int | None = None,
    ensemble: Sequence[Source] = (),
    flips: bool = False,
    dicom_seg: bool = False,
    probabilities: bool = False,
    overlays: bool = False,
    overwrite: bool = False,
    watch: Callable[[int, int], None] | None = None,
    ranks: Ranks | None = None,
) -> list[Path]:
    """Write a mask for each scan, and return their paths.

    A bad scan does not stop the others: its error is raised once they are done. Under torchrun all
    processes call this and share out the scans, unless `ranks=Ranks()` has each work alone.
    """
    ranks = ranks or Ranks.of_this_process()
    errors: list[InputError] = []
    try:
        loaded = load(model, *ensemble, level=level)
        paths = [Path(each) for each in ([inputs] if isinstance(inputs, str | PathLike) else inputs)]
        sources = find_scans(paths, loaded.description.preprocessing.channels)
        folder = PredictionFolder(Path(out), loaded.description, dicom_seg, probabilities, overlays)
        folder.check(sources, overwrite)
    except InputError as error:
        errors.append(error)
    raise_everywhere(errors, ranks)  # no process writes before all have looked

    mine, masks = ranks.share(sources), {}
    try:
        with closing(_outcomes(loaded, mine, folder, flips)) as outcomes:
            for done, (source, outcome) in enumerate(zip(mine, outcomes, strict=True), start=1):
                if isinstance(outcome, InputError):
                    errors.append(outcome)
                else:
                    masks[source.name] = outcome
                if watch:
                    watch(done, len(mine))
    except KeyboardInterrupt:
        if folder.rows and ranks.size == 1:  # no mask is left without its rows
            folder.write_tables()
        raise

    masks, folder.rows = dict(gathered(masks.items(), ranks)), dict(gathered(folder.rows.items(), ranks))
    if masks and ranks.leads:
        try:
            folder.write_tables()
        except InputError as error:
            errors.append(error)
        logger.info("Wrote %d of %d masks to %s.", len(masks), len(sources), out)
    raise_everywhere(errors, ranks)
    return [masks[source.name] for source in sources]


def _outcomes(
    model: Model, sources: Sequence[ScanSource], folder: PredictionFolder, flips: bool
) -> Generator[Path | InputError, None, None]:
    """Each scan's mask, or the reason why it has none, in order."""
    room = threading.Lock()

    def segment(source: ScanSource) -> Path | InputError:
        try:
            scan = read_channels(source.paths)
            with room if scan.array.size > LARGE_VOXELS else nullcontext():
                prediction = model.analyse(scan, flips=flips, probabilities=folder.probabilities)
                return folder.write_case(source, scan, prediction)
        except InputError as error:
            # Its traceback would hold the scan in memory until the whole batch is done.
            error.__cause__ = error.__context__ = None
            return error.with_traceback(None)

    with ThreadPoolExecutor(CASES_AT_ONCE) as workers:
        yield from workers.map(segment, sources)
