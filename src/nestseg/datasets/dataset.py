"""A checked set of cases."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from nestseg.datasets.decoding import read_image
from nestseg.datasets.layouts.listing import Listing
from nestseg.datasets.masks.by_value import BINARY_VALUES
from nestseg.datasets.masks.coding import Coding, Region
from nestseg.datasets.masks.meaning import called, same_class
from nestseg.datasets.masks.reading import read_codes
from nestseg.datasets.patients import Tie, are_patients_known
from nestseg.errors import InputError
from nestseg.labels import MaskClass, Segmentation
from nestseg.scans import Scan


@dataclass(frozen=True)
class Case:
    name: str
    images: tuple[Path, ...]
    masks: tuple[Path, ...]
    patient: str | None = field(repr=False)
    """As the user states it or, for a DICOM patient, the name of that patient's first case."""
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


@dataclass(frozen=True, eq=False)
class Dataset:
    path: Path | None
    """None for `Cases`."""
    cases: tuple[Case, ...]
    channels: int
    has_instances: bool
    """Whether a model should learn to separate objects."""
    fingerprint: str
    listing: Listing = field(repr=False)
    coding: Coding = field(repr=False)
    ties: list[set[Tie]] = field(repr=False)
    _stored: list[tuple[Scan, np.ndarray]] = field(repr=False)

    @property
    def subject(self) -> Path | str:
        """What a message calls the data."""
        return self.path or "Cases"

    @property
    def classes(self) -> tuple[MaskClass, ...]:
        return self.coding.classes

    @property
    def is_volume(self) -> bool:
        return any(len(case.shape) == 3 for case in self.cases)

    @property
    def is_project(self) -> bool:
        return any(case.project for case in self.listing.cases)

    @property
    def channel_choice(self) -> str | None:
        """As `--channels` says, or a painting project itself."""
        project = next((case.project for case in self.listing.cases), None)
        return self.listing.options.channels or (project.settings().channels if project else None)

    @property
    def knows_patients(self) -> bool:
        """Whether a list, a header or the names say which cases are of one patient."""
        return are_patients_known(self.ties)

    @property
    def notes(self) -> list[str]:
        return list(dict.fromkeys([*self.listing.notes, *self.coding.notes]))

    @property
    def problems(self) -> list[InputError]:
        """Only `survey` returns a data set that has any."""
        return self.listing.problems

    @property
    def overlaps(self) -> dict[tuple[int, int], int]:
        """The pixels that two classes share in all masks, by the lower index and the higher. Most first."""
        return self.coding.overlaps

    def read(self, case: Case) -> tuple[Scan, Segmentation]:
        """The image, and its mask in the data set's classes. Neither may be written to."""
        image, codes = self._read(case)
        mask = self.coding.segmentation(self._position[case.name], codes, image)
        return image, mask.numbered() if self.has_instances else mask

    def load(self, case: Case) -> tuple[Scan, np.ndarray]:
        """The image, and uint8 class indices or `UNLABELLED` on its grid. Neither may be written to."""
        image, codes = self._read(case)
        return image, self.coding.labels(self._position[case.name], codes)

    def load_instances(self, case: Case) -> np.ndarray:
        """The objects of a case, numbered from 1: as its mask tells them apart, or else connected regions."""
        return self.coding.objects(self._position[case.name], self._read(case)[1])

    def load_objects(self, case: Case) -> np.ndarray | None:
        """As `load_instances`, but None where the masks do not tell objects apart."""
        return self.load_instances(case) if self.coding.numbered else None

    def load_regions(self, case: Case) -> tuple[Scan, Iterator[Region]]:
        """The image, and each class or object whole, also where another one overlaps it."""
        image, codes = self._read(case)
        return image, self.coding.regions(self._position[case.name], codes)

    @cached_property
    def _position(self) -> dict[str, int]:
        return {case.name: position for position, case in enumerate(self.cases)}

    def _read(self, case: Case) -> tuple[Scan, np.ndarray]:
        position = self._position[case.name]
        if self._stored:
            return self._stored[position]
        files, options = self.listing.cases[position], self.listing.options
        image = read_image(files, options)
        return image, read_codes(files, image, options)[0]


def match_classes(test: Dataset, training: Dataset) -> np.ndarray:
    """A table from the test data's class indices to the training data's. `UNLABELLED` stays as it is."""
    known, found = training.classes[1:], test.classes[1:]
    have_values = training.coding.has_own_values and test.coding.has_own_values
    is_binary = len(known) == len(found) == 1 and {known[0].value, found[0].value} <= BINARY_VALUES
    table = np.arange(256, dtype=np.uint8)
    for index, item in enumerate(found, 1):
        same = same_class(item, known, by_value=have_values or not item.name)
        if same and item.name and same.name and not same_class(item, [same], by_value=False):
            same = None  # structures are numbered alphabetically, so values alone say nothing
        if same is None and not (is_binary and not (item.name and known[0].name)):
            raise InputError(
                test.subject,
                f"has masks with the label {called(item)}, which {training.subject} lacks",
                "Draw both with the same values, or keep the shared ones with --labels",
            )
        table[index] = known.index(same or known[0]) + 1
    return table
