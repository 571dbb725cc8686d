"""One step of training: the network, its loss, its optimisers and their schedule."""

import math

import torch
from torch import Tensor
from torch.optim import Optimizer

from nestseg.networks.base import SegmentationNetwork
from nestseg.networks.device import Device
from nestseg.planning.plan import Plan
from nestseg.training.losses import supervised_loss
from nestseg.training.muon import Muon

MUON_FILTERS = range(8, 129)
"""On wider layers, making the update orthogonal costs more than it gains."""
STEADY_SHARE = 0.3
"""The linear schedule holds its rate for this share of the run."""


class Learner:
    def __init__(self, network: SegmentationNetwork, plan: Plan, device: Device) -> None:
        self.network, self.plan, self.device = device.place(network), plan, device
        self.optimisers = _optimisers(network, plan, device)
        self.scaler = torch.amp.GradScaler(device.where.type, enabled=device.precision == torch.float16)

    def step(self, images: Tensor, target: Tensor, rate: float) -> Tensor:
        """Learn from one batch, and return its loss without waiting for the device."""
        with self.device.autocast():
            outputs = self.network(self.device.place_batch(images))
        loss = supervised_loss(self.plan.loss, self.network, outputs, target)
        self.scaler.scale(loss).backward()
        for optimiser in self.optimisers:
            optimiser.param_groups[0]["lr"] = rate
            self.scaler.step(optimiser)
            optimiser.zero_grad()
        self.scaler.update()
        return loss.detach()

    def state(self) -> dict[str, Tensor]:
        """The optimisers' tensors, by flat names."""
        return {
            f"{number}.{parameter}.{name}": tensor
            for number, optimiser in enumerate(self.optimisers)
            for parameter, tensors in optimiser.state_dict()["state"].items()
            for name, tensor in tensors.items()
        }

    def restore(self, tensors: dict[str, Tensor]) -> None:
        states = [optimiser.state_dict() for optimiser in self.optimisers]
        for key, tensor in tensors.items():
            number, parameter, name = key.split(".")
            # Fused optimisers read raw memory, so their state must be laid out as the weights are.
            laid_out = self.device.place_batch(tensor.clone())
            states[int(number)]["state"].setdefault(int(parameter), {})[name] = laid_out
        for optimiser, state in zip(self.optimisers, states, strict=True):
            optimiser.load_state_dict(state)


def learning_rate(plan: Plan, step: int, done: float) -> float:
    """The rate for a step, when the share `done` of the budget is spent."""
    periods = done / plan.period
    factor = {
        "linear": min((1 - done) / (1 - STEADY_SHARE), 1),
        "cosine": (1 + math.cos(math.pi * periods)) / 2,  # SEU²-Net, Eq. 8: it rises again after a period
        "constant": 1,
        "exponential": 0.1**periods,
        "step": 0.1 ** math.floor(periods),
    }[plan.schedule]
    return plan.learning_rate * factor * min((step + 1) / max(plan.warmup, 1), 1)


def _optimisers(network: SegmentationNetwork, plan: Plan, device: Device) -> list[Optimizer]:
    parameters, decay = list(network.parameters()), plan.weight_decay
    if plan.optimiser == "sgd":
        return [torch.optim.SGD(parameters, momentum=0.9, nesterov=True, weight_decay=decay, fused=True)]
    if plan.optimiser == "adam":
        return [torch.optim.Adam(parameters, weight_decay=decay, fused=True)]
    kernels = [p for p in parameters if p.ndim > 2 and len(p) in MUON_FILTERS and p.shape[1] >= 8]
    if plan.optimiser == "adamw" or not kernels:
        return [torch.optim.AdamW(parameters, weight_decay=decay, fused=True)]
    taken = set(kernels)
    others = [p for p in parameters if p not in taken]
    return [torch.optim.AdamW(others, weight_decay=decay, fused=True), Muon(kernels, decay, device.precision)]
