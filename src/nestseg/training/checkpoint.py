"""All that a run needs in order to go on, in one file that is replaced whole."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from nestseg.errors import InputError
from nestseg.files import write_bytes

Weights = dict[str, Tensor]


class History(BaseModel):
    losses: list[tuple[int, float]] = []
    """Steps, each with the mean loss since the one before."""
    dice: list[tuple[int, float]] = []
    """Steps, each with the mean validation Dice at the working resolution."""


class Progress(BaseModel):
    """Where a run stands. Each step seeds its own random numbers, so `step` is the random state too."""

    step: int = 0
    done: float = 0.0
    """The share of the schedule that lies behind."""
    seconds: float = 0.0
    averaged: int = 0
    checks: int = 0
    best_dice: list[float] = []
    """For each validation case, under the best weights so far."""
    history: History = History()


class Checkpoint(NamedTuple):
    progress: Progress
    parts: dict[str, Weights]


def write_weights(
    target: Path, weights: Mapping[str, Tensor], metadata: dict[str, str] | None = None
) -> None:
    write_bytes(target, save({name: tensor.cpu().contiguous() for name, tensor in weights.items()}, metadata))


def write_checkpoint(target: Path, checkpoint: Checkpoint) -> None:
    flat = {f"{part}/{name}": t for part, tensors in checkpoint.parts.items() for name, t in tensors.items()}
    write_weights(target, flat, {"progress": checkpoint.progress.model_dump_json()})


def read_checkpoint(source: Path) -> Checkpoint:
    parts: dict[str, Weights] = {}
    try:
        with safe_open(source, "pt") as file:
            for key in file.keys():  # noqa: SIM118 (it is no dict)
                part, _, name = key.partition("/")
                parts.setdefault(part, {})[name] = file.get_tensor(key).clone()
            return Checkpoint(Progress.model_validate_json(file.metadata()["progress"]), parts)
    except (SafetensorError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            source, "is damaged", "Delete it, and --resume starts the same plan afresh"
        ) from error
