"""All that a run needs in order to go on, in one file that is replaced whole."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel
from safetensors import SafetensorError, safe_open
from safetensors.torch import load, save
from torch import Tensor

from nestseg.errors import InputError
from nestseg.files import replacing

Weights = dict[str, Tensor]


class History(BaseModel):
    losses: list[tuple[int, float]] = []
    """Steps, each with the mean loss since the one before."""
    dice: list[tuple[int, float]] = []
    """Steps, each with the mean validation Dice at the working resolution."""


class Progress(BaseModel):
    """Where a run stands. Each step seeds its own random numbers, so `step` is the random state too."""

    step: int = 0
    batches: int = 0
    """Those of all processes together."""
    done: float = 0.0
    """The share of the schedule that lies behind."""
    seconds: float = 0.0
    loss_sum: float = 0.0
    """Over the steps since the last one in the history."""
    averaged: int = 0
    checks: int = 0
    best_dice: list[float] = []
    """For each validation case, under the best weights so far."""
    history: History = History()


class Checkpoint(NamedTuple):
    progress: Progress
    parts: dict[str, Weights]


def write_weights(target: Path, weights: Mapping[str, Tensor]) -> None:
    _write_durably(target, _serialised(weights))


def write_checkpoint(
    target: Path, checkpoint: Checkpoint, make_room: Callable[[], None] | None = None
) -> None:
    """`make_room` is called when only the renaming is left to do."""
    content = pack(checkpoint.parts, {"progress": checkpoint.progress.model_dump_json()})
    _write_durably(target, content, make_room)


def read_checkpoint(source: Path) -> Checkpoint:
    try:
        with safe_open(source, "pt") as file:
            progress = Progress.model_validate_json(file.metadata()["progress"])
        return Checkpoint(progress, unpack(source.read_bytes()))
    except (SafetensorError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            source, "is damaged", "Delete it, and --resume starts the same plan afresh"
        ) from error


def pack(parts: Mapping[str, Weights], metadata: dict[str, str] | None = None) -> bytes:
    flat = {f"{part}/{name}": tensor for part, tensors in parts.items() for name, tensor in tensors.items()}
    return _serialised(flat, metadata)


def unpack(content: bytes) -> dict[str, Weights]:
    parts: dict[str, Weights] = {}
    for key, tensor in load(content).items():
        part, _, name = key.partition("/")
        parts.setdefault(part, {})[name] = tensor
    return parts


def _serialised(tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> bytes:
    return save({name: tensor.cpu().contiguous() for name, tensor in tensors.items()}, metadata)


def _write_durably(target: Path, content: bytes, make_room: Callable[[], None] | None = None) -> None:
    with replacing(target) as partial:
        with partial.open("wb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())  # or a power cut could leave an empty file in place of the good one
        if make_room:
            make_room()
