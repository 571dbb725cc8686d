"""Training, and nothing else: no folder, no clock and no other process."""

import numpy as np
import torch
from torch import Tensor

from nestseg.labels import UNLABELLED
from nestseg.networks.base import SegmentationNetwork
from nestseg.networks.device import Device
from nestseg.networks.probe import LinearProbe
from nestseg.planning.plan import Plan
from nestseg.training.batches import make_batch
from nestseg.training.cases import CaseStore, PreparedCase, spread
from nestseg.training.checkpoint import Weights
from nestseg.training.learner import Learner
from nestseg.training.losses import Loss
from nestseg.training.optimisers import learning_rate
from nestseg.training.probing import ProbeFitter
from nestseg.training.sampling import Sample, Sampler

LATE_FROM = 0.8
"""The share of the schedule after which the late cases are learned from too."""
LATE_EMPHASIS, MOST_LATE_SHARE = 2.5, 0.4


class Trainer:
    """Each step draws from the cases that the store holds at that moment."""

    stream = 0
    """Trainers that share their gradients draw their samples from different streams."""
    batches_per_step = 1

    def __init__(
        self,
        network: SegmentationNetwork,
        plan: Plan,
        cases: CaseStore,
        device: Device,
        loss: Loss | None = None,
        late: CaseStore | None = None,
    ) -> None:
        self.network, self.plan, self.cases, self.device, self.late = network, plan, cases, device, late
        self._late_sampler = late and Sampler(late, plan)
        self.learner = Learner(network, cases.description.target, plan, device, loss)
        self.sampler = Sampler(cases, plan)
        probes = [module for module in network.modules() if isinstance(module, LinearProbe)]
        self._fitters = [ProbeFitter(probe, device, plan.flips) for probe in probes]
        self.steps = 0
        """Each step seeds its own random numbers, so this is the random state too."""

    def step(self, done: float = 0.0) -> Tensor:
        """Learn from one batch, with the share `done` of the schedule behind. Returns its loss."""
        for fitter in self._fitters:
            fitter.fit(self.cases)
        random = np.random.default_rng([self.plan.seed, self.steps, self.stream])
        self.device.seed(int(random.integers(2**63)))
        if not self.network.training:
            self.network.train()
        rate = learning_rate(self.plan, self.steps, done)
        windows, target = self.sampler.cut(self._places(random, done)), self.cases.description.target
        loss = self.learner.step(make_batch(windows, target, self.plan, self.device, random), rate)
        self.steps += 1
        return loss

    def _places(self, random: np.random.Generator, done: float) -> list[Sample]:
        batch = self.plan.batch
        if not self._late_sampler or done < LATE_FROM:
            return self.sampler.places(batch, random)
        # The late cases have much to catch up on.
        count = len(self._late_sampler.store.by_name)
        share = min(LATE_EMPHASIS * count / (count + len(self.cases.by_name)), MOST_LATE_SHARE)
        late = random.binomial(batch, share)
        return self.sampler.places(batch - late, random) + self._late_sampler.places(late, random)

    def focus_on(self, name: str, before: PreparedCase | None) -> None:
        """Draw many of the next samples from where a case differs from what it was `before`."""
        case = self.cases.by_name[name]
        is_comparable = before is not None and before.encoded.shape == case.encoded.shape
        changed = (case.encoded != (before.encoded if before and is_comparable else UNLABELLED)).any(0)
        self.sampler.focus = (case, spread(np.flatnonzero(changed))) if changed.any() else None

    def snapshot(self) -> Weights:
        """A copy of the weights, which further steps leave alone."""
        return {name: tensor.clone() for name, tensor in self.network.state_dict().items()}

    def blend_into(self, average: Weights, share: float) -> None:
        """Move a snapshot by this share of the way to the present weights."""
        weights = {name: t for name, t in self.network.state_dict().items() if t.dtype == torch.float32}
        torch._foreach_lerp_([average[name] for name in weights], list(weights.values()), share)

    def state(self) -> dict[str, Weights]:
        """With `steps`, all that `restore` needs to go on exactly."""
        return self.learner.state()

    def restore(self, state: dict[str, Weights], steps: int) -> None:
        """Takes its own parts out of `state`."""
        self.learner.restore(state)
        self.steps = steps
