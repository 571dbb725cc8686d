"""Which command wrote which files of a folder, so that `--overwrite` replaces those and no others."""

import json
import os
import shutil
import uuid
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from nestseg.errors import InputError, raise_together
from nestseg.files import (
    PARTIAL_PREFIX,
    check_writable,
    delete_partial_files,
    file_digest,
    is_within,
    refusing_unwritable,
    write_text,
)
from nestseg.transaction import replace_together, settle

HIDDEN = ".nestseg"
LEDGER = Path(HIDDEN, "outputs.json")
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

    With `keeps_edits`, a file that has changed since it was written is the user's.
    """

    def __init__(self, path: Path, command: str, keeps_edits: bool = True) -> None:
        self.path, self.command, self._keeps_edits = path, command, keeps_edits
        self._file = path / LEDGER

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
            for file in (own := self._own(record)):
                with refusing_unwritable(file):
                    file.unlink(missing_ok=True)
                del record[file]
            self._delete_empty_folders(own)
            self.save(record)

    def adopt(self, files: Iterable[Path]) -> None:
        """Record files that this command wrote before it kept records."""
        with self.locked() as record:
            self.save({file: Output(self.command) for file in files if file.is_file()} | record)

    @contextmanager
    def together(self) -> Iterator[Path]:
        """A folder to write in. Its files replace all this command's earlier ones, at once or not at all."""
        with self.staging() as staging:
            yield staging
            names = (file.relative_to(staging) for file in sorted(staging.rglob("[!.]*")) if file.is_file())
            with self.locked() as record:
                self.commit(staging, dict.fromkeys(names, Output(self.command)), record, self._own(record))

    def commit(
        self,
        staging: Path,
        arriving: dict[Path, Output],
        record: Ledger,
        stale: Collection[Path] = (),
        unlisted: Collection[Path] = (),
    ) -> None:
        """Under the lock: bring staged files into view, delete `stale` ones, and record it, all at once.

        `arriving` goes by names within the folder, as do the `unlisted` files, which change unrecorded.
        """
        self.refuse_others([self.path / name for name in arriving], record)
        delete_partial_files(self.path / name for name in arriving)
        gone = {file: file.relative_to(self.path) for file in stale}
        kept = {file: output for file, output in record.items() if file not in gone}
        for name, output in arriving.items():
            kept[self.path / name] = output._replace(
                digest=file_digest(staging / name) if self._keeps_edits else None
            )
        self.save(dict(sorted(kept.items(), key=lambda item: str(item[0]))), staging)
        names = [*dict.fromkeys([LEDGER, *unlisted, *arriving, *gone.values()])]
        masks = {name for name, output in arriving.items() if output.case and len(name.parts) == 1}
        replace_together(self.path, staging, names, later=masks)
        self._delete_empty_folders(gone)

    @contextmanager
    def writing(self, targets: Iterable[Path]) -> Iterator[None]:
        """For files that are written one by one. They are recorded first, so that a kill orphans none."""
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
            if not all(map(is_within, stored)):
                raise ValueError("A file outside the folder")
            record = {self.path / name: Output(*fields) for name, fields in dict(stored).items()}
        except (OSError, TypeError, ValueError) as error:
            remedy = "Delete it, or choose another --out"
            raise InputError(self._file, "is damaged or cannot be read", remedy) from error
        # A mask with neither was only taken for ours by its name, and may have been edited.
        return {file: each for file, each in record.items() if each.digest or each.origin or not each.case}

    @contextmanager
    def locked(self) -> Iterator[Ledger]:
        """The record, which no other process changes meanwhile."""
        with refusing_unwritable(self.path):
            self._file.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(self._file.with_name("lock")):
                self._sweep()
                yield self.read()

    def reading(self) -> AbstractContextManager[Ledger]:
        """As `locked`, but without making a folder where nothing has been written."""
        return self.locked() if self._file.parent.is_dir() else nullcontext(self.read())

    def save(self, record: Ledger, folder: Path | None = None) -> None:
        stored = {file.relative_to(self.path).as_posix(): output for file, output in record.items()}
        write_text((folder or self.path) / LEDGER, json.dumps(stored))

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """A hidden folder on the same disk, for files that must appear together."""
        folder = self._file.with_name(f"staged-{uuid.uuid4().hex[:8]}")
        with self.locked():
            folder.mkdir()
            (lock := FileLock(folder / ".lock", thread_local=False)).acquire()
        try:
            yield folder
        except InputError as error:
            raise self.in_place(error, folder) from error.__cause__
        finally:
            lock.release()
            with suppress(InputError), self.locked():  # which sweeps it away
                pass

    def in_place(self, error: InputError, staging: Path) -> InputError:
        """The user knows each file by its place in the folder."""
        error.problems = [text.replace(str(staging), str(self.path)) for text in error.problems]
        return error

    def _own(self, record: Ledger) -> list[Path]:
        return [
            file for file, each in record.items() if each.command == self.command and self.owns(file, record)
        ]

    def _sweep(self) -> None:
        """Clear up after killed processes. A living one holds its staging folder's lock."""
        for left in self._file.parent.glob(f"{PARTIAL_PREFIX}*"):
            left.unlink()
        for folder in self._file.parent.glob("staged-*"):
            settle(self.path, folder)
            with suppress(Timeout, OSError):
                with FileLock(folder / ".lock", blocking=False):
                    pass
                shutil.rmtree(folder)

    def _delete_empty_folders(self, files: Iterable[Path]) -> None:
        for file in files:
            with suppress(OSError):
                for folder in file.relative_to(self.path).parents[:-1]:
                    (self.path / folder).rmdir()

    def _why_not_own(self, file: Path, record: Ledger) -> str | None:
        if not os.path.lexists(file):
            return None
        if (output := record.get(file)) is None or not file.is_file():
            return f"is in the way, and `nestseg {self.command}` did not write it, or kept no record of it"
        if output.command != self.command:
            return f"was written by `nestseg {output.command}`"
        with refusing_unwritable(file):
            # A power cut can leave a new file empty, which is nobody's edit.
            changed = output.digest and file.stat().st_size and output.digest != file_digest(file)
        return "has been changed since nestseg wrote it" if changed else None
