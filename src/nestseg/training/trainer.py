"""Training, and nothing else: no folder, no clock and no other process."""

import numpy as np
import torch
from torch import Tensor

from nestseg.networks.base import SegmentationNetwork
from nestseg.networks.device import Device
from nestseg.networks.probe import LinearProbe
from nestseg.planning.plan import Plan
from nestseg.training.augmentation import augment
from nestseg.training.cases import CaseStore
from nestseg.training.checkpoint import Weights
from nestseg.training.learner import Learner
from nestseg.training.losses import Loss
from nestseg.training.optimisers import learning_rate
from nestseg.training.partial_labels import UNDRAWN, partial_loss, with_affinities
from nestseg.training.probing import ProbeFitter
from nestseg.training.sampling import Place, Sampler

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
        if plan.partial_labels:
            loss = partial_loss(plan, loss)
        self.learner, self.sampler = Learner(network, plan, device, loss), Sampler(cases, plan)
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
        loss = self.learner.step(*self._batch(self._places(random, done), random), rate)
        self.steps += 1
        return loss

    def _places(self, random: np.random.Generator, done: float) -> list[Place]:
        batch = self.plan.batch
        if not self._late_sampler or done < LATE_FROM:
            return self.sampler.places(batch, random)
        # The late cases have much to catch up on.
        count = len(self._late_sampler.store.by_name)
        share = min(LATE_EMPHASIS * count / (count + len(self.cases.by_name)), MOST_LATE_SHARE)
        late = random.binomial(batch, share)
        return self.sampler.places(batch - late, random) + self._late_sampler.places(late, random)

    def _batch(self, places: list[Place], random: np.random.Generator) -> tuple[Tensor, Tensor]:
        windows, upload = self.sampler.cut(places), self.device.upload
        outputs = self.cases.description.outputs
        hints = None if windows.hints is None else upload(windows.hints)
        images, target = augment(
            upload(windows.images), upload(windows.labels), self.plan, outputs, random, hints
        )
        if hints is not None:
            target = with_affinities(target, outputs)
        for shares, undrawn in zip(target, windows.undrawn, strict=True):
            if undrawn:
                shares[list(undrawn)] = UNDRAWN
        return images, target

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
