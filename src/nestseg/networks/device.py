"""Where a network runs, in which precision and memory layout."""

import gc
import logging
import re
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from nestseg.errors import InputError
from nestseg.networks.cpu_convolution import mend_convolutions

logger = logging.getLogger(__name__)

Network = TypeVar("Network", bound=nn.Module)
DEVICES = ("cuda", "mps", "cpu")
PRECISIONS = ("float32", "bfloat16", "float16")
CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


@dataclass(frozen=True)
class Device:
    where: torch.device
    precision: torch.dtype
    channels_last: bool = True
    """The faster layout, which a user's module may not expect."""

    @classmethod
    def select(
        cls, device: str | None = None, precision: str | None = None, local_rank: int | None = None
    ) -> "Device":
        """By default CUDA, then Apple's MPS, then the processor; in 16 bits where the hardware has them.

        `local_rank` is for one of several processes that train together, and picks its card.
        """
        if device not in (None, *DEVICES):
            raise InputError(f"--device {device}", "is no kind of device", f"Give {', '.join(DEVICES)}")
        if precision not in (None, *PRECISIONS):
            raise InputError(f"--precision {precision}", "is no precision", f"Give {', '.join(PRECISIONS)}")
        if device and (obstacle := _obstacle(device, local_rank)):
            raise InputError(f"--device {device}", *obstacle)
        kind = device or next(kind for kind in DEVICES if not _obstacle(kind, local_rank))
        if kind == "cuda":
            if local_rank is not None:
                if local_rank >= (cards := torch.cuda.device_count()):
                    raise InputError(
                        "This machine", f"has {cards} GPU(s)", "Start no more processes than that"
                    )
                torch.cuda.set_device(local_rank)
            where = torch.device("cuda", torch.cuda.current_device())
            best = "bfloat16" if torch.cuda.is_bf16_supported(including_emulation=False) else "float16"
        else:
            where = torch.device(kind)
            best = "bfloat16" if kind == "cpu" and torch.cpu._is_avx512_bf16_supported() else "float32"
            if not device and torch.cuda.is_available():
                logger.warning("The GPU is not used: %s. %s.", *_obstacle("cuda", local_rank) or ())
        return cls(where, getattr(torch, precision or best))

    def __str__(self) -> str:
        return f"{self.where.type} in {str(self.precision).removeprefix('torch.')}"

    @property
    def is_cuda(self) -> bool:
        return self.where.type == "cuda"

    def seed(self, seed: int) -> None:
        # torch.manual_seed also visits every absent kind of device, at a cost that shows in short steps.
        if self.where.type == "cpu":
            torch.default_generator.manual_seed(seed)
        else:
            getattr(torch, self.where.type).manual_seed(seed)

    def free_memory(self) -> None:
        """Hand back what the GPU's allocator keeps for later."""
        gc.collect()
        if self.where.type != "cpu":
            getattr(torch, self.where.type).empty_cache()

    def upload(self, array: np.ndarray) -> Tensor:
        """Only from pinned memory does a copy to a GPU not wait for it."""
        tensor = torch.from_numpy(array)
        return (tensor.pin_memory() if self.is_cuda else tensor).to(self.where, non_blocking=self.is_cuda)

    def autocast(self) -> torch.autocast:
        reduced = self.precision != torch.float32
        precision = self.precision if reduced else None
        # CUDA graphs cannot record a cache of converted weights.
        return torch.autocast(self.where.type, precision, enabled=reduced, cache_enabled=not self.is_cuda)

    def place(self, network: Network) -> Network:
        network.to(self.where)
        if self.where.type == "cpu" and self.precision != torch.float32:
            mend_convolutions(network)
        for parameter in network.parameters():
            parameter.data = self.place_batch(parameter.data)
        return network

    def place_batch(self, tensor: Tensor) -> Tensor:
        layout = CHANNELS_LAST.get(tensor.ndim) if self.channels_last and self.where.type != "mps" else None
        # On MPS, a copy that does not wait can read memory that has been freed.
        return tensor.to(
            self.where, memory_format=layout or torch.contiguous_format, non_blocking=self.is_cuda
        )


def is_out_of_memory(error: RuntimeError) -> bool:
    """On MPS, and from CUDA's libraries, it is a plain `RuntimeError`."""
    return isinstance(error, torch.OutOfMemoryError) or bool(
        re.search("out of memory|ALLOC_FAILED", str(error))
    )


def _obstacle(kind: str, local_rank: int | None) -> tuple[str, str] | None:
    """The cause and the remedy, where this kind of device cannot be used."""
    if kind == "mps":
        if not torch.backends.mps.is_available():
            return "PyTorch finds no Apple GPU here", "Leave the option out"
        if local_rank is not None:  # Gloo cannot reach its memory
            return "several processes cannot train on an Apple GPU", "Start one process"
    if kind == "cuda":
        install = "Install a build that suits the card, from https://pytorch.org/get-started/locally"
        if not torch.backends.cuda.is_built():
            return "this build of PyTorch has no CUDA", f"{install}, or leave the option out"
        if not torch.cuda.is_available():
            return (
                "PyTorch finds no NVIDIA GPU here",
                "Check the driver with nvidia-smi, or leave the option out",
            )
        card = (local_rank or 0) % torch.cuda.device_count()
        if not _has_code_for(*torch.cuda.get_device_capability(card)):
            return f"this build of PyTorch has no code for the {torch.cuda.get_device_name(card)}", install
    return None


def _has_code_for(major: int, minor: int) -> bool:
    """Machine code (sm) runs on later cards of its generation, and PTX (compute) on all later cards."""
    built = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    return not built or any(  # ROCm names its targets otherwise
        (int(a), int(b)) <= (major, minor) and (form == "compute" or int(a) == major) for form, a, b in built
    )
