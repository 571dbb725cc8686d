"""One step of training: the network, its loss and its optimisers."""

import torch
from torch import Tensor

from nestseg.networks.base import SegmentationNetwork
from nestseg.networks.device import Device
from nestseg.planning.plan import Plan
from nestseg.training.losses import supervised_loss
from nestseg.training.optimisers import build_optimisers


class Learner:
    def __init__(self, network: SegmentationNetwork, plan: Plan, device: Device) -> None:
        self.network, self.plan, self.device = device.place(network), plan, device
        self.optimisers = build_optimisers(network, plan, device)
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
