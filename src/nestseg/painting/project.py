"""`nestseg.Project`: paint or click, learn from that, correct, and accept."""

import logging
import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from nestseg.datasets import DataOptions
from nestseg.errors import InputError
from nestseg.files import refusing_unwritable
from nestseg.formats import ScanSource
from nestseg.inference.prediction import Prediction
from nestseg.labels import UNLABELLED, Segmentation
from nestseg.painting import edits, settings
from nestseg.painting.history import EditHistory, Fingerprint
from nestseg.painting.images import Images
from nestseg.painting.importing import ImportedMasks
from nestseg.painting.model import ProjectModel
from nestseg.painting.predictions import QUICK_VOXELS, Predictions, cropped, is_by_frame, within
from nestseg.painting.prompts import Prompt
from nestseg.painting.suggesting import Place, suggest
from nestseg.project_folder import Box, Layers, Link, ProjectFolder, ProjectSettings, State
from nestseg.project_folder.layers import CORRECTIONS, Change
from nestseg.project_folder.run_lengths import shape_of, whole
from nestseg.scans import Scan

logger = logging.getLogger(__name__)

Source = str | PathLike[str]
FIRST_CLASS = "object"
LACKING = {
    "strokes": "Paint a stroke on each class, and one on the background",
    "background": "Paint a stroke on the background too",
    "class": "Paint a stroke on a class too",
}


class Project:
    """The strokes on a folder of images, and the model that has learned from them, kept in `out`.

    If `out` is a project, it is opened, and `images` may be None. `model` and `masks` give a start, and
    `mask_options` say how to read the masks: `labels`, `instances`, `background` and `unlabelled`.
    Arrays lie on the scan's grid or, where a `box` of slices is given, on that part of it.
    Every edit is on disk when its method returns.
    """

    def __init__(
        self,
        images: Source | None,
        out: Source,
        classes: Sequence[str] | None = None,
        *,
        model: Source | None = None,
        masks: Source | None = None,
        mask_options: Mapping[str, Any] | None = None,
        channels: str | None = None,
        pixel_size: str | None = None,
        device: str | None = None,
    ) -> None:
        self.folder = folder = ProjectFolder(Path(out).absolute())
        if device is not None:
            from nestseg.networks.device import Device

            Device.select(device, None)
        given = Path(images) if images else None
        sources = settings.find_cases(folder, given)
        link = Link.to(given or folder.settings().images.follow(folder.path), folder.path)
        names = settings.checked_names(classes or ())
        if folder.exists():
            chosen = settings.reopened(folder, names, channels=channels, pixel_size=pixel_size)
        else:
            chosen = settings.with_names(
                ProjectSettings(images=link, channels=channels, pixel_size=pixel_size), names
            )
        chosen, start = settings.with_start(folder, chosen, Path(model) if model else None, device)
        if model or channels or pixel_size:
            settings.check_scans(sources.values(), chosen, start)
        options = DataOptions(**mask_options or {}, channels=chosen.channels, pixel_size=chosen.pixel_size)
        imported = ImportedMasks.open(Path(masks), Path(link.absolute), chosen, options) if masks else None
        chosen = (
            imported.settings
            if imported
            else settings.with_names(chosen, chosen.class_names or [FIRST_CLASS])
        )

        with refusing_unwritable(folder.path):
            folder.path.mkdir(parents=True, exist_ok=True)
        self.history, self.images = EditHistory(folder), Images(folder, sources)
        with self.history.locked():
            self.history.sweep()
            settings.save(folder, chosen.model_copy(update={"images": link}))
        self.model, self._predictions = ProjectModel(self.history, self.images, start, device), Predictions()
        if imported:
            imported.copy_into(self.history, self.images)

    def __fspath__(self) -> str:
        """So that it can be given to `train`, `predict`, `load` and `export`."""
        return str(self.folder.path)

    @property
    def classes(self) -> tuple[str, ...]:
        return self.folder.settings().class_names

    @property
    def cases(self) -> dict[str, State]:
        """Each case's name, and whether it is untouched, imported, painted or accepted."""
        records = self.history.records()
        return {case: records[case].state if case in records else "untouched" for case in self.images.sources}

    @property
    def notes(self) -> list[str]:
        """How the imported masks were read, and why some labels are not learned from."""
        return [*self.folder.settings().notes, *self.model.problems]

    @property
    def version(self) -> int | None:
        """Changes whenever the predictions do. None without a model."""
        return self.model.version if self.model.has_model else None

    @property
    def shown_model(self) -> str | None:
        """In words."""
        chosen, start = self.folder.settings().chosen_model, self.folder.start()
        if self.model.snapshots.has_shown or (self.model.has_model and not start):
            reason = ", as it was before it fell behind on your masks" * self.model.is_held_back
            return f"the project's model{reason or ', as you chose' * bool(chosen)}"
        reason = ", as you chose" if chosen == "start" else ", until the project's has done better"
        return f"{start.name}, the starting model{reason * self.model.is_held_back}" if start else None

    @property
    def can_go_back(self) -> bool:
        return bool(self.model.start) and self.model.snapshots.has_shown

    @property
    def can_go_forward(self) -> bool:
        return self.model.is_held_back

    def go_back(self) -> None:
        """Show the starting model from now on."""
        if not self.model.start:
            raise InputError(
                self.folder.path, "has no starting model", "Undo the edits that it should forget"
            )
        self.model.choose("start")

    def go_forward(self) -> None:
        """Show the project's newest model, though it may be worse."""
        self.model.choose("learned")

    def add_class(self, name: str) -> int:
        """Returns its number."""
        return len(self._change_classes(lambda old: settings.with_names(old, [*old.class_names, name])))

    def rename_class(self, number: int, name: str) -> None:
        def renamed(old: ProjectSettings) -> ProjectSettings:
            names = list(old.class_names)
            names[settings.checked_number(old, number) - 1] = name
            return settings.with_names(old, names)

        self._change_classes(renamed)

    def recolour_class(self, number: int, colour: Sequence[int]) -> None:
        self._change_classes(partial(settings.recoloured, number=number, colour=colour))

    def remove_class(self, number: int) -> None:
        """With its strokes. Masks get background in its place, and the later classes move up by one."""
        self._change_classes(partial(settings.without_class, number=number))

    def paint(self, case: str, strokes: np.ndarray, box: Box = ()) -> None:
        """Add strokes: 0 is the background, 1… are the classes, and 255 leaves a pixel as it is."""
        strokes = edits.checked_strokes(case, self._on_grid(case, strokes, box), len(self.classes))
        self._edit(case, partial(edits.painted, box=box, strokes=strokes))

    def click(self, case: str, point: Sequence[int], label: int, axis: int | None = None) -> np.ndarray:
        """Say which class lies at an index of the scan's array, and get the mask. SAM finds the outline."""
        return self._answered(case, Prompt(tuple(point), label, axis=axis))

    def box(self, case: str, corner: Sequence[int], opposite: Sequence[int], label: int) -> np.ndarray:
        """Likewise for the object within a box, which includes both corners."""
        return self._answered(case, Prompt(tuple(corner), label, tuple(opposite)))

    def prompt(self, case: str, prompt: Prompt) -> None:
        """A click or a box."""
        scan = self.images.scan(case)
        prompt.check(scan.shape)
        if prompt.label not in range(len(self.classes) + 1):
            remedy = f"Use 0 for the background, and 1 to {len(self.classes)} for the classes"
            raise InputError(case, f"cannot be clicked with {prompt.label!r}", remedy)
        with self.model.urgent:
            shown = self._as_shown(case, (), wait=math.prod(scan.shape) <= QUICK_VOXELS)
            earlier = [each for each in self.clicks(case) if shown.labels[each.point] == each.label]
            answer = self.model.prompter.answer(scan, shown.labels, prompt, earlier, shown.objects)
            self._edit(case, partial(edits.prompted, shown=shown, prompt=prompt, answer=answer))

    def prepare(self, case: str, box: Box = ()) -> None:
        """Get ready for a click on a picture, or on the slice in `box`. Without SAM, this says why not."""
        scan = self.images.scan(case)
        flat = [
            (axis, span.start)
            for axis, span in enumerate(whole(box, scan.shape))
            if span.stop == span.start + 1
        ]
        self.model.prompter.prepare(scan, *(flat[-1] if flat and scan.is_volume else ()))

    def clicks(self, case: str) -> list[Prompt]:
        runs = self.layers(case).layer("clicks")
        return [Prompt(point, label) for point, label in runs.items(without=UNLABELLED)]

    def erase(self, case: str, where: np.ndarray | None = None, box: Box = ()) -> None:
        """Take away all labels where `where` is true, or everywhere. The model decides there again."""
        where = np.ones(self.images.scan(case).shape, bool)[box] if where is None else where
        self._edit(case, partial(edits.erased, box=box, where=self._on_grid(case, where, box).astype(bool)))

    def accept(self, case: str, box: Box = (), *, shown: Segmentation | None = None) -> None:
        """Make the mask a full label: as it stands, or as it was `shown`."""
        mask = self._within(case, shown, box) if shown else self.segmentation(case, box)
        self._edit(case, partial(edits.accepted, box=box, mask=mask))

    def cut(self, case: str, line: np.ndarray, box: Box = (), *, shown: Segmentation | None = None) -> None:
        """Cut the objects that a line crosses. In a volume, each voxel goes to the nearest piece."""
        self._edit(case, partial(edits.cut, touched=self._touched(case, line, box, shown)))

    def join(self, case: str, line: np.ndarray, box: Box = (), *, shown: Segmentation | None = None) -> None:
        """Make one object of those that a line touches."""
        self._edit(case, partial(edits.joined, touched=self._touched(case, line, box, shown)))

    def delete(
        self, case: str, where: np.ndarray, box: Box = (), *, shown: Segmentation | None = None
    ) -> None:
        """Paint the objects that are touched as background."""
        self._edit(case, partial(edits.deleted, touched=self._touched(case, where, box, shown)))

    def undo(self, case: str) -> bool:
        """Take back the case's last edit, and what was learned from it. Returns whether there was one."""
        if has_moved := self.history.move(case, self._fingerprint(case), forwards=False):
            self.model.take_back(case, self.folder.record(case).step)
        return has_moved

    def redo(self, case: str) -> bool:
        return self.history.move(case, self._fingerprint(case), forwards=True)

    def changed_box(self, case: str, forwards: bool = False) -> Box | None:
        """What `undo`, or `redo`, would change."""
        return self.history.changed_box(self.images.source(case).name, forwards)

    def keep_strokes(self, case: str) -> None:
        """Say that the labels still hold, though the image has changed."""
        self.history.adopt(case, self._fingerprint(case))

    def set_aside(self, case: str) -> Path:
        """Begin the case anew. Returns the folder that its labels and their history have been moved to."""
        case = self.images.source(case).name
        return self.history.set_aside(self.folder.labels_file(case), self.folder.edits_folder(case))

    def learn(self, seconds: float = 10, *, steps: float = np.inf) -> None:
        """Go on from what has been learned, for so many seconds or fewer `steps`, and save the model."""
        if not 0 < seconds < np.inf:
            raise InputError(f"seconds={seconds}", "is no length of time", "Give a number above 0")
        self.model.prepare()
        deadline = time.monotonic() + seconds
        self.model.catch_up()
        problems = self.model.problems
        if lacking := self.model.lacks():
            error = InputError(self.folder.path, "has nothing to learn from yet", LACKING[lacking])
            error.problems = problems or error.problems
            raise error
        for problem in problems:
            logger.warning("%s", problem)
        self.model.learn(deadline - time.monotonic(), steps=steps)
        self.model.save()

    def predict(self, case: Source | Scan) -> np.ndarray:
        """Class numbers on the grid of a case or of any image. A case's own labels win over the model."""
        if not isinstance(case, Scan):
            if name := self.images.case_at(case):
                return self.segmentation(name).labels.copy()
            case = self.folder.read_scan(ScanSource(str(case), (Path(case),)))
        if (prediction := self.model.predict(case)[1]) is None:
            raise InputError(self.folder.path, "has learned nothing yet", "Paint, and then call learn()")
        return prediction.segmentation.labels

    def segmentation(self, case: str, box: Box = (), *, wait: bool = True) -> Segmentation:
        """The labels over the prediction. Without `wait`, the last prediction stands in."""
        layers = self.layers(case)
        is_clicked, layers = (
            layers.runs.keys() & {*CORRECTIONS, "accepted"} == {"prompted"},
            layers.within(box),
        )
        if wait and is_clicked:  # what lies around the clicked objects must not change between clicks
            wait = not self.prediction(case, box, wait=False)
        prediction = None if layers.fills() else self.prediction(case, box, wait=wait)
        grid, chosen = cropped(self.images.scan(case), box), self.folder.settings()
        return layers.segmentation(
            grid, chosen, replace(prediction.segmentation, classes=chosen.classes) if prediction else None
        )

    def mask(self, case: str, box: Box = (), *, wait: bool = True) -> Segmentation:
        """Likewise, with a number for each object."""
        return self.segmentation(case, box, wait=wait).numbered()

    def prediction(self, case: str, box: Box = (), *, wait: bool = True) -> Prediction | None:
        """The model's alone."""
        scan = self.images.scan(case)
        box = () if shape_of(box, scan.shape) == scan.shape else box
        if box and self.model.asks_decoder:
            found = self.prediction(case, wait=wait)
            return found and within(found, box, cropped(scan, box))
        key = case, self.images.fingerprint(scan), box, self.folder.settings().removed_ids
        version, prediction = self._predictions.get(key) if self.model.has_model else (None, None)
        if wait and version != self.version:
            version, prediction = self.model.predict(scan, box)
            self._predictions.put(key, version, prediction)
        return prediction

    def layers(self, case: str) -> Layers:
        return self.history.read(case, self._fingerprint(case))[1]

    def strokes(self, case: str, box: Box = ()) -> np.ndarray:
        return self.layers(case).layer("strokes").within(box).array()

    def labelled_slices(self, case: str, axis: int) -> np.ndarray:
        """For each slice across an axis, whether it has a person's labels."""
        runs = self.layers(case).merged((*CORRECTIONS, "accepted"))
        return runs.slices_with(runs.values != UNLABELLED, axis)

    def is_by_frame(self, case: str) -> bool:
        """Whether the scan is a film or the like, in which each object lies in one frame."""
        scan = self.images.scan(case)
        model = self.model.shown() if scan.is_stack else None
        return scan.has_time or (model is not None and is_by_frame(model.predictor, scan))

    def suggest(self) -> str | None:
        """The case that is most worth painting next, or None once all are accepted."""
        place = self.suggest_place()
        return place.case if place else None

    def suggest_place(self, shown: Place | None = None) -> Place | None:
        """The case with its slice, other than the one that is `shown`."""
        return suggest(self.model, shown)

    def _change_classes(self, change: Callable[[ProjectSettings], ProjectSettings]) -> tuple[str, ...]:
        with self.history.locked():
            settings.save(self.folder, changed := change(self.folder.settings()))
        self.model.classes_changed()
        return changed.class_names

    def _answered(self, case: str, prompt: Prompt) -> np.ndarray:
        self.prompt(case, prompt)
        return self.segmentation(case, wait=math.prod(self.images.scan(case).shape) <= QUICK_VOXELS).labels

    def _fingerprint(self, case: str) -> Fingerprint:
        return self.images.fingerprint(self.images.scan(case))

    def _on_grid(self, case: str, array: np.ndarray, box: Box) -> np.ndarray:
        return edits.checked_array(case, array, self.images.scan(case).shape, box)

    def _edit(self, case: str, change: Callable[[Layers], Change]) -> None:
        self.history.edit(case, self._fingerprint(case), change)

    def _touched(self, case: str, gesture: np.ndarray, box: Box, shown: Segmentation | None) -> edits.Touched:
        """An object reaches through a volume's slices, unless they are separate pictures."""
        gesture, scan = self._on_grid(case, gesture, box).astype(bool), self.images.scan(case)
        scope, plane = (box, ()) if not scan.is_volume or self.is_by_frame(case) else ((), box)
        if shown and shown.shape in (scan.shape, shape_of(scope, scan.shape)):
            return edits.Touched.find(case, self._within(case, shown, scope), scope, gesture, plane)
        return edits.Touched.find(case, self._as_shown(case, scope), scope, gesture, plane)

    def _as_shown(self, case: str, box: Box, wait: bool = True) -> Segmentation:
        return self.segmentation(case, box, wait=wait and not self.prediction(case, box, wait=False))

    def _within(self, case: str, mask: Segmentation, box: Box) -> Segmentation:
        """From a mask of the box, or of the whole grid."""
        scan = self.images.scan(case)
        if mask.shape == scan.shape:
            return mask.mapped(lambda array: array[box], cropped(scan, box))
        self._on_grid(case, mask.layers[0], box)
        return mask
