"""Arrays kept in a file rather than in memory."""

import mmap
import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from nestseg.errors import InputError

ALIGNMENT = 64


def spool(arrays: Iterable[np.ndarray], folder: Path) -> list[np.ndarray]:
    """The arrays as read-only views of one memory-mapped file, which vanishes with them or the process."""
    places = []
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            for array in arrays:
                places.append((array.shape, array.dtype, file.tell()))
                file.write(np.ascontiguousarray(array).data)
                file.write(bytes(ALIGNMENT - file.tell() % ALIGNMENT))
            file.flush()
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except OSError as error:
        raise InputError(
            folder,
            f"cannot hold the prepared cases ({error.strerror})",
            "Free some disk space, then --resume",
        ) from error
    return [np.ndarray(shape, dtype, mapped, offset) for shape, dtype, offset in places]
