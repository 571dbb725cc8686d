"""A checked set of cases."""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from nestseg.datasets.decoding import CaseSummary, Reader, Stored, read_case
from nestseg.datasets.layouts.listing import Listing
from nestseg.datasets.masks.mapping import LabelMapping, with_objects
from nestseg.datasets.masks.matching import counterpart
from nestseg.datasets.masks.meaning import called
from nestseg.datasets.patients import Grouping
from nestseg.errors import InputError
from nestseg.labels import MaskClass, Segmentation
from nestseg.scans import Scan


@dataclass(frozen=True)
class Case:
    name: str
    images: tuple[Path, ...]
    masks: tuple[Path, ...]
    patient: str | None = field(repr=False)
    """As the user or the names call them. Those of DICOM headers are numbered."""
    split: str | None
    """`train`, `validation` or `test`, where the data says."""
    group: int
    """Equal for cases that must stay on one side of a split."""
    shape: tuple[int, ...]
    """A volume's shape and spacing are in RAS axis order."""
    spacing: tuple[float, ...] | None
    class_counts: tuple[int, ...]
    """The pixels of each class, whole, so those of an overlap count more than once."""
    unlabelled: int
    """The pixels that nobody has labelled, which `class_counts` leaves out."""
    intensity: tuple[float, float]
    digest: str
    """Equal for images with equal values, whatever their format."""
    undrawn: tuple[int, ...] = ()
    """The classes that nobody outlined in this case. Any of its pixels may belong to them."""
    is_assisted: bool = False
    """Whether the mask came from a model, so that a score against it is agreement and not accuracy."""
    has_nominal_spacing: bool = False
    """Whether `spacing` is only a guess, as the file states no voxel size."""

    @property
    def is_labelled(self) -> bool:
        """Whether the mask says anything of any class, if only that it is absent."""
        return any(self.class_counts) and len(self.undrawn) < len(self.class_counts) - 1


@dataclass(eq=False)
class DataPart:
    """One DATA, decoded. Its lists have an item for each of its listing's cases."""

    path: Path | None
    """None for `Cases`."""
    listing: Listing
    summaries: list[CaseSummary]
    stored: dict[int, Stored]
    mapping: LabelMapping
    reader: Reader = read_case

    @property
    def subject(self) -> Path | str:
        return self.path or "Cases"

    @property
    def is_project(self) -> bool:
        return any(case.project for case in self.listing.cases)

    @property
    def channel_choice(self) -> str | None:
        """As `--channels` says, or a painting project itself."""
        project = next((case.project for case in self.listing.cases), None)
        return self.listing.options.channels or (project.settings().channels if project else None)

    def read(self, at: int) -> tuple[Scan, Segmentation]:
        if at in self.stored:
            image, codes = self.stored[at]
        else:
            image, (codes, _) = self.reader(self.listing.cases[at], self.listing.options)
        return image, self.mapping.segmentation(at, codes, image)


@dataclass(frozen=True, eq=False)
class Dataset:
    cases: tuple[Case, ...]
    has_instances: bool
    """Whether a model should learn to separate objects."""
    listing: Listing = field(repr=False)
    grouping: Grouping = field(repr=False)
    parts: Sequence[DataPart] = field(repr=False)
    places: Mapping[str, tuple[DataPart, int]] = field(repr=False)
    """Where each case lies, by its name."""

    @property
    def paths(self) -> tuple[Path, ...]:
        return tuple(part.path for part in self.parts if part.path)

    @property
    def path(self) -> Path | None:
        """The first DATA. None for `Cases`."""
        return self.parts[0].path

    @property
    def subject(self) -> Path | str:
        """What a message calls the data."""
        return self.parts[0].subject

    @property
    def classes(self) -> tuple[MaskClass, ...]:
        return self.parts[0].mapping.classes

    @property
    def overlaps(self) -> dict[tuple[int, int], int]:
        """The pixels that two classes share in all masks, by the lower index and the higher. Most first."""
        return dict(sum((part.mapping.overlaps for part in self.parts), Counter()).most_common())

    @property
    def channels(self) -> int:
        return max((summary.channels for part in self.parts for summary in part.summaries), default=1)

    @property
    def is_volume(self) -> bool:
        return any(len(case.shape) == 3 for case in self.cases)

    @property
    def is_project(self) -> bool:
        return all(part.is_project for part in self.parts)

    @property
    def channel_choice(self) -> str | None:
        return self.parts[0].channel_choice

    @property
    def knows_patients(self) -> bool:
        """Whether a list, a header or the names say which cases are of one patient."""
        return self.grouping.knows_patients

    @property
    def notes(self) -> list[str]:
        return list(dict.fromkeys(self.listing.notes))

    @property
    def problems(self) -> list[InputError]:
        """Only `survey` returns a data set that has any."""
        return self.listing.problems

    @property
    def fingerprint(self) -> str:
        """Of the cases and their labels."""
        return self.earlier_fingerprint([0] * len(self.cases))

    def earlier_fingerprint(self, groups: Sequence[int]) -> str:
        """Stopped runs keep it, so its text is spelled out here and must never change."""
        places = [self.places[case.name] for case in self.cases]
        content = [
            (case.name, case.split, group, case.spacing, case.digest, part.summaries[at].mask_digest)
            for case, group, (part, at) in zip(self.cases, groups, places, strict=True)
        ]
        are_named = any(part.summaries[at].mask.segments for part, at in places)
        classes = ", ".join(
            f"MaskClass(value={item.value}, name={item.name!r}, colour={None if are_named else item.colour})"
            for item in self.classes
        )
        indices = [part.mapping.indices[at] for part, at in places]
        gaps = "".join(f", {(c.unlabelled, c.undrawn)}" for c in self.cases if c.unlabelled or c.undrawn)
        return hashlib.sha256(f"({content}, ({classes}), {indices}{gaps})".encode()).hexdigest()[:32]

    def read(self, case: Case) -> tuple[Scan, Segmentation]:
        """The image, and its mask in the data set's classes. Neither may be written to."""
        part, at = self.places[case.name]
        image, mask = part.read(at)
        return image, with_objects(mask) if self.has_instances else mask


def match_classes(test: Dataset, training: Dataset) -> np.ndarray:
    """A table from the test data's class indices to the training data's. `UNLABELLED` stays as it is."""
    table = np.arange(256, dtype=np.uint8)
    for index, item in enumerate(test.classes[1:], 1):
        if (same := counterpart(item, test.parts[0].mapping, training.parts[0].mapping)) is None:
            raise InputError(
                test.subject,
                f"has masks with the label {called(item)}, which {training.subject} lacks",
                "Draw both with the same values, or keep the shared ones with --labels",
            )
        table[index] = training.classes.index(same)
    return table
