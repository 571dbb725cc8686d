"""Which files make each case, before any of them is decoded."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from nestseg.datasets.masks.companions import Companions
from nestseg.datasets.masks.declared import Declared
from nestseg.datasets.options import NO_OPTIONS, DataOptions
from nestseg.errors import InputError
from nestseg.formats.affixes import IMAGE_WORDS, MASK_WORDS
from nestseg.labels import Segmentation
from nestseg.project_folder import ProjectFolder
from nestseg.scans import Scan

SPLITS = {
    **dict.fromkeys(("train", "training", "tr"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev"), "validation"),
    **dict.fromkeys(("test", "testing", "ts", "holdout", "heldout"), "test"),
}


@dataclass(frozen=True)
class CaseFiles:
    name: str
    images: tuple[Path, ...]
    """One path per channel."""
    masks: tuple[Path, ...]
    """Several are united, unless there are `structures`."""
    structures: tuple[str, ...] | None = None
    """What each mask is called, where there is one for each structure or object."""
    may_be_versions: bool = False
    """Whether the names leave open that the masks are versions of one, such as two people's."""
    patient: str | None = None
    split: str | None = None
    image: int | None = None
    """Which image it is, in a microscope's file that holds several."""
    region: tuple[tuple[slice, ...], int] | None = None
    """The part of a slide that it is: a box, and the step that it is read at."""
    slide: str | None = None
    """The name of that slide."""
    coco_image: int | None = None
    """Its place among the pictures of a COCO file."""
    companions: Companions | None = None
    scans: tuple[Scan, Scan | Segmentation] | None = None
    """The image and the mask of a case that has no files."""
    project: ProjectFolder | None = None
    with_predictions: bool = False
    """Whether the predictions that a project has imported count, though nobody has accepted them."""

    @property
    def subject(self) -> Path | str:
        """What a message calls the case."""
        return next(iter((*self.images, *self.masks)), f"Case {self.name}")

    @property
    def mask_subject(self) -> Path | str:
        return next(iter(self.masks), self.subject)


@dataclass
class Listing:
    options: DataOptions = NO_OPTIONS
    """The user's, with whatever the layout itself settles."""
    cases: list[CaseFiles] = field(default_factory=list)
    declared: Declared = field(default_factory=Declared)
    notes: list[str] = field(default_factory=list)
    """They go into reports, and so name no parent folders."""
    problems: list[InputError] = field(default_factory=list)
    needs_every_mask: bool = True
    """Whether an image without a mask is a problem. If not, a mask without an image is."""

    def refuse(self, subject: str | Path, cause: str, remedy: str) -> None:
        self.problems.append(InputError(subject, cause, remedy))


def some(items: Sequence[str], most: int = 4, separator: str = ", ") -> str:
    """The first few, for a message."""
    return separator.join(items[:most]) + (f" and {len(items) - most} more" if len(items) > most else "")


def is_numbered(name: str) -> bool:
    return any(map(str.isdigit, name))


def words_of(name: str) -> list[str]:
    return [word.casefold() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def split_in(name: str) -> str | None:
    """The split that a name such as `imagesTr` or `instances_val2017` states."""
    words = words_of(name)
    if not all(re.fullmatch(f"{IMAGE_WORDS}|{MASK_WORDS}|tr|ts", word) for word in words):
        words = [word for word in words if word not in ("tr", "ts")]  # BraTS and LiTS are no test sets
    return next((SPLITS[word] for word in words if word in SPLITS), None)


def named_apart(cases: list[CaseFiles]) -> list[CaseFiles]:
    """Put folder names before the names that several images share, as in `p1/ct.nii` and `p2/ct.nii`."""
    for depth in range(max((len(case.images[0].parents) for case in cases), default=0)):
        uses = Counter(case.name for case in cases)
        cases = [
            replace(case, name=f"{case.images[0].parents[depth].name}_{case.name}")
            if uses[case.name] > 1 and depth < len(case.images[0].parents)
            else case
            for case in cases
        ]
    return cases
