"""Optimisers without PyTorch's guards for its compiler, which takes over a second to import."""

from inspect import unwrap
from typing import TypeVar

import torch
from torch.optim import Optimizer

Kind = TypeVar("Kind", bound=type[Optimizer])


def eager(kind: Kind) -> Kind:
    for name in "add_param_group", "state_dict", "load_state_dict", "zero_grad", "step":
        setattr(kind, name, torch.no_grad()(unwrap(getattr(kind, name))))
    return kind
