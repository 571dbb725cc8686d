"""Driving a `Trainer` while its cases are painted: no budget and no end, and a model at any moment."""

import copy
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from time import monotonic
from typing import Any

import numpy as np
import torch

from nestseg.inference.out_of_distribution import learn_distribution
from nestseg.inference.predictor import Predictor
from nestseg.inference.torch_engine import TorchEngine, untrained_network
from nestseg.labels import UNLABELLED, MaskClass, Segmentation
from nestseg.model.description import Familiar, ModelDescription, Preprocessing
from nestseg.networks.device import Device
from nestseg.networks.encoders import BACKBONES, DEFAULT_BACKBONE, TRANSFORMER
from nestseg.painting.cases import PaintedCase
from nestseg.painting.planning import Grounds, PaintedData, suits, with_grid, with_target
from nestseg.painting.pseudo_labels import Guide, PseudoLabels
from nestseg.planning.plan import Plan
from nestseg.planning.pretrained import find_weights
from nestseg.scans import Scan
from nestseg.store import ArrayStore
from nestseg.training.cases import CaseStore
from nestseg.training.checkpoint import Weights
from nestseg.training.starting_weights import carry_over, starting_network
from nestseg.training.trainer import Trainer

AVERAGED_STEPS, LONGEST_AVERAGE = 4, 60
"""The model is a moving average of the weights: short after a change, so that it shows, and then longer."""
FOCUSED_STEPS = 30
SETTLING_STEPS = 600
MIXED_GROUNDS = {"invert_share": 0.3, "colour": 0.3, "probe": None}
"""The probe sees no inverted sample, so it would overrule the network on the unpainted kind."""
PSEUDO_LABELLING_SHARE = 0.2
FIRST_GUIDED_STEP, GUIDED_STEPS = 120, 200
"""The network learns from its own masks too, once they are worth it, and they are drawn anew this often."""
NEVER = -1e4


class OnlineTrainer:
    """For one thread at a time."""

    def __init__(
        self,
        unpainted: Mapping[str, Callable[[], Scan]],
        arrays: ArrayStore,
        device: str | None = None,
        start: ModelDescription | None = None,
    ) -> None:
        self._arrays, self._device, self._start = arrays, Device.select(device), start
        self._grounds, self._pseudo_labels = Grounds(unpainted.values()), PseudoLabels(unpainted)
        self.cases: dict[str, PaintedCase] = {}
        self.steps = self._changed_at = self._guided_at = 0
        self._classes: tuple[MaskClass, ...] = ()
        self._known: set[int] = set()
        self._owed_seconds = 0.0
        self.go_on_from(None)
        # This takes seconds the first time, and now the user is still looking.
        is_online = find_weights(BACKBONES[DEFAULT_BACKBONE].weights)
        self._chosen: dict[str, Any] = {} if is_online else {"pretrained": None, "probe": None}

    @property
    def is_settled(self) -> bool:
        """Whether there is nothing new to learn."""
        return not self.cases or self.steps - self._changed_at >= SETTLING_STEPS

    @property
    def wants_guide(self) -> bool:
        """Whether its own pseudo-labels are due."""
        return bool(self._stage) and self.steps >= self._guided_at and not self._pseudo_labels.waiting

    @property
    def planned_steps(self) -> int:
        """Those taken under the present plan."""
        return self._trainer.steps if self._trainer else 0

    def go_on_from(self, model: Predictor | None) -> None:
        """Forget all else that has been learned. A network that cannot be tuned leaves nothing."""
        self._trainer: Trainer | None = None
        self._stage: object = None
        self._description: ModelDescription | None = None
        self._weights: Weights = {}
        """Of `_description`'s network, averaged over the last steps."""
        if model and _can_be_tuned(model.model) and isinstance(model.engine, TorchEngine):
            self._description, self._weights = model.model, model.engine.network.state_dict()
        self._pseudo_labels.guide, self._pseudo_labels.waiting, self._changed_at = None, [], self.steps

    def set_cases(
        self, cases: Mapping[str, PaintedCase], classes: tuple[MaskClass, ...], known: set[int]
    ) -> None:
        """A class that is neither `known` to the start nor painted is never predicted."""
        before, self.cases, self._classes, self._known = self.cases, dict(cases), classes, known
        changed = [name for name in before | self.cases if before.get(name) is not cases.get(name)]
        if changed:
            self._changed_at = self.steps
        if not (trainer := self._trainer):
            return
        if len(classes) != len(trainer.cases.description.classes):
            self._stage = None
        for name in changed:
            is_same_scan = name in before and name in cases and before[name].scan is cases[name].scan
            if name in cases and self._stage:
                self._prepare(trainer, name, is_same_scan)
            else:
                trainer.cases.remove(name)
                trainer.sampler.focus = None
            if guide := self._pseudo_labels.guide:  # its masks are now out of date
                self._guided_at = min(self._guided_at, self.steps + FOCUSED_STEPS)
                self._pseudo_labels.waiting += [name] if guide.is_start else []

    def leave_out(self, names: Iterable[str]) -> None:
        """Cases that it is to be judged on get no pseudo-labels either."""
        for name in names:
            if self._pseudo_labels.unpainted.pop(name, None) and self._trainer:
                self._trainer.cases.remove(name)

    def follow(self, guide: Guide | None) -> None:
        self._guided_at = self.steps + GUIDED_STEPS
        if guide and self._trainer and guide != self._pseudo_labels.guide:
            self._pseudo_labels.begin(guide, list(self.cases))

    def step(self) -> bool:
        """Returns whether there was anything to learn from."""
        if not (trainer := self._planned()):
            self._changed_at = -SETTLING_STEPS
            return False
        began = monotonic()
        while self._pseudo_labels.waiting and self._owed_seconds >= 0:
            if made := self._pseudo_labels.next(self.cases):
                self._put_pseudo_labels(trainer.cases, *made)
            now = monotonic()
            self._owed_seconds, began = self._owed_seconds - (now - began), now
        trainer.step()
        share = PSEUDO_LABELLING_SHARE / (1 - PSEUDO_LABELLING_SHARE)
        self._owed_seconds = min(self._owed_seconds + share * (monotonic() - began), 0)
        self.steps += 1
        since = self.steps - self._changed_at
        averaged = min(max(since / 3, AVERAGED_STEPS), LONGEST_AVERAGE, trainer.steps)
        trainer.blend_into(self._weights, 1 / averaged)
        if since >= FOCUSED_STEPS:
            trainer.sampler.focus = None
        return True

    def model(self) -> Predictor | None:
        """A copy, which any thread may use."""
        if not self._trainer or not self._description or not self._stage:
            return None
        network = self._trainer.network
        # The copy is given the averaged tensors in place of the network's own.
        memo = {
            id(own): _copied(self._weights[name], like=own)
            for name, own in network.state_dict(keep_vars=True).items()
        }
        seen = self._known.union(
            *(np.flatnonzero(case.class_counts).tolist() for case in self.cases.values())
        )
        offsets = tuple(0.0 if index in seen else NEVER for index in range(len(self._description.classes)))
        finish = self._description.finish.model_copy(update={"offsets": offsets})
        description = self._description.model_copy(update={"finish": finish})
        return Predictor(description, TorchEngine(copy.deepcopy(network, memo).eval(), self._device))

    def familiar(self, recipe: Preprocessing) -> Familiar | None:
        """What the labelled cases are like, if they have been prepared in this way."""
        if not self._trainer or self._trainer.cases.description.preprocessing != recipe:
            return None
        prepared = self._trainer.cases.by_name
        seen = [(case.scan, prepared[name].image) for name, case in self.cases.items() if name in prepared]
        return learn_distribution(seen, recipe) if seen else None

    def _planned(self) -> Trainer | None:
        data = PaintedData([case.with_classes(self._classes) for case in self.cases.values()], self._classes)
        if not data.cases or not (self._start or any(any(case.class_counts[1:]) for case in data.cases)):
            return None
        if self._stage != (stage := data.stage):
            if not data.is_volume and self._grounds.are_mixed(case.scan for case in data.cases):
                self._chosen |= MIXED_GROUNDS
            self._begin(*data.plan(self._device, self._start, **self._chosen), data.cases[-1].scan)
            self._stage = stage
        return self._trainer

    def _begin(self, plan: Plan, wanted: ModelDescription, typical: Scan) -> None:
        """Go on under a new plan, with as much as can be kept of the network and the prepared cases."""
        earlier, start = self._description, self._start
        if earlier and (start or suits(earlier, wanted, typical)):
            network = untrained_network(description := with_target(earlier, wanted, earlier))
            carry_over(network, self._weights, (earlier.target, description.target))
        else:
            network = starting_network(plan, description := with_grid(wanted, start) if start else wanted)
            carry_over(network, self._weights)
        store = CaseStore(description, self._arrays)
        if self._trainer and earlier and earlier.preprocessing == description.preprocessing:
            images = self._trainer.cases.by_name
            store.by_name = {
                name: images[name]._replace(pseudo_labels=None) for name in self.cases if name in images
            }
        self._trainer = trainer = Trainer(network, plan, store, self._device)
        self._description, self._weights, self._changed_at = description, trainer.snapshot(), self.steps
        for name in self.cases:
            if name not in store.by_name or (earlier and earlier.target != description.target):
                self._prepare(trainer, name, is_same_scan=name in store.by_name)
        self._pseudo_labels.guide, self._pseudo_labels.waiting = None, []
        # The model that is shown is right at once if it is another, or has a probe on a large object.
        gains_objects = earlier and earlier.target.finds_objects != description.target.finds_objects
        is_right_at_once = start or gains_objects or (description.settings.get("probe") and plan.size)
        self._guided_at = self.steps + (1 if is_right_at_once else FIRST_GUIDED_STEP)

    def _prepare(self, trainer: Trainer, name: str, is_same_scan: bool) -> None:
        store, case = trainer.cases, self.cases[name].with_classes(self._classes)
        before = store.by_name.get(name) if is_same_scan else None
        outlined = case.outlined() if store.description.target.finds_objects else None
        (store.relabel if before else store.put)(name, case.scan, case.mask, outlined)
        trainer.focus_on(name, before)

    def _put_pseudo_labels(self, store: CaseStore, name: str, scan: Scan, mask: Segmentation) -> None:
        if name not in self.cases and np.all(mask.unlabelled):
            store.remove(name)
            return
        if name not in store.by_name:
            nothing = np.full(scan.shape, UNLABELLED, np.uint8)
            store.put(name, scan, Segmentation.from_labels(scan, self._classes, nothing))
        store.put_pseudo_labels(name, replace(mask, classes=self._classes))


def _can_be_tuned(model: ModelDescription) -> bool:
    is_quick = model.members == 1 and model.settings.get("encoder") != TRANSFORMER
    return is_quick and not model.level and not model.preprocessing.object_size


def _copied(tensor: torch.Tensor, like: torch.Tensor) -> torch.Tensor:
    if isinstance(like, torch.nn.Parameter):
        return torch.nn.Parameter(tensor.clone())
    return tensor if tensor.dtype == torch.bfloat16 else tensor.clone()  # frozen, and large
