"""One step of training: the network, its loss and its optimisers."""

import logging
import operator
from collections import deque
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from nestseg.errors import InputError
from nestseg.model.target import Batch, LayerLoss, Target
from nestseg.networks.base import SegmentationNetwork
from nestseg.networks.cuda import STEPS_AHEAD, Recording, keep_pace, tuned_convolutions
from nestseg.networks.device import Device, is_out_of_memory
from nestseg.planning.plan import Plan
from nestseg.store import keep_freed_memory
from nestseg.training.losses import LOSSES, Loss, supervised_loss
from nestseg.training.optimisers import build_optimisers
from nestseg.training.partial_labels import partial_loss

logger = logging.getLogger(__name__)


class MidStepError(InputError):
    """Other processes cannot be told of this, since they are waiting for gradients."""


class Learner:
    def __init__(
        self,
        network: SegmentationNetwork,
        target: Target,
        plan: Plan,
        device: Device,
        loss: Loss | None = None,
    ) -> None:
        """`loss` is the user's own, in place of the one that the plan names."""
        self.network, self.plan, self.device = device.place(network), plan, device
        if device.where.type == "cpu":
            keep_freed_memory()
        self.share: Callable[[Tensor], None] | None = None
        """Averages a flat tensor of gradients, in place, over the processes that train together."""
        self.optimisers = build_optimisers(network, plan, device)
        self.scaler = torch.amp.GradScaler(device.where.type, enabled=device.precision == torch.float16)
        self.pieces = 1
        """A batch that does not fit in memory is taken in this many parts."""
        whole = loss or LOSSES[plan.loss]
        layer_loss: LayerLoss = (
            partial_loss(plan, loss)
            if plan.partial_labels
            else lambda logits, batch: whole(logits, batch.shares)
        )
        self._loss = partial(target.loss, layer_loss=layer_loss)
        self._records = device.is_cuda and plan.is_recordable and not loss
        self._rate = torch.zeros((), device=device.where)  # a recording reads it from here
        self._shapes: tuple[torch.Size, ...] = ()
        self._queued: deque[torch.cuda.Event] = deque(maxlen=STEPS_AHEAD)

    def step(self, batch: Batch, rate: float) -> Tensor:
        """Learn from one batch, and return its loss without waiting for the device."""
        if (shapes := tuple(each.shape for each in batch)) != self._shapes:
            self._shapes = shapes
            self._record_anew()
        with tuned_convolutions():
            loss = self._backward_within_memory(batch._replace(images=self.device.place_batch(batch.images)))
        if self.share:
            self._share_gradients(self.share)
        self._run_update(partial(self._update, self._rate.fill_(rate) if self._records else rate))
        if self.device.is_cuda:
            keep_pace(self._queued)
        return loss.clone()

    def _record_anew(self) -> None:
        """Both together, since the update reads the gradients from where the backward pass left them."""
        self._run_backward: Callable[..., Tensor] = Recording() if self._records else operator.call
        self._run_update: Callable[..., None] = Recording() if self._records else operator.call
        self.network.zero_grad()

    def _backward_within_memory(self, batch: Batch) -> Tensor:
        images = batch.images
        while True:
            try:
                return self._run_backward(self._backward, *batch)
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                if self.pieces >= len(images):
                    raise MidStepError(
                        str(self.device.where),
                        f"has too little memory for batch {len(images)} of patch {list(images.shape[2:])}",
                        "Free the device and --resume, or train anew with a smaller patch, batch or width",
                    ) from error
            # Out here the failed attempt's tensors have gone with its traceback.
            self.pieces = min(2 * self.pieces, len(images))
            logger.warning("Out of memory, so each batch is now taken in %d parts.", self.pieces)
            self._record_anew()
            self.device.free_memory()

    def _backward(self, *batch: Tensor) -> Tensor:
        self.network.zero_grad()
        losses = []
        for piece in map(Batch, *(each.tensor_split(self.pieces) for each in batch)):
            with self.device.autocast():
                outputs = self.network(piece.images)
            loss = supervised_loss(self._loss, self.network, outputs, piece) * (
                len(piece.images) / len(batch[0])
            )
            self.scaler.scale(loss).backward()
            losses.append(loss.detach())
        return sum(losses[1:], losses[0])

    def _share_gradients(self, share: Callable[[Tensor], None]) -> None:
        gradients = [p.grad for p in self.network.parameters() if p.grad is not None]
        # They are dense, whatever their layout, and every process lays them out alike.
        views = [gradient.as_strided((gradient.numel(),), (1,)) for gradient in gradients]
        share(flat := torch.cat(views))
        torch._foreach_copy_(views, flat.split([len(view) for view in views]))

    def _update(self, rate: float | Tensor) -> None:
        is_recording = self._records and torch.cuda.is_current_stream_capturing()
        for optimiser in self.optimisers:
            for group in optimiser.param_groups:
                group.update(lr=rate * group.get("share", 1), capturable=is_recording)
            if self.scaler.is_enabled() and not optimiser.defaults.get("fused"):
                self._step_unless_overflowed(optimiser)
            else:
                self.scaler.step(optimiser)
        self.scaler.update()

    def _step_unless_overflowed(self, optimiser: Optimizer) -> None:
        """To skip this step, the scaler would wait for the device. Zero gradients need no wait."""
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
        self._shapes = ()  # a recording would go on with the optimisers' old tensors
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
