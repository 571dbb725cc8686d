"""What a format is: which files it reads, what it writes, and how much of a segmentation it can hold."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from nestseg.errors import InputError
from nestseg.files import replacing
from nestseg.labels import Segmentation
from nestseg.labels.legend import with_ignored
from nestseg.outlines import Outlines
from nestseg.scans import Scan
from nestseg.scans.slide import Slide

if TYPE_CHECKING:
    from nestseg.formats.sources import ScanSource

Loss = Literal["overlaps", "objects", "unlabelled", "undrawn", "values", "names", "colours", "codes"]
LOSSES: dict[Loss, str] = {
    "overlaps": "what lies under another class or object",
    "objects": "the objects' numbers",
    "unlabelled": "which pixels are unlabelled",
    "undrawn": "which classes were not drawn",
    "values": "the classes' own values",
    "names": "the classes' names",
    "colours": "the classes' colours",
    "codes": "the classes' terminology codes",
}


@dataclass(frozen=True)
class Codec:
    """The functions of a format of pixels."""

    read: Callable[..., Scan]
    """Takes the path, whether it is a mask and, where `image_count` is over 1, which image."""
    mask_ending: Callable[..., str]
    """That of a mask in the nearest format to the file's own. Takes the path and perhaps which image."""
    write: Callable[[Path, Scan], None] | None = None
    segments: Callable[[Path, Scan], Segmentation | None] = lambda _path, _mask: None
    """What a mask's file says that its values are, if it says."""
    image_count: Callable[[Path], int] = lambda _path: 1
    main_file: Callable[[Path], Path] = lambda path: path
    slide: Callable[..., Slide | None] = lambda *_: None
    """The image, unread, if it can be read by region. Takes the path and perhaps which image."""


@dataclass(frozen=True)
class ScanFormat:
    """One that images and masks are read from."""

    name: str
    title: str
    endings: tuple[str, ...]
    codec: Callable[[], Codec]
    """Called on each use, so that a slow library is imported only for its own files."""


@dataclass(frozen=True)
class OutlineFormat:
    """One that outlines are read from."""

    title: str
    read: Callable[[Path], Sequence[Outlines]]
    """Gives the outlines of each picture that the file covers."""
    shared_ending: str
    """The ending that it shares with other formats."""
    signature: re.Pattern[bytes]
    """What tells it from those. It comes early, so that a file that is cut short is still refused by name."""
    endings: tuple[str, ...] = ()


@dataclass(frozen=True)
class MaskFormat:
    """One that segmentations are written in: a choice of `--format`, and of the page's downloads."""

    name: str
    title: str
    ending: str
    writer: Callable[[Path, Segmentation], object]
    lacks: tuple[Loss, ...] = ()
    holds_volumes_in_time: bool = False
    check: Callable[[Path | None], None] = lambda _path: None
    """Refuses a scan that can have no mask in it."""

    def path(self, folder: Path, source: "ScanSource") -> Path:
        """Where the scan's mask belongs. A scan that cannot have one in this format is refused."""
        self.check(source.paths[0])
        return folder / f"{source.name}{self.ending}"

    def write(self, target: Path, segmentation: Segmentation) -> Path:
        """Write all of it that the format can hold, and return the path."""
        if len(segmentation.shape) > 3 and not self.holds_volumes_in_time:
            cause = f"is a volume in time, which --format {self.name} cannot hold"
            raise InputError(segmentation.grid.source or "the scan", cause, "Use --format tiff")
        self.check(segmentation.grid.source)
        with replacing(target) as partial:
            self.writer(partial, with_ignored(segmentation))
        return target

    def cannot_hold(self, segmentation: Segmentation, target: Path | None = None) -> dict[Loss, str]:
        """What `write` loses of it, each with words for the user."""
        classes, unlabelled = segmentation.classes[1:], segmentation.unlabelled
        has: dict[Loss, Callable[[], object]] = {
            "overlaps": lambda: len(segmentation.layers) > 1 and segmentation.has_overlaps,
            "objects": lambda: segmentation.has_objects,
            "unlabelled": lambda: unlabelled is not None and unlabelled.any(),
            "undrawn": lambda: segmentation.undrawn,
            "values": lambda: any(entry.value != index for index, entry in enumerate(segmentation.classes)),
            "names": lambda: any(entry.name for entry in classes),
            "colours": lambda: any(entry.colour for entry in classes),
            "codes": lambda: any(entry.code for entry in classes),
        }
        return {loss: LOSSES[loss] for loss in self._lacks(segmentation, target) if has[loss]()}

    def _lacks(self, segmentation: Segmentation, target: Path | None) -> Sequence[Loss]:
        return self.lacks
