"""Batch norm that can train on one value a channel, as a batch of one has after pooling down to a point."""

import torch.nn.functional as F
from torch import Tensor, nn


class SingleValueNorm(nn.modules.batchnorm._BatchNorm):
    """One value has no variance, so the running statistics serve for it."""

    def forward(self, x: Tensor) -> Tensor:
        if self.training and x.numel() == self.num_features:
            return F.batch_norm(x, self.running_mean, self.running_var, self.weight, self.bias, eps=self.eps)
        return super().forward(x)


class BatchNorm2d(SingleValueNorm, nn.BatchNorm2d):
    pass


class BatchNorm3d(SingleValueNorm, nn.BatchNorm3d):
    pass


def allow_single_values(network: nn.Module) -> None:
    """Let every batch norm of `network` do so. Names and weights stay as they are."""
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d | nn.BatchNorm3d):
            module.__class__ = BatchNorm2d if isinstance(module, nn.BatchNorm2d) else BatchNorm3d
