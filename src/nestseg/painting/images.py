"""A project's scans, of which only the last few stay in memory."""

from collections import deque
from contextlib import suppress
from functools import lru_cache
from os import PathLike
from pathlib import Path
from weakref import WeakKeyDictionary, WeakValueDictionary

from nestseg.errors import InputError
from nestseg.formats import ScanSource
from nestseg.formats.sources import named_parts
from nestseg.painting.history import Fingerprint
from nestseg.project_folder import ProjectFolder, checksum
from nestseg.scans import Scan
from nestseg.scans.slide import Box, Slide
from nestseg.scans.values import time_series

KEPT = 2
"""The scan on the screen, and the one before it."""


class Images:
    def __init__(self, folder: ProjectFolder, sources: dict[str, ScanSource]) -> None:
        self.folder, self.sources = folder, sources
        self._read: WeakValueDictionary[object, Scan] = WeakValueDictionary()
        self._fingerprints: WeakKeyDictionary[Scan, Fingerprint] = WeakKeyDictionary()
        self._kept: deque[Scan] = deque(maxlen=KEPT)
        self._slides = lru_cache(KEPT)(self._open_slide)

    def look_again(self) -> None:
        """Images may have been added, removed or renamed."""
        found = self.folder.sources()
        self.sources = found | named_parts(self.sources, found)

    def slide(self, case: str) -> Slide | None:
        """For a case that is too large to be painted but in regions."""
        return self._slides(self.stamp(case))

    def _open_slide(self, stamp: tuple[object, ...]) -> Slide | None:
        slide = (source := self.source(str(stamp[0]))).large_slide()
        return slide.calibrated(self.folder.settings().pixel_size) if slide and not source.region else None

    def add_region(self, case: str, box: Box, step: int) -> str:
        """Returns the name of the new case. It outlasts this session once it has been painted."""
        part = self.source(case).part(box, step)
        self.sources = self.sources | {part.name: part}
        return part.name

    def source(self, case: str) -> ScanSource:
        if case not in self.sources:
            some = ", ".join(list(self.sources)[:3])
            raise InputError(
                case, "is no case of this project", f"Give a name without its ending, like {some}"
            )
        return self.sources[case]

    def case_at(self, given: str | PathLike[str]) -> str | None:
        """The case that has this name or this file. None stands for another file."""
        if isinstance(given, str) and (given in self.sources or not Path(given).exists()):
            return self.source(given).name
        path = Path(given).resolve()
        cases = [case for case, source in self.sources.items() if source.paths == (path,)]
        return cases[0] if len(cases) == 1 else None

    def scan(self, case: str, keep: bool = True) -> Scan:
        """It is read again if its files have changed. Without `keep`, it displaces no other."""
        stamp = self.stamp(case)
        if (scan := self._read.get(stamp)) is None:
            if len((scan := self.folder.read_scan(self.source(case))).shape) > 3:
                raise time_series(self.source(case).paths[0], scan.shape[3])
            scan = self._read.setdefault(stamp, scan)
        if keep and scan not in self._kept:
            self._kept.append(scan)
        return scan

    def fingerprint(self, scan: Scan) -> Fingerprint:
        if scan not in self._fingerprints:
            self._fingerprints[scan] = Fingerprint(scan.shape, checksum(scan))
        return self._fingerprints[scan]

    def stamp(self, case: str) -> tuple[object, ...]:
        """Changes when the case's files do."""
        stamp: list[object] = [case]
        for path in self.source(case).paths:
            with suppress(OSError):  # reading it will say what is wrong
                stats = [file.stat() for file in (sorted(path.iterdir()) if path.is_dir() else [path])]
                stamp += [(each.st_mtime_ns, each.st_ctime_ns, each.st_size) for each in stats]
        return tuple(stamp)
