"""`project.json`."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, model_validator

from nestseg.labels import UNLABELLED, MaskClass

FORMAT_VERSION = 2
LONGEST_NAME = 64
"""As in DICOM."""


class Stored(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Link(Stored):
    """A path that is found again whether the project has moved with it or without it."""

    relative: str
    absolute: str

    @classmethod
    def to(cls, target: Path, project: Path) -> Self:
        relative = absolute = target.resolve()
        with suppress(ValueError):  # on another drive
            relative = Path(os.path.relpath(absolute, project.resolve()))
        return cls(relative=relative.as_posix(), absolute=absolute.as_posix())

    def follow(self, project: Path) -> Path:
        beside = (project / self.relative).resolve()
        return beside if beside.exists() else Path(self.absolute)


class ProjectSettings(Stored):
    format_version: int = FORMAT_VERSION
    images: Link
    classes: tuple[MaskClass, ...] = (MaskClass(value=0),)
    removed_ids: tuple[int, ...] = ()
    """The other files hold class ids, which count on and are never used again, so a removal rewrites none."""
    has_own_values: bool = False
    """Whether the classes' values came with imported masks. Otherwise they are their numbers."""
    has_own_objects: bool = False
    """Whether the imported masks told objects apart."""
    former_names: tuple[tuple[int, str], ...] = ()
    """Earlier names with their ids, so that the command that made the project still opens it."""
    overlaps: tuple[tuple[int, int], ...] = ()
    """The ids of a class, and of one that lies on top of it in the imported masks."""
    notes: tuple[str, ...] = ()
    """How the imported masks were read."""
    start: Link | str | None = None
    """The model that learning began from. A ready-made one goes by its name."""
    chosen_model: Literal["start", "learned"] | None = None
    """The one that the user has asked to see, whichever is better."""
    channels: str | None = None
    pixel_size: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_version_1(cls, stored: dict[str, Any]) -> dict[str, Any]:
        if "class_names" not in stored:
            return stored
        kept = {key: value for key, value in stored.items() if key not in ("class_names", "format_version")}
        names = enumerate((None, *stored["class_names"]))
        return kept | {"classes": [MaskClass(value=value, name=name) for value, name in names]}

    @property
    def class_names(self) -> tuple[str, ...]:
        return tuple(map(name_of, self.classes[1:]))

    @property
    def class_ids(self) -> tuple[int, ...]:
        """The id of each class, the background first."""
        return tuple(sorted(set(range(len(self.classes) + len(self.removed_ids))) - set(self.removed_ids)))

    def indices(self, ids: Sequence[int]) -> list[int]:
        """0 for a class that has been removed."""
        index_of = {each: index for index, each in enumerate(self.class_ids)}
        return [index_of.get(each, 0) for each in ids]

    def may_overlap(self) -> np.ndarray:
        """Booleans, by the index of the class beneath and by that of the class on top."""
        table = np.zeros((UNLABELLED + 1,) * 2, bool)
        for pair in map(self.indices, self.overlaps):
            table[tuple(pair)] = all(pair)
        return table


def name_of(mask_class: MaskClass) -> str:
    return (mask_class.name or f"class {mask_class.key}")[:LONGEST_NAME]
