"""Masks that a project starts from."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from nestseg.datasets import DataOptions, Dataset, open_masks
from nestseg.errors import InputError
from nestseg.labels import MaskClass
from nestseg.outputs import OutputFolder
from nestseg.painting.history import EditHistory
from nestseg.painting.images import Images
from nestseg.painting.settings import free_value, save, with_names
from nestseg.project_folder import Layers, ProjectSettings
from nestseg.project_folder.layers import overlaps_in
from nestseg.project_folder.settings import name_of

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ImportedMasks:
    dataset: Dataset
    settings: ProjectSettings
    """With the masks' classes."""
    numbers: list[int]
    """The project's number for each of the masks' class indices."""
    layer: str

    @classmethod
    def open(cls, masks: Path, images: Path, settings: ProjectSettings, options: DataOptions) -> Self:
        dataset = open_masks(images, masks, options, every_image=False)
        names, numbers = _matched(settings, dataset.classes[1:], masks)
        settings = _spelled_as(with_names(settings, names), dataset.classes, [0, *numbers])
        written = OutputFolder(masks if masks.is_dir() else masks.parent, "label").read().values()
        is_predicted = any(output.command == "predict" for output in written)
        return cls(dataset, settings, [0, *numbers], "predicted" if is_predicted else "imported")

    def copy_into(self, history: EditHistory, images: Images) -> None:
        """A case that has been edited is left alone, so the same command can be run again."""
        cases = {}
        for case in self.dataset.cases:
            part, at = self.dataset.places[case.name]
            if ((own := part.listing.cases[at]).slide or case.name) in images.sources:
                cases[
                    images.add_region(own.slide, *own.region) if own.slide and own.region else case.name
                ] = case
        kept, ids = {case for case, each in history.records().items() if each.layers}, self.settings.class_ids
        overlaps, has_objects = set(self.settings.overlaps), False
        logger.info("Importing %d mask(s).", len(cases))
        for name, case in cases.items():
            mask = self.dataset.read(case)[1].reclassed(self.settings.classes, self.numbers)
            has_objects |= mask.has_objects
            overlaps |= {(ids[beneath], ids[top]) for beneath, top in overlaps_in(mask)}
            layers = Layers(mask.shape, {}, mask.undrawn)
            layers = layers.changed(layers.written(self.layer, (), np.ones(mask.shape, bool), mask))
            if history.begin(name, images.fingerprint(images.scan(name, keep=False)), layers):
                kept.discard(name)
        notes = list(self.dataset.notes)
        if kept:
            notes.append(
                f"{len(kept)} scan(s), such as {min(kept)}, keep their labels: edited, or with no mask."
            )
        for note in notes:
            logger.info("%s", note)
        with history.locked():
            update = {
                "overlaps": tuple(sorted(overlaps)),
                "notes": tuple(notes),
                "has_own_objects": has_objects,
            }
            save(history.folder, history.folder.settings().model_copy(update=update))


def _matched(
    settings: ProjectSettings, classes: Sequence[MaskClass], masks: Path
) -> tuple[list[str], list[int]]:
    """By name. Those without one go by value, and then in order. What is left over is a new class."""
    names = list(settings.class_names)
    former = [(settings.indices([each])[0], name) for each, name in settings.former_names]
    known = {name.casefold(): number for number, name in (*former, *enumerate(names, start=1))}
    numbers = [known.get(name_of(each).casefold()) for each in classes]
    free = {each.value: number for number, each in enumerate(settings.classes) if number not in (0, *numbers)}
    nameless = [index for index, each in enumerate(classes) if numbers[index] is None and not each.name]
    if all(classes[index].value in free for index in nameless):
        free = {classes[index].value: free[classes[index].value] for index in nameless}
    elif len(nameless) < len(free):
        values = ", ".join(classes[index].key for index in nameless)
        candidates = ", ".join(names[number - 1] for number in free.values())
        cause = f"hold the value(s) {values}, which could be any of {candidates}"
        raise InputError(masks, cause, "Give --classes a name for each value, and add the others on the page")
    for index, number in zip(nameless, free.values(), strict=False):
        numbers[index] = number
    for index, each in enumerate(classes):
        if numbers[index] is None:
            names.append(name_of(each))
            numbers[index] = len(names)
    return names, [number or 0 for number in numbers]


def _spelled_as(
    settings: ProjectSettings, theirs: Sequence[MaskClass], numbers: Sequence[int]
) -> ProjectSettings:
    """With the masks' values, colours and codes. A class that the masks lack makes way."""
    matched = {number: each for number, each in zip(numbers, theirs, strict=True) if number} | {0: theirs[0]}
    classes: list[MaskClass] = []
    for number, own in enumerate(settings.classes):
        if each := matched.get(number):
            is_same = name_of(own) == " ".join(name_of(each).split())
            colour = (own.colour if settings.has_own_values else None) or each.colour or own.colour
            own = each.model_copy(update={"name": each.name if is_same else own.name, "colour": colour})
        elif any(own.value == other.value or type(own.value) is not type(other.value) for other in theirs):
            own = own.model_copy(update={"value": free_value([*theirs, *classes, *settings.classes])})
        classes.append(own)
    return settings.model_copy(update={"classes": tuple(classes), "has_own_values": True})
