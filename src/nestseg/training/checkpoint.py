"""All that a run needs in order to go on, in one file that is replaced whole."""

import os
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, field_validator
from safetensors import SafetensorError, safe_open
from safetensors.torch import load, save
from torch import Tensor

from nestseg.errors import InputError
from nestseg.files import replacing
from nestseg.model.digests import DIGEST_METADATA, refuse_damaged, with_digest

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
    best_dice: dict[str, list[list[float]]] = {}
    """For each jury, its cases' Dice by class under the best weights so far."""
    is_cut_short: bool = False
    """Whether a callback has ended the run."""
    history: History = History()

    @field_validator("best_dice", mode="before")
    @classmethod
    def _from_version_1(cls, stored: Any) -> Any:
        """It had one jury, and one figure for each case."""
        return (
            ({"best": [[dice] for dice in stored]} if stored else {}) if isinstance(stored, list) else stored
        )


class Checkpoint(NamedTuple):
    progress: Progress
    parts: dict[str, Weights]


def write_weights(target: Path, weights: Mapping[str, Tensor]) -> None:
    with _writing_durably(target, with_digest(_serialised(weights, DIGEST_METADATA))):
        pass


def read_weights(source: Path) -> Weights:
    try:
        refuse_damaged(content := source.read_bytes(), source)
        return load(content)
    except (OSError, SafetensorError) as error:
        raise InputError(source, "is missing or damaged", "Copy the whole run folder again") from error


def writing_checkpoint(target: Path, checkpoint: Checkpoint) -> AbstractContextManager[None]:
    """The block runs when only the renaming is left to do."""
    return _writing_durably(
        target, pack(checkpoint.parts, {"progress": checkpoint.progress.model_dump_json()})
    )


def read_progress(source: Path) -> Progress:
    with _refusing_damage(source), safe_open(source, "pt") as file:
        return Progress.model_validate_json(file.metadata()["progress"])


def read_checkpoint(source: Path) -> Checkpoint:
    with _refusing_damage(source):
        return Checkpoint(read_progress(source), unpack(source.read_bytes()))


@contextmanager
def _refusing_damage(source: Path) -> Iterator[None]:
    try:
        yield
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


@contextmanager
def _writing_durably(target: Path, content: bytes) -> Iterator[None]:
    with replacing(target) as partial:
        with partial.open("wb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())  # or a power cut could leave an empty file in place of the good one
        yield
