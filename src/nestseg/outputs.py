"""Which command wrote which files of a folder, so that `--overwrite` replaces those and no others."""

import json
import os
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from filelock import FileLock, Timeout

from nestseg.errors import InputError, raise_together
from nestseg.files import PARTIAL_PREFIX, check_writable, file_digest, refusing_unwritable, write_text

HIDDEN = ".nestseg"
NAMED_FILES = 5


class Output(NamedTuple):
    command: str
    digest: str | None = None
    """Without one, the file is the command's whatever it holds."""
    case: str | None = None
    origin: Sequence[str] = ()
    """Digests of what the file was made from, for a command that can go on where it stopped."""


Ledger = dict[Path, Output]


def refuse_existing(targets: Iterable[Path], whence: str = "") -> None:
    if existing := [target for target in targets if target.exists()]:
        others = f", as do {len(existing) - 1} more of the outputs" if len(existing) > 1 else ""
        cause = f"already exists {whence}".strip() + others
        raise InputError(existing[0], cause, "Choose another --out, or pass --overwrite")


class OutputFolder:
    """One command's share of a folder. Others, and other processes, may write there too.

    `unrecorded` names the files that the command knows for its own by their content, in a folder where it
    has no record, perhaps as a mapping to each one's case. With `keeps_edits`, a file that has changed
    since it was written is the user's.
    """

    def __init__(
        self,
        path: Path,
        command: str,
        unrecorded: Callable[[], Iterable[Path]] = tuple,
        keeps_edits: bool = True,
    ) -> None:
        self.path, self.command = path, command
        self._unrecorded, self._keeps_edits = unrecorded, keeps_edits
        self._file = path / HIDDEN / "outputs.json"

    def check(self, targets: Iterable[Path], overwrite: bool) -> None:
        """Before any work, refuse an unwritable folder and any target that may not be replaced."""
        targets = list(targets)
        for folder in {self.path, *(target.parent for target in targets)}:
            check_writable(folder)
        with self.reading() as record:
            self.refuse_others(targets, record)
        if not overwrite:
            refuse_existing(targets)

    def refuse_others(self, targets: Iterable[Path], record: Ledger) -> None:
        """Refuse targets that are the user's or another command's."""
        causes = [(target, cause) for target in targets if (cause := self._why_not_own(target, record))]
        if len(causes) > NAMED_FILES:
            causes[NAMED_FILES:] = [(self.path, f"holds {len(causes) - NAMED_FILES} more such files")]
        remedy = "Not even --overwrite replaces that: move it away, or choose another --out"
        raise_together(InputError(target, cause, remedy) for target, cause in causes)

    def owns(self, file: Path, record: Ledger) -> bool:
        return not self._why_not_own(file, record)

    def clear(self) -> None:
        """Delete all that this command has written here, in the order of its writing."""
        with self.locked() as record:
            own = [file for file, output in record.items() if output.command == self.command]
            self.delete([file for file in own if self.owns(file, record)], record)
            self.save(record)

    @contextmanager
    def writing(self, targets: Iterable[Path]) -> Iterator[None]:
        """Ledger the targets as this command's: before they are written, so that a kill orphans none."""
        targets = list(targets)
        with self.locked() as record:
            self.refuse_others(targets, record)
            self.save(record | dict.fromkeys(targets, Output(self.command)))
        try:
            yield
        finally:
            with self.locked() as record:
                for target in targets:
                    if not target.is_file():
                        record.pop(target, None)
                    elif self._keeps_edits:
                        record[target] = Output(self.command, file_digest(target))
                self.save(record)

    def read(self) -> Ledger:
        try:
            stored = json.loads(self._file.read_bytes()) if self._file.exists() else {}
            if any(name.anchor or ".." in name.parts for name in map(PureWindowsPath, stored)):
                raise ValueError("A file outside the folder")
            record = {self.path / name: Output(*fields) for name, fields in dict(stored).items()}
        except (OSError, TypeError, ValueError) as error:
            remedy = "Delete it, or choose another --out"
            raise InputError(self._file, "is damaged or cannot be read", remedy) from error
        if any(output.command == self.command for output in record.values()):
            return record
        files = self._unrecorded()
        cases = files if isinstance(files, Mapping) else dict.fromkeys(files)
        return {file: Output(self.command, case=cases[file]) for file in cases if file.is_file()} | record

    @contextmanager
    def locked(self) -> Iterator[Ledger]:
        """The record, which no other process changes meanwhile."""
        with refusing_unwritable(self.path):
            self._file.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(self._file.with_name("lock")):
                yield self.read()

    def reading(self) -> AbstractContextManager[Ledger]:
        """As `locked`, but without making a folder where nothing has been written."""
        return self.locked() if self._file.parent.is_dir() else nullcontext(self.read())

    def save(self, record: Ledger) -> None:
        stored = {file.relative_to(self.path).as_posix(): output for file, output in record.items()}
        write_text(self._file, json.dumps(stored))

    def delete(self, files: Iterable[Path], record: Ledger) -> None:
        """Take files off the disk and the record, with the folders that this leaves empty."""
        for file in files:
            with refusing_unwritable(file):
                file.unlink(missing_ok=True)
            record.pop(file, None)
            with suppress(OSError):
                for folder in file.relative_to(self.path).parents[:-1]:
                    (self.path / folder).rmdir()

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """A hidden folder on the same disk, for files that must appear together."""
        folder = self._file.with_name(f"staged-{uuid.uuid4().hex[:8]}")
        with ExitStack() as stack:
            with self.locked():
                self._sweep()
                folder.mkdir()
                stack.callback(shutil.rmtree, folder, ignore_errors=True)
                stack.enter_context(FileLock(folder / ".lock"))
            yield folder

    def _sweep(self) -> None:
        """Delete what killed processes have left. A living one holds its staging folder's lock."""
        for left in self._file.parent.glob(f"{PARTIAL_PREFIX}*"):
            left.unlink()
        for folder in self._file.parent.glob("staged-*"):
            with suppress(Timeout, OSError):
                with FileLock(folder / ".lock", blocking=False):
                    pass
                shutil.rmtree(folder)

    def _why_not_own(self, file: Path, record: Ledger) -> str | None:
        if not os.path.lexists(file):
            return None
        if (output := record.get(file)) is None or not file.is_file():
            return f"is in the way, and `nestseg {self.command}` did not write it"
        if output.command != self.command:
            return f"was written by `nestseg {output.command}`"
        with refusing_unwritable(file):
            # A power cut can leave a new file empty, which is nobody's edit.
            changed = output.digest and file.stat().st_size and output.digest != file_digest(file)
        return "has been changed since nestseg wrote it" if changed else None
