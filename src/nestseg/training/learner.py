"""One step of training: the network, its loss and its optimisers."""

import logging
from collections import deque
from collections.abc import Callable
from contextlib import nullcontext

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim import Optimizer

from nestseg.errors import InputError
from nestseg.networks.base import SegmentationNetwork
from nestseg.networks.device import Device
from nestseg.planning.plan import Plan
from nestseg.training.cuda import STEPS_AHEAD, graphed, keep_pace, repays_graphs, tuned_convolutions
from nestseg.training.losses import LOSSES, Loss, supervised_loss
from nestseg.training.optimisers import build_optimisers

logger = logging.getLogger(__name__)


class MidStepError(InputError):
    """Other processes cannot be told of this, since they are waiting for gradients."""


class Objective(nn.Module):
    """A network with its loss, to be wrapped for training while validation uses the bare network."""

    def __init__(self, network: SegmentationNetwork, loss: Loss, device: Device) -> None:
        super().__init__()
        self.network, self.loss, self.device = network, loss, device

    def forward(self, images: Tensor, target: Tensor) -> Tensor:
        with self.device.autocast():
            outputs = self.network(images)
        return supervised_loss(self.loss, self.network, outputs, target)


class Learner:
    def __init__(
        self, network: SegmentationNetwork, plan: Plan, device: Device, loss: Loss | None = None
    ) -> None:
        """`loss` is the user's own, in place of the one that the plan names."""
        self.network, self.plan, self.device = device.place(network), plan, device
        self.share: Callable[[nn.Module], nn.Module] | None = None
        """Set before the first step, it wraps the objective so that processes average their gradients."""
        self.optimisers = build_optimisers(network, plan, device)
        self.scaler = torch.amp.GradScaler(device.where.type, enabled=device.precision == torch.float16)
        self.pieces = 1
        """A batch that does not fit in memory is taken in this many parts."""
        self._objective = Objective(network, loss or LOSSES[plan.loss], device)
        self._wrapped: nn.Module | None = None
        self._is_reducing = False
        self._queued: deque[torch.cuda.Event] = deque(maxlen=STEPS_AHEAD)

    def step(self, images: Tensor, target: Tensor, rate: float) -> Tensor:
        """Learn from one batch, and return its loss without waiting for the device."""
        with tuned_convolutions():
            loss = self._backward_within_memory(self.device.place_batch(images), target)
        for optimiser in self.optimisers:
            for group in optimiser.param_groups:
                group["lr"] = rate
            self._update(optimiser)
            optimiser.zero_grad()
        self.scaler.update()
        if self.device.is_cuda:
            keep_pace(self._queued)
        return loss

    def _backward_within_memory(self, images: Tensor, target: Tensor) -> Tensor:
        if self._wrapped is None:
            self._wrapped = self._wrap(images, target)
        while True:
            try:
                return self._backward(self._wrapped, images, target)
            except torch.OutOfMemoryError as error:
                if self.pieces >= len(images) or self._is_reducing:
                    raise MidStepError(
                        str(self.device.where),
                        f"has too little memory for batch {len(images)} of patch {list(images.shape[2:])}",
                        "Free the device and --resume, or train anew with a smaller patch, batch or width",
                    ) from error
            # Out here the failed attempt's tensors have gone with its traceback.
            self.pieces = min(2 * self.pieces, len(images))
            logger.warning("Out of memory, so each batch is now taken in %d parts.", self.pieces)
            self.network.zero_grad()
            vars(self._objective).pop("forward", None)  # a CUDA graph serves one shape only
            torch.cuda.empty_cache()

    def _wrap(self, images: Tensor, target: Tensor) -> nn.Module:
        # The edge losses make tensors from lists, which a graph cannot record.
        if self.device.is_cuda and repays_graphs(self.plan) and not self.network.predicts_edges:
            graphed(self._objective, images, target)
        return self.share(self._objective) if self.share else self._objective

    def _backward(self, objective: nn.Module, images: Tensor, target: Tensor) -> Tensor:
        parts = zip(images.tensor_split(self.pieces), target.tensor_split(self.pieces), strict=True)
        losses = []
        for number, (some_images, some_target) in enumerate(parts, 1):
            shared = objective if isinstance(objective, DistributedDataParallel) else None
            is_last = number == self.pieces
            with shared.no_sync() if shared and not is_last else nullcontext():
                loss = objective(some_images, some_target) * (len(some_images) / len(images))
                self._is_reducing = bool(shared) and is_last
                self.scaler.scale(loss).backward()
                self._is_reducing = False
            losses.append(loss.detach())
        return sum(losses[1:], losses[0])

    def _update(self, optimiser: Optimizer) -> None:
        if not self.scaler.is_enabled() or optimiser.defaults.get("fused"):
            self.scaler.step(optimiser)
            return
        # To skip this step on overflow, the scaler would wait for the device. Zero gradients need no wait.
        self.scaler.unscale_(optimiser)
        gradients = [
            p.grad for group in optimiser.param_groups for p in group["params"] if p.grad is not None
        ]
        overflowed = ~nn.utils.get_total_norm(gradients).isfinite()
        for gradient in gradients:
            gradient.masked_fill_(overflowed, 0)
        optimiser.step()

    def state(self) -> dict[str, dict[str, Tensor]]:
        """The tensors of the network, the optimisers and the scaler, by flat names."""
        optimisers = {
            f"{number}.{parameter}.{name}": tensor
            for number, optimiser in enumerate(self.optimisers)
            for parameter, tensors in optimiser.state_dict()["state"].items()
            for name, tensor in tensors.items()
        }
        scaler = {name: torch.tensor(value) for name, value in self.scaler.state_dict().items()}
        return {"network": self.network.state_dict(), "optimiser": optimisers, "scaler": scaler}

    def restore(self, parts: dict[str, dict[str, Tensor]]) -> None:
        """Take what `state` gave out of `parts`."""
        self.network.load_state_dict(parts.pop("network"))
        states = [optimiser.state_dict() for optimiser in self.optimisers]
        for key, tensor in parts.pop("optimiser", {}).items():
            number, parameter, name = key.split(".")
            # Fused optimisers read raw memory, so their state must be laid out as the weights are.
            laid_out = self.device.place_batch(tensor.clone())
            states[int(number)]["state"].setdefault(int(parameter), {})[name] = laid_out
        for optimiser, state in zip(self.optimisers, states, strict=True):
            optimiser.load_state_dict(state)
        if scaler := parts.pop("scaler", None):
            self.scaler.load_state_dict({name: tensor.item() for name, tensor in scaler.items()})
