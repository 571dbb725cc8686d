"""Which model a project shows, and keeping its network up to date with the labels.

The starting model is shown until the network has beaten it. Only the model that is shown gives pseudo-labels.
"""

import math
import threading
import time
from collections import deque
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
from nestseg.painting.history import EditHistory
from nestseg.painting.images import Images
from nestseg.painting.judging import Judge
from nestseg.painting.predictions import Snapshot
from nestseg.painting.prompts import Prompter
from nestseg.painting.pseudo_labels import Guide
from nestseg.painting.saved_model import SavedModel
from nestseg.project_folder import Box
from nestseg.scans import Scan

if TYPE_CHECKING:
    from nestseg.painting.online_training import OnlineTrainer

SHORTEST_ROUND = 0.2
UNPAINTED_PICTURES = 32
KEPT_FOR_UNDO = 8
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
        self.cases, self.prompter = PaintedCases(history, images), Prompter(device)
        self.version = 0
        """Counts the changes of what it predicts."""
        self.clicking = threading.Lock()
        """Learning makes way while this is held."""
        self._files = (
            SavedModel(history, self.folder.path),
            SavedModel(history, self.folder.path / "candidate"),
        )
        self._is_loaded = False
        self._trainer: OnlineTrainer | None = None
        self._network: Snapshot | None = None
        self._shown: Snapshot | None = None
        """The last `_network` that has passed."""
        self._saved: tuple[Snapshot | None, Snapshot | None] = None, None
        self._earlier = deque[tuple[Snapshot | None, Snapshot | None]](maxlen=KEPT_FOR_UNDO)
        self._removed_ids, self._steps = self.folder.settings().removed_ids, dict[str, int]()
        self._held_out: str | None = None
        self._prompter_cases: dict[str, PaintedCase] = {}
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
    def problems(self) -> list[str]:
        """Why some cases are not learned from."""
        return [*self.history.damage, *list(self.cases.refusals.values())]

    @property
    def shows_network(self) -> bool:
        return bool(self._shown) if self._is_loaded else self._files[0].exists()

    @property
    def has_network(self) -> bool:
        return bool(self._network) if self._is_loaded else any(each.exists() for each in self._files)

    @property
    def has_model(self) -> bool:
        return bool(self.start) or self.shows_network

    @property
    def is_behind(self) -> bool:
        """Whether there is a newer network than the model that is shown."""
        return self._network is not self._shown if self._is_loaded else self._files[1].exists()

    @property
    def is_settled(self) -> bool:
        return bool(self.lacks()) or (self.prepare().is_settled and self.prompter.is_settled)

    @property
    def identity(self) -> str | None:
        """Of the network that is shown. It outlasts a restart."""
        if not self._is_loaded and self._files[0].exists():
            return self._files[0].learned().identity
        return self._shown.identity if self._shown else None

    def shown(self) -> Snapshot | None:
        self._load()
        return self._shown or self.start

    def predict(self, scan: Scan, box: Box = ()) -> tuple[int, Prediction | None]:
        """With the `version` that made it."""
        with self.turn():
            model, settings, version = self.shown(), self.folder.settings(), self.version
            prediction = model.predict(scan, settings, box) if model else None
        mask = prediction.segmentation if prediction else None
        is_plain = not mask or (mask.shape == scan.shape and not mask.has_objects and len(mask.layers) == 1)
        asks_prompter = is_plain and self.prompter.has_learned and model is not self.start
        if (
            prediction
            and asks_prompter
            and (labels := self.prompter.predict(scan, prediction.segmentation.labels)) is not None
        ):
            prediction = replace(prediction, segmentation=Segmentation(scan, settings.classes, (labels,)))
        return version, prediction

    def choose(self, chosen: Literal["start", "learned"]) -> None:
        """Whichever is better."""
        self._load()
        with self.turn(), self.history.locked():
            update = {"chosen_model": chosen if self.start else None}
            project_settings.save(self.folder, self.folder.settings().model_copy(update=update))
            self._show(self._network if chosen == "learned" else None)
        self.save()

    def prepare(self) -> "OnlineTrainer":
        """Takes a few seconds the first time."""
        with self._preparing:
            if self._trainer is None:
                self._load()
                painted = {case for case, each in self.history.records().items() if each.has_labels}
                cases = [case for case in self.images.sources if case not in painted]
                cases = cases[:: len(cases) // UNPAINTED_PICTURES + 1]
                unpainted = {case: partial(self.images.scan, case, keep=False) for case in cases}
                trainer, self._judge = new_trainer(self, unpainted), Judge(self.start, unpainted)
                trainer.go_on_from(self._tunable())
                self._trainer = trainer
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
            self.prompter.learn(CLICKS_SHARE * seconds)
            self.version += 1
        with self.clicking:
            deadline, last = max(deadline, time.monotonic() + SHORTEST_ROUND), trainer.steps + steps
        with self.turn():
            while True:
                if trainer.wants_guide:
                    self._publish(trainer)
                    trainer.follow(self._guide())
                is_planned = trainer.step()
                is_over = time.monotonic() >= deadline or trainer.steps >= last
                if not is_planned or is_over or (self.clicking.locked() and not is_last):
                    break
            self._publish(trainer, is_due=is_last or trainer.is_settled)

    def take_back(self, case: str, step: int) -> None:
        """Return to the models from before a case's later edits, which have been undone."""
        if not self._is_loaded and not self.has_network:
            return
        self._load()
        with self.turn():
            if (loaded := self.cases.loaded.get(case)) and loaded.record.step > step:
                self.cases.forget(case)
                self._tell_prompter()
            self._forget_after(case, step)
        self.save()

    def save(self) -> None:
        """The models, if they have changed."""
        with self.turn():
            wanted = self._shown, None if self._network is self._shown else self._network
            for files, model, saved in reversed(list(zip(self._files, wanted, self._saved, strict=True))):
                if model is not saved:
                    files.write(self._with_familiar(model))
            self._saved = wanted

    def classes_changed(self) -> None:
        self._files[0].rename_classes()
        with self.turn():
            self._notice_removals()

    def _load(self) -> None:
        if self._is_loaded:
            return
        with self._preparing:
            if not self._is_loaded:
                self._saved = self._shown, candidate = (
                    self._files[0].load(self.device),
                    self._files[1].load(self.device),
                )
                self._network, self._is_loaded = candidate or self._shown, True
                self._steps = dict(self._network.steps) if self._network else {}

    def _tunable(self) -> Predictor | None:
        return model.predictor if (model := self._network or self.start) else None

    def _notice_removals(self) -> None:
        if self._removed_ids != (removed := self.folder.settings().removed_ids):
            self._removed_ids, self.prompter, self._prompter_cases = removed, Prompter(self.device), {}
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
        if (
            self.start
            and self._network
            and not any(each.has_labels for each in records.values())
            and settings.chosen_model is None
        ):
            self._restore(None, None)
        is_on_trial = self.start and not self._shown and settings.chosen_model is None and len(loaded) > 1
        unseen = [case for case in loaded if case not in self._steps]
        self._held_out = unseen[-1] if is_on_trial and unseen else None
        taught = {case: each for case, each in loaded.items() if case != self._held_out}
        parts = {name: part for each in taught.values() for name, part in each.parts.items()}
        if parts != trainer.cases and (not self._earlier or self._earlier[-1][0] is not self._network):
            self._earlier.append((self._network, self._shown))
        known = {0, *(settings.indices(self.start.class_ids) if self.start else ())}
        learned = settings.indices(self._network.class_ids) if self._network else ()
        painted = [index for part in parts.values() for index in np.flatnonzero(part.class_counts).tolist()]
        count = 1 + max(1, *known, *learned, *painted)  # a class that nobody has painted changes nothing
        trainer.leave_out([self._held_out] if self._held_out else [])
        trainer.set_cases(parts, settings.classes[:count], known)
        self._class_ids = settings.class_ids[:count]
        self._steps = {case: each.record.step for case, each in taught.items()}
        if self.start and not self._shown:
            trainer.follow(self._guide())

    def _tell_prompter(self) -> None:
        """Only a project that has clicks or boxes loads SAM."""
        loaded = self.cases.loaded.values()
        has_clicks = self._prompter_cases or any("prompted" in each.record.layers for each in loaded)
        accepted = {
            name: part
            for each in loaded
            for name, part in each.parts.items()
            if has_clicks and {"accepted", "imported"} & {*each.record.layers}
        }
        for name in self._prompter_cases.keys() - accepted.keys():
            self.prompter.remove_case(name)
            self.version += 1
        for name, part in accepted.items():
            if self._prompter_cases.get(name) is not part:
                network = None
                if self._shown and name not in self._shown.steps and part.mask.labels.size <= 2**23:
                    network = self._shown.predict(part.scan, self.folder.settings()).segmentation.labels
                self.prompter.set_case(name, part.scan, part.mask.partial_labels(), network)
        self._prompter_cases = accepted

    def _guide(self) -> Guide | None:
        if self._shown:
            return Guide(self._shown, self.folder.settings())
        adds = any(case.adds_foreground for case in self.cases.parts.values())
        return Guide(self.start, self.folder.settings(), may_be_lost=adds) if self.start else None

    def _publish(self, trainer: "OnlineTrainer", is_due: bool = False) -> None:
        if (predictor := trainer.model()) is None:
            return
        self._network = network = Snapshot(predictor, self._class_ids, self._steps)
        settings, began, parts = self.folder.settings(), time.monotonic(), self.cases.parts
        if settings.chosen_model == "start" or not (is_due or began >= self._judging_due):
            return
        if self._shown and not _goes_on_from(network, self._shown) and trainer.planned_steps < WARMING_STEPS:
            return
        if self._shown:
            has_passed = self._judge.keeps_up(network, self._shown, parts, settings)
        elif self.start and not settings.chosen_model:
            held_out = [name for name in parts if name not in trainer.cases]
            has_passed = self._judge.beats_start(network, parts, held_out, settings)
        else:
            has_passed = (
                is_due
                or trainer.planned_steps >= WARMING_STEPS
                or self._judge.is_sound(network, parts, settings)
            )
        self._judging_due = began + (time.monotonic() - began) / JUDGING_SHARE
        if has_passed:
            self._show(network)
            if self._held_out:
                self._hand_over()

    def _show(self, model: Snapshot | None) -> None:
        self.version += model is not self._shown
        self._shown = model

    def _forget_after(self, case: str, step: int) -> None:
        """Where no such models are left, the start's work begins again. Without one, the network goes on."""

        def is_before(*models: Snapshot | None) -> bool:
            return all(model is None or model.steps.get(case, 0) <= step for model in models)

        while self._earlier and not is_before(*self._earlier[-1]):
            self._earlier.pop()
        if not is_before(self._network, self._shown):
            network, shown = self._earlier[-1] if self._earlier else (None, None)
            has_labels = any(each.layers for each in self.history.records().values())
            if network or self.start or not has_labels:
                self._restore(network, shown)
        if self._steps.get(case, 0) > step:
            self._steps = self._steps | {case: step}

    def _restore(self, network: Snapshot | None, shown: Snapshot | None) -> None:
        self._network, self._steps = network, dict(network.steps) if network else {}
        chosen = self.folder.settings().chosen_model
        self._show(None if chosen == "start" else network if chosen else shown)
        if self._trainer:
            self._trainer.go_on_from(self._tunable())

    def _with_familiar(self, model: Snapshot | None) -> Snapshot | None:
        if not model or not self._trainer or not self._network:
            return model
        description = model.predictor.model
        if description.preprocessing == self._network.predictor.model.preprocessing:
            description = description.model_copy(
                update={"familiar": self._trainer.familiar() or description.familiar}
            )
        return replace(model, predictor=replace(model.predictor, model=description))
