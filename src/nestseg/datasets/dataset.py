"""A checked set of cases."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from nestseg.datasets.coding import Coding
from nestseg.datasets.decoding import read_image
from nestseg.datasets.drawing import read_drawing
from nestseg.datasets.listing import Listing
from nestseg.datasets.options import DataOptions
from nestseg.errors import InputError
from nestseg.scans import MaskClass, Scan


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
    unlabelled: int
    """The pixels that nobody has labelled, which `class_counts` leaves out."""
    intensity: tuple[float, float]
    digest: str
    """Equal for images with equal values, whatever their format."""
    undrawn: tuple[int, ...] = ()
    """The classes that nobody outlined in this case. Any of its pixels may belong to them."""
    is_assisted: bool = False
    """Whether the mask came from a model, so that a score against it is agreement and not accuracy."""


@dataclass(frozen=True, eq=False)
class Dataset:
    path: Path | None
    """None for `Cases`."""
    cases: tuple[Case, ...]
    channels: int
    has_instances: bool
    knows_patients: bool
    """Whether a list, a header or the names say which cases are of one patient."""
    fingerprint: str
    _options: DataOptions
    _listing: Listing
    _coding: Coding
    _stored: list[tuple[Scan, np.ndarray]]

    @property
    def subject(self) -> Path | str:
        """What a message calls the data."""
        return self.path or "Cases"

    @property
    def classes(self) -> tuple[MaskClass, ...]:
        return self._coding.classes

    @property
    def is_volume(self) -> bool:
        return any(len(case.shape) == 3 for case in self.cases)

    @property
    def notes(self) -> list[str]:
        return [*self._listing.notes, *self._coding.notes]

    @property
    def problems(self) -> list[InputError]:
        """Only `survey` returns a data set that has any."""
        return self._listing.problems

    def load(self, case: Case) -> tuple[Scan, np.ndarray]:
        """The image, and uint8 class indices or `UNLABELLED` on its grid. Neither may be written to."""
        image, codes = self._read(case)
        return image, self._coding.labels(self._position[case.name], codes)

    def load_instances(self, case: Case) -> np.ndarray:
        """The objects of a case, numbered from 1."""
        return self._coding.objects(self._position[case.name], self._read(case)[1])

    @cached_property
    def _position(self) -> dict[str, int]:
        return {case.name: position for position, case in enumerate(self.cases)}

    def _read(self, case: Case) -> tuple[Scan, np.ndarray]:
        position = self._position[case.name]
        if self._stored:
            return self._stored[position]
        entry = self._listing.entries[position]
        image = read_image(entry, self._options)
        return image, read_drawing(entry, self._listing.label_names, image)[0].array
