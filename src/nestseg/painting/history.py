"""Saving each edit of a case before it counts, and taking it back."""

import io
import itertools
import os
import threading
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from filelock import FileLock

from nestseg.errors import InputError
from nestseg.files import PARTIAL_PREFIX
from nestseg.labels import UNLABELLED
from nestseg.painting.run_lengths import combined, layer
from nestseg.project_folder import (
    BLANKS,
    CaseRecord,
    ImageChangedError,
    Layers,
    ProjectFolder,
    RunLengths,
    State,
)

ORIGINS = {
    "accepted": "the model's mask, corrected and accepted by a person",
    "imported": "an imported mask",
    "predicted": "an imported prediction, not yet accepted",
    "strokes": "a person's strokes",
}


class NotSavedError(InputError):
    """The edit is sound, and can be made again once the disk takes it."""


@dataclass(frozen=True)
class Fingerprint:
    """What ties labels to the image that they were painted on."""

    shape: tuple[int, ...]
    checksum: int


class EditHistory:
    """An edit is stored as the exclusive or of the layers before and after, which both undoes and redoes it.

    Renaming the file of labels into place commits it. Each edit starts from what is on disk, under a lock,
    so several processes can paint at once.
    """

    def __init__(self, folder: ProjectFolder) -> None:
        self.folder = folder
        self.damage: list[str] = []
        """What is wrong with the files that `records` last left out."""
        self._threads, self._processes = threading.RLock(), FileLock(folder.path / ".writing")
        self._records: dict[str, tuple[tuple[int, ...], CaseRecord]] = {}

    @contextmanager
    def locked(self) -> Iterator[None]:
        with self._threads, _saving(self.folder.path), self._processes:
            yield

    def record(self, case: str) -> CaseRecord | None:
        with self._threads:  # Windows replaces no file that is being read
            return self.folder.record(case) if self.folder.labels_file(case).exists() else None

    def records(self) -> dict[str, CaseRecord]:
        """Of the edited cases, the latest first."""
        with self._threads:
            known, self._records, damage = self._records, {}, []
            for case in self.folder.cases():
                try:
                    stat = self.folder.labels_file(case).stat()
                    stamp = stat.st_mtime_ns, stat.st_ino, stat.st_size
                    is_known = case in known and known[case][0] == stamp
                    self._records[case] = known[case] if is_known else (stamp, self.folder.record(case))
                except (OSError, InputError) as error:
                    damage.append(str(error))
            self.damage = damage
            latest_first = sorted(self._records.items(), key=lambda item: item[1][0], reverse=True)
        return {case: record for case, (_, record) in latest_first}

    def read(self, case: str, image: Fingerprint) -> tuple[CaseRecord, Layers]:
        """Refuses labels that were painted on another image."""
        with self._threads:
            if not self.folder.labels_file(case).exists():
                return _record(Layers(image.shape, {}), image, 0), Layers(image.shape, {})
            record, layers = self.folder.read(case)
        if Fingerprint(record.shape, record.checksum) != image:
            raise ImageChangedError(case)
        return record, layers

    def begin(self, case: str, image: Fingerprint, layers: dict[str, RunLengths]) -> None:
        """Give a case that has no file yet the layers that its history starts from."""
        with self.locked():
            if not self.folder.labels_file(case).exists():
                self._write(case, image, layers, 0)

    def edit(
        self, case: str, image: Fingerprint, change: Callable[[Layers], Mapping[str, RunLengths]]
    ) -> None:
        """`change` gives the layers that are to be replaced. An edit that changes nothing is no step."""
        with self.locked():
            record, layers = self.read(case, image)
            changed = change(layers)
            flips = {name: combined(layer(layers, name), changed[name], np.bitwise_xor) for name in changed}
            if not (flips := {name: runs for name, runs in flips.items() if runs.values.any()}):
                return
            later = (self.folder.edit_file(case, step) for step in itertools.count(record.step + 1))
            for undone in reversed(list(itertools.takewhile(Path.exists, later))):
                undone.unlink()
            write_durably(self.folder.edit_file(case, record.step + 1), _packed(flips))
            self._commit(case, image, layers, flips, record.step + 1)

    def move(self, case: str, image: Fingerprint, forwards: bool) -> bool:
        """Undo or redo one edit, if there is one."""
        with self.locked():
            record, layers = self.read(case, image)
            if not (self.can_redo(case, record.step) if forwards else record.step):
                return False
            flips = self.folder.read_edit(case, record.step + forwards, layers.shape)
            self._commit(case, image, layers, flips, record.step + (1 if forwards else -1))
            return True

    def can_redo(self, case: str, step: int) -> bool:
        return self.folder.edit_file(case, step + 1).exists()

    def adopt(self, case: str, image: Fingerprint) -> None:
        """Take the labels for those of a changed image."""
        with self.locked():
            record, layers = self.folder.read(case)
            if record.shape != image.shape:
                raise InputError(case, "has changed its size, so its strokes do not fit", "Set them aside")
            self._commit(case, image, layers, {}, record.step)

    def set_aside(self, *files: Path) -> Path:
        """Move files to a folder of their own, from which they can be put back."""
        with self.locked():
            folders = (self.folder.path / "set-aside" / str(number) for number in itertools.count(1))
            aside = next(folder for folder in folders if not folder.exists())
            for file in filter(Path.exists, files):
                target = aside / file.relative_to(self.folder.path)
                target.parent.mkdir(parents=True, exist_ok=True)
                file.rename(target)
            return aside

    def sweep(self) -> None:
        """Delete the half-written files of a killed process."""
        with self.locked():
            for folder in ("", "labels/", "history/*/"):
                for left in self.folder.path.glob(f"{folder}{PARTIAL_PREFIX}*"):
                    left.unlink(missing_ok=True)

    def _commit(
        self, case: str, image: Fingerprint, before: Layers, flips: dict[str, RunLengths], step: int
    ) -> None:
        flipped = {name: combined(layer(before, name), flips[name], np.bitwise_xor) for name in flips}
        self._write(case, image, before.runs | flipped, step)

    def _write(self, case: str, image: Fingerprint, layers: dict[str, RunLengths], step: int) -> None:
        layers = {name: runs for name, runs in layers.items() if (runs.values != BLANKS[name]).any()}
        record = _record(Layers(image.shape, layers), image, step).model_dump_json()
        write_durably(self.folder.labels_file(case), _packed(layers, record=np.array(record)))
        self._records.pop(case, None)  # a coarse clock might not tell this file from the last


@contextmanager
def _saving(target: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = f"cannot be written ({error.strerror or error})"
        raise NotSavedError(
            target, cause, "Free some disk space, or check that you may write there"
        ) from error


def write_durably(target: Path, content: bytes) -> None:
    """When this returns, the file outlasts a power cut."""
    partial = target.with_name(f"{PARTIAL_PREFIX}{os.getpid()}")
    with _saving(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(target)
    with suppress(OSError):  # Windows and some network shares cannot flush a folder
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def _packed(layers: Mapping[str, RunLengths], **arrays: np.ndarray) -> bytes:
    for name, runs in layers.items():
        arrays |= {name: runs.values, f"{name}_lengths": runs.lengths}
    packed = io.BytesIO()
    np.savez_compressed(packed, allow_pickle=False, **arrays)
    return packed.getvalue()


def _record(layers: Layers, image: Fingerprint, step: int) -> CaseRecord:
    state: State = "painted" if layers.runs.keys() & {"strokes", "accepted"} else "imported"
    if UNLABELLED not in layer(layers, "accepted").values:
        state = "accepted"
    origins = [words for name, words in ORIGINS.items() if name in layers.runs]
    return CaseRecord(
        state=state if layers.runs else "untouched",
        origin=origins[0] if state == "accepted" else "; ".join(origins),
        layers=tuple(layers.runs),
        shape=image.shape,
        checksum=image.checksum,
        step=step,
        revision=uuid.uuid4().hex if step or layers.runs else "",
    )
