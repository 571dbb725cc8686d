"""Where a project keeps each file, and reading them."""

import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from nestseg.errors import InputError
from nestseg.formats import ScanSource, find_scans
from nestseg.formats.sources import named_parts
from nestseg.labels import Segmentation
from nestseg.project_folder.layers import LABEL_LAYERS, MASK_LAYERS, Change, Layers
from nestseg.project_folder.run_lengths import RunLengths
from nestseg.project_folder.settings import FORMAT_VERSION, Link, ProjectSettings, Stored
from nestseg.scans import Scan

MOST_CHANNEL_FILES = 100

State = Literal["untouched", "imported", "painted", "accepted"]


class CaseRecord(Stored):
    state: State
    origin: str
    """Who made the labels, in words."""
    layers: tuple[str, ...]
    shape: tuple[int, ...]
    checksum: int
    """Of the image's values when it was painted."""
    step: int
    """How many of the edits in the case's history have been applied."""
    revision: str
    """New at each change."""
    undrawn: tuple[int, ...] = ()

    @property
    def is_assisted(self) -> bool:
        """Whether some labels may be a model's, so that a score against them is agreement, not accuracy."""
        return any(name in self.layers for name in LABEL_LAYERS if name != "strokes")

    @property
    def has_labels(self) -> bool:
        return any(name in self.layers for name in LABEL_LAYERS)

    def check(self, scan: Scan) -> None:
        if (scan.shape, checksum(scan)) != (self.shape, self.checksum):
            raise ImageChangedError(scan.source or "The image")


class ImageChangedError(InputError):
    def __init__(self, subject: str | Path, *_: str) -> None:
        super().__init__(
            subject,
            "has changed since it was painted, so its strokes are kept but not used",
            "Put the earlier image back, or open the case in `nestseg label` and say what to do",
        )


@dataclass(frozen=True)
class ProjectFolder:
    path: Path

    @property
    def settings_file(self) -> Path:
        return self.path / "project.json"

    def labels_file(self, case: str) -> Path:
        return self.path / "labels" / f"{case}.npz"

    def edits_folder(self, case: str) -> Path:
        return self.path / "history" / f"{case}.edits"

    def edit_file(self, case: str, step: int) -> Path:
        return self.edits_folder(case) / f"{step}.npz"

    def exists(self) -> bool:
        return self.settings_file.is_file()

    def settings(self) -> ProjectSettings:
        with _refusing_damage(self.settings_file):
            stored = json.loads(self.settings_file.read_bytes())
            if stored["format_version"] > FORMAT_VERSION:
                cause = f"has format version {stored['format_version']}, newer than {FORMAT_VERSION}"
                raise InputError(self.settings_file, cause, "Upgrade nestseg")
            return ProjectSettings.model_validate(stored)

    def start(self) -> Path | None:
        start = self.settings().start
        return start.follow(self.path) if isinstance(start, Link) else Path(start) if start else None

    def sources(self, images: Path | None = None) -> dict[str, ScanSource]:
        """Every scan, and the painted regions of slides. The project may lie among its images."""
        images, own = images or self.settings().images.follow(self.path), self.path.resolve()
        if not images.exists() and self.exists():
            remedy = f"Say where they are now: nestseg label IMAGES --out {self.path}"
            raise InputError(self.path, f"cannot find its images at {images}", remedy)
        found = find_scans([images.resolve()], MOST_CHANNEL_FILES)
        sources = {source.name: source for source in found if not source.paths[0].is_relative_to(own)}
        return sources | named_parts(self.cases(), sources)

    def read_scan(self, source: ScanSource) -> Scan:
        settings = self.settings()
        return source.read(settings.channels, settings.pixel_size)

    def cases(self) -> list[str]:
        """Those that have a file of labels, which may since have been erased."""
        return sorted(file.stem for file in self.path.glob("labels/[!.]*.npz"))

    def labelled_cases(self) -> list[str]:
        return [case for case in self.cases() if self.record(case).has_labels]

    def record(self, case: str) -> CaseRecord:
        with _refusing_damage(self.labels_file(case)), np.load(self.labels_file(case)) as stored:
            return CaseRecord.model_validate_json(stored["record"].item())

    def segmentation(self, case: str, scan: Scan, predicted: bool = False) -> Segmentation:
        """A case's labels, and with `predicted` any imported prediction too. The rest is unlabelled."""
        (record, layers), settings = self.read(case), self.settings()
        record.check(scan)
        layers = layers.translated(settings.class_ids, range(len(settings.classes)))
        return layers.segmentation(scan, settings, names=MASK_LAYERS if predicted else LABEL_LAYERS)

    def read(self, case: str) -> tuple[CaseRecord, Layers]:
        """As stored, with the ids of the classes."""
        with _refusing_damage(self.labels_file(case)), np.load(self.labels_file(case)) as stored:
            record = CaseRecord.model_validate_json(stored["record"].item())
            return record, Layers(record.shape, _runs(stored, record.shape), record.undrawn)

    def read_edit(self, case: str, step: int, shape: tuple[int, ...]) -> Change:
        with _refusing_damage(self.edit_file(case, step)), np.load(self.edit_file(case, step)) as stored:
            return _runs(stored, shape)


def checksum(scan: Scan) -> int:
    """Of the values alone, whatever type they are held in."""
    total = 0
    for plane in np.moveaxis(scan.array, 2, 0) if scan.is_volume else [scan.array]:
        total = zlib.crc32(np.ascontiguousarray(plane.T, "<f4").data, total)
    return total


def _runs(stored: np.lib.npyio.NpzFile, shape: tuple[int, ...]) -> Change:
    names = [name for name in stored if name != "record" and not name.endswith("_lengths")]
    return {name: RunLengths(stored[name], stored[f"{name}_lengths"], shape) for name in names}


@contextmanager
def _refusing_damage(file: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, ValueError, KeyError, TypeError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(file, "is missing or damaged", "Restore it from a copy of the project") from error
