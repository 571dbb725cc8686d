"""A batch of scans into a `MaskFolder`: two at a time, and past any bad one."""

import glob
import hashlib
import json
import threading
import time
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from nestseg.errors import InputError
from nestseg.files import DiskFullError, file_digest
from nestseg.formats import ScanSource
from nestseg.formats.names import ending, entries, is_zarr
from nestseg.inference.prediction import Prediction
from nestseg.scans import Scan
from nestseg.workflows.mask_folder import MaskFolder, Origin

CASES_AT_ONCE = 2
"""One is read or written while the network works on the other."""
LARGE_VOXELS = 2**25
"""Larger scans are only read side by side, which keeps memory near that of one."""
WORK_PER_COMMIT = 20
"""A commit rewrites the tables, so the next waits this many times the CPU time that it took."""
DETACHED_HEADERS = (".hdr", ".mhd", ".nhdr")

Watch = Callable[[int, int], None]
"""Takes the number of scans done, and of all. Raising an exception stops the batch, and keeps those."""


@dataclass
class Batch:
    folder: MaskFolder
    segment: Callable[[ScanSource, Scan], Prediction]
    """Called from several threads, with all the scan's channels."""
    pixel_size: str | None = None
    model_digest: str = field(default_factory=lambda: uuid.uuid4().hex)
    """By default, no earlier mask is taken for one of this batch's."""
    regions: dict[str, str] = field(default_factory=dict)
    """By name, a digest of the outlines that a slide is kept to."""
    masks: dict[str, Path] = field(default_factory=dict)
    """By name, those that are in the folder."""
    errors: list[InputError] = field(default_factory=list)
    _room: threading.Lock = field(default_factory=threading.Lock)

    def check(self, sources: Sequence[ScanSource]) -> None:
        """Refuse what may not be written, and note what an earlier call has finished."""
        self.masks = self.folder.check(sources, self.origin)

    def run(self, sources: Sequence[ScanSource], watch: Watch | None = None) -> None:
        """Write the masks that are missing. A bad scan adds to `errors`; a fault of the folder is raised."""
        missing = [source for source in sources if source.name not in self.masks and not source.slide_endings]
        workers, due = ThreadPoolExecutor(CASES_AT_ONCE), 0.0
        with self.folder:
            try:
                outcomes = workers.map(self._stage, missing)
                for done, error in enumerate(outcomes, start=len(sources) - len(missing) + 1):
                    self.errors += [error] if error else []
                    if time.monotonic() >= due:
                        began = time.thread_time()
                        self.masks |= self.folder.commit()
                        due = time.monotonic() + WORK_PER_COMMIT * (time.thread_time() - began)
                    if watch:
                        watch(done, len(sources))
            finally:
                workers.shutdown(cancel_futures=True)
                self.masks |= self.folder.commit()

    def _stage(self, source: ScanSource) -> InputError | None:
        try:
            origin, scan = self.origin(source), source.read(pixel_size=self.pixel_size)
            with self._room if scan.array.size > LARGE_VOXELS else nullcontext():
                self.folder.stage(source, scan, self.segment(source, scan), origin)
        except DiskFullError:
            raise
        except InputError as error:
            # Its traceback would hold the scan in memory until the whole batch is done.
            error.__cause__ = error.__context__ = None
            return error.with_traceback(None)
        return None

    def origin(self, source: ScanSource) -> Origin:
        """By content, since a copy has new dates and two scans can share a name, a size and a date."""
        try:
            paths = () if source.region else source.paths  # all of a slide would be read for each region
            digests = [file_digest(file) for path in paths for file in _files_of(path)]
        except OSError:  # reading the scan will say why
            digests = []
        region = [self.regions[source.name]] if self.regions else []
        return Origin(self.model_digest, digest_of([*digests, source.image, *region]))


def _files_of(path: Path) -> list[Path]:
    if is_zarr(path):
        return sorted(file for file in path.rglob("*") if file.is_file())
    if path.is_dir():
        return [file for file in entries(path) if file.is_file()]
    is_header = ending(path) in DETACHED_HEADERS
    return sorted(path.parent.glob(f"{glob.escape(path.stem)}.*")) if is_header else [path]


def digest_of(values: object) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:32]
