"""Taking a run folder for one process, and leaving it tidy."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from nestseg.errors import InputError
from nestseg.files import PARTIAL_PREFIX
from nestseg.model.run_folder import RunFolder


@contextmanager
def claimed(run: RunFolder) -> Iterator[None]:
    """The lock goes with the process, however that ends. The decoded images outlast only a kill."""
    file = run.path / ".lock"
    try:
        made = [folder for folder in (run.path, *run.path.parents) if not folder.exists()]
        run.path.mkdir(parents=True, exist_ok=True)
        lock = _locked(file)
    except Timeout as error:
        raise InputError(
            run.path, "is being written by another nestseg process", "Wait for it, or choose another --out"
        ) from error
    except OSError as error:
        raise InputError(
            run.path, f"cannot be used as a folder ({error.strerror})", "Choose another --out"
        ) from error
    try:
        for own in run.files:
            for leftover in run.path.glob(f"{PARTIAL_PREFIX}*-{own.name}"):
                leftover.unlink()
        yield
    finally:
        shutil.rmtree(run.cache, ignore_errors=True)
        with suppress(OSError):
            file.unlink()  # before the release, or it might be the next holder's
        lock.release()
        with suppress(OSError):
            for folder in made:
                folder.rmdir()  # only if a refusal has left it empty


def _locked(file: Path) -> FileLock:
    file.touch()
    lock, identity = FileLock(file, blocking=False), file.stat().st_ino
    lock.acquire()
    # A holder deletes the file as it leaves, and a lock on a deleted file would keep nobody out.
    if not file.exists() or file.stat().st_ino != identity:
        lock.release()
        raise Timeout(str(file))
    return lock
