"""Every decision of a run. A preset or an option is a choice of some of these fields."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from nestseg.datasets import DataOptions
from nestseg.errors import InputError
from nestseg.model.description import Record
from nestseg.planning.effort import EFFORTS, Effort

Share = Annotated[float, Field(ge=0, le=1)]
Seed = Annotated[int, Field(ge=0, lt=2**64)]
Sides = Annotated[tuple[Annotated[int, Field(ge=4, le=4096)], ...], Field(max_length=3)]
LossName = Literal["ce+dice", "bce+dice", "0.7ce+0.3dice", "ce", "dice", "bce", "own"]
CHOSEN = "as asked"
NETWORK_SETTINGS = (
    "width", "depth", "stride", "encoder", "lean", "dropout", "pooling", "attention", "attention_ratio",
    "probe",
)  # fmt: skip


class Plan(DataOptions, Record):
    """docs/plan.md explains each field."""

    model_config = ConfigDict(allow_inf_nan=False)

    # The budget: one of the first three.
    time: PositiveFloat | None = None
    steps: PositiveInt | None = None
    epochs: PositiveInt | None = None
    effort: Annotated[int, Field(ge=0, lt=len(EFFORTS))] = 0
    seed: Seed = 0

    # The split.
    split_seed: Seed = 0
    validation_share: Annotated[float, Field(gt=0, lt=1)] = 0.1
    most_validation_cases: PositiveInt | None = None
    fold: NonNegativeInt | None = None
    folds: Annotated[int, Field(ge=2)] | None = None
    all_cases: bool = False
    learn_validation: bool = False

    # What the network is shown.
    window: tuple[float, float] | None = None
    window_unit: Literal["hounsfield", "8-bit"] | None = None
    window_channels: tuple[PositiveInt, ...] | None = None
    scale: PositiveFloat = 1.0
    size: tuple[PositiveInt, NonNegativeInt] | None = None
    spacing: tuple[PositiveFloat, PositiveFloat, PositiveFloat] | None = None
    slice_axis: Literal[0, 1, 2] = 2
    dims: Literal[2, 3] = 2
    neighbours: Annotated[int, Field(ge=0, le=8)] = 0
    tile: Sides | None = None
    average_flips: bool = False
    skip_blank: bool = False

    # The network. None keeps a setting as published.
    network: str = "ra-unet++"
    width: PositiveInt | None = None
    depth: PositiveInt | None = None
    stride: PositiveInt | None = None
    encoder: str | None = None
    pretrained: str | None = None
    probe: str | None = None
    lean: bool | None = None
    dropout: Share | None = None
    pooling: tuple[tuple[PositiveInt, ...], ...] | None = None
    attention: str | None = None
    attention_ratio: PositiveInt | None = None
    init: str | None = None

    # Sampling and augmentation.
    patch: Sides = (64, 64)
    batch: Annotated[int, Field(ge=1, le=4096)] = 4
    foreground_share: Share = 0.0
    flips: tuple[Literal[0, 1, 2], ...] = ()
    transpose: bool = False
    warp_share: Share = 1.0
    rotation: Annotated[float, Field(ge=0, le=180)] = 0.0
    zoom: Annotated[float, Field(ge=1, le=4)] = 1.0
    stretch: Annotated[float, Field(ge=1, le=2)] = 1.0
    elastic: Annotated[float, Field(ge=0, le=0.25)] = 0.0
    bias_field: Share = 0.0
    contrast: Share = 0.0
    tone: Share = 0.0
    object_contrast: Annotated[float, Field(ge=0, le=3)] = 0.0
    colour: Share = 0.0
    invert_share: Share = 0.0
    noise: Share = 0.0
    lesion_share: Share = 0.0
    lesion_classes: tuple[PositiveInt, PositiveInt] | None = None
    lesion_contrast: tuple[float, float] = (-1.8, -0.45)

    # Optimisation.
    partial_labels: bool = False
    smoothness: NonNegativeFloat = 0.0
    background_prior: NonNegativeFloat = 0.0
    loss: LossName = "ce+dice"
    optimiser: Literal["muon", "adamw", "adam", "sgd"] = "muon"
    learning_rate: PositiveFloat = 3e-3
    encoder_rate: Annotated[float, Field(gt=0, le=10)] = 1.0
    frozen_stages: Annotated[int, Field(ge=0, le=5)] = 0
    weight_decay: NonNegativeFloat = 0.01
    schedule: Literal["linear", "cosine", "constant", "exponential", "step"] = "linear"
    period: PositiveFloat = 1.0
    warmup: NonNegativeInt = 20
    checks: PositiveInt = 4
    tune_finish: bool = True

    reasons: dict[str, str] = Field(default_factory=dict)
    """Why each field has its value. Those without a reason are still open to the planner."""

    @property
    def bought(self) -> Effort:
        return EFFORTS[self.effort]

    @property
    def fits(self) -> int:
        """The networks that share the budget: one for each fold, and one for all cases."""
        return self.folds + self.all_cases if self.folds and self.fold is None else 1

    @property
    def is_recordable(self) -> bool:
        """Users' code and partial labels may branch, or wait for the GPU, which a CUDA graph would miss."""
        return not self.partial_labels and "own" not in (self.network, self.loss)

    @property
    def network_settings(self) -> dict[str, Any]:
        """Those that differ from the network as published."""
        settings = self.model_dump(mode="json", include=set(NETWORK_SETTINGS), exclude_none=True)
        return settings | ({"dims": 3} if self.dims == 3 else {})


def read_plan(source: Path) -> Plan:
    try:
        plan = Plan.model_validate_json(source.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(source, "is missing or damaged", "Copy the run again, or train again") from error
    # In format version 1, which has no tile, folds without a fold meant the first.
    return plan.model_copy(update={"fold": plan.fold or 0}) if plan.folds and not plan.tile else plan
