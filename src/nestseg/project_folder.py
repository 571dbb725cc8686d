"""The files of a painting project, as `train` reads them too. docs/painting.md has the format."""

import json
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from nestseg.errors import InputError
from nestseg.formats import ScanSource, find_scans
from nestseg.labels import UNLABELLED, MaskClass
from nestseg.scans import Scan

FORMAT_VERSION = 1
LABEL_LAYERS = ("strokes", "accepted", "imported")
"""An earlier one wins. Below them lies "predicted": a mask of `predict`, which is no label until accepted."""
BLANKS = dict.fromkeys((*LABEL_LAYERS, "predicted"), np.uint8(UNLABELLED)) | {"objects": np.uint32(0)}
"""Each layer's value where it says nothing."""
MOST_CHANNEL_FILES = 100

State = Literal["untouched", "imported", "painted", "accepted"]


class Stored(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Link(Stored):
    """A path that is found again whether the project has moved with it or without it."""

    relative: str
    absolute: str

    @classmethod
    def to(cls, target: Path, project: Path) -> Self:
        relative = absolute = target.resolve()
        with suppress(ValueError):  # on another drive
            relative = Path(os.path.relpath(absolute, project.resolve()))
        return cls(relative=relative.as_posix(), absolute=absolute.as_posix())

    def follow(self, project: Path) -> Path:
        beside = (project / self.relative).resolve()
        return beside if beside.exists() else Path(self.absolute)


class ProjectSettings(Stored):
    format_version: int = FORMAT_VERSION
    images: Link
    class_names: tuple[str, ...]
    former_names: tuple[tuple[int, str], ...] = ()
    """Each renamed class's number and old name, so that the command that made the project still opens it."""
    start: Link | str | None = None
    """The model that learning began from. A ready-made one goes by its name."""
    channels: str | None = None
    pixel_size: str | None = None

    @property
    def classes(self) -> tuple[MaskClass, ...]:
        named = (MaskClass(value=value, name=name) for value, name in enumerate(self.class_names, start=1))
        return MaskClass(value=0), *named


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

    @property
    def is_assisted(self) -> bool:
        """Whether some labels may be a model's, so that a score against them is agreement, not accuracy."""
        return "accepted" in self.layers or "imported" in self.layers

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


@dataclass(frozen=True, eq=False)
class RunLengths:
    """An array in C order as runs of equal values. Even a large volume is quickly saved this way."""

    values: np.ndarray
    lengths: np.ndarray
    shape: tuple[int, ...]

    @classmethod
    def of(cls, array: np.ndarray) -> Self:
        flat = array.ravel()
        starts = np.append(0, np.flatnonzero(flat[1:] != flat[:-1]) + 1)
        return cls(flat[starts], np.diff(starts, append=flat.size), array.shape)

    def array(self) -> np.ndarray:
        return np.repeat(self.values, self.lengths).reshape(self.shape)


@dataclass(frozen=True)
class Layers:
    """What has been said about one case, on its scan's grid. Blank layers are left out."""

    shape: tuple[int, ...]
    runs: dict[str, RunLengths]

    def __getitem__(self, name: str) -> np.ndarray:
        return self.runs[name].array() if name in self.runs else np.full(self.shape, BLANKS[name])

    @property
    def is_full(self) -> bool:
        """Whether some layer leaves nothing to the model."""
        return any(UNLABELLED not in runs.values for name, runs in self.runs.items() if name != "objects")

    def labels(self, *, predicted: bool = False) -> np.ndarray:
        """Class indices, with UNLABELLED."""
        labels = self["strokes"]
        for name in (*LABEL_LAYERS[1:], *["predicted"] * predicted):
            if name in self.runs:
                np.copyto(labels, self[name], where=labels == UNLABELLED)
        return labels

    def objects(self, labels: np.ndarray) -> np.ndarray | None:
        """The objects that have been told apart. Elsewhere it is 0, even within a class."""
        if "objects" not in self.runs:
            return None
        objects = self["objects"].view(np.int32)
        objects[(labels == 0) | (labels == UNLABELLED)] = 0
        return objects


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
        """Every case, painted or not. The project may lie among its images."""
        images, own = images or self.settings().images.follow(self.path), self.path.resolve()
        if not images.exists() and self.exists():
            remedy = f"Say where they are now: nestseg label IMAGES --out {self.path}"
            raise InputError(self.path, f"cannot find its images at {images}", remedy)
        found = find_scans([images.resolve()], MOST_CHANNEL_FILES)
        return {source.name: source for source in found if not source.paths[0].is_relative_to(own)}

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

    def read(self, case: str) -> tuple[CaseRecord, Layers]:
        with _refusing_damage(self.labels_file(case)), np.load(self.labels_file(case)) as stored:
            record = CaseRecord.model_validate_json(stored["record"].item())
            return record, Layers(record.shape, _runs(stored, record.shape))

    def read_edit(self, case: str, step: int, shape: tuple[int, ...]) -> dict[str, RunLengths]:
        with _refusing_damage(self.edit_file(case, step)), np.load(self.edit_file(case, step)) as stored:
            return _runs(stored, shape)


def checksum(scan: Scan) -> int:
    """Of the values alone, whatever type they are held in."""
    total = 0
    for plane in np.moveaxis(scan.array, 2, 0) if scan.is_volume else [scan.array]:
        total = zlib.crc32(np.ascontiguousarray(plane.T, "<f4").data, total)
    return total


def _runs(stored: np.lib.npyio.NpzFile, shape: tuple[int, ...]) -> dict[str, RunLengths]:
    return {
        name: RunLengths(stored[name], stored[f"{name}_lengths"], shape) for name in BLANKS if name in stored
    }


@contextmanager
def _refusing_damage(file: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, ValueError, KeyError, TypeError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(file, "is missing or damaged", "Restore it from a copy of the project") from error
