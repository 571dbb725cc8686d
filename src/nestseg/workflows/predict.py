"""Masks for a batch of scans, with a table of the objects found and one of the cases to check."""

import logging
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from nestseg.errors import InputError, raise_together
from nestseg.scans import Scan, find_scans, read_channels
from nestseg.workflows.load import Source, load
from nestseg.workflows.prediction_folder import PredictionFolder

logger = logging.getLogger(__name__)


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
) -> list[Path]:
    """Write a mask for each scan, and return their paths.

    A bad scan does not stop the others: its error is raised once they are done.
    """
    loaded = load(model, *ensemble, level=level)
    paths = [Path(each) for each in (inputs if isinstance(inputs, list | tuple) else [inputs])]
    sources = find_scans(paths, loaded.description.preprocessing.channels)
    folder = PredictionFolder(Path(out), loaded.description, dicom_seg, probabilities, overlays)
    folder.check(sources, overwrite)

    errors: list[InputError] = []
    written: list[Path] = []

    def settle(writing: Future[Path] | None) -> None:
        try:
            written.extend([writing.result()] if writing else [])
        except InputError as error:
            errors.append(error)

    # The next scan is read, and the last one written, while the network works on this one.
    with ThreadPoolExecutor(1) as reader, ThreadPoolExecutor(1) as writer:
        reading: Future[Scan] = reader.submit(read_channels, sources[0].paths)
        writing = None
        for done, source in enumerate(sources, start=1):
            current = reading
            if done < len(sources):
                reading = reader.submit(read_channels, sources[done].paths)
            try:
                prediction = loaded.analyse(current.result(), flips=flips, probabilities=probabilities)
            except InputError as error:
                errors.append(error)
            else:
                settle(writing)
                writing = writer.submit(folder.write_case, source, current.result(), prediction)
            if watch:
                watch(done, len(sources))
        settle(writing)

    if written:
        folder.write_tables()
        logger.info("Wrote %d of %d masks to %s.", len(written), len(sources), out)
    raise_together(errors)
    return written
