"""Decoded cases in one memory-mapped file, which is made anew when any source file changes.

The file holds the arrays back to back, then an index in JSON, then the index's offset in eight bytes.
One file needs one descriptor, however many cases are in use.
"""

import glob
import hashlib
import json
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
from pydantic import TypeAdapter

from nestseg.datasets.decoding import Facts
from nestseg.datasets.listing import Listing
from nestseg.files import replacing
from nestseg.scans import Scan

FILE_NAME = "cases.bin"
VERSION = 1
ALIGNMENT = 64
DETACHED_HEADERS = (".hdr", ".mhd", ".nhdr")


@dataclass
class Place:
    offset: int
    dtype: str
    shape: tuple[int, ...]
    fortran: bool


@dataclass
class Record:
    facts: Facts
    image: Place
    codes: Place
    affine: list[list[float]] | None
    pixel_spacing: tuple[float, float] | None
    is_stack: bool


INDEX = TypeAdapter(tuple[str, list[Record]])


def stamp_of(listing: Listing) -> str:
    """A digest of the files' paths, sizes and modification times."""
    files = []
    for entry in listing.entries:
        for path in (*entry.images, *entry.masks):
            with suppress(OSError):  # decoding will report it
                status = path.stat()
                inside = sorted(path.rglob("*")) if stat.S_ISDIR(status.st_mode) else []
                if path.suffix.lower() in DETACHED_HEADERS:
                    inside = sorted(path.parent.glob(f"{glob.escape(path.stem)}.*"))
                files += [(str(path), s.st_size, s.st_mtime_ns) for s in (status, *map(os.stat, inside))]
    meanings = [(entry.name, entry.structures, entry.file_per_object) for entry in listing.entries]
    return hashlib.sha256(json.dumps([VERSION, files, meanings, listing.label_names]).encode()).hexdigest()


class Cache:
    def __init__(self, folder: Path) -> None:
        self._bytes = np.asarray(np.memmap(folder / FILE_NAME, np.uint8, "r"))
        start = int.from_bytes(self._bytes[-8:].tobytes(), "little")
        self.stamp, self.records = INDEX.validate_json(self._bytes[start:-8].tobytes())

    @classmethod
    def if_current(cls, folder: Path, stamp: str) -> "Cache | None":
        with suppress(OSError, ValueError):  # absent or damaged
            if (cache := cls(folder)).stamp == stamp:
                return cache
        return None

    def load(self, index: int, source: Path) -> tuple[Scan, np.ndarray]:
        record = self.records[index]
        affine = None if record.affine is None else np.array(record.affine)
        return Scan(
            self._array(record.image), affine, record.pixel_spacing, source, is_stack=record.is_stack
        ), self._array(record.codes)

    def _array(self, place: Place) -> np.ndarray:
        return np.ndarray(
            place.shape, place.dtype, self._bytes.data, place.offset, order="F" if place.fortran else "C"
        )


class CacheWriter:
    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self.records: list[Record] = []

    def add(self, image: Scan, codes: np.ndarray, facts: Facts) -> None:
        affine = None if image.affine is None else image.affine.tolist()
        self.records.append(
            Record(
                facts, self._put(image.array), self._put(codes), affine, image.pixel_spacing, image.is_stack
            )
        )

    def _put(self, array: np.ndarray) -> Place:
        self._stream.write(bytes(-self._stream.tell() % ALIGNMENT))
        place = Place(self._stream.tell(), array.dtype.str, array.shape, np.isfortran(array))
        self._stream.write(np.ascontiguousarray(array.T if place.fortran else array).data)
        return place


@contextmanager
def writing_cache(folder: Path, stamp: str) -> Iterator[CacheWriter]:
    """On an error nothing is left, not even the folders that were made for the cache."""
    made = [path for path in (folder, *folder.parents) if not path.exists()]
    try:
        with replacing(folder / FILE_NAME) as partial, partial.open("wb") as stream:
            yield (writer := CacheWriter(stream))
            start = stream.tell()
            stream.write(INDEX.dump_json((stamp, writer.records)) + start.to_bytes(8, "little"))
    except BaseException:
        with suppress(OSError):
            for path in made:
                path.rmdir()
        raise
