"""Which files make each case, before any of them is decoded."""

from dataclasses import dataclass, field
from pathlib import Path

from nestseg.errors import InputError
from nestseg.scans import Scan

SPLITS = {
    **dict.fromkeys(("train", "training", "tr"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev"), "validation"),
    **dict.fromkeys(("test", "testing", "ts"), "test"),
}


@dataclass(frozen=True)
class Entry:
    name: str
    images: tuple[Path, ...]
    """One path per channel."""
    masks: tuple[Path, ...]
    structures: tuple[str, ...] = ()
    """What each mask shows, where there is one mask per structure."""
    file_per_object: bool = False
    patient: str | None = None
    split: str | None = None
    scans: tuple[Scan, Scan] | None = None
    """The image and the mask of a case that has no files."""

    @property
    def subject(self) -> Path | str:
        """What a message calls the case."""
        return next(iter((*self.images, *self.masks)), f"Case {self.name}")


@dataclass
class Listing:
    entries: list[Entry] = field(default_factory=list)
    label_names: dict[int, str] = field(default_factory=dict)
    instances: bool | None = None
    """Whether the masks number objects, where the user or a folder's name says."""
    notes: list[str] = field(default_factory=list)
    problems: list[InputError] = field(default_factory=list)

    def refuse(self, subject: str | Path, cause: str, remedy: str) -> None:
        self.problems.append(InputError(subject, cause, remedy))
