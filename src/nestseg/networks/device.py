"""Where a network runs, in which precision and memory layout."""

from dataclasses import dataclass
from typing import TypeVar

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
    def best(cls) -> "Device":
        """CUDA, then Apple's MPS, then the processor; in 16 bits only where the hardware has them."""
        if torch.cuda.is_available():
            if (ranks := Ranks.of_this_process()).size > 1:
                torch.cuda.set_device(ranks.local_rank % torch.cuda.device_count())
            native = torch.cuda.is_bf16_supported(including_emulation=False)
            where = torch.device("cuda", torch.cuda.current_device())
            return cls(where, torch.bfloat16 if native else torch.float16)
        if torch.backends.mps.is_available():
            return cls(torch.device("mps"), torch.float32)
        native = torch.cpu._is_avx512_bf16_supported()
        return cls(torch.device("cpu"), torch.bfloat16 if native else torch.float32)

    def __str__(self) -> str:
        return f"{self.where.type} in {str(self.precision).removeprefix('torch.')}"

    def autocast(self) -> torch.autocast:
        reduced = self.precision != torch.float32
        return torch.autocast(self.where.type, self.precision if reduced else None, enabled=reduced)

    def place(self, network: Network) -> Network:
        network.to(self.where)
        for parameter in network.parameters():
            parameter.data = self.place_batch(parameter.data)
        return network

    def place_batch(self, tensor: Tensor) -> Tensor:
        layout = CHANNELS_LAST.get(tensor.ndim) if self.where.type != "mps" else None
        return tensor.to(self.where, memory_format=layout or torch.contiguous_format, non_blocking=True)
