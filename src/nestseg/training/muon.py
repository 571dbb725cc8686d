"""Muon (Jordan et al., 2024): momentum whose update is made orthogonal before it is applied."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor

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


class Muon(torch.optim.Optimizer):
    """For convolution kernels, which `torch.optim.Muon` does not take."""

    def __init__(self, kernels: Iterable[Tensor], weight_decay: float, precision: torch.dtype) -> None:
        super().__init__(kernels, {"lr": 0.0, "weight_decay": weight_decay})
        self.precision = precision

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for kernel in group["params"]:
            if not self.state[kernel]:
                self.state[kernel]["momentum"] = torch.zeros_like(kernel)
            momentum = self.state[kernel]["momentum"].lerp_(kernel.grad, 1 - MOMENTUM)
            # With channels last, this order makes the matrix a view.
            update = kernel.grad.lerp(momentum, MOMENTUM).movedim(1, -1)
            matrix = self._orthogonal(update.flatten(1))
            size = group["lr"] * ADAM_UPDATE_SIZE * math.sqrt(max(matrix.shape))
            kernel.mul_(1 - group["lr"] * group["weight_decay"])
            kernel.sub_(matrix.reshape(update.shape).movedim(-1, 1), alpha=size)

    def _orthogonal(self, matrix: Tensor) -> Tensor:
        if len(matrix) > matrix.shape[1]:
            return self._orthogonal(matrix.T).T
        matrix = (matrix / (matrix.norm() + 1e-12)).to(self.precision)
        for a, b, c in NEWTON_SCHULZ:
            gram = matrix @ matrix.T
            matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
        return matrix
