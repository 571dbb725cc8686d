"""Planning variants before training them: to find their faults first, and to give their runs one capacity."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock

from nestseg.errors import InputError
from nestseg.files import write_text
from nestseg.inference.torch_engine import untrained_network
from nestseg.model.inputs import check_kind
from nestseg.networks.device import Device
from nestseg.planning.choices import BUDGETS, requested_plan
from nestseg.planning.plan import Plan
from nestseg.planning.planner import describe_model, make_plan
from nestseg.workflows.comparing.data import ComparisonData
from nestseg.workflows.comparing.variants import Choices, Trial, digest, listing_problems

TIMED_FIELDS = {"effort", "width", "batch"}
"""What the planner fits to the time by measuring this machine."""
LIGHT_FIELDS = {
    "seed", "fold", "loss", "optimiser", "learning_rate", "weight_decay", "schedule", "period", "warmup",
    "dropout", "attention", "attention_ratio", "checks", "tune_finish", "encoder_rate",
}  # fmt: skip
"""These change a step's cost so little that runs which differ only in them should have one capacity."""


def check_plans(trials: Sequence[Trial], data: ComparisonData, device: Device) -> None:
    """Refuse whatever `train`, or scoring after it, would refuse."""
    with listing_problems() as problems:
        for choices in {trial.variant: trial.choices for trial in trials}.values():
            try:
                plan = _plan(_without(choices, BUDGETS) | {"steps": 1}, data, device)
                description = describe_model(plan, data.training, data.first_split.train)
                with torch.device("meta"):  # shapes without weights
                    network = untrained_network(description)
                # A process's first optimiser takes seconds to import, which the first run alone would pay.
                torch.optim.SGD(network.parameters())
                if data.test:
                    check_kind(data.read(data.test[0])[0], description.preprocessing)
            except InputError as error:
                problems.append(error)


def shared_capacity(
    choices: Choices, data: ComparisonData, device: Device, folder: Path, varies_batch: bool = False
) -> dict[str, Any]:
    """Timed once and kept in `folder`. Timed for each run, chance would make seeds differ in width."""
    if "time" not in choices:
        return {}
    if varies_batch:  # or a larger batch would also get a narrower network
        choices = _without(choices, {"batch"})
    kept = folder / f"{digest(_without(choices, LIGHT_FIELDS), data.training_key, str(device))}.json"
    with FileLock(kept.with_suffix(".lock")):
        if not kept.exists():
            write_text(kept, _plan(choices, data, device).model_dump_json(include=TIMED_FIELDS))
        return json.loads(kept.read_bytes())


def _plan(choices: Choices, data: ComparisonData, device: Device) -> Plan:
    return make_plan(requested_plan(choices), data.training, data.first_split.train, device)


def _without(choices: Choices, names: set[str]) -> Choices:
    return {name: value for name, value in choices.items() if name not in names}
