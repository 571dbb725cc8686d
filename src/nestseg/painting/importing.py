"""Masks that a project starts from."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nestseg.datasets import DataOptions, Dataset, open_masks
from nestseg.errors import InputError
from nestseg.labels import UNLABELLED, MaskClass
from nestseg.outputs import OutputFolder
from nestseg.painting.history import EditHistory
from nestseg.painting.images import Images
from nestseg.painting.settings import checked_names, name_of
from nestseg.project_folder import ProjectSettings, RunLengths

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ImportedMasks:
    dataset: Dataset
    names: tuple[str, ...]
    """The project's classes, with those that the masks add."""
    numbers: np.ndarray
    """The project's number for each of the masks' class indices."""
    layer: str

    @classmethod
    def open(
        cls, masks: Path, images: Path, settings: ProjectSettings, options: DataOptions
    ) -> "ImportedMasks":
        dataset = open_masks(images, masks, options, every_image=False)
        names, numbers = _matched(settings, dataset.classes[1:], masks)
        table = np.full(UNLABELLED + 1, UNLABELLED, np.uint8)
        table[: len(numbers) + 1] = 0, *numbers
        written = OutputFolder(masks if masks.is_dir() else masks.parent, "label").read().values()
        is_predicted = any(output.command == "predict" for output in written)
        return cls(dataset, names, table, "predicted" if is_predicted else "imported")

    def copy_into(self, history: EditHistory, images: Images) -> None:
        """A case that has been edited is left alone, so the same command can be run again."""
        edited = set(history.folder.cases())
        cases = [
            case for case in self.dataset.cases if case.name in images.sources and case.name not in edited
        ]
        if cases:
            logger.info("Importing %d mask(s).", len(cases))
        for case in cases:
            layers = {self.layer: RunLengths.of(self.numbers[self.dataset.load(case)[1]])}
            if (objects := self.dataset.load_objects(case)) is not None:
                layers["objects"] = RunLengths.of(objects.astype(np.uint32))
            history.begin(case.name, images.fingerprint(images.scan(case.name, keep=False)), layers)


def _matched(
    settings: ProjectSettings, classes: Sequence[MaskClass], masks: Path
) -> tuple[tuple[str, ...], list[int]]:
    """By name, then by value, and then in order. What is left over is a new class."""
    names = list(settings.class_names)
    known = {name.casefold(): number for number, name in (*settings.former_names, *enumerate(names, start=1))}
    numbers = [known.get(name_of(each).casefold()) for each in classes]
    free = [number for number in range(1, len(names) + 1) if number not in numbers]
    nameless = [index for index, each in enumerate(classes) if numbers[index] is None and not each.name]
    if all(classes[index].value in free for index in nameless):
        for index in nameless:
            numbers[index] = int(classes[index].key)
    elif 0 < len(nameless) < len(free):
        values = ", ".join(classes[index].key for index in nameless)
        cause = f"hold the value(s) {values}, which could be any of {', '.join(names[n - 1] for n in free)}"
        raise InputError(masks, cause, "Give --classes a name for each value, and add the others on the page")
    free = [number for number in free if number not in numbers]
    takes_free = numbers.count(None) >= len(free)
    for index, each in enumerate(classes):
        if numbers[index] is None and not (takes_free and free):
            names.append(name_of(each))
        numbers[index] = numbers[index] or (free.pop(0) if takes_free and free else len(names))
    return checked_names(names), [number for number in numbers if number]
