"""Arrays kept in nameless files rather than in memory, and memory that is kept for arrays to come."""

import ctypes
import mmap
import platform
import tempfile
import threading
import weakref
from pathlib import Path

import numpy as np

from nestseg.errors import InputError

ALIGNMENT = 64
FIRST_SEGMENT_BYTES, LARGEST_SEGMENT_BYTES = 2**24, 2**30
"""Arrays share segments, since each mapping holds a file descriptor."""
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def keep_freed_memory() -> None:
    """Have glibc keep what a step frees for the next one. Mapping it anew takes up to a fifth of a step."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_THRESHOLD, 2**25)  # the most that it allows
        mallopt(M_TRIM_THRESHOLD, 2**30)


class ArrayStore:
    """The system deletes a segment once its arrays are gone, however the process ends."""

    def __init__(self, folder: Path | None = None, segment_bytes: int = LARGEST_SEGMENT_BYTES) -> None:
        """Small segments suit arrays that are often replaced."""
        self._folder, self._segment_bytes = folder or Path(tempfile.gettempdir()), segment_bytes
        self._segment: _Segment | None = None
        self._turn = threading.Lock()

    def put(self, array: np.ndarray) -> np.ndarray:
        """A read-only copy, in the same memory order."""
        try:
            with self._turn:
                if not self._segment or self._segment.room < array.nbytes:
                    last = len(self._segment.mapped) if self._segment else 0
                    usual = min(max(2 * last, FIRST_SEGMENT_BYTES), self._segment_bytes)
                    self._segment = _Segment(self._folder, max(usual, array.nbytes))
                return self._segment.append(array)
        except OSError as error:
            raise InputError(
                self._folder, f"cannot hold the decoded cases ({error.strerror})", "Free some disk space"
            ) from error


class _Segment:
    def __init__(self, folder: Path, size: int) -> None:
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._file.truncate(size)
        self.mapped = mmap.mmap(self._file.fileno(), size, access=mmap.ACCESS_READ)
        self.room = size

    def append(self, array: np.ndarray) -> np.ndarray:
        offset, is_fortran = len(self.mapped) - self.room, np.isfortran(array)
        # Written through the file, since a full disk under a mapping would kill the process.
        self._file.seek(offset)
        self._file.write(np.ascontiguousarray(array.T if is_fortran else array).data)
        self._file.flush()
        self.room = max(self.room - array.nbytes - -array.nbytes % ALIGNMENT, 0)
        return np.ndarray(array.shape, array.dtype, self.mapped, offset, order="F" if is_fortran else "C")
