"""The scans and models that the page may ask for, and the last few results."""

import io
import tempfile
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from itertools import count
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np

from nestseg.errors import InputError
from nestseg.formats import ScanSource, find_scans
from nestseg.inference.gate_maps import Gates, open_gates
from nestseg.inference.prediction import Prediction
from nestseg.inference.thresholds import at_threshold
from nestseg.measuring.tables import OBJECTS
from nestseg.scans.slide import Box
from nestseg.slides.regions import Regions
from nestseg.slides.segmenting import SlideSegmenter, settle
from nestseg.viewer.display import Display
from nestseg.viewer.slides import SlideDisplay, outlines_in
from nestseg.viewer.uploads import Uploads, scans_in
from nestseg.workflows.case_files import CaseWriter
from nestseg.workflows.load import load
from nestseg.workflows.view import offered_models

REMEMBERED = 2
"""What is on the screen, and what is being made to replace it."""


@dataclass(frozen=True)
class OpenScan:
    source: ScanSource
    upload: int | None = None


class Session:
    def __init__(self, folder: Path, model: Path | None, inputs: Sequence[Path]) -> None:
        """`folder` takes the temporary files. A bad model or a missing input is refused at once."""
        self.folder, self.uploads = folder, Uploads(folder)
        self.models, self.has_model = offered_models(model), model is not None
        self.cases: dict[int, OpenScan] = {}
        self._numbers = count(1)
        self._network = threading.Lock()
        self._uncertainties: dict[tuple[OpenScan, Path], tuple[float, bool]] = {}

        self.model = cache(load)
        self.gates = cache(lambda path: open_gates(path, self.model(path).description))
        self.display = lru_cache(REMEMBERED)(self._display)
        self.slide_display = lru_cache(REMEMBERED)(self._slide_display)
        self.segmenter = lru_cache(REMEMBERED)(self._segmenter)
        self.prediction = lru_cache(REMEMBERED)(self._prediction)
        self.thresholded = lru_cache(REMEMBERED)(self._thresholded)
        self.gate_map = lru_cache(REMEMBERED)(self._gate_map)

        self._channels = self.model(self.models[0].path).description.preprocessing.channels if model else 1
        self._list(find_scans(inputs, self._channels))

    def finish_upload(self, number: int) -> tuple[list[int], list[InputError]]:
        """List the scans in an upload, and say what is wrong with the rest. Without a scan it is deleted."""
        try:
            sources, problems = scans_in(self.uploads.held[number], self._channels)
            return self._list(sources, number), problems
        finally:
            self._drop_if_unused(number)

    def close(self, number: int) -> None:
        upload = self.cases.pop(number).upload
        for remembered in (self.display, self.prediction, self.thresholded, self.gate_map):
            remembered.cache_clear()
        if upload is not None:
            self._drop_if_unused(upload)

    def _drop_if_unused(self, upload: int) -> None:
        if all(case.upload != upload for case in list(self.cases.values())):
            self.uploads.discard(upload)

    def uncertainty(self, case: OpenScan, model: Path) -> tuple[float, bool]:
        """And whether the scan is unlike the training data. The scan on the screen stays in memory."""
        if (case, model) not in self._uncertainties:
            scan = case.source.read()
            with self._network:
                prediction = self.model(model).analyse(scan)
            self._uncertainties[case, model] = prediction.doubt, bool(prediction.differences)
        return self._uncertainties[case, model]

    def download(self, case: OpenScan, model: Path, threshold: float, table: bool) -> tuple[str, bytes]:
        """The name and content of the mask or the table, written by the code that `predict` writes with."""
        prediction = replace(self.thresholded(case, model, threshold), probabilities=None)
        writer, scan = CaseWriter(self.model(model).description), self.display(case).scan
        with tempfile.TemporaryDirectory(dir=self.folder) as out:
            if not table:
                files = writer.write(Path(out), case.source, scan, prediction).paths
                if len(files) > 1:  # overlaps, or objects of several classes
                    return f"{case.source.name}.zip", _zipped(files, Path(out))
                return files[0].name, files[0].read_bytes()
            OBJECTS.write(Path(out, OBJECTS.name), writer.rows(case.source.name, scan, prediction)[0])
            return f"{case.source.name}-{OBJECTS.name}", Path(out, OBJECTS.name).read_bytes()

    def _list(self, sources: Sequence[ScanSource], upload: int | None = None) -> list[int]:
        added = {next(self._numbers): OpenScan(source, upload) for source in sources}
        self.cases |= added
        return list(added)

    def _display(self, case: OpenScan) -> Display:
        return Display(case.source.read())

    def _slide_display(self, case: OpenScan) -> SlideDisplay | None:
        return SlideDisplay(slide) if (slide := case.source.large_slide()) else None

    def _segmenter(self, display: SlideDisplay, model: Path) -> SlideSegmenter:
        return settle(
            display.slide, self.model(model).predictors, self.model(model).chosen_channels, Regions()
        )

    def slide_outlines(self, display: SlideDisplay, model: Path, screen: Box) -> list[dict[str, Any]] | None:
        with self._network:
            return outlines_in(self.segmenter(display, model), screen)

    def _prediction(self, case: OpenScan, model: Path) -> Prediction:
        with self._network:
            return self.model(model).analyse(self.display(case).scan, probabilities=True)

    def _thresholded(self, case: OpenScan, model: Path, threshold: float) -> Prediction:
        return at_threshold(self.prediction(case, model), self.model(model).description, threshold)

    def _gate_map(self, case: OpenScan, gates: Gates, gate: int) -> np.ndarray:
        with self._network:
            return gates.map(self.display(case).scan, gate)


def _zipped(files: Sequence[Path], folder: Path) -> bytes:
    with ZipFile(content := io.BytesIO(), "w", ZIP_DEFLATED) as archive:
        for file in files:
            archive.write(file, file.relative_to(folder))
    return content.getvalue()
