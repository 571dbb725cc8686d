"""`nestseg.Project`: paint a few strokes, learn from them, correct, and accept."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from nestseg.datasets import DataOptions
from nestseg.errors import InputError
from nestseg.files import refusing_unwritable
from nestseg.formats import ScanSource
from nestseg.inference.predictor import Prediction
from nestseg.painting import edits, settings
from nestseg.painting.guesses import guess, is_by_frame
from nestseg.painting.history import EditHistory, Fingerprint
from nestseg.painting.images import Images
from nestseg.painting.importing import ImportedMasks
from nestseg.painting.masks import Guesses, Mask
from nestseg.painting.run_lengths import Box, within
from nestseg.painting.suggesting import Place, suggest
from nestseg.painting.teacher import Teacher, select_device
from nestseg.project_folder import Layers, Link, ProjectFolder, ProjectSettings, State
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
            select_device(device)
        given = Path(images) if images else None
        sources = settings.find_cases(folder, given)
        link = Link.to(given or folder.settings().images.follow(folder.path), folder.path)
        names = settings.checked_names(classes or ())
        if folder.exists():
            chosen = settings.reopened(folder, names, channels=channels, pixel_size=pixel_size)
        else:
            chosen = ProjectSettings(images=link, class_names=names, channels=channels, pixel_size=pixel_size)
        chosen, start = settings.with_start(folder, chosen, Path(model) if model else None, device)
        if model or channels or pixel_size:
            settings.check_scans(sources.values(), chosen, start)
        options = DataOptions(**mask_options or {}, channels=chosen.channels, pixel_size=chosen.pixel_size)
        imported = ImportedMasks.open(Path(masks), Path(link.absolute), chosen, options) if masks else None
        names = (imported.names if imported else chosen.class_names) or (FIRST_CLASS,)

        with refusing_unwritable(folder.path):
            folder.path.mkdir(parents=True, exist_ok=True)
        self.history, self.images = EditHistory(folder), Images(folder, sources)
        with self.history.locked():
            self.history.sweep()
            settings.save(folder, settings.with_classes(chosen, names).model_copy(update={"images": link}))
        self.teacher, self._guesses = Teacher(self.history, self.images, start, device), Guesses()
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

    def add_class(self, name: str) -> int:
        """Returns its number."""
        with self.history.locked():
            settings.save(self.folder, settings.with_classes(self.folder.settings(), [*self.classes, name]))
            return len(self.classes)

    def rename_class(self, number: int, name: str) -> None:
        with self.history.locked():
            names = list(self.classes)
            if not 1 <= number <= len(names):
                raise InputError(f"Class {number}", "does not exist", f"Give a number from 1 to {len(names)}")
            names[number - 1] = name
            settings.save(self.folder, settings.with_classes(self.folder.settings(), names))
            self.teacher.rename_saved()

    def paint(self, case: str, strokes: np.ndarray, box: Box = ()) -> None:
        """Add strokes: 0 is the background, 1… are the classes, and 255 leaves a pixel as it is."""
        strokes = edits.checked_strokes(case, self._on_grid(case, strokes, box), len(self.classes))
        self._edit(case, partial(edits.painted, box=box, strokes=strokes))

    def erase(self, case: str, where: np.ndarray | None = None, box: Box = ()) -> None:
        """Take away all labels where `where` is true, or everywhere. The model decides there again."""
        where = np.ones(self.images.scan(case).shape, bool)[box] if where is None else where
        self._edit(case, partial(edits.erased, box=box, where=self._on_grid(case, where, box).astype(bool)))

    def accept(self, case: str, box: Box = (), *, as_shown: bool = False) -> None:
        """Make the mask a full label. With `as_shown`, it is the mask that was last asked for."""
        mask = self._shown(case, box) if as_shown else self.mask(case, box)
        self._edit(case, partial(edits.accepted, box=box, mask=mask))

    def cut(self, case: str, line: np.ndarray, box: Box = ()) -> None:
        """Cut the objects that a line crosses. In a volume, each voxel goes to the nearest piece."""
        self._edit(case, partial(edits.cut, touched=self._touched(case, line, box)))

    def join(self, case: str, line: np.ndarray, box: Box = ()) -> None:
        """Make one object of those that a line touches."""
        self._edit(case, partial(edits.joined, touched=self._touched(case, line, box)))

    def delete(self, case: str, where: np.ndarray, box: Box = ()) -> None:
        """Paint the objects that are touched as background."""
        self._edit(case, partial(edits.deleted, touched=self._touched(case, where, box)))

    def undo(self, case: str) -> bool:
        """Take back the case's last edit. Returns whether there was one."""
        return self.history.move(case, self._fingerprint(case), forwards=False)

    def redo(self, case: str) -> bool:
        return self.history.move(case, self._fingerprint(case), forwards=True)

    def keep_strokes(self, case: str) -> None:
        """Say that the labels still hold, though the image has changed."""
        self.history.adopt(case, self._fingerprint(case))

    def set_aside(self, case: str) -> Path:
        """Begin the case anew. Returns the folder that its labels and their history have been moved to."""
        case = self.images.source(case).name
        return self.history.set_aside(self.folder.labels_file(case), self.folder.edits_folder(case))

    def learn(self, seconds: float = 10) -> None:
        """Go on from what has been learned, and save the model."""
        if not 0 < seconds < np.inf:
            raise InputError(f"seconds={seconds}", "is no length of time", "Give a number above 0")
        self.teacher.prepare()
        deadline = time.monotonic() + seconds
        self.teacher.catch_up()
        problems = self.teacher.problems
        if lacking := self.teacher.lacks():
            error = InputError(self.folder.path, "has nothing to learn from yet", LACKING[lacking])
            error.problems = problems or error.problems
            raise error
        for problem in problems:
            logger.warning("%s", problem)
        self.teacher.learn(deadline - time.monotonic())
        self.teacher.save()

    def predict(self, case: Source | Scan) -> np.ndarray:
        """Class numbers on the grid of a case or of any image. A case's own labels win over the model."""
        if isinstance(case, Scan):
            return self._guess(case).labels
        if name := self.images.case_at(case):
            return self.mask(name).labels
        return self._guess(self.folder.read_scan(ScanSource(str(case), (Path(case),)))).labels

    def mask(self, case: str, box: Box = (), *, wait: bool = True) -> Mask:
        """Labels and objects. Without `wait`, the network does not run, and its last guess stands in."""
        scan = self.images.scan(case)
        layers, key = self.layers(case), (case, self.images.fingerprint(scan), box)
        if layers.is_full or not self.teacher.has_model:
            return Mask(within(layers, box), None)
        version, guessed = self._guesses.get(*key)
        if wait and version != self.teacher.version:
            guessed = self._guess(scan, box, key)
        return Mask(within(layers, box), guessed)

    def layers(self, case: str) -> Layers:
        return self.history.read(case, self._fingerprint(case))[1]

    def suggest(self) -> str | None:
        """The case that is most worth painting next, or None once all are accepted."""
        place = self.suggest_place()
        return place.case if place else None

    def suggest_place(self, shown: Place | None = None) -> Place | None:
        """The case with its slice, other than the one that is `shown`."""
        return suggest(self.teacher, shown)

    def _guess(self, scan: Scan, box: Box = (), key: tuple[object, ...] = ()) -> Prediction:
        with self.teacher.turn():
            if (model := self.teacher.model()) is None:
                raise InputError(self.folder.path, "has learned nothing yet", "Paint, and then call learn()")
            guessed = guess(model, scan, box)
            if key:
                self._guesses.put(self.teacher.version, guessed, *key)
        return guessed

    def _fingerprint(self, case: str) -> Fingerprint:
        return self.images.fingerprint(self.images.scan(case))

    def _on_grid(self, case: str, array: np.ndarray, box: Box) -> np.ndarray:
        return edits.checked_array(case, array, self.images.scan(case).shape, box)

    def _edit(self, case: str, change: Callable[[Layers], edits.Change]) -> None:
        self.history.edit(case, self._fingerprint(case), change)

    def _touched(self, case: str, gesture: np.ndarray, box: Box) -> edits.Touched:
        """An object reaches through a volume's slices, unless the model takes them as separate pictures."""
        gesture, model = self._on_grid(case, gesture, box).astype(bool), self.teacher.model()
        scan = self.images.scan(case)
        is_flat = not scan.is_volume or (model is not None and is_by_frame(model, scan))
        scope, plane = (box, ()) if is_flat else ((), box)
        mask = self._shown(case, scope) if is_flat else self.mask(case)
        return edits.Touched.find(case, mask, scope, gesture, plane)

    def _shown(self, case: str, box: Box) -> Mask:
        mask = self.mask(case, box, wait=False)
        return mask if mask.guess else self.mask(case, box)
