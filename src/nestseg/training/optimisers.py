"""The optimisers of a plan, and the schedule of their rate."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from nestseg.networks.base import SegmentationNetwork
from nestseg.networks.device import Device
from nestseg.networks.encoders import Encoder
from nestseg.planning.plan import Plan
from nestseg.training.eager import eager
from nestseg.training.muon import Muon

MUON_FILTERS = range(8, 129)
"""On wider layers, making the update orthogonal costs more than it gains."""
STEADY_SHARE = 0.3
"""The linear schedule holds its rate for this share of the run."""


class InMemoryOrder:
    """Shows fused Adam channels-last tensors as contiguous views. On a processor it would copy them."""

    def _init_group(self, group: dict[str, Any], *lists: list[Tensor]) -> Any:
        result = super()._init_group(group, *lists)  # type: ignore[misc]
        for tensors in lists:
            tensors[:] = [t if t.is_contiguous() or not t.is_cpu else t.movedim(1, -1) for t in tensors]
        return result


@eager
class Adam(InMemoryOrder, torch.optim.Adam):
    pass


@eager
class AdamW(InMemoryOrder, torch.optim.AdamW):
    pass


@eager
class LBFGS(torch.optim.LBFGS):
    pass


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


def build_optimisers(network: SegmentationNetwork, plan: Plan, device: Device) -> list[Optimizer]:
    """A group of parameters may have a "share" of the learning rate. What the plan freezes is in none."""
    encoders = [m for m in network.modules() if isinstance(m, Encoder) and (plan.pretrained or plan.init)]
    for encoder in encoders:
        encoder.freeze(plan.frozen_stages)
    parameters, decay = [p for p in network.parameters() if p.requires_grad], plan.weight_decay
    learned = {p for encoder in encoders for p in encoder.pretrained_parameters()}
    slow = {p for p in learned if p.ndim > 1 and plan.encoder_rate != 1}

    def groups(chosen: list[nn.Parameter]) -> list[dict[str, Any]]:
        usual, slower = ([p for p in chosen if (p in slow) == is_slow] for is_slow in (False, True))
        return [{"params": usual}, *[{"params": slower, "share": plan.encoder_rate}] * bool(slower)]

    if plan.optimiser == "sgd":
        sgd = torch.optim.SGD(groups(parameters), momentum=0.9, nesterov=True, weight_decay=decay, fused=True)
        # SGD's own buffers hold garbage if a loss scaler has it skip the first step.
        sgd.state.update({p: {"momentum_buffer": torch.zeros_like(p)} for p in parameters})
        return [sgd]
    if plan.optimiser == "adam":
        return [Adam(groups(parameters), weight_decay=decay, fused=True)]
    # Pretrained kernels need small changes only, which Adam makes as well in far less time.
    kernels = [
        p
        for p in parameters
        if p.ndim > 2 and len(p) in MUON_FILTERS and p.shape[1] >= 8 and p not in learned
    ]
    if plan.optimiser == "adamw" or len(kernels) in (0, len(parameters)):
        return [AdamW(groups(parameters), weight_decay=decay, fused=True)]
    taken = set(kernels)
    others = [p for p in parameters if p not in taken]
    return [AdamW(groups(others), weight_decay=decay, fused=True), Muon(kernels, decay, device.precision)]
