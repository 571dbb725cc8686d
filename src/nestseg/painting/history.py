"""Saving each edit of a case before it counts, and taking it back."""

import io
import itertools
import os
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from filelock import FileLock

from nestseg.errors import InputError
from nestseg.files import PARTIAL_PREFIX
from nestseg.project_folder import Box, CaseRecord, ImageChangedError, Layers, ProjectFolder, State
from nestseg.project_folder.layers import CORRECTIONS, Change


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
        """With class indices. Refuses labels that were painted on another image."""
        record, stored = self._stored(case, image)
        return record, self._with_indices(stored)

    def begin(self, case: str, image: Fingerprint, layers: Layers) -> bool:
        """Set the layers that a case's history starts from, and return True, unless it has been edited."""
        with self.locked():
            layers, earlier = self._with_ids(layers), self.record(case)
            if earlier and earlier.step:
                return False
            is_same_image = earlier and Fingerprint(earlier.shape, earlier.checksum) == image
            is_same = is_same_image and earlier and earlier.undrawn == layers.undrawn
            if not is_same or _flips(self.folder.read(case)[1], layers):
                self._drop_redos(case, 0)
                self._write(case, image, layers, 0)
            return True

    def edit(self, case: str, image: Fingerprint, change: Callable[[Layers], Change]) -> None:
        """`change` gives the layers that are to be replaced. An edit that changes nothing is no step."""
        with self.locked():
            record, stored = self._stored(case, image)
            layers = self._with_indices(stored)
            changed = self._with_ids(layers.changed(change(layers)))
            if _flips(self._with_ids(layers), changed):
                self._drop_redos(case, record.step)
                write_durably(self.folder.edit_file(case, record.step + 1), _packed(_flips(stored, changed)))
                self._write(case, image, replace(changed, undrawn=stored.undrawn), record.step + 1)

    def move(self, case: str, image: Fingerprint, forwards: bool) -> bool:
        """Undo or redo one edit, if there is one."""
        with self.locked():
            record, stored = self._stored(case, image)
            if flips := self._next_flips(case, record, forwards):
                change = {name: stored.layer(name).combined(flips[name], np.bitwise_xor) for name in flips}
                self._write(case, image, stored.changed(change), record.step + (1 if forwards else -1))
            return bool(flips)

    def changed_box(self, case: str, forwards: bool) -> Box | None:
        """What `move` would change."""
        with self.locked():
            if not (record := self.record(case)) or not (flips := self._next_flips(case, record, forwards)):
                return None
        spans = (
            np.nonzero([runs.slices_with(runs.values > 0, axis) for runs in flips.values()])[1]
            for axis in range(len(record.shape))
        )
        return tuple(slice(int(span.min()), int(span.max()) + 1) for span in spans)

    def can_redo(self, case: str, step: int) -> bool:
        return self.folder.edit_file(case, step + 1).exists()

    def adopt(self, case: str, image: Fingerprint) -> None:
        """Take the labels for those of a changed image."""
        with self.locked():
            record, layers = self.folder.read(case)
            if record.shape != image.shape:
                raise InputError(case, "has changed its size, so its strokes do not fit", "Set them aside")
            self._write(case, image, layers, record.step)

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

    def _stored(self, case: str, image: Fingerprint) -> tuple[CaseRecord, Layers]:
        with self._threads:
            if not self.folder.labels_file(case).exists():
                return _record(Layers(image.shape, {}), image, 0), Layers(image.shape, {})
            record, layers = self.folder.read(case)
        if Fingerprint(record.shape, record.checksum) != image:
            raise ImageChangedError(case)
        return record, layers

    def _with_indices(self, stored: Layers) -> Layers:
        ids = self.folder.settings().class_ids
        return stored.translated(ids, range(len(ids)))

    def _with_ids(self, layers: Layers) -> Layers:
        ids = self.folder.settings().class_ids
        return layers.translated(range(len(ids)), ids)

    def _next_flips(self, case: str, record: CaseRecord, forwards: bool) -> Change:
        exists = self.can_redo(case, record.step) if forwards else record.step
        return self.folder.read_edit(case, record.step + forwards, record.shape) if exists else {}

    def _drop_redos(self, case: str, step: int) -> None:
        later = (self.folder.edit_file(case, each) for each in itertools.count(step + 1))
        for undone in reversed(list(itertools.takewhile(Path.exists, later))):
            undone.unlink()

    def _write(self, case: str, image: Fingerprint, layers: Layers, step: int) -> None:
        record = _record(layers, image, step).model_dump_json()
        write_durably(self.folder.labels_file(case), _packed(layers.runs, record=np.array(record)))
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


def _flips(before: Layers, after: Layers) -> Change:
    names = before.runs | after.runs
    flips = {name: before.layer(name).combined(after.layer(name), np.bitwise_xor) for name in names}
    return {name: runs for name, runs in flips.items() if runs.values.any()}


def _packed(layers: Change, **arrays: np.ndarray) -> bytes:
    for name, runs in layers.items():
        arrays |= {name: runs.values, f"{name}_lengths": runs.lengths}
    packed = io.BytesIO()
    np.savez_compressed(packed, allow_pickle=False, **arrays)
    return packed.getvalue()


def _record(layers: Layers, image: Fingerprint, step: int) -> CaseRecord:
    state: State = "painted" if layers.runs.keys() & {*CORRECTIONS, "accepted"} else "imported"
    return CaseRecord(
        state="accepted" if layers.fills("accepted") else state if layers.runs else "untouched",
        origin=layers.origin,
        undrawn=layers.undrawn,
        layers=tuple(layers.runs),
        shape=image.shape,
        checksum=image.checksum,
        step=step,
        revision=uuid.uuid4().hex if step or layers.runs else "",
    )
