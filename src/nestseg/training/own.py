"""The user's own network and loss, and the checks that find their mistakes before training starts."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from nestseg.errors import InputError
from nestseg.inference.torch_engine import untrained_network
from nestseg.model.description import OWN, ModelDescription
from nestseg.networks.base import SegmentationNetwork
from nestseg.networks.device import Device
from nestseg.planning.plan import Plan
from nestseg.training.losses import Loss

MakeModule = Callable[[int, int], nn.Module]
"""From the numbers of input channels and of classes, with the background."""


class OwnNetwork(SegmentationNetwork):
    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, images: Tensor) -> Tensor | list[Tensor]:
        logits = self.module(images)
        # Networks with deep supervision give the prediction first.
        return self._outputs(logits[0] if isinstance(logits, list | tuple) else logits)


@dataclass(frozen=True)
class OwnParts:
    network: MakeModule | nn.Module | None = None
    loss: Loss | None = None

    @property
    def fields(self) -> dict[str, Any]:
        """What these settle of the plan."""
        fields: dict[str, Any] = {"loss": OWN} if self.loss else {}
        return fields if self.network is None else fields | {"network": OWN}

    def fitted(self, request: Plan, channels: int, classes: int) -> Plan:
        """The request with what the module itself shows: its dimensions, and a ready one's channels."""
        for name, part in (("network", self.network), ("loss", self.loss)):
            if getattr(request, name) == OWN and part is None:
                raise InputError(f"The {name}", "is your own", f"Pass it to nestseg.train as {name}=")
        if self.network is None or request.tile:
            return request
        if settings := request.network_settings.keys() - {"dims"}:
            raise InputError(min(settings), "is no setting of your own network", "Leave it out")
        is_3d = any(isinstance(layer, nn.Conv3d) for layer in self._module(channels, classes).modules())
        shown = {"dims": 3 if is_3d else 2} | (
            {"neighbours": 0} if isinstance(self.network, nn.Module) else {}
        )
        shown = {name: value for name, value in shown.items() if name not in request.reasons}
        reasons = request.reasons | dict.fromkeys(shown, "as your network has")
        return request.model_copy(update=shown | {"reasons": reasons})

    def build(self, description: ModelDescription) -> SegmentationNetwork:
        """With fresh weights, or a copy of those that a ready module has."""
        if description.network != OWN:
            return untrained_network(description.model_copy(update={"members": 1}))
        return OwnNetwork(self._module(description.preprocessing.network_channels, description.outputs))

    def checked(self, plan: Plan, description: ModelDescription, device: Device) -> Device:
        """Try one batch. Returns the device, in the plain memory layout if the user's code needs that."""
        if not self.fields:
            return device
        try:
            self._try_batch(plan, description, device)
        except InputError:
            self._try_batch(plan, description, device := replace(device, channels_last=False))
        return device

    def _module(self, channels: int, classes: int) -> nn.Module:
        if isinstance(self.network, nn.Module):
            return copy.deepcopy(self.network)
        remedy = "Give a function of (channels, classes) that returns an nn.Module"
        try:
            module = self.network(channels, classes)  # type: ignore[misc]
        except TypeError as error:
            raise InputError("network", f"cannot be called with two numbers ({error})", remedy) from error
        if not isinstance(module, nn.Module):
            raise InputError("network", f"returned {_described(module)}", remedy)
        if not any(parameter.requires_grad for parameter in module.parameters()):
            raise InputError("network", "has no weights to train", remedy)
        return module

    def _try_batch(self, plan: Plan, description: ModelDescription, device: Device) -> None:
        images = torch.randn(plan.batch, description.preprocessing.network_channels, *plan.patch)
        wanted = (plan.batch, description.outputs, *plan.patch)
        network = device.place(self.build(description))
        remedy = f"It must return logits of shape {wanted}: a channel for each class, and for the background"
        try:
            with device.autocast():
                logits = network(device.place_batch(images))[0]
        except Exception as error:
            cause = f"fails on images of shape {tuple(images.shape)} ({error})"
            raise InputError("network", cause, "Mend it, or choose another size with patch=") from error
        if not isinstance(logits, Tensor) or logits.shape != wanted:
            raise InputError("network", f"returned {_described(logits)}", remedy)
        if not self.loss:
            return
        logits = logits[:, : len(description.target.softmaxes[0])].float().contiguous()
        shape = tuple(logits.shape)
        remedy = f"It must take logits and a target, both of shape {shape}, and return a scalar tensor"
        try:
            value = self.loss(logits, torch.zeros_like(logits).scatter(1, logits.argmin(1, True), 1.0))
        except Exception as error:
            raise InputError("loss", f"fails ({error})", remedy) from error
        if not isinstance(value, Tensor) or value.numel() != 1:
            raise InputError("loss", f"returned {_described(value)}", remedy)
        if not value.requires_grad:
            raise InputError(
                "loss", "has no gradient", "Compute it from the logits, without detach or argmax"
            )


def _described(value: object) -> str:
    return f"shape {tuple(value.shape)}" if isinstance(value, Tensor) else f"a {type(value).__name__}"
