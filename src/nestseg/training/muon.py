"""Muon (Jordan et al., 2024): momentum whose update is made orthogonal before it is applied."""

import math
from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor

from nestseg.training.eager import eager

MOMENTUM = 0.9
# Quintic Newton-Schulz steps, which push every singular value towards 1.
NEWTON_SCHULZ = (
    (4.0848, -6.8946, 2.9270),
    (3.7418, -5.5913, 2.3037),
    (2.8769, -3.1427, 1.2046),
    (2.8366, -3.0525, 1.2012),
)
ADAM_UPDATE_SIZE = 0.2
"""The usual root mean square of Adam's updates. Matching it lets both share a learning rate."""


@eager
class Muon(torch.optim.Optimizer):
    """For convolution kernels, which `torch.optim.Muon` does not take. Those of one shape go together."""

    def __init__(self, kernels: Iterable[Tensor], weight_decay: float, precision: torch.dtype) -> None:
        super().__init__(kernels, {"lr": 0.0, "weight_decay": weight_decay})
        self.precision = precision

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        alike = defaultdict(list)
        for kernel in group["params"]:
            if kernel.grad is not None:
                alike[kernel.shape].append(kernel)
                if not self.state[kernel]:
                    self.state[kernel]["momentum"] = torch.zeros_like(kernel)
        for kernels in alike.values():
            gradients, momenta = [k.grad for k in kernels], [self.state[k]["momentum"] for k in kernels]
            torch._foreach_lerp_(momenta, gradients, 1 - MOMENTUM)
            # With channels last, this order needs no transposing.
            updates = torch.stack(
                [u.movedim(1, -1) for u in torch._foreach_lerp(gradients, momenta, MOMENTUM)]
            )
            matrices = self._orthogonal(updates.flatten(2))
            size = group["lr"] * (ADAM_UPDATE_SIZE * math.sqrt(max(matrices.shape[1:])))
            updates = (matrices.float() * size).reshape(updates.shape)
            torch._foreach_mul_(kernels, 1 - group["lr"] * group["weight_decay"])
            torch._foreach_sub_(kernels, updates.movedim(-1, 2).unbind())

    def _orthogonal(self, matrices: Tensor) -> Tensor:
        if matrices.shape[1] > matrices.shape[2]:
            return self._orthogonal(matrices.mT).mT
        matrices = (matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)).to(self.precision)
        for a, b, c in NEWTON_SCHULZ:
            gram = matrices @ matrices.mT
            matrices = matrices.baddbmm(gram.baddbmm(gram, gram, beta=b, alpha=c), matrices, beta=a)
        return matrices
