"""Where a network runs, in which precision and memory layout."""

from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from nestseg.ranks import Ranks

Network = TypeVar("Network", bound=nn.Module)
CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


@dataclass(frozen=True)
class Device:
    where: torch.device
    precision: torch.dtype

    @classmethod
    def best(cls, ranks: Ranks | None = None) -> "Device":
        """CUDA, then Apple's MPS, then the processor; in 16 bits only where the hardware has them."""
        ranks = ranks or Ranks.of_this_process()
        if torch.cuda.is_available():
            if ranks.size > 1:
                torch.cuda.set_device(ranks.local_rank % torch.cuda.device_count())
            native = torch.cuda.is_bf16_supported(including_emulation=False)
            where = torch.device("cuda", torch.cuda.current_device())
            return cls(where, torch.bfloat16 if native else torch.float16)
        if torch.backends.mps.is_available() and ranks.size == 1:  # Gloo cannot reach its memory
            return cls(torch.device("mps"), torch.float32)
        native = torch.cpu._is_avx512_bf16_supported()
        return cls(torch.device("cpu"), torch.bfloat16 if native else torch.float32)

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
        for parameter in network.parameters():
            parameter.data = self.place_batch(parameter.data)
        return network

    def place_batch(self, tensor: Tensor) -> Tensor:
        layout = CHANNELS_LAST.get(tensor.ndim) if self.where.type != "mps" else None
        return tensor.to(self.where, memory_format=layout or torch.contiguous_format, non_blocking=True)
