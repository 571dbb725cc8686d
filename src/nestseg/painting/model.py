"""Which model a project shows, and keeping its network up to date with the labels.

The starting model is shown until the network has beaten it. Only the model that is shown gives pseudo-labels.
"""

import math
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Literal

import numpy as np

from nestseg.inference.prediction import Prediction
from nestseg.inference.predictor import Predictor
from nestseg.labels import Segmentation
from nestseg.painting import settings as project_settings
from nestseg.painting.cases import PaintedCase, PaintedCases
from nestseg.painting.click_teaching import ClickTeacher
from nestseg.painting.history import EditHistory
from nestseg.painting.images import Images
from nestseg.painting.judging import Judge
from nestseg.painting.predictions import QUICK_VOXELS, Snapshot
from nestseg.painting.prompts import Prompter
from nestseg.painting.pseudo_labels import Guide
from nestseg.painting.snapshots import Snapshots
from nestseg.project_folder import Box
from nestseg.scans import Scan

if TYPE_CHECKING:
    from nestseg.painting.online_training import OnlineTrainer

SHORTEST_ROUND = 0.2
UNPAINTED_PICTURES = 32
WARMING_STEPS = 120
"""Before a network is shown that does not fit its labels, or has begun anew, as after the first cut."""
JUDGING_SHARE, CLICKS_SHARE = 0.2, 0.8


def new_trainer(owner: "ProjectModel", unpainted: Mapping[str, Callable[[], Scan]]) -> "OnlineTrainer":
    """torch loads only when it is needed, so that the page opens at once."""
    from nestseg.painting.online_training import OnlineTrainer

    start = owner.start.predictor.model if owner.start else None
    return OnlineTrainer(unpainted, owner.cases.arrays, owner.device, start)


def _goes_on_from(network: Snapshot, other: Snapshot) -> bool:
    """Whether it has the other's layers and working grid, and the same meaning for each of its outputs."""
    new, old = (
        (each.settings, each.preprocessing, type(each.target))
        for each in (network.predictor.model, other.predictor.model)
    )
    return new == old and network.class_ids[: len(other.class_ids)] == other.class_ids


class ProjectModel:
    def __init__(
        self, history: EditHistory, images: Images, start: Predictor | None, device: str | None
    ) -> None:
        self.history, self.images, self.folder, self.device = history, images, history.folder, device
        self.start = Snapshot(start, tuple(range(len(start.model.classes)))) if start else None
        self.cases, self._teacher = PaintedCases(history, images), ClickTeacher(device)
        self.version = 0
        """Counts the changes of what it predicts."""
        self.urgent = threading.Lock()
        """Learning makes way while this is held."""
        self.snapshots = Snapshots(history, device)
        self._trainer: OnlineTrainer | None = None
        self._removed_ids, self._steps = self.folder.settings().removed_ids, dict[str, int]()
        self._judging_due = 0.0
        self._preparing, self._queue, self._turn = threading.RLock(), threading.Lock(), threading.Lock()

    @contextmanager
    def turn(self) -> Iterator[None]:
        """One user of the CPU at a time. Whoever waits is next, however soon the last asks again."""
        with self._queue:
            self._turn.acquire()
        try:
            yield
        finally:
            self._turn.release()

    @property
    def prompter(self) -> Prompter:
        return self._teacher.prompter

    @property
    def problems(self) -> list[str]:
        """Why some cases are not learned from."""
        return [
            *self.history.damage,
            *list(self.cases.refusals.values()),
            *filter(None, [self._teacher.problem]),
        ]

    @property
    def has_model(self) -> bool:
        return bool(self.start) or self.snapshots.has_shown or self.prompter.has_learned

    @property
    def is_held_back(self) -> bool:
        """Whether the newest network has had its chance, and is not shown."""
        is_done = not self.snapshots.has_shown or not self._trainer or self._trainer.is_settled
        return self.snapshots.has_newer and is_done

    @property
    def is_settled(self) -> bool:
        return bool(self.lacks()) or (self.prepare().is_settled and self.prompter.is_settled)

    def shown(self) -> Snapshot | None:
        self.snapshots.load()
        return self.snapshots.shown or self.start

    @property
    def asks_decoder(self) -> bool:
        """Whether SAM's learned decoder may give the first mask: of a whole scan, in plain classes."""
        if not self.prompter.has_learned or not (model := self.shown()):
            return self.prompter.has_learned
        target = model.predictor.model.target
        return model is not self.start and not target.finds_objects and not target.overlapping

    def predict(self, scan: Scan, box: Box = ()) -> tuple[int, Prediction | None]:
        """With the `version` that made it."""
        settings, version = self.folder.settings(), self.version
        asks_decoder = self.asks_decoder and not box
        is_slow = math.prod(scan.shape) > QUICK_VOXELS
        prediction = None if asks_decoder and is_slow else self._by_network(scan, box)
        if (
            asks_decoder
            and (labels := self.prompter.predict(scan, prediction.labels if prediction else None)) is not None
        ):
            mask = Segmentation(scan, settings.classes, (labels,))
            return version, replace(prediction, segmentation=mask) if prediction else Prediction(mask)
        return version, prediction or self._by_network(scan, box)

    def choose(self, chosen: Literal["start", "learned"]) -> None:
        """Whichever is better."""
        self.snapshots.load()
        with self.turn(), self.history.locked():
            update = {"chosen_model": chosen if self.start else None}
            project_settings.save(self.folder, self.folder.settings().model_copy(update=update))
            self._show(self.snapshots.newest if chosen == "learned" else None)
            if self._trainer:
                self._judge.reset()
        self.save()

    def prepare(self) -> "OnlineTrainer":
        """Takes a few seconds the first time."""
        with self._preparing:
            if self._trainer is None:
                self.snapshots.load()
                painted = {case for case, each in self.history.records().items() if each.has_labels}
                cases = [case for case in self.images.sources if case not in painted]
                cases = cases[:: len(cases) // UNPAINTED_PICTURES + 1]
                unpainted = {case: partial(self.images.scan, case, keep=False) for case in cases}
                trainer, self._judge = new_trainer(self, unpainted), Judge(self.start, unpainted)
                trainer.go_on_from(self._tunable())
                self._trainer, self._steps = trainer, self._learned_steps()
            return self._trainer

    def lacks(self) -> str | None:
        """What must be painted before there is anything to learn: "strokes", "background" or "class"."""
        held = {index for case in self.cases.parts.values() for index in np.flatnonzero(case.class_counts)}
        if not held:
            return "strokes"
        if len(held) > 1 or self.start:
            return None
        return "class" if 0 in held else "background"

    def catch_up(self, seconds: float = math.inf) -> bool:
        """Hand over the cases that have changed. Returns whether that was all of them."""
        self.prepare()
        with self.turn():
            self._notice_removals()
            return self._refresh(seconds)

    def learn(self, seconds: float, *, steps: float = math.inf, is_last: bool = True) -> None:
        """The click tools go first. Unless it `is_last`, the network is judged only now and then."""
        trainer, deadline = self.prepare(), time.monotonic() + seconds
        if not self.prompter.is_settled:
            self._teacher.learn(CLICKS_SHARE * seconds)
            self.version += 1
        with self.urgent:
            deadline, last = max(deadline, time.monotonic() + SHORTEST_ROUND), trainer.steps + steps
        with self.turn():
            while True:
                if trainer.wants_guide:
                    self._publish(trainer)
                    trainer.follow(self._guide())
                is_planned = trainer.step()
                is_over = time.monotonic() >= deadline or trainer.steps >= last
                if not is_planned or is_over or (self.urgent.locked() and not is_last):
                    break
            self._publish(trainer, is_due=is_last or trainer.is_settled)

    def take_back(self, case: str, step: int) -> None:
        """Return to the models from before a case's later edits, which have been undone."""
        self.snapshots.load()
        with self.urgent, self.turn():
            newest = self.snapshots.newest
            if (loaded := self.cases.loaded.get(case)) and loaded.record.step > step:
                self.cases.forget(case)
                self._tell_prompter()
            self._forget_after(case, step)
            if self.snapshots.newest is not newest:
                self.snapshots.save(self._with_familiar)

    def save(self) -> None:
        """The models, if they have changed."""
        with self.turn():
            self.snapshots.save(self._with_familiar)

    def classes_changed(self) -> None:
        self.snapshots.files[0].rename_classes()
        with self.turn():
            self._notice_removals()

    def _by_network(self, scan: Scan, box: Box) -> Prediction | None:
        with self.turn():
            return model.predict(scan, self.folder.settings(), box) if (model := self.shown()) else None

    def _learned_steps(self) -> dict[str, int]:
        return dict(self.snapshots.newest.steps) if self.snapshots.newest else {}

    def _tunable(self) -> Predictor | None:
        return model.predictor if (model := self.snapshots.newest or self.start) else None

    def _notice_removals(self) -> None:
        if self._removed_ids != (removed := self.folder.settings().removed_ids):
            self._removed_ids = removed
            self._teacher.forget()
            self.version += 1
            if self._trainer:
                self._trainer.go_on_from(self._tunable())
                self._refresh(math.inf)

    def _refresh(self, seconds: float) -> bool:
        model = self._tunable()
        is_complete = self.cases.refresh(model.model if model else None, seconds)
        self._hand_over()
        self._tell_prompter()
        return is_complete

    def _hand_over(self) -> None:
        """While the start is shown, the case that was begun last is kept from the network, to judge it on."""
        trainer, settings, loaded = self.prepare(), self.folder.settings(), self.cases.loaded
        records = self.history.records()
        for case, step in self._steps.items():  # another process may have undone some
            if case in records and records[case].step < step:
                self._forget_after(case, records[case].step)
        is_free = self.start and settings.chosen_model is None
        if is_free and self.snapshots.newest and not any(each.has_labels for each in records.values()):
            self._restore(None, None)
        is_on_trial = is_free and not self.snapshots.shown and len(loaded) > 1
        unseen = [case for case in loaded if case not in self._steps]
        held_out = unseen[-1:] if is_on_trial else []
        taught = {case: each for case, each in loaded.items() if case not in held_out}
        parts = {name: part for each in taught.values() for name, part in each.parts.items()}
        if parts != trainer.cases:
            self.snapshots.remember()
        known = {0, *(settings.indices(self.start.class_ids) if self.start else ())}
        learned = settings.indices(self.snapshots.newest.class_ids) if self.snapshots.newest else ()
        painted = [index for part in parts.values() for index in np.flatnonzero(part.class_counts).tolist()]
        count = 1 + max(1, *known, *learned, *painted)  # a class that nobody has painted changes nothing
        trainer.leave_out(held_out)
        trainer.set_cases(parts, settings.classes[:count], known)
        self._class_ids = settings.class_ids[:count]
        self._steps = {case: each.record.step for case, each in taught.items()}
        if self.start and not self.snapshots.shown:
            trainer.follow(self._guide())

    def _tell_prompter(self) -> None:
        def by_network(name: str, case: PaintedCase) -> np.ndarray | None:
            shown = self.snapshots.shown
            if not shown or name in shown.steps or case.mask.labels.size > QUICK_VOXELS:
                return None
            return shown.predict(case.scan, self.folder.settings()).segmentation.labels

        self.version += self._teacher.hand_over(self.cases, by_network)

    def _guide(self) -> Guide | None:
        if self.snapshots.shown:
            return Guide(self.snapshots.shown, self.folder.settings())
        adds = any(case.adds_foreground for case in self.cases.parts.values())
        return (
            Guide(self.start, self.folder.settings(), is_start=True, may_be_lost=adds) if self.start else None
        )

    def _publish(self, trainer: "OnlineTrainer", is_due: bool = False) -> None:
        if (predictor := trainer.model()) is None:
            return
        self.snapshots.newest = network = Snapshot(predictor, self._class_ids, self._steps)
        settings, began, parts = self.folder.settings(), time.monotonic(), self.cases.parts
        if settings.chosen_model == "start" or not (is_due or began >= self._judging_due):
            return
        if (
            self.snapshots.shown
            and not _goes_on_from(network, self.snapshots.shown)
            and trainer.planned_steps < WARMING_STEPS
        ):
            return
        held_out = [name for name in parts if name not in trainer.cases]
        if self.snapshots.shown:
            has_passed = self._judge.keeps_up(network, self.snapshots.shown, parts, settings)
        elif self.start and not settings.chosen_model:
            has_passed = self._judge.beats_start(network, parts, held_out, settings)
        else:
            has_passed = (
                is_due
                or trainer.planned_steps >= WARMING_STEPS
                or self._judge.is_sound(network, parts, settings)
            )
        self._judging_due = began + (time.monotonic() - began) / JUDGING_SHARE
        if has_passed and held_out:  # it owes its place to that case's edits too, should they be undone
            steps = {case: each.record.step for case, each in self.cases.loaded.items()}
            self.snapshots.newest = replace(network, steps=steps)
            self._show(self.snapshots.newest)
            self._hand_over()
        elif has_passed:
            self._show(network)

    def _show(self, model: Snapshot | None) -> None:
        self.version += model is not self.snapshots.shown
        self.snapshots.shown = model

    def _forget_after(self, case: str, step: int) -> None:
        """Where no such models are left, the start's work begins again. Without one, the network goes on."""
        network, shown = self.snapshots.before(case, step)
        has_labels = any(each.layers for each in self.history.records().values())
        if (network, shown) != (self.snapshots.newest, self.snapshots.shown) and (
            network or self.start or not has_labels
        ):
            self._restore(network, shown)
        if self._steps.get(case, 0) > step:
            self._steps = self._steps | {case: step}

    def _restore(self, network: Snapshot | None, shown: Snapshot | None) -> None:
        self.snapshots.newest = network
        self._steps, chosen = self._learned_steps(), self.folder.settings().chosen_model
        self._show(None if chosen == "start" else network if chosen else shown)
        if self._trainer:
            self._trainer.go_on_from(self._tunable())

    def _with_familiar(self, model: Snapshot) -> Snapshot:
        description = model.predictor.model
        if not (familiar := self._trainer and self._trainer.familiar(description.preprocessing)):
            return model
        description = description.model_copy(update={"familiar": familiar})
        return replace(model, predictor=replace(model.predictor, model=description))
