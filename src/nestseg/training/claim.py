"""Taking a run folder for one process, and leaving it tidy."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from filelock import FileLock, Timeout

from nestseg.errors import InputError
from nestseg.files import PARTIAL_PREFIX
from nestseg.model.run_folder import RunFolder


@contextmanager
def claimed(run: RunFolder) -> Iterator[None]:
    """The lock goes with the process, however that ends. The decoded images outlast only a kill."""
    is_new, lock = not run.path.exists(), FileLock(run.path / ".lock", blocking=False)
    try:
        run.path.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout as error:
        raise InputError(
            run.path, "is being written by another nestseg process", "Wait for it, or choose another --out"
        ) from error
    except OSError as error:
        raise InputError(
            run.path, f"cannot be used as a folder ({error.strerror})", "Choose another --out"
        ) from error
    try:
        for leftover in run.path.glob(f"{PARTIAL_PREFIX}*"):
            leftover.unlink()
        yield
    finally:
        shutil.rmtree(run.cache, ignore_errors=True)
        lock.release()
        with suppress(OSError):
            (run.path / ".lock").unlink(missing_ok=True)
            if is_new:
                run.path.rmdir()  # only if a refusal has left it empty
