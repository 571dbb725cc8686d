"""Driving a `Trainer` while its cases are painted: no budget and no end, and a model at any moment."""

import copy
import weakref
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np
import torch

from nestseg.errors import InputError
from nestseg.inference.familiarity import learn_familiar
from nestseg.inference.predictor import Predictor
from nestseg.inference.torch_engine import TorchEngine, load_network, untrained_network
from nestseg.labels import UNLABELLED, MaskClass
from nestseg.model.description import Finish, ModelDescription
from nestseg.model.inputs import check_kind
from nestseg.model.run_folder import RunFolder, write_record
from nestseg.networks.device import Device
from nestseg.networks.encoders import BACKBONES, DEFAULT_BACKBONE
from nestseg.painting.hints import Hinter, doubted
from nestseg.painting.planning import Grounds, PaintedCase, PaintedData, suits, with_classes, with_grid
from nestseg.planning.plan import Plan
from nestseg.planning.pretrained import find_weights
from nestseg.scans import Scan
from nestseg.store import FIRST_SEGMENT_BYTES, ArrayStore
from nestseg.training.cases import CaseStore, spread
from nestseg.training.checkpoint import Weights, write_weights
from nestseg.training.starting_weights import carry_over, starting_network
from nestseg.training.trainer import Trainer

AVERAGED_STEPS, LONGEST_AVERAGE = 4, 60
"""The model is a moving average of the weights: short after a change, so that it shows, and then longer."""
FOCUSED_STEPS = 30
SETTLING_STEPS = 600
CATCHING_UP_STEPS = 150
"""A network that learns from a starting model's masks is not shown before this."""
UNPAINTED_PICTURES = 32
MIXED_GROUNDS = {"invert_share": 0.3, "colour": 0.3, "probe": None}
"""The probe sees no inverted sample, so it would overrule the network on the unpainted kind."""
HINTING_SHARE = 0.2
FIRST_HINT_STEP, REHINT_STEPS = 120, 200
"""The model learns from its own masks too, once they are worth it, and draws them anew this often."""
NEVER = -1e4


class Learning:
    """For one thread at a time. It goes on from the model in `folder`, or else from `start`."""

    def __init__(
        self,
        folder: Path,
        classes: Sequence[str],
        unpainted: Sequence[Callable[[], Scan]],
        *,
        start: Predictor | None = None,
        device: Device | None = None,
    ) -> None:
        self._run, self._start, self._device = RunFolder(folder), start, device or Device.select()
        self._arrays, self._cases = ArrayStore(folder, FIRST_SEGMENT_BYTES), dict[str, PaintedCase]()
        self._given: dict[str, weakref.ref[Scan]] = {}
        sample = unpainted[:: len(unpainted) // UNPAINTED_PICTURES + 1]
        self._grounds = Grounds(sample)
        self._hinter, self._rehint_at = Hinter(sample), FIRST_HINT_STEP + CATCHING_UP_STEPS
        self._follows_start = bool(start) and not self._run.description.exists()
        self._trainer: Trainer | None = None
        self._stage: object = None
        self._description: ModelDescription | None = None
        self._weights: Weights = {}
        """Of `_description`'s network, averaged over the last steps."""
        self._steps = self._changed_at = self._shown_from = 0
        if self._run.description.exists():
            network, self._description = load_network(self._run)
            self._weights = network.state_dict()
        elif start and _can_be_tuned(start) and isinstance(start.engine, TorchEngine):
            self._description, self._weights = start.model, start.engine.network.state_dict()
        elif start:
            self._shown_from = CATCHING_UP_STEPS
        self.set_classes(classes)
        # This takes seconds the first time, and now the user is still looking.
        is_online = find_weights(BACKBONES[DEFAULT_BACKBONE].weights)
        self._chosen: dict[str, Any] = {} if is_online else {"pretrained": None, "probe": None}

    @property
    def is_settled(self) -> bool:
        """Whether there is nothing new to learn."""
        return not self._cases or self._steps - self._changed_at >= SETTLING_STEPS

    def set_classes(self, names: Sequence[str]) -> None:
        named = (MaskClass(value=value, name=name) for value, name in enumerate(names, 1))
        self._classes = MaskClass(value=0), *named

    def set_case(self, name: str, scan: Scan, labels: np.ndarray, objects: np.ndarray | None = None) -> None:
        """`labels` are class indices or `UNLABELLED`, on the scan's grid. `objects` is 0 where unknown."""
        self._check_fits(scan)
        earlier = self._cases.get(name)
        is_same = earlier and (self._given[name]() is scan or _are_equal(earlier.scan, scan))
        kept = earlier.scan if earlier and is_same else replace(scan, array=self._arrays.put(scan.array))
        known = labels.ravel("K")[labels.ravel("K") != UNLABELLED]
        case = PaintedCase(
            kept,
            self._arrays.put(labels),
            None if objects is None else self._arrays.put(objects),
            tuple(int(np.count_nonzero(known == index)) for index in range(len(self._classes))),
            labels.size - known.size,
        )
        if self._trainer:
            self._prepare(self._trainer, name, case, bool(is_same))
            if self._hinter.guide and not self._follows_start:  # its masks are now out of date
                self._rehint_at = min(self._rehint_at, self._steps + FOCUSED_STEPS)
        self._cases[name], self._given[name], self._changed_at = case, weakref.ref(scan), self._steps

    def remove_case(self, name: str) -> None:
        self._cases.pop(name, None)
        self._changed_at = self._steps
        if self._trainer:
            self._trainer.cases.remove(name)
            self._trainer.sampler.focus = None

    def learn(self, seconds: float) -> None:
        began, hinting, hinter = monotonic(), 0.0, self._hinter
        if not (trainer := self._planned()):
            return
        while True:
            if self._steps >= self._rehint_at and not hinter.waiting and (own := self.model()):
                self._follows_start, self._rehint_at = False, self._steps + REHINT_STEPS
                hinter.begin(own, list(self._cases))
            while hinter.waiting and hinting <= HINTING_SHARE * (monotonic() - began):
                before = monotonic()
                hinter.hint_next(trainer.cases, {name: case.scan for name, case in self._cases.items()})
                hinting += monotonic() - before
            trainer.step()
            self._steps += 1
            since = self._steps - self._changed_at
            averaged = min(max(since / 3, AVERAGED_STEPS), LONGEST_AVERAGE, trainer.steps)
            trainer.blend_into(self._weights, 1 / averaged)
            if since >= FOCUSED_STEPS:
                trainer.sampler.focus = None
            if monotonic() - began >= seconds:
                return

    def model(self) -> Predictor | None:
        """A copy, which any thread may use. There is none while `start` is the better model."""
        if not self._trainer or self._steps < self._shown_from:
            return None
        network = self._trainer.network
        # The copy is given the averaged tensors in place of the network's own.
        memo = {
            id(own): _copied(kept, like=own)
            for name, own in network.state_dict(keep_vars=True).items()
            for kept in [self._weights[name]]
        }
        return Predictor(self._named(), TorchEngine(copy.deepcopy(network, memo).eval(), self._device))

    def save(self) -> None:
        if self._trainer and self._steps >= self._shown_from:
            description, prepared = self._named(), self._trainer.cases.by_name
            seen = [(case.scan, prepared[name].image) for name, case in self._cases.items()]
            familiar = learn_familiar(seen, description.preprocessing) if seen else None
            write_weights(self._run.weights, self._weights)
            write_record(self._run.description, description.model_copy(update={"familiar": familiar}))

    def _named(self) -> ModelDescription:
        """With the classes' present names. One that nothing has shown yet is never predicted."""
        assert self._description
        classes = self._classes[: len(self._description.classes)]
        shown = {
            index for case in self._cases.values() for index in np.flatnonzero(case.class_counts).tolist()
        }
        shown.update(range(len(self._start.model.classes) if self._start else 1))
        finish = Finish(offsets=tuple(0.0 if index in shown else NEVER for index in range(len(classes))))
        return self._description.model_copy(update={"classes": classes, "finish": finish})

    def _check_fits(self, scan: Scan) -> None:
        if description := self._description or (self._start and self._start.model):
            check_kind(scan, description.preprocessing)
        elif other := next((case.scan for case in self._cases.values()), None):
            is_grey_or_colour = not scan.is_volume and {scan.channels, other.channels} <= {1, 3}
            if scan.is_volume != other.is_volume or not (
                scan.channels == other.channels or is_grey_or_colour
            ):
                cause = "differs in its axes or channels from the images that are painted already"
                raise InputError(scan.source or "The image", cause, "Keep each kind in a project of its own")

    def _planned(self) -> Trainer | None:
        data = PaintedData(list(self._cases.values()), self._classes)
        like = self._start.model if self._start else None
        if not data.cases or not (like or any(any(case.class_counts[1:]) for case in data.cases)):
            return None
        if self._stage != (stage := data.stage):
            if not data.is_volume and self._grounds.are_mixed(case.scan for case in data.cases):
                self._chosen |= MIXED_GROUNDS
            self._begin(*data.plan(self._device, like, **self._chosen), data.cases[-1].scan)
            self._stage = stage
        return self._trainer

    def _begin(self, plan: Plan, wanted: ModelDescription, typical: Scan) -> None:
        """Go on under a new plan, with as much as can be kept of the network and the prepared cases."""
        earlier, start = self._description, self._start and self._start.model
        if earlier and (start or suits(earlier, wanted, typical)):
            network = untrained_network(description := with_classes(earlier, wanted))
        else:
            network = starting_network(plan, description := with_grid(wanted, start) if start else wanted)
        carry_over(network, self._weights)
        store = CaseStore(description, self._arrays)
        if self._trainer and earlier and earlier.preprocessing == description.preprocessing:
            images = self._trainer.cases.by_name
            store.by_name = {
                name: images[name]._replace(hints=None) for name in self._cases if name in images
            }
        self._trainer = trainer = Trainer(network, plan, store, self._device)
        self._description, self._weights, self._changed_at = description, trainer.snapshot(), self._steps
        for name, case in self._cases.items():
            if name not in store.by_name or (earlier and earlier.target != description.target):
                self._prepare(trainer, name, case, is_same_scan=name in store.by_name)
        self._hinter.waiting = []
        if self._start and self._follows_start:
            self._hinter.begin(self._start, list(self._cases))
        else:  # on a large object, a probe is right from the first step
            self._rehint_at = self._steps + (
                1 if description.settings.get("probe") and plan.size else FIRST_HINT_STEP
            )

    def _prepare(self, trainer: Trainer, name: str, case: PaintedCase, is_same_scan: bool) -> None:
        store = trainer.cases
        before = store.by_name.get(name) if is_same_scan else None
        (store.relabel if before else store.put)(name, case.scan, case.labels, case.objects)
        if self._follows_start and before and before.hints is not None:
            store.hint(name, doubted(before.hints, store.by_name[name].labels))
        elif self._follows_start and self._hinter.guide:
            self._hinter.waiting.append(name)
        after = store.by_name[name]
        changed = spread(np.flatnonzero(after.labels != (before.labels if before else UNLABELLED)))
        trainer.sampler.focus = (after, changed) if len(changed) else None


def _can_be_tuned(start: Predictor) -> bool:
    return start.model.members == 1 and not start.model.level and not start.model.preprocessing.object_size


def _copied(tensor: torch.Tensor, like: torch.Tensor) -> torch.Tensor:
    if isinstance(like, torch.nn.Parameter):
        return torch.nn.Parameter(tensor.clone())
    return tensor if tensor.dtype == torch.bfloat16 else tensor.clone()  # frozen, and large


def _are_equal(one: Scan, other: Scan) -> bool:
    return one.spacing == other.spacing and np.array_equal(one.array, other.array)
